package emit

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// ObjectReader reads an object that the site has now, such as a ConfigMap from
// which the release takes values. It returns nil if there is none.
type ObjectReader func(context.Context, object.ID) (*object.Object, error)

// Desired is a release as one site is to run it, with the site's patches applied.
type Desired struct {
	*Set
	// Site is the site's settings, with [Patch.HasSecrets] worked out.
	Site     Site
	Renderer *render.Renderer
	// Values is nil if there is no cluster to ask.
	Values ObjectReader
	// Flux is the cluster's. If nil, a render goes by the Flux in the release.
	Flux *render.Flux

	patchedImages []patchedImage
}

// NewDesired works out the objects for a verified release at a site. values may be
// nil. It renders the release only if the site has patches or kept charts, or the release
// has tenants. Otherwise it reads nothing but the record. No image is pinned yet: see
// [Desired.PinImages].
func NewDesired(ctx context.Context, r *release.Release, site Site, values ObjectReader) (*Desired, error) {
	if err := site.Check(); err != nil {
		return nil, err
	}
	cluster, err := ClusterOf(r.Record(), site.Cluster)
	if err != nil {
		return nil, err
	}
	contents := ReleaseOf(r.Claims())
	newSet := func(contents Release, cluster release.Cluster) *Set { return NewSet(contents, cluster, site, r.Keys()) }
	d := &Desired{Set: newSet(contents, cluster), Site: site, Renderer: render.New(NewFetcher(contents, site.Registry)), Values: values}
	d.Site.Patches = slices.Clone(site.Patches)
	if err := d.keepCharts(ctx, newSet); err != nil {
		return nil, err
	}

	// The patches are first applied as they are written, which shows what they do.
	// If they set secret values, that set is thrown away, and a new one is made
	// in which only Secrets hold those values.
	entries, err := d.applyPatches(ctx)
	if err != nil {
		return nil, err
	}
	d.patchedImages, err = d.findPatchedImages(ctx, entries)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(d.Site.Patches, func(p Patch) bool { return p.HasSecrets }) {
		if err := d.moveSecretValues(ctx, entries, newSet(d.release, d.cluster)); err != nil {
			return nil, err
		}
	}
	return d, d.leaveNamespacesToTree(ctx)
}

// RefuseSecretPatches fails if a site patch sets secret values. emit and promote
// call it: they can't write into a cluster's Secrets, and others read their output.
func (d *Desired) RefuseSecretPatches() error {
	for _, patch := range d.Site.Patches {
		if patch.HasSecrets {
			return invalidf("the site patch %s sets secret values, and only `bundle apply` can put them into the cluster without showing them to others.\n"+
				"Run `bundle apply --patch %[1]s`, or leave the patch out. If it was kept from an earlier run, add --drop-patch %[1]s", patch.Name)
		}
	}
	return nil
}

// Printed returns what `bundle emit` prints, in the order in which to apply it. existing is
// as for [Desired.PinImages].
func (d *Desired) Printed(ctx context.Context, existing ObjectReader) ([]*unstructured.Unstructured, error) {
	if err := d.RefuseSecretPatches(); err != nil {
		return nil, err
	}
	if err := d.PinImages(ctx, existing); err != nil {
		return nil, err
	}
	return d.objectsWithSyncs(ctx)
}

// Render builds everything that the site would run, and what only destroy runs.
// It reuses the work of earlier calls.
func (d *Desired) Render(ctx context.Context) (*render.Result, error) {
	return d.Renderer.Render(ctx, d.siteInput())
}

// siteInput is [Set.Input] with what is known of the cluster.
func (d *Desired) siteInput() render.Input {
	in := d.Input()
	in.Site = d.Values
	in.Flux = d.Flux
	return in
}

// leaveNamespacesToTree marks a tenant's Namespace as IfNotPresent if the tree
// defines it too. Otherwise both would apply it as the same field manager, and
// each would strip the other's labels, including those for Pod security.
func (d *Desired) leaveNamespacesToTree(ctx context.Context) error {
	isTenantNamespace := func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "Namespace" && o.GetAnnotations()[object.SSAKey] == ""
	}
	if !slices.ContainsFunc(d.Setup, isTenantNamespace) {
		return nil
	}
	result, err := d.Render(ctx)
	if err != nil {
		return err
	}
	inTree := map[object.ID]bool{}
	for n := range result.All() {
		if n.ID.Kind == object.HelmRelease || appliesElsewhere(n) {
			continue
		}
		for _, o := range n.Objects {
			inTree[object.IDOf(o.Unstructured)] = true
		}
	}
	for i, o := range d.Setup {
		if isTenantNamespace(o) && inTree[object.IDOf(o)] {
			d.Setup[i] = Annotated(o, object.SSAKey, ifNotPresent)
		}
	}
	return nil
}

// appliesElsewhere reports whether a node applies its objects to another cluster.
func appliesElsewhere(n *render.Node) bool { return n.Object.Field("spec", "kubeConfig") != nil }
