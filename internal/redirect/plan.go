package redirect

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/release"
)

// Planner works out the redirects for one cluster's render.
type Planner struct {
	Result *render.Result
	// Artifacts gives the digest under which the release carries each tree. The
	// release's own tree has no entry.
	Artifacts   map[*source.Tree]digest.Digest
	MultiTenant bool
	// EmbeddedVersions has the [release.Redirect.EmbeddedVersion] of each FluxInstance that has one.
	EmbeddedVersions map[object.ID]string
	// OperatorNeedsCA says that an instance can't do without its artifact, so the Flux Operator must be able to pull that.
	OperatorNeedsCA bool
	// WatchesUnused, if set, is told of each Alert that names sources which nothing builds
	// from, and which the release therefore removes with no replacement.
	WatchesUnused func(alert object.ID, sources []object.ID)

	removed func() removedSources
}

// rootOfOneRender returns a top-level Kustomization's spec for the record, and the redirects
// for everything below it. The spec is changed directly, since bundle writes the
// top-level Kustomizations itself.
func (p Planner) rootOfOneRender(root *render.Node) (kustomizev1.KustomizationSpec, []release.Redirect, error) {
	var spec kustomizev1.KustomizationSpec
	expressions, err := p.expressionsFor(root)
	if err != nil {
		return spec, nil, err
	}
	content := root.Object.DeepCopy().Object
	setExpressions(content, expressions)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(specOf(content), &spec); err != nil {
		return spec, nil, err
	}
	if root.External {
		return spec, nil, nil
	}
	spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{} // the site names the source
	for _, dependency := range p.dependenciesOnSameSource(root, expressions) {
		spec.DependsOn[dependency.Index].ReadyExpr = readyExpr(dependency.ReadyExpr)
	}
	for _, index := range slices.Backward(waitsOnRemovedSources(p.Result, root)) {
		spec.HealthChecks = slices.Delete(spec.HealthChecks, index, index+1)
	}
	redirects, err := p.childRedirects(root)
	return spec, redirects, err
}

// childRedirects puts renamed objects last. A kustomize target also matches the
// name that an object had before, so a renamed object may be hit by the patch for
// another. Its own patch must come later, and win.
func (p Planner) childRedirects(n *render.Node) ([]release.Redirect, error) {
	children := p.childrenOf(n)
	slices.SortStableFunc(children, func(a, b *render.Node) int { return cmp.Compare(countRenames(a.Object), countRenames(b.Object)) })
	var redirects []release.Redirect
	for _, child := range children {
		r, err := p.redirect(child)
		if err != nil {
			return nil, err
		}
		if r.Action != "" {
			redirects = append(redirects, r)
		}
	}
	return redirects, nil
}

// countRenames counts how many of an object's name and namespace kustomize has
// changed by the time that a redirect meets it.
func countRenames(o *object.Object) int {
	target := object.New(o.Patchable())
	current := map[string]string{"previousNames": target.GetName(), "previousNamespaces": cmp.Or(target.GetNamespace(), "default")}
	count := 0
	for annotation, now := range current {
		history := target.Text("metadata", "annotations", "internal.config.kubernetes.io/"+annotation)
		original, _, _ := strings.Cut(history, ",")
		if original != "" && original != now {
			count++
		}
	}
	return count
}

// redirect plans one node and all below it. The result has no Action if the node
// stays as it is.
func (p Planner) redirect(n *render.Node) (release.Redirect, error) {
	if n.External {
		return release.Redirect{}, nil
	}
	target := object.New(n.Object.Patchable())
	r := release.Redirect{Target: release.Target{Group: n.ID.Group, Kind: n.ID.Kind, Namespace: target.GetNamespace(), Name: target.GetName()}}
	if err := p.checkNames(n, r.Target); err != nil {
		return r, p.Result.Fault(n.Where(), err)
	}
	if isRemoved(n) {
		r.Action = release.Remove
		return r, nil
	}
	switch n.ID.Kind {
	case alertKind:
		return p.watchInstead(n, r), nil
	case PolicyKind:
		r.Action = release.Exempt
		r.Append = target.Field("spec", "matchConditions") != nil
		return r, nil
	case "Deployment":
		r.Action = release.TrustCA
		r.Pod = operatorPod(target)
		return r, nil
	}
	if p.MultiTenant {
		r.Namespace = n.ID.Namespace
	}
	r.DropChecks = waitsOnRemovedSources(p.Result, n)
	var err error
	r.Expressions, err = p.expressionsFor(n)
	if err != nil {
		return r, err
	}

	var hasOwnPatches bool
	switch n.ID.Kind {
	case object.Kustomization:
		r.Action = release.UseSource
		r.Artifact = p.artifactOf(n)
		r.Ordered = p.dependenciesOnSameSource(n, r.Expressions)
		hasOwnPatches = target.Field("spec", "patches") != nil
	case object.HelmRelease:
		r.Action = release.UseChart
		r.Artifact = p.artifactOf(n)
		hasOwnPatches = n.Object.Field("spec", "postRenderers") != nil
	case object.FluxInstance:
		if manifests := n.Distribution.Manifests; manifests != nil {
			r.Artifact = manifests.Artifact.Descriptor.Digest
			r.EmbeddedVersion = p.EmbeddedVersions[n.ID]
		}
		r.DropSync = n.Object.Field("spec", "sync") != nil
		if r.Artifact != "" || r.DropSync {
			r.Action = release.UseDistribution
		}
	case object.ResourceSet:
		return p.expand(n, r)
	}

	r.Children, err = p.childRedirects(n)
	if p.needsUpgradeMarker(n) {
		r.Children = append(r.Children, upgradeMarker(r.Artifact))
	}
	r.Append = hasOwnPatches && len(r.Children) > 0
	return r, err
}

// needsUpgradeMarker reports whether Flux would miss a change to a HelmRelease's chart. A chart
// that is packaged here may change at one version, and with digest tracking off no suffix shows that.
func (p Planner) needsUpgradeMarker(n *render.Node) bool {
	isPackagedHere := n.Chart != nil && n.Chart.Pin.From == ""
	return isPackagedHere && p.Result.Flux().NoDigestTracking
}

// upgradeMarker is a post-renderer's patch that matches no object, and differs for each chart.
// helm-controller upgrades when the post-renderers change.
func upgradeMarker(chart digest.Digest) release.Redirect {
	return release.Redirect{Action: release.Remove, Target: release.Target{Group: "bundle", Kind: "Chart", Name: chart.Encoded()}}
}

// artifactOf is the artifact from which a Kustomization or a HelmRelease reads at the site.
func (p Planner) artifactOf(n *render.Node) digest.Digest {
	if n.Chart != nil {
		return n.ChartAtSite().Artifact.Descriptor.Digest
	}
	return p.Artifacts[n.Tree]
}

// checkNames refuses a redirect that would miss its object at the site. [Prove]
// can't notice that, because both of its renders use the same stand-ins.
//
// Only a chart's objects can have such a name. A Kustomization patches first and
// fills in variables afterwards, but a chart uses its values before any patch runs.
func (p Planner) checkNames(n *render.Node, target release.Target) error {
	const fix = ".\nSet that value in the tree, or for each cluster under `substitute`"
	madeByChart := n.Parent.ID.Kind == object.HelmRelease
	if madeByChart && p.Result.SiteDecides(n.Parent, target.Namespace+"/"+target.Name) {
		return errors.New("its name or namespace comes from a value that only the site has, so its redirect would miss it there" + fix)
	}
	needsSourceBesideIt := p.MultiTenant && !isRemoved(n) && n.ID.Kind != alertKind
	if needsSourceBesideIt && p.Result.SiteDecides(n.Parent, n.ID.Namespace) {
		return errors.New("its namespace comes from a value that only the site has, and under `multiTenant` its source must stand there" + fix)
	}
	return nil
}

// isRemoved reports whether a node's object must not reach the site: a source that
// the release replaces, or the tree's own copy of a top-level Kustomization.
func isRemoved(n *render.Node) bool {
	isReplacedSource := n.ID.IsSource() && !n.External
	return isReplacedSource || n.CopyOf != nil
}

// dependenciesOnSameSource lists a Kustomization's dependsOn entries that build
// from the same artifact as it does. Each of them gets a [readyExpr] around
// its own expression, or around the rewritten one.
func (p Planner) dependenciesOnSameSource(n *render.Node, rewritten []release.Expression) []release.Dependency {
	entries := listIn(n.Object.Patchable().Object, "dependsOn")
	var found []release.Dependency
	for i, id := range n.DependsOn() {
		dependency := p.Result.Find(id)
		isCarried := dependency != nil && dependency.Tree != nil
		if !isCarried || p.Artifacts[dependency.Tree] != p.Artifacts[n.Tree] {
			continue
		}
		if i >= len(entries) { // a variable supplied the list, so no patch can index it
			continue
		}
		entry, _ := entries[i].(map[string]any)
		own, _ := entry["readyExpr"].(string)
		for _, e := range rewritten {
			if e.List == "dependsOn" && e.Index == i {
				own = e.Text
			}
		}
		found = append(found, release.Dependency{Index: i, ReadyExpr: own})
	}
	return found
}

// waitLists names, for each kind that can wait for any object, the list in its spec that says so.
var waitLists = map[string]string{object.Kustomization: "healthChecks", object.ResourceSet: "dependsOn"}

// waitsOnRemovedSources returns the indexes of a node's waits for sources that the
// site won't have. Such a wait would never end.
func waitsOnRemovedSources(result *render.Result, n *render.Node) []int {
	list := waitLists[n.ID.Kind]
	entries := listIn(n.Object.Object, list)
	var indexes []int
	for i, id := range n.References(list) {
		entry, _ := entries[i].(map[string]any)
		apiVersion, _ := entry["apiVersion"].(string)
		// Another project may have a kind of the same name, such as Bucket.
		isFluxSource := id.IsSource() && (apiVersion == "" || strings.HasPrefix(apiVersion, id.Group+"/"))
		if isFluxSource && !result.External(id) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func specOf(content map[string]any) map[string]any {
	spec, _ := content["spec"].(map[string]any)
	return spec
}

// listIn returns a list in an object's spec, or nil.
func listIn(content map[string]any, field string) []any {
	list, _ := specOf(content)[field].([]any)
	return list
}
