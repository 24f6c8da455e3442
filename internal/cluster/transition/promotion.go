package transition

import (
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// decidePromotion holds only the Kustomizations that the follower applies, and their
// children. A held one stays in the channel, suspended, until `promote --retire`,
// because only the operator can know when every cluster has caught up.
func (d decider) decidePromotion() {
	d.findClaims()
	clear(d.Holds) // a follower takes objects over with no holds

	for _, n := range d.appliedByFollower() {
		if d.Wanted.Has(n.ID) {
			if !d.Wanted.IsTopLevel(n.ID) && n.Parent == nil {
				d.Holds[n.ID] = kube.Resume
			}
			continue
		}
		if reason := d.whyHeldInChannel(n); reason != "" {
			d.HeldBecause[n.ID] = reason
			d.holdInChannel(n)
		} else if n.Parent == nil {
			d.Holds[n.ID] = kube.Drop
		}
	}
}

// appliedByFollower lists the top-level Kustomizations, and the former ones that have
// become children and are still in the channel.
func (d decider) appliedByFollower() []*kube.Node {
	inChannel := d.inChannel
	if d.Tree.Follower != nil {
		inChannel = kube.Inventory(d.Tree.Follower.Object)
	}
	nodes := slices.Clone(d.Tree.Roots)
	for _, id := range inChannel {
		n := d.Tree.Find(id)
		isOurChild := n != nil && n.Parent != nil && d.Tree.Has(n)
		if isOurChild {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// whyHeldInChannel says why Flux must not delete a dropped node. It is empty if Flux may.
func (d decider) whyHeldInChannel(n *kube.Node) string {
	for _, next := range d.Wanted.Owners {
		if next.Unknown {
			return next.ID.String() + " could not be rendered and may take over its objects"
		}
	}
	return d.whyNeededBelow(n)
}

// whyNeededBelow looks for an object, at any depth below a node, that must outlive it.
func (d decider) whyNeededBelow(top *kube.Node) string {
	for n := range kube.Walk(top) {
		if d.unrendered[n.ID] || isRemote(n.Object) {
			return "the objects of " + n.ID.String() + " are not known here"
		}
		for _, o := range d.owned(n, d.applied(n)) {
			id := object.IDOf(o.Unstructured)
			switch {
			case d.Wanted.Has(id):
				return "others take over its objects, such as " + id.String()
			case d.isFlux(n, o):
				return id.String() + " is a part of Flux"
			case isNamespaceOrCRD(id) && d.leftOnDeletionOf(n)(o) == "":
				return id.String() + " may be in use in a cluster"
			}
		}
	}
	return ""
}

// holdInChannel also holds the dropped children whose objects live on. A child that
// kept running would take those objects back, at the old version.
func (d decider) holdInChannel(n *kube.Node) {
	d.Holds[n.ID] = kube.Retire
	for _, child := range n.Children {
		canBeHeld := child.ID.Kind == object.Kustomization || child.ID.Kind == object.ResourceSet
		if canBeHeld && !d.Wanted.Has(child.ID) && d.whyNeededBelow(child) != "" {
			d.holdInChannel(child)
		}
	}
}

// Rendered is the snapshot of a cluster that runs a release exactly as it renders. It
// serves promote, which has no cluster to read. InChannel lists the Kustomizations that
// earlier promotions still hold.
func Rendered(blueprint string, release *Wanted, inChannel []object.ID, place PlaceFunc) *Snapshot {
	s := NewSnapshot(nil)
	s.inChannel = inChannel
	s.unrendered = map[object.ID]bool{}
	var nodes []*object.Object
	for _, owner := range release.Owners {
		s.unrendered[owner.ID] = owner.Unknown
		var inventory []any
		for _, o := range owner.inventoried(place) {
			id := place(o.Unstructured, owner.DefaultNamespace())
			s.Objects[id] = asApplied(o, id, owner.ID)
			if owner.ID.Kind == object.HelmRelease {
				s.Manifests[owner.ID] = append(s.Manifests[owner.ID], s.Objects[id])
			}
			entry := cliobject.ObjMetadata{GroupKind: id.GroupKind(), Namespace: id.Namespace, Name: id.Name}
			inventory = append(inventory, map[string]any{"id": entry.String()})
		}
		node := owner.Object.DeepCopy()
		node.SetNamespace(owner.ID.Namespace)
		node.Object["status"] = map[string]any{"inventory": map[string]any{"entries": inventory}}
		if owner.parent == nil {
			node.SetLabels(map[string]string{emit.BlueprintLabel: blueprint})
		}
		nodes = append(nodes, object.New(node))
	}
	s.Tree = kube.NewTree(blueprint, nodes)
	return s
}

// inventoried lists the objects that an owner would have in its inventory, or in Helm's record.
func (o *Owner) inventoried(place PlaceFunc) []*object.Object {
	if o.Distribution != nil { // a render has none of a FluxInstance's objects, and only its CRDs hold anything
		return crdsOf(o)
	}
	return slices.DeleteFunc(slices.Clone(o.Objects), func(made *object.Object) bool {
		return !o.objects[place(made.Unstructured, o.DefaultNamespace())]
	})
}

// asApplied gives a rendered object the namespace and the owner's labels that it has in a cluster.
func asApplied(o *object.Object, id, owner object.ID) *object.Object {
	applied := object.WithMetadata([]*object.Object{o}, kube.OwnerLabels(owner), nil)[0]
	applied.SetNamespace(id.Namespace)
	return applied
}
