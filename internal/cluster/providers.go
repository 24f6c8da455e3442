package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
)

// CheckNoProviderIsLost refuses to adopt a ResourceSet that takes inputs from a provider which
// only the site has, if the release has the set written out. pack can't know of such a provider
// where the set's selector matches others in the tree, and the set would delete what it made for it.
func (c *Cluster) CheckNoProviderIsLost(ctx context.Context, tree *kube.Tree, rendered *render.Result) error {
	for n := range rendered.All() {
		live := tree.Find(n.ID)
		isAdoptedSet := n.ID.Kind == object.ResourceSet && live != nil && !tree.Has(live)
		if !isAdoptedSet || live.Field("spec", "inputsFrom") == nil || n.Object.Field("spec", "inputsFrom") != nil {
			continue
		}
		providers, err := c.Kube.Find(ctx, object.NewID(object.InputProvider, n.ID.Namespace, ""))
		if err != nil {
			return err
		}
		for _, provider := range providers {
			if operator.Picks(live.Unstructured, provider.Unstructured) && !hasObject(rendered, provider) {
				return fmt.Errorf("%s takes inputs from %s, which the release lacks, and would delete what it made for those: "+
					"add the provider to the repository, or list the set under `external`, and pack again", n.ID, provider.Address())
			}
		}
	}
	return nil
}

// hasObject reports whether a render has an object of the same kind and name as another.
func hasObject(rendered *render.Result, like *object.Object) bool {
	for n := range rendered.All() {
		isLike := func(o *object.Object) bool {
			id, _ := o.ID(n.DefaultNamespace())
			return id == object.IDOf(like.Unstructured)
		}
		if slices.ContainsFunc(n.Objects, isLike) {
			return true
		}
	}
	return false
}
