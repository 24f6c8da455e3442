package redirect

import (
	"fmt"
	"slices"
	"sync"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// A chart may make other Flux objects in an upgrade than in an install. Its HelmRelease
// has only one list of post-renderers, so that list gets the patches for both. kustomize
// passes over a patch whose target is not there.

// Root returns a top-level Kustomization's spec for the record, and the redirects for
// everything below it: at the first install, and once its charts have been upgraded.
func (p Planner) Root(root *render.Node) (kustomizev1.KustomizationSpec, []release.Redirect, error) {
	install := p.Result // its nodes include those of the upgrades
	p.removed = sync.OnceValue(func() removedSources { return removedSourcesOf(install) })
	spec, redirects, err := p.rootOfOneRender(root)
	for err == nil && p.Result.Upgraded != nil {
		p.Result = p.Result.Upgraded
		var later []release.Redirect
		_, later, err = p.rootOfOneRender(p.Result.Find(root.ID))
		if err != nil {
			break
		}
		redirects, err = merge(redirects, later)
		if err != nil {
			err = p.Result.Fault(root.Where(), err)
		}
	}
	return spec, redirects, err
}

// merge joins the redirects of an install with those of an upgrade. It fails if one
// object needs different ones.
func merge(install, upgrade []release.Redirect) ([]release.Redirect, error) {
	merged := slices.Clone(install)
	for _, later := range upgrade {
		i := slices.IndexFunc(install, func(r release.Redirect) bool { return r.Target == later.Target })
		if i < 0 {
			merged = append(merged, later)
			continue
		}
		if withoutChildren(install[i]) != withoutChildren(later) {
			target := object.NewID(later.Target.Kind, later.Target.Namespace, later.Target.Name)
			return nil, fmt.Errorf("a chart gives %s another chart, source or dependencies in an upgrade than in an install, and one redirect can't serve both.\n"+
				"Set the chart's values so that both are the same, or move that object out of the chart", target)
		}
		var err error
		merged[i].Children, err = merge(merged[i].Children, later.Children)
		if err != nil {
			return nil, err
		}
		merged[i].Append = merged[i].Append || later.Append
	}
	return merged, nil
}

// withoutChildren gives what a redirect does to its own object, in a form that compares.
func withoutChildren(r release.Redirect) string {
	r.Children = nil
	r.Append = false
	return object.Key(r)
}
