package plan

import (
	"slices"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// topLevel is what emit prints, as the follower would apply it if there is one.
func (p *planner) topLevel() []*unstructured.Unstructured {
	objects := p.want.Objects()
	if follower := p.tree.Follower; follower != nil {
		for i, o := range channel.AsPromoted(objects) {
			objects[i] = o.DeepCopy()
		}
		ssa.NewResourceManager(nil, nil, kube.Owner).SetOwnerLabels(objects, follower.ID.Name, follower.ID.Namespace)
	}
	return objects
}

// followChannel turns the plan of an apply into that of a promotion, which holds
// only from a top-level Kustomization down, and deletes nothing of what it holds.
func (p *planner) followChannel() {
	if p.tree.Follower == nil {
		return
	}
	p.notef("the cluster follows the channel %s, so this is what `bundle promote` would change", cluster.ChannelOf(p.tree))
	livesOn := func(n *kube.Node) bool {
		return slices.ContainsFunc(kube.Inventory(n.Object), func(ref object.ID) bool { return p.wantedBy[ref] != nil })
	}
	for n, decision := range p.decisions {
		switch {
		case n.Parent != nil:
			delete(p.decisions, n)
		case decision == kube.Drop && slices.ContainsFunc(slices.Collect(kube.Walk(n)), livesOn):
			delete(p.decisions, n)
			p.notef("%s is suspended while others take over its objects, and deletes none of the rest", n.ID)
		}
	}
}

// retains reports whether a promotion keeps a source that its release lacks.
func (p *planner) retains(source *kube.Node) bool {
	return p.tree.Follower != nil && (cluster.InstalledIn(p.tree).Digest == p.release.Digest() ||
		slices.ContainsFunc(p.tree.Nodes, func(n *kube.Node) bool { return n.Source == source && p.tree.Has(n) }))
}
