package redirect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

const whereToLook = "\nRedirects are patches, so look for a replacement or a patchesJson6902 entry that reads a source or sets a source reference: those run after them"

// Prove compares the render of a repository with the render of its release, which
// could fetch nothing but the release's own artifacts. It returns a fault unless
// every consumer reads from the release or the site, and nothing else has changed.
//
// kustomize says nothing about a patch that misses, so this is the only evidence
// that the redirects work. It deliberately looks at the two renders alone.
func Prove(original, redirected *render.Result) []render.Fault {
	faults := proveOneRender(original, redirected)
	if len(faults) > 0 || original.Upgraded == nil {
		return faults
	}
	// The same must hold once the charts are upgraded. If the release shows no upgrade
	// of its own, comparing with its install says what it lacks.
	return Prove(original.Upgraded, cmp.Or(redirected.Upgraded, redirected))
}

func proveOneRender(original, redirected *render.Result) []render.Fault {
	p := &proof{original: original, redirected: redirected}
	p.removed = sync.OnceValue(func() removedSources { return removedSourcesOf(original) })
	for _, root := range original.Roots {
		p.compareNodes(root, redirected.Find(root.ID))
	}
	return p.faults
}

type proof struct {
	original, redirected *render.Result
	removed              func() removedSources
	faults               []render.Fault
}

func (p *proof) fail(where, format string, args ...any) {
	text := "the release would not be faithful: " + fmt.Sprintf(format, args...) + whereToLook
	p.faults = append(p.faults, p.original.Fault(where, errors.New(text)))
}

// compareNodes checks that a node builds from the same content, and makes the same objects.
func (p *proof) compareNodes(before, after *render.Node) {
	switch {
	case after == nil:
		p.fail(before.Where(), "it is lost")
	case after.Err != nil:
		// The advice to add a missing source would be wrong here: a redirect removed it.
		cause, _, _ := strings.Cut(after.Err.Error(), "\nAdd it;")
		p.fail(before.Where(), "once redirected, %s", cause)
	case before.External != after.External:
		p.fail(before.Where(), "it reads from %s and not from %s", after.Source, before.Source)
	case before.Chart != nil && !hasSameChart(before, after):
		p.fail(before.Where(), "it gets another chart than %s %s", before.Chart.Name, before.Chart.Version)
	case before.Distribution != nil && after.Distribution.Sync != nil:
		p.fail(before.Where(), "it still syncs from outside")
	case before.Distribution != nil && !slices.Equal(before.Distribution.Images, after.Distribution.Images):
		p.fail(before.Where(), "it installs another Flux")
	default:
		p.compareObjects(before, after)
	}
}

func hasSameChart(before, after *render.Node) bool {
	return after.Chart != nil && before.ChartAtSite().Artifact.Descriptor.Digest == after.Chart.Artifact.Descriptor.Digest
}

// compareObjects pairs up the objects that a node makes in the two renders.
func (p *proof) compareObjects(before, after *render.Node) {
	hasNoRedirects := len(before.Children) == 0 && !slices.ContainsFunc(before.Objects, isAlert) && !slices.ContainsFunc(before.Objects, isSourcePolicy)
	if hasNoRedirects && slices.EqualFunc(before.Objects, after.Objects, (*object.Object).Equal) {
		return
	}
	childBefore, childAfter := childrenByObject(before), childrenByObject(after)
	// A chart may make two objects of one name, such as a hook and its namesake.
	unpaired := map[string][]*object.Object{}
	for _, o := range after.Objects {
		key := pairingKey(o)
		unpaired[key] = append(unpaired[key], o)
	}
	for _, want := range before.Objects {
		var got *object.Object
		key := pairingKey(want)
		if len(unpaired[key]) > 0 {
			got = unpaired[key][0]
			unpaired[key] = unpaired[key][1:]
		}
		child := childBefore[want]
		switch {
		case child != nil && isRemoved(child):
			if got != nil {
				p.fail(child.Where(), "it would reach the site")
			}
		case got == nil:
			p.fail(before.WhereIs(want), "it is lost")
		case child != nil && !child.External:
			p.compareConsumers(child, childAfter[got])
		case isAlert(want) && !appliesElsewhere(before):
			p.compareAlerts(objectNode(before, want), objectNode(after, got))
		case isSourcePolicy(want) && !appliesElsewhere(before):
			p.comparePolicies(policyNode(before, want), got)
		case !want.Equal(got):
			p.fail(before.WhereIs(want), "its %s changes", firstDifference(want.Object, got.Object))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unpaired)) {
		for _, extra := range unpaired[key] {
			p.fail(before.Where(), "it makes %s, which the repository does not", extra.Address())
		}
	}
}

func pairingKey(o *object.Object) string { return o.GetAPIVersion() + " " + o.Address() }

func childrenByObject(n *render.Node) map[*object.Object]*render.Node {
	children := make(map[*object.Object]*render.Node, len(n.Children))
	for _, child := range n.Children {
		children[child.Object] = child
	}
	return children
}

// compareConsumers sets aside the fields that a redirect may change, and demands
// that the rest is equal. It then compares what the two consumers make.
func (p *proof) compareConsumers(before, after *render.Node) {
	want, got := before.Object.DeepCopy().Object, after.Object.DeepCopy().Object
	ignore := func(path ...string) {
		unstructured.RemoveNestedField(specOf(want), path...)
		unstructured.RemoveNestedField(specOf(got), path...)
	}
	setExpressions(want, rewrittenExpressions(p.original, before, want))
	switch before.ID.Kind {
	case object.Kustomization:
		ignore("sourceRef")
		ignoreAppended(want, got, "patches")
		ignoreReadyExprs(want, got)
	case object.HelmRelease:
		ignore("chartRef")
		delete(specOf(want), "chart") // got must not have it
		ignoreAppended(want, got, "postRenderers")
	case object.FluxInstance:
		ignore("sync")
		ignore("distribution", "artifact")
		ignore("distribution", "artifactPullSecret")
	case object.ResourceSet:
		for _, field := range resourceSetContent() {
			ignore(field)
		}
	}
	removeItems(want, waitLists[before.ID.Kind], waitsOnRemovedSources(p.original, before))
	if p.compareContent(before, want, got) {
		p.compareNodes(before, after)
	}
}

// compareContent reports whether two forms of a node's object are equal, and adds a fault if not.
func (p *proof) compareContent(n *render.Node, want, got map[string]any) bool {
	// DeepEqual is quick, but tells an int64 from an equal float64, which JSON does not.
	isEqual := reflect.DeepEqual(want, got) || object.Key(want) == object.Key(got)
	if !isEqual {
		p.fail(n.Where(), "its %s changes", firstDifference(want, got))
	}
	return isEqual
}

// removeItems removes items from a list in an object's spec, by their indexes in ascending order.
func removeItems(content map[string]any, list string, indexes []int) {
	for _, index := range slices.Backward(indexes) {
		specOf(content)[list] = slices.Delete(listIn(content, list), index, index+1)
	}
}

// ignoreAppended cuts a list in got's spec back to the length that it has in want's.
func ignoreAppended(want, got map[string]any, field string) {
	own := len(listIn(want, field))
	switch {
	case own == 0:
		delete(specOf(got), field)
		delete(specOf(want), field)
	case len(listIn(got, field)) > own:
		specOf(got)[field] = listIn(got, field)[:own]
	}
}

// ignoreReadyExprs removes each readyExpr that is exactly what a redirect writes.
func ignoreReadyExprs(want, got map[string]any) {
	wanted, found := listIn(want, "dependsOn"), listIn(got, "dependsOn")
	for i := range min(len(wanted), len(found)) {
		original, _ := wanted[i].(map[string]any)
		redirected, _ := found[i].(map[string]any)
		own, _ := original["readyExpr"].(string)
		if redirected["readyExpr"] == readyExpr(own) {
			delete(original, "readyExpr")
			delete(redirected, "readyExpr")
		}
	}
}

// firstDifference names a field that differs. It shows no value, which might be secret.
func firstDifference(want, got map[string]any) string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	slices.Sort(keys)
	for _, key := range keys {
		if object.Key(want[key]) == object.Key(got[key]) {
			continue
		}
		nestedWant, wantIsMap := want[key].(map[string]any)
		nestedGot, gotIsMap := got[key].(map[string]any)
		if wantIsMap && gotIsMap {
			return key + "." + firstDifference(nestedWant, nestedGot)
		}
		return key
	}
	return "content"
}
