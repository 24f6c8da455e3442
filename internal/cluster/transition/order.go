package transition

import (
	"slices"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// TeardownOrder lists the dropped nodes that the command deletes one by one, in order.
// These are the held ones, and the HelmReleases that go with those.
func TeardownOrder(snapshot *Snapshot, decisions *Decisions, deletions []Deletion) []*kube.Node {
	var nodes []*kube.Node
	isListed := map[object.ID]bool{}
	for _, d := range deletions {
		n := snapshot.Tree.Find(d.ID)
		if n == nil || !d.IsDeleted() || isListed[d.ID] {
			continue
		}
		goesWithParent := n.ID.Kind == object.HelmRelease && isListed[d.Owner] && decisions.Holds[d.ID] == ""
		if decisions.Holds[d.ID] == kube.Drop || goesWithParent {
			nodes = append(nodes, n)
			isListed[d.ID] = true
		}
	}
	slices.SortFunc(nodes, func(a, b *kube.Node) int { return a.ID.Compare(b.ID) })

	// The rules come strongest first. Where two contradict each other, the later one yields.
	order := precedence{}
	objects := objectsByNode(snapshot.Tree, nodes, deletions)
	order.usersFirst(nodes, objects, livesIn)
	order.beforeParentsAndDependencies(nodes)
	order.usersFirst(nodes, objects, func(n *kube.Node, container *object.Object) bool {
		return slices.ContainsFunc(objects[n], func(d Deletion) bool { return contains(container, d.ID) })
	})
	return kube.TopologicalOrder(nodes, order.before)
}

// objectsByNode gives each deletion to the nearest of some nodes at or above its owner.
func objectsByNode(tree *kube.Tree, nodes []*kube.Node, deletions []Deletion) map[*kube.Node][]Deletion {
	objects := map[*kube.Node][]Deletion{}
	for _, n := range nodes {
		objects[n] = nil
	}
	for _, d := range deletions {
		for n := tree.Find(d.Owner); n != nil && d.IsDeleted(); n = n.Parent {
			if _, ok := objects[n]; ok {
				objects[n] = append(objects[n], d)
				break
			}
		}
	}
	return objects
}

// precedence has, for each node, the nodes that are deleted before it.
type precedence map[*kube.Node][]*kube.Node

func (p precedence) before(n *kube.Node) []*kube.Node { return p[n] }

// add puts one node before another, unless the opposite is settled already.
func (p precedence) add(first, then *kube.Node) {
	if !slices.Contains(p[then], first) && !slices.Contains(kube.TopologicalOrder([]*kube.Node{first}, p.before), then) {
		p[then] = append(p[then], first)
	}
}

// usersFirst puts the nodes that use a Namespace or CRD before the node that deletes it.
func (p precedence) usersFirst(nodes []*kube.Node, objects map[*kube.Node][]Deletion, uses func(*kube.Node, *object.Object) bool) {
	for _, owner := range nodes {
		for _, d := range objects[owner] {
			if !isNamespaceOrCRD(d.ID) {
				continue
			}
			for _, user := range nodes {
				if uses(user, d.Object) {
					p.add(user, owner)
				}
			}
		}
	}
}

// beforeParentsAndDependencies puts each node before its parent, before what it depends
// on, and before the nodes below such a dependency.
func (p precedence) beforeParentsAndDependencies(nodes []*kube.Node) {
	byID := map[object.ID]*kube.Node{}
	for _, n := range nodes {
		byID[n.ID] = n
	}
	for _, n := range nodes {
		for above := n.Parent; above != nil; above = above.Parent {
			if byID[above.ID] != nil {
				p.add(n, above)
				break
			}
		}
	}
	for _, n := range nodes {
		for _, id := range n.DependsOn() {
			dependency := byID[id]
			if dependency == nil || dependency.IsAtOrAbove(n) {
				continue
			}
			for needed := range kube.Walk(dependency) {
				if byID[needed.ID] != nil {
					p.add(n, needed)
				}
			}
		}
	}
}
