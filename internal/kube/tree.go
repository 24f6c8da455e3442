package kube

import (
	"context"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// Tree is one reading of a cluster's Flux objects, seen from one blueprint.
type Tree struct {
	Blueprint string
	// Roots are the blueprint's top-level Kustomizations.
	Roots []*Node
	// Sources are those that bear the blueprint's label.
	Sources []*Node
	// Follower is the Kustomization that applies the blueprint from a channel, or nil.
	Follower *Node
	// Nodes has the Kustomizations, HelmReleases, ResourceSets and FluxInstances of the
	// whole cluster, whoever owns them, and the sources that the blueprint has or reads.
	Nodes []*Node
	index map[object.ID]*Node
}

// ReadTree finds a blueprint by its label, so it does not matter what applied it.
//
// Kustomizations are listed first, and in one request. So when a parent's status says
// that it has applied a child, the child in the tree already has that spec. A ResourceSet
// lies both below and above Kustomizations, so its status is read before them, and its spec after.
func (c *Client) ReadTree(ctx context.Context, blueprint string) (*Tree, error) {
	t := &Tree{Blueprint: blueprint, index: map[object.ID]*Node{}}
	earlierSets, err := c.listOperators(ctx, object.ResourceSet)
	if err != nil {
		return nil, err
	}
	kustomizations, err := c.Find(ctx, object.NewID(object.Kustomization, "", ""))
	if err != nil {
		return nil, err
	}

	kinds := []string{object.HelmRelease, object.OCIRepository, object.HelmChart, object.HelmRepository}
	found := make([][]*object.Object, len(kinds))
	var sets, instances operatorReading
	var requests errgroup.Group
	for i, kind := range kinds {
		id := object.NewID(kind, "", "")
		var opts []client.ListOption
		if id.IsSource() {
			opts = append(opts, client.MatchingLabels{emit.BlueprintLabel: blueprint})
		}
		requests.Go(func() (err error) {
			found[i], err = c.Find(ctx, id, opts...)
			return err
		})
	}
	requests.Go(func() (err error) {
		sets, err = c.listOperators(ctx, object.ResourceSet)
		return err
	})
	requests.Go(func() (err error) {
		instances, err = c.listOperators(ctx, object.FluxInstance)
		return err
	})
	if err := requests.Wait(); err != nil {
		return nil, err
	}

	for _, o := range slices.Concat(kustomizations, slices.Concat(found...), sets.withStatusOf(earlierSets).objects, instances.objects) {
		t.add(o)
	}
	t.link()
	switch {
	case sets.forbidden != nil && t.lists(object.ResourceSet):
		return nil, sets.forbidden
	case instances.forbidden != nil && t.lists(object.FluxInstance):
		return nil, instances.forbidden
	}
	if err := t.readOtherSources(ctx, c); err != nil {
		return nil, err
	}
	t.linkSources()
	return t, nil
}

// readOtherSources adds the sources that the blueprint reads and that lack its
// label: the site's own, and a channel's.
func (t *Tree) readOtherSources(ctx context.Context, c *Client) error {
	readers := slices.Collect(t.All())
	if t.Follower != nil {
		readers = append(readers, t.Follower)
	}
	var ids []object.ID
	for _, n := range readers {
		id := n.SourceID()
		if id.Name != "" && t.index[id] == nil && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	sources, err := c.ReadAll(ctx, ids)
	for _, source := range sources {
		if source != nil {
			t.add(source)
		}
	}
	return err
}

// NewTree links Flux objects that are already at hand, as [Client.ReadTree] links
// those that it reads.
func NewTree(blueprint string, objects []*object.Object) *Tree {
	t := &Tree{Blueprint: blueprint, index: map[object.ID]*Node{}}
	for _, o := range objects {
		t.add(o)
	}
	t.link()
	t.linkSources()
	return t
}

func (t *Tree) add(o *object.Object) {
	n := &Node{Object: o, ID: object.IDOf(o.Unstructured)}
	t.Nodes = append(t.Nodes, n)
	t.index[n.ID] = n
}

// link sorts the nodes by address, puts each under the one that applied it, and
// finds the blueprint's roots, sources and follower.
func (t *Tree) link() {
	slices.SortFunc(t.Nodes, func(a, b *Node) int { return a.ID.Compare(b.ID) })
	t.findParentsInInventories()
	t.findParentsInSetLabels()
	t.findParentsInHelmReleases()
	for _, n := range t.Nodes {
		switch {
		case t.isFollower(n):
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

func (t *Tree) findParentsInInventories() {
	for _, parent := range t.Nodes {
		if parent.ID.Kind == object.FluxInstance { // the Kustomization of its sync is a root, and mostly applies the instance
			continue
		}
		for _, id := range Inventory(parent.Object) {
			child := t.index[id]
			if child == nil {
				continue
			}
			// An object that has moved is in two inventories for a while. Its labels name the new owner.
			if child.Parent == nil || OwnerOf(child.Object) == parent.ID {
				t.setParent(child, parent)
			}
		}
	}
}

// findParentsInHelmReleases finds the nodes that a chart made, by Helm's annotations on them.
// These stay on a node that has left its chart, so an inventory that lists the node counts for more.
func (t *Tree) findParentsInHelmReleases() {
	type helmName struct{ namespace, name string }
	releases := map[helmName]*Node{}
	for _, n := range t.Nodes {
		if latest := latestHelmRevision(n.Object); latest != nil && n.ID.Kind == object.HelmRelease {
			releases[helmName{textIn(latest, "namespace"), textIn(latest, "name")}] = n
		}
	}
	for _, child := range t.Nodes {
		if child.Parent != nil && child.Parent.ID == OwnerOf(child.Object) {
			continue
		}
		annotations := child.GetAnnotations()
		madeBy := helmName{annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]}
		if parent := releases[madeBy]; parent != nil {
			t.setParent(child, parent)
		}
	}
}

// setParent leaves sources and the blueprint's top-level Kustomizations without a
// parent, and never closes a cycle, as a Kustomization that applies itself would.
func (t *Tree) setParent(child, parent *Node) {
	staysOnTop := child.ID.IsSource() || t.labelled(child)
	if !staysOnTop && !child.IsAtOrAbove(parent) {
		child.Parent = parent
	}
}

func (t *Tree) isFollower(n *Node) bool {
	hasFollowersName := n.ID.Kind == object.Kustomization && n.ID.Name == emit.FollowerName(t.Blueprint)
	return hasFollowersName && n.GetLabels()[emit.FollowsLabel] == t.Blueprint
}

func (t *Tree) linkSources() {
	for _, n := range t.Nodes {
		n.Source = t.index[n.SourceID()]
	}
}

// Find returns a node of the cluster, be it the blueprint's or not, or nil.
func (t *Tree) Find(id object.ID) *Node { return t.index[id] }

// Has reports whether a node bears the blueprint's label, or lies below one that does.
func (t *Tree) Has(n *Node) bool { return t.labelled(n.Root()) }

func (t *Tree) labelled(n *Node) bool { return n.GetLabels()[emit.BlueprintLabel] == t.Blueprint }

// All visits the blueprint's top-level Kustomizations and all below them, parents first.
func (t *Tree) All() iter.Seq[*Node] { return Walk(t.Roots...) }

// FailedDeletions lists the nodes that the blueprint has pruned and that Flux fails to
// delete, such as a HelmRelease whose uninstall fails. No inventory has them any more.
func (t *Tree) FailedDeletions() []*Node {
	return slices.DeleteFunc(slices.Clone(t.Nodes), func(n *Node) bool {
		if n.GetDeletionTimestamp() == nil || n.Parent != nil || !n.Health().Failed {
			return true
		}
		formerParent := t.Find(OwnerOf(n.Object))
		return formerParent == nil || !t.Has(formerParent)
	})
}

// Pick returns the blueprint's Kustomizations that have one of the names, each a name or
// namespace/name, and the names that match none. With no names it returns the top-level ones.
func (t *Tree) Pick(names []string) (picked []*Node, unknown []string) {
	if len(names) == 0 {
		return t.Roots, nil
	}
	unknown = slices.Clone(names)
	for n := range t.All() {
		if n.ID.Kind == object.Kustomization && slices.ContainsFunc(names, n.HasName) {
			picked = append(picked, n)
			unknown = slices.DeleteFunc(unknown, n.HasName)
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
