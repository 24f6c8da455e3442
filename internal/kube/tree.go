package kube

import (
	"context"
	"iter"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// Tree is a cluster's Flux objects at one moment, seen from one blueprint.
type Tree struct {
	Blueprint string
	// Roots are the blueprint's top-level Kustomizations.
	Roots []*Node
	// Sources are the blueprint's own.
	Sources []*Node
	// Follower applies the blueprint from a channel, if anything does.
	Follower *Node
	// Nodes has the whole cluster's, by address, less the sources that are neither
	// the blueprint's nor in use.
	Nodes []*Node
	index map[object.ID]*Node
}

// ReadTree finds a blueprint by its label, so it matters not what applied it.
// Kustomizations are read first and all at once: a child is never older than
// what its parent's status says of it.
func (c *Client) ReadTree(ctx context.Context, blueprint string) (*Tree, error) {
	t := &Tree{Blueprint: blueprint, index: map[object.ID]*Node{}}
	for _, kind := range []string{object.Kustomization, object.HelmRelease} {
		if err := t.list(ctx, c, kind); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(t.Nodes, func(n *Node) bool {
		return slices.ContainsFunc(Inventory(n.Object), func(ref object.ID) bool { return ref.Kind == object.ResourceSet })
	}) {
		if err := t.list(ctx, c, object.ResourceSet); err != nil {
			return nil, err
		}
	}
	for _, kind := range []string{object.OCIRepository, object.HelmChart, object.HelmRepository} {
		if err := t.list(ctx, c, kind, client.MatchingLabels{emit.BlueprintLabel: blueprint}); err != nil {
			return nil, err
		}
	}
	t.link()
	readers := slices.Collect(t.All())
	if t.Follower != nil {
		readers = append(readers, t.Follower)
	}
	for _, n := range readers {
		if id := n.SourceID(); id.Name != "" && t.index[id] == nil {
			source, err := c.Read(ctx, id)
			if err != nil {
				return nil, err
			}
			if source != nil {
				t.add(source)
			}
		}
	}
	for _, n := range t.Nodes {
		n.Source = t.index[n.SourceID()]
	}
	return t, nil
}

// NewTree links Flux objects that are already at hand, as [Client.ReadTree] links
// those that it reads.
func NewTree(blueprint string, objects []*object.Object) *Tree {
	t := &Tree{Blueprint: blueprint, index: map[object.ID]*Node{}}
	for _, o := range objects {
		t.add(o)
	}
	t.link()
	for _, n := range t.Nodes {
		n.Source = t.index[n.SourceID()]
	}
	return t
}

func (t *Tree) list(ctx context.Context, c *Client, kind string, opts ...client.ListOption) error {
	found, err := c.Find(ctx, object.NewID(kind, "", ""), opts...)
	for _, o := range found {
		t.add(o)
	}
	return err
}

func (t *Tree) add(o *object.Object) {
	n := &Node{Object: o, ID: object.IDOf(o.Unstructured)}
	t.Nodes, t.index[n.ID] = append(t.Nodes, n), n
}

// link hangs each node under the one that applied it.
func (t *Tree) link() {
	slices.SortFunc(t.Nodes, func(a, b *Node) int { return a.ID.Compare(b.ID) })
	adopt := func(parent, child *Node) {
		if child != nil && !child.ID.IsSource() && !t.labelled(child) && !child.IsAtOrAbove(parent) {
			child.Parent = parent
		}
	}
	releases := map[[2]string]*Node{}
	for _, n := range t.Nodes {
		for _, ref := range Inventory(n.Object) {
			// An object that has moved is in two inventories for a while.
			if child := t.index[ref]; child != nil && ref == child.ID && (child.Parent == nil || OwnerOf(child.Object) == n.ID) {
				adopt(n, child)
			}
		}
		if history := entries(n.Object, "status", "history"); n.ID.Kind == object.HelmRelease && len(history) > 0 {
			namespace, _ := history[0]["namespace"].(string)
			name, _ := history[0]["name"].(string)
			releases[[2]string{namespace, name}] = n
		}
	}
	for _, n := range t.Nodes {
		annotations := n.GetAnnotations()
		if release := releases[[2]string{annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]}]; release != nil {
			adopt(release, n)
		}
	}
	for _, n := range t.Nodes {
		switch {
		case n.ID.Kind == object.Kustomization && n.ID.Name == emit.FollowerName(t.Blueprint) && n.GetLabels()[emit.FollowsLabel] == t.Blueprint:
			t.Follower = n
		case n.Parent != nil:
			n.Parent.Children = append(n.Parent.Children, n)
		case t.Has(n) && n.ID.IsSource():
			t.Sources = append(t.Sources, n)
		case t.Has(n) && n.ID.Kind == object.Kustomization:
			t.Roots = append(t.Roots, n)
		}
	}
}

// Find gives a node of the cluster, in the blueprint or not, or nil.
func (t *Tree) Find(id object.ID) *Node { return t.index[id] }

// Has reports whether a node bears the blueprint's label, or lies below one that does.
func (t *Tree) Has(n *Node) bool { return t.labelled(n.Root()) }

func (t *Tree) labelled(n *Node) bool { return n.GetLabels()[emit.BlueprintLabel] == t.Blueprint }

// All visits the blueprint's Kustomizations and all below them, parents first.
func (t *Tree) All() iter.Seq[*Node] { return Walk(t.Roots...) }

// Pick gives the blueprint's Kustomizations of some names, each a name or
// namespace/name, and the names that none has. No names mean the top-level ones.
func (t *Tree) Pick(names []string) (picked []*Node, unknown []string) {
	if len(names) == 0 {
		return t.Roots, nil
	}
	unknown = slices.Clone(names)
	for n := range t.All() {
		if n.ID.Kind == object.Kustomization && slices.ContainsFunc(names, n.HasName) {
			picked, unknown = append(picked, n), slices.DeleteFunc(unknown, n.HasName)
		}
	}
	return picked, unknown
}

// RightsToReadTree lists what [Client.ReadTree] needs on any cluster.
func RightsToReadTree() []Right {
	var rights []Right
	for _, kind := range []string{object.Kustomization, object.HelmRelease, object.OCIRepository, object.HelmChart, object.HelmRepository} {
		rights = append(rights, Right{Verb: "list", Object: object.NewID(kind, "", "")})
	}
	return rights
}
