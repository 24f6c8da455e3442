// Package flux takes a verified release to a cluster that runs stock Flux.
package flux

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// Emit makes the objects with which Flux verifies and runs a release, in the
// order in which to apply them. Flux will trust the keys that the release was
// opened with. Only a site with patches makes it read more than the record.
func Emit(ctx context.Context, r *release.Release, site Site) ([]*unstructured.Unstructured, error) {
	want, err := desire(ctx, r, site, nil)
	if err != nil {
		return nil, err
	}
	return want.Objects(), nil
}

// desired is a release as one site is to run it, with the site's patches in it.
type desired struct {
	*emit.Set
	blueprint string
	renderer  *render.Renderer
	values    func(context.Context, object.ID) (*object.Object, error)
}

// desire takes the site's ConfigMaps and Secrets from a cluster, which may be nil.
func desire(ctx context.Context, r *release.Release, site Site, c *Cluster) (*desired, error) {
	if err := site.check(); err != nil {
		return nil, err
	}
	cluster, err := emit.ClusterOf(r.Record(), site.Cluster)
	if err != nil {
		return nil, err
	}
	carried := emit.Of(r.Claims())
	want := &desired{
		Set:       emit.New(carried, cluster, site.emitted(r.Keys())),
		blueprint: r.Record().Name, renderer: render.New(emit.NewFetcher(carried, site.Registry)), values: c.siteValues(),
	}
	for _, file := range site.Patches {
		for i, patch := range file.Entries {
			if err := want.Patch(ctx, file.String(), patch, want.render); err != nil {
				return nil, fmt.Errorf("the site patch %s, entry %d: %w\nCorrect it; if it was kept from an earlier apply, --drop-patch %[1]s drops it", file.Name, i+1, err)
			}
		}
	}
	return want, nil
}

// yieldNamespaces leaves to the tree a tenant's Namespace that it defines too. Both
// apply as one field manager, so each would strip the other's labels, those for
// Pod security among them.
func (d *desired) yieldNamespaces(ctx context.Context) error {
	overwrites := func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "Namespace" && o.GetAnnotations()[object.SSAKey] == ""
	}
	if !slices.ContainsFunc(d.Setup, overwrites) {
		return nil
	}
	result, err := d.render(ctx)
	if err != nil {
		return err
	}
	defined := map[object.ID]bool{}
	for n := range result.All() {
		for _, o := range n.Objects {
			if n.ID.Kind == object.Kustomization && n.Object.Field("spec", "kubeConfig") == nil {
				defined[object.IDOf(o.Unstructured)] = true
			}
		}
	}
	for i, o := range d.Setup {
		if overwrites(o) && defined[object.IDOf(o)] {
			d.Setup[i] = annotated(o, object.SSAKey, "IfNotPresent")
		}
	}
	return nil
}

// render builds all that the site would run, and what only destroy runs. Work
// that an earlier call did is not done again.
func (d *desired) render(ctx context.Context) (*render.Result, error) {
	in := d.Input()
	in.Site = d.values
	return d.renderer.Render(ctx, in)
}
