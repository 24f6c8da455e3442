package destroy

import (
	"context"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

func (d *destroyer) findShelters(ctx context.Context) error {
	d.shelters = map[object.ID]bool{}
	for n := range d.Tree.All() {
		if !isKept(n) {
			continue
		}
		refs := append(kube.Inventory(n.Object), n.ID)
		if n.ID.Kind == object.HelmRelease {
			manifest, err := d.Kube.Manifest(ctx, n.Object)
			if err != nil {
				return err
			}
			for _, o := range manifest {
				refs = append(refs, object.IDOf(o))
			}
		}
		for _, ref := range refs {
			for _, holder := range d.Kube.Holders(ref) {
				d.shelters[holder] = true
			}
		}
		d.shelters[object.NamespaceID(n.Text("spec", "targetNamespace"))], d.shelters[object.NamespaceID(n.Text("spec", "storageNamespace"))] = true, true
	}
	return nil
}

// housesKept is true of a Namespace or a CRD that would take with it what destroy skips.
func (d *destroyer) housesKept(ref object.ID) bool { return d.shelters[ref] }

// warnOfBystanders names the Namespaces and CRDs that take others' objects with them.
func (d *destroyer) warnOfBystanders() {
	going := map[string]bool{}
	for _, k := range d.Kustomizations {
		for _, change := range k.Changes {
			going[change.Address] = true
		}
	}
	for _, n := range d.Tree.Nodes {
		if n.ID.Kind != object.Kustomization || n == d.Tree.Follower || slices.Contains(d.doomed, n) {
			continue
		}
		for _, ref := range kube.Inventory(n.Object) {
			for _, holder := range d.Kube.Holders(ref) {
				if warning := fmt.Sprintf("%s takes objects of %s with it", holder, n.ID); going[holder.String()] && !slices.Contains(d.Warnings, warning) {
					d.Warnings = append(d.Warnings, warning)
				}
			}
		}
	}
}
