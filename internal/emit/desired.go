package emit

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// Desired is a release as one site is to run it, with the site's patches in it.
type Desired struct {
	*Set
	Renderer *render.Renderer
	Values   func(context.Context, object.ID) (*object.Object, error)
}

// Desire takes the site's ConfigMaps and Secrets from values, which may be nil.
func Desire(ctx context.Context, r *release.Release, site Site, values func(context.Context, object.ID) (*object.Object, error)) (*Desired, error) {
	if err := site.Check(); err != nil {
		return nil, err
	}
	cluster, err := ClusterOf(r.Record(), site.Cluster)
	if err != nil {
		return nil, err
	}
	carried := Of(r.Claims())
	want := &Desired{
		Set:      New(carried, cluster, site, r.Keys()),
		Renderer: render.New(NewFetcher(carried, site.Registry)), Values: values,
	}
	for _, file := range site.Patches {
		for i, patch := range file.Entries {
			if err := want.Patch(ctx, file.String(), patch, want.Render); err != nil {
				return nil, fmt.Errorf("the site patch %s, entry %d: %w\nCorrect it; if it was kept from an earlier apply, --drop-patch %[1]s drops it", file.Name, i+1, err)
			}
		}
	}
	return want, nil
}

// YieldNamespaces leaves to the tree a tenant's Namespace that it defines too. Both
// apply as one field manager, so each would strip the other's labels, those for
// Pod security among them.
func (d *Desired) YieldNamespaces(ctx context.Context) error {
	overwrites := func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "Namespace" && o.GetAnnotations()[object.SSAKey] == ""
	}
	if !slices.ContainsFunc(d.Setup, overwrites) {
		return nil
	}
	result, err := d.Render(ctx)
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
			d.Setup[i] = Annotated(o, object.SSAKey, "IfNotPresent")
		}
	}
	return nil
}

// Render builds all that the site would run, and what only destroy runs. Work
// that an earlier call did is not done again.
func (d *Desired) Render(ctx context.Context) (*render.Result, error) {
	in := d.Input()
	in.Site = d.Values
	return d.Renderer.Render(ctx, in)
}

func Annotated(o *unstructured.Unstructured, key, value string) *unstructured.Unstructured {
	return object.WithMetadata([]*object.Object{object.New(o)}, nil, map[string]string{key: value})[0].Unstructured
}
