package redirect

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/release"
)

// An Alert that watches a source which the release removes would never fire again. So it
// is given the sources from which that source's consumers read at the site.

const (
	notificationGroup = "notification.toolkit.fluxcd.io"
	alertKind         = "Alert"
	// defaultNamespace is where a top-level Kustomization is rendered whose namespace the site chooses.
	defaultNamespace = "flux-system"
)

func isAlert(o *object.Object) bool {
	return o.Object["kind"] == alertKind && o.GroupVersionKind().Group == notificationGroup && !o.Static
}

// objectNode wraps an object that parent applies, and for which a render makes no node, such as an Alert.
func objectNode(parent *render.Node, o *object.Object) *render.Node {
	id := object.IDOf(o.Unstructured)
	id.Namespace = cmp.Or(id.Namespace, parent.DefaultNamespace())
	if parent.ID.Kind == object.ResourceSet {
		id.Namespace = cmp.Or(id.Namespace, parent.ID.Namespace)
	}
	return &render.Node{ID: id, Object: o, Parent: parent}
}

// removedSource is a source that the site won't have.
type removedSource struct {
	labels labels.Set
	// consumers are the Kustomizations and HelmReleases whose content came through it.
	consumers []*render.Node
}

// removedSources lists them by their IDs.
type removedSources map[object.ID]*removedSource

func removedSourcesOf(result *render.Result) removedSources {
	sources := removedSources{}
	entryFor := func(id object.ID) *removedSource {
		if sources[id] == nil {
			sources[id] = &removedSource{}
		}
		return sources[id]
	}
	for n := range result.All() {
		switch {
		case n.External:
		case n.ID.IsSource():
			entryFor(n.ID).labels = n.Object.GetLabels()
		case n.Tree != nil || n.Chart != nil:
			for _, id := range sourcesBehind(result, n) {
				entryFor(id).consumers = append(entryFor(id).consumers, n)
			}
			if n.Object.Field("spec", "chart") != nil {
				made := entryFor(helmChartOf(n))
				made.labels, _, _ = unstructured.NestedStringMap(n.Object.Object, "spec", "chart", "metadata", "labels")
				made.consumers = append(made.consumers, n)
			}
		}
	}
	return sources
}

// sourcesBehind lists a consumer's source, and those that it takes its content from.
func sourcesBehind(result *render.Result, n *render.Node) []object.ID {
	ids := []object.ID{n.Source}
	if source := result.Find(n.Source); source != nil {
		ids = append(ids, source.Source)
	}
	for _, fetched := range n.Fetched {
		ids = append(ids, fetched.By)
	}
	return slices.DeleteFunc(ids, func(id object.ID) bool { return !id.IsSource() })
}

// watch is what an Alert watches of the removed sources.
type watch struct {
	consumers []*render.Node
	// replaced has the indexes of the event sources that name one such source. An entry
	// for every name stays, since it may match sources of the site's own too.
	replaced []int
	// unused are the sources that it names, and that nothing takes the place of.
	unused []object.ID
}

func (sources removedSources) watchedBy(alert *render.Node) (w watch) {
	entries := listIn(alert.Object.Object, "eventSources")
	for i, id := range alert.References("eventSources") {
		var entry struct{ MatchLabels labels.Set }
		_ = json.Unmarshal([]byte(object.Key(entries[i])), &entry) // the API server refuses any other shape
		selects := func(source *removedSource) bool {
			return source != nil && entry.MatchLabels.AsSelector().Matches(source.labels)
		}
		switch named := sources[id]; {
		case id.Name == "*" && id.IsSource():
			for _, other := range slices.SortedFunc(maps.Keys(sources), object.ID.Compare) {
				if other.Kind == id.Kind && other.Namespace == id.Namespace && selects(sources[other]) {
					w.consumers = append(w.consumers, sources[other].consumers...)
				}
			}
		case !selects(named):
		case len(named.consumers) == 0:
			w.unused = append(w.unused, id)
		default:
			w.consumers = append(w.consumers, named.consumers...)
			w.replaced = append(w.replaced, i)
		}
	}
	return w
}

// childrenOf lists the objects of a node that may need a redirect: its children, the admission
// policies on sources, the Flux Operator's Deployment, and the Alerts that watch a removed source.
func (p Planner) childrenOf(n *render.Node) []*render.Node {
	children := slices.Clone(n.Children)
	if appliesElsewhere(n) {
		return children
	}
	for _, o := range n.Objects {
		if isSourcePolicy(o) {
			children = append(children, policyNode(n, o))
		}
		if _, isOperator := operator.Container(o); isOperator && p.OperatorNeedsCA {
			children = append(children, objectNode(n, o))
		}
		if !isAlert(o) {
			continue
		}
		alert := objectNode(n, o)
		w := p.removed().watchedBy(alert)
		if len(w.consumers) > 0 {
			children = append(children, alert)
		}
		if len(w.unused) > 0 && p.WatchesUnused != nil {
			p.WatchesUnused(alert.ID, w.unused)
		}
	}
	return children
}

func appliesElsewhere(n *render.Node) bool { return n.Object.Field("spec", "kubeConfig") != nil }

// watchInstead completes the redirect r of an Alert.
func (p Planner) watchInstead(alert *render.Node, r release.Redirect) release.Redirect {
	w := p.removed().watchedBy(alert)
	r.Action = release.Watch
	r.DropChecks = w.replaced
	listed := map[release.WatchedSource]bool{}
	for _, consumer := range w.consumers {
		source := release.WatchedSource{Artifact: p.artifactOf(consumer)}
		siteChoosesNamespace := consumer.Parent == nil && consumer.ID.Namespace == defaultNamespace
		if p.MultiTenant && !siteChoosesNamespace {
			source.Namespace = consumer.ID.Namespace
		}
		if !listed[source] {
			listed[source] = true
			r.Watched = append(r.Watched, source)
		}
	}
	return r
}

// compareAlerts demands that an Alert watches the source of each consumer that it watched
// over before, and that nothing else about it has changed.
func (p *proof) compareAlerts(before, after *render.Node) {
	w := p.removed().watchedBy(before)
	watched := after.References("eventSources")
	for _, consumer := range w.consumers {
		atSite := p.redirected.Find(consumer.ID)
		if atSite != nil && !slices.Contains(watched, atSite.Source) {
			p.fail(before.Where(), "it does not watch the source of %s", consumer.ID)
			return
		}
	}
	want, got := before.Object.DeepCopy().Object, after.Object.DeepCopy().Object
	if len(w.consumers) > 0 {
		removeItems(want, "eventSources", w.replaced)
		ignoreAppended(want, got, "eventSources")
	}
	p.compareContent(before, want, got)
}
