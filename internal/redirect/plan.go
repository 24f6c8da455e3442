package redirect

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/release"
)

// Planner works out the redirects of one cluster's render.
type Planner struct {
	Result *render.Result
	// Artifacts gives the digest under which each tree but the release's own is carried.
	Artifacts   map[*source.Tree]digest.Digest
	MultiTenant bool
}

// Root gives a top-level Kustomization's spec for the record, which needs no
// patch to change, and the redirects for what it makes.
func (p Planner) Root(root *render.Node) (kustomizev1.KustomizationSpec, []release.Redirect, error) {
	var spec kustomizev1.KustomizationSpec
	fields, _ := root.Object.Field("spec").(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec); err != nil || root.External {
		return spec, nil, err
	}
	spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{}
	for _, dependency := range p.ordered(root) {
		spec.DependsOn[dependency.Index].ReadyExpr = ReadyExpr(dependency.ReadyExpr)
	}
	for _, index := range slices.Backward(waitsOnRemoved(p.Result, root)) {
		spec.HealthChecks = slices.Delete(spec.HealthChecks, index, index+1)
	}
	redirects, err := p.children(root)
	return spec, redirects, err
}

// children orders the redirects so that a renamed object comes last. A target
// also matches the names that objects had before, so such an object may be hit
// by another's patch, which its own must then override.
func (p Planner) children(n *render.Node) ([]release.Redirect, error) {
	children := slices.Clone(n.Children)
	slices.SortStableFunc(children, func(a, b *render.Node) int { return cmp.Compare(renamings(a.Object), renamings(b.Object)) })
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

func renamings(o *object.Object) (count int) {
	seen := o.Patchable()
	for annotation, current := range map[string]string{"previousNames": seen.GetName(), "previousNamespaces": cmp.Or(seen.GetNamespace(), "default")} {
		original, _, _ := strings.Cut(object.New(seen).Text("metadata", "annotations", "internal.config.kubernetes.io/"+annotation), ",")
		if original != "" && original != current {
			count++
		}
	}
	return count
}

// redirect has no action for a node that stays as it is.
func (p Planner) redirect(n *render.Node) (r release.Redirect, err error) {
	if n.External {
		return r, nil
	}
	seen := object.New(n.Object.Patchable())
	r.Target = release.Target{Group: n.ID.Group, Kind: n.ID.Kind, Namespace: seen.GetNamespace(), Name: seen.GetName()}
	if err := p.checkNames(n, r.Target); err != nil {
		return r, p.Result.Fault(n.Where(), err)
	}
	if removed(n) {
		r.Action = release.Remove
		return r, nil
	}
	if p.MultiTenant {
		r.Namespace = n.ID.Namespace
	}
	r.DropChecks = waitsOnRemoved(p.Result, n)
	switch n.ID.Kind {
	case object.Kustomization:
		r.Action, r.Artifact, r.Ordered = release.UseSource, p.Artifacts[n.Tree], p.ordered(n)
		r.Append = seen.Field("spec", "patches") != nil
	case object.HelmRelease:
		r.Action, r.Artifact = release.UseChart, n.Chart.Artifact.Descriptor.Digest
		r.Append = n.Object.Field("spec", "postRenderers") != nil
		if n.Unsuffixed != "" {
			r.Action = release.UseHelmChart
		}
	case object.FluxInstance:
		if manifests := n.Distribution.Manifests; manifests != nil {
			r.Artifact = manifests.Artifact.Descriptor.Digest
		}
		r.DropSync = n.Object.Field("spec", "sync") != nil
		if r.Artifact != "" || r.DropSync {
			r.Action = release.UseDistribution
		}
	case object.ResourceSet:
		return p.expand(n, r)
	}
	r.Children, err = p.children(n)
	r.Append = r.Append && len(r.Children) > 0
	return r, err
}

// checkNames finds a redirect that would miss at the site, where the proof can't
// see it: both of its renders have the same placeholders and stand-ins. A
// Kustomization patches before it substitutes, but a chart has its values first.
func (p Planner) checkNames(n *render.Node, target release.Target) error {
	const fix = ".\nSet that value in the tree, or for each cluster under `substitute`"
	switch {
	case n.Parent.ID.Kind == object.HelmRelease && p.Result.SiteDecides(n.Parent, target.Namespace+"/"+target.Name):
		return errors.New("its name or namespace comes from a value that only the site has, so its redirect would miss it there" + fix)
	case p.MultiTenant && !removed(n) && p.Result.SiteDecides(n.Parent, n.ID.Namespace):
		return errors.New("its namespace comes from a value that only the site has, and under `multiTenant` its source must stand there" + fix)
	}
	return nil
}

// removed reports whether a node's object must not reach the site.
func removed(n *render.Node) bool { return n.CopyOf != nil || n.ID.IsSource() && !n.External }

func (p Planner) ordered(n *render.Node) (ordered []release.Dependency) {
	written, _ := object.New(n.Object.Patchable()).Field("spec", "dependsOn").([]any)
	for i, id := range n.DependsOn() {
		dependency := p.Result.Find(id)
		if dependency == nil || dependency.Tree == nil || p.Artifacts[dependency.Tree] != p.Artifacts[n.Tree] || i >= len(written) {
			continue
		}
		entry, _ := written[i].(map[string]any)
		own, _ := entry["readyExpr"].(string)
		ordered = append(ordered, release.Dependency{Index: i, ReadyExpr: own})
	}
	return ordered
}

// waitField is the list in which a kind may wait on any object.
var waitField = map[string]string{object.Kustomization: "healthChecks", object.ResourceSet: "dependsOn"}

// waitsOnRemoved finds the waits on sources that the site won't have, which
// would never end.
func waitsOnRemoved(result *render.Result, n *render.Node) (indexes []int) {
	entries, _ := n.Object.Field("spec", waitField[n.ID.Kind]).([]any)
	for i, id := range n.References(waitField[n.ID.Kind]) {
		entry, _ := entries[i].(map[string]any)
		apiVersion, _ := entry["apiVersion"].(string)
		if id.IsSource() && (apiVersion == "" || strings.HasPrefix(apiVersion, id.Group+"/")) && !result.External(id) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// expand writes out a ResourceSet that makes sources or consumers. It expands
// the set as a patch sees it, so that variables are still the site's to fill.
func (p Planner) expand(n *render.Node, r release.Redirect) (release.Redirect, error) {
	redirects := map[*object.Object]release.Redirect{}
	for _, child := range n.Children {
		redirect, err := p.redirect(child)
		if err != nil {
			return r, err
		}
		if redirect.Action != "" {
			redirects[child.Object] = redirect
		}
	}
	if len(redirects)+len(r.DropChecks) > 0 {
		r.Action = release.Expand
	}
	if len(redirects) == 0 {
		return r, nil
	}

	set := n.InNamespace(n.Object)
	set.Object["spec"] = n.Object.Patchable().Object["spec"]
	steps, err := operator.ExpandSteps(set, render.Contents(n.Providers, n.ID.Namespace))
	count := 0
	for _, step := range steps {
		count += len(step.Objects)
	}
	if err != nil || count != len(n.Objects) {
		return r, p.Result.Fault(n.Where(), errors.New("a postBuild variable decides which objects it makes, so it can't be redirected: move that choice into its inputs"))
	}

	rendered := n.Objects
	for _, step := range steps {
		kept := release.Step{Name: step.Name, Timeout: step.Timeout, Resources: []json.RawMessage{}}
		for _, written := range step.Objects {
			child := redirects[rendered[0]]
			if rendered = rendered[1:]; child.Action == release.Remove {
				continue
			}
			if child.Action != "" {
				child.Target.Step, child.Target.Index = len(r.Steps), len(kept.Resources)
				// The rendered names may hold a stand-in's value.
				child.Target.Namespace, child.Target.Name = written.GetNamespace(), written.GetName()
				r.Children = append(r.Children, child)
			}
			kept.Resources = append(kept.Resources, json.RawMessage(object.Key(operator.Literal(written).Object)))
		}
		if len(kept.Resources) > 0 {
			r.Steps = append(r.Steps, kept)
		}
	}
	if len(r.Steps) == 0 {
		r.Steps = []release.Step{{Resources: []json.RawMessage{}}}
	}

	// A set that lies in the tree travels there anyway. Anything else may have
	// been rendered with values that must not.
	if text := object.Key(r.Steps); (n.Object.AsPatched == nil || len(n.Providers) > 0) && p.Result.HoldsPrivate(text) {
		return r, p.Result.Fault(n.Where(), errors.New("its expansion would carry a value of a Secret or a stand-in into the release: have its objects read that value with valuesFrom or copyFrom"))
	}
	return r, nil
}
