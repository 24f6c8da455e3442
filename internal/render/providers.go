package render

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
)

// findProviders gives a ResourceSet the input providers of its namespace: the tree's, and then the site's own.
func (p *pass) findProviders(ctx context.Context, n *Node) error {
	n.Providers = p.list(object.InputProvider, n.ID.Namespace)
	atSite, err := p.siteProviders(ctx, n.ID.Namespace)
	if err != nil {
		return err
	}
	set := n.InNamespace(n.Object)
	for _, provider := range atSite {
		hasSameName := func(other *object.Object) bool { return other.GetName() == provider.GetName() }
		if slices.ContainsFunc(n.Providers, hasSameName) || p.hasApplied(provider) || !operator.Picks(set, n.InNamespace(provider)) {
			continue
		}
		n.Providers = append(n.Providers, provider)
		n.SiteProviders = append(n.SiteProviders, object.NewID(object.InputProvider, n.ID.Namespace, provider.GetName()))
	}
	return nil
}

func (p *pass) siteProviders(ctx context.Context, namespace string) ([]*object.Object, error) {
	if p.in.Site == nil {
		return nil, nil
	}
	list, err := p.in.Site(ctx, object.NewID(object.InputProvider, namespace, ""))
	if list == nil || err != nil {
		return nil, err
	}
	return list.Items(), nil
}

// hasApplied reports whether a live object's labels name a node of this tree. If the tree
// lacks the object, it is an earlier release's, and is about to be pruned.
func (p *pass) hasApplied(live *object.Object) bool {
	labels := live.GetLabels()
	for kind, prefix := range map[string]string{
		object.Kustomization: object.KustomizeGroup, object.HelmRelease: object.HelmGroup, object.ResourceSet: "resourceset." + object.OperatorGroup,
	} {
		owner := object.NewID(kind, labels[prefix+"/namespace"], labels[prefix+"/name"])
		isRoot := slices.ContainsFunc(p.roots, func(root *Node) bool { return root.ID == owner })
		if owner.Name != "" && (isRoot || p.lookUp(owner).object != nil) {
			return true
		}
	}
	return false
}
