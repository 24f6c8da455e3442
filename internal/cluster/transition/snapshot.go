package transition

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// Snapshot is what runs at one moment. It need not hold the whole cluster: the
// methods in this file and [LackingOccupants] say what has to be read into it.
type Snapshot struct {
	Tree *kube.Tree
	// Unowned has those of [Snapshot.MayBeClaimed] that exist.
	Unowned []*object.Object
	// Objects has the live objects that may be deleted. One that is not there is nil.
	Objects map[object.ID]*object.Object
	// Manifests has the objects in Helm's record of each HelmRelease: in the revision
	// that Helm goes by when it upgrades or uninstalls the release, whichever is to come.
	Manifests map[object.ID][]*object.Object
	// Stranded has, for a release that is uninstalled after a failed upgrade, the objects
	// that only the revision before has. They are in Manifests too, but Helm leaves them.
	Stranded map[object.ID][]object.ID
	// Setup has what emit made besides Flux's objects: Secrets, ConfigMaps and tenants' accounts.
	Setup []*object.Object
	// Protected lists the objects that carry a mark against pruning, from this run or an earlier one.
	Protected []Protection
	// Occupants has what each Namespace or CRD holds. One that is missing here counts as in use.
	Occupants map[object.ID]Occupants
	// Syncs has those of the [Snapshot.SyncRootsAtStake]. An apply ends each.
	Syncs []Sync
	// RolledOut says that Flux has applied the release, so that the Kustomizations'
	// inventories and source references are now the new ones.
	RolledOut bool

	// inChannel and unrendered are set only by [Rendered].
	inChannel  []object.ID
	unrendered map[object.ID]bool
}

// Protection records that an object was marked so that its owner can't delete it.
type Protection struct {
	ID    object.ID `json:"object"`
	Owner object.ID `json:"owner"`
}

// Occupants are the objects in a Namespace, or the custom resources of a CRD.
type Occupants struct {
	// Objects need no more than their kind and metadata. Events are left out.
	Objects []*object.Object
	// Owners has the objects that their ownerReferences lead to, at any depth. An owner that is gone is nil.
	Owners map[types.UID]*object.Object
	// Err says why they could not all be read.
	Err error
}

// NewSnapshot starts a snapshot that has only the tree.
func NewSnapshot(tree *kube.Tree) *Snapshot {
	return &Snapshot{
		Tree: tree, Objects: map[object.ID]*object.Object{},
		Manifests: map[object.ID][]*object.Object{}, Stranded: map[object.ID][]object.ID{},
		Occupants: map[object.ID]Occupants{},
	}
}

// MayBeClaimed lists the wanted objects that the blueprint does not own yet. If such
// an object exists, something else may own it.
func (s *Snapshot) MayBeClaimed(wanted *Wanted) (ids []object.ID) {
	owned := map[object.ID]bool{}
	for n := range s.Tree.All() {
		for _, id := range kube.Inventory(n.Object) {
			owned[id] = true
		}
	}
	for _, o := range wanted.exclusive {
		inInstalledChart := o.owner.ID.Kind == object.HelmRelease && s.Tree.Find(o.owner.ID) != nil
		// An upgrade of a copy's chart may bring a name that another copy has.
		isOwned := owned[o.id] || inInstalledChart && !wanted.isCopy()
		if o.owner == topLevel || !isOwned {
			ids = append(ids, o.id)
		}
	}
	return ids
}

// NodesAtStake lists the live nodes that may lose objects. The snapshot needs the
// manifests of the HelmReleases among them, and their [Snapshot.ObjectsAtStake].
func (s *Snapshot) NodesAtStake(decisions *Decisions) (nodes []*kube.Node) {
	wanted := decisions.Wanted
	for _, n := range s.Tree.Nodes {
		affected := false
		for above := n; above != nil && !affected; above = above.Parent {
			affected = decisions.Holds[above.ID] != "" || wanted.owners[above.ID] != nil
		}
		if affected && appliesObjects(n.ID) && !s.hasNothingToPrune(n, decisions) {
			nodes = append(nodes, n)
		}
	}
	for _, next := range wanted.Owners {
		if next.TakesOver && s.Tree.Find(next.ID) == nil {
			nodes = append(nodes, s.upgradedBy(next))
		}
	}
	return nodes
}

// upgradedBy returns the node whose objects an owner will prune, or nil. A Helm release that
// no live HelmRelease stands for gets a node that is in no tree.
func (s *Snapshot) upgradedBy(next *Owner) *kube.Node {
	n := s.Tree.Find(next.ID)
	if n == nil && next.TakesOver {
		return &kube.Node{Object: next.Object, ID: next.ID}
	}
	return n
}

// ObjectsAtStake lists those of a node's objects that may be deleted.
func (s *Snapshot) ObjectsAtStake(n *kube.Node, wanted *Wanted) []object.ID {
	next := wanted.owners[n.ID]
	if next == nil && n.ID.Kind == object.FluxInstance { // it is never deleted
		return nil
	}
	mayLoseAll := next == nil || next.isUncertain() || next.Reinstall || s.mayBeRecreated(n, wanted)
	if mayLoseAll {
		return s.applied(n)
	}
	return s.stale(n, next)
}

// hasNothingToPrune reports whether a node that the release has will prune nothing, or has finished pruning.
func (s *Snapshot) hasNothingToPrune(n *kube.Node, decisions *Decisions) bool {
	next := decisions.Wanted.owners[n.ID]
	switch {
	case next == nil, s.mayBeRecreated(n, decisions.Wanted):
		return false
	case next.Unchanged:
		return true
	case next.External:
		return n.SourceID() == next.sourceID() && n.Text("spec", "path") == next.Object.Text("spec", "path")
	}
	return s.RolledOut && hasRolledOut(n, decisions.Wanted)
}

// hasRolledOut reports whether a node and all above it have applied the release's spec.
// Apply does not wait for every HelmRelease, so some may not have when it cleans up.
func hasRolledOut(n *kube.Node, wanted *Wanted) bool {
	for ; n != nil; n = n.Parent {
		hasApplied := n.Health().Ready && !n.HasPendingRequest()
		if n.ID.Kind == object.Kustomization { // it is not Ready during each of its regular runs
			hasApplied = n.Field("status", "observedGeneration") == n.GetGeneration()
		}
		next := wanted.owners[n.ID]
		hasOldSpec := next != nil && next.sourceID() != n.SourceID()
		if hasOldSpec || !hasApplied || n.SuspendedOrHeld() {
			return false
		}
	}
	return true
}

// mayBeRecreated reports whether a promotion moves a node, or one above it, to
// another parent. The old parent may then delete it, with all of its objects.
func (s *Snapshot) mayBeRecreated(n *kube.Node, wanted *Wanted) bool {
	if wanted.Command != Promote {
		return false
	}
	for ; n.Parent != nil; n = n.Parent {
		if parent := wanted.owners[n.Parent.ID]; parent == nil || !parent.objects[n.ID] {
			return true
		}
	}
	return false
}

// applied lists what a node applied last: its inventory, or its Helm manifest.
func (s *Snapshot) applied(n *kube.Node) []object.ID {
	if isRemote(n.Object) {
		return nil
	}
	ids := kube.Inventory(n.Object)
	if n.ID.Kind == object.HelmRelease {
		ids = nil
		for _, o := range s.Manifests[n.ID] {
			ids = append(ids, object.IDOf(o.Unstructured))
		}
	}
	return slices.DeleteFunc(ids, func(id object.ID) bool { return id == n.ID }) // a root may apply itself
}

// stale lists what a node applied last, and will apply no more.
func (s *Snapshot) stale(n *kube.Node, next *Owner) []object.ID {
	if n.ID.Kind == object.FluxInstance {
		return droppedByInstance(n.Object, next, s.applied(n))
	}
	return slices.DeleteFunc(s.applied(n), func(id object.ID) bool { return next.objects[id] })
}

// owned returns those of some objects that exist and are still the node's. Helm
// looks at no label, while every other owner deletes only what bears its own.
func (s *Snapshot) owned(n *kube.Node, ids []object.ID) (objects []*object.Object) {
	for _, id := range ids {
		o := s.Objects[id]
		if o != nil && (n.ID.Kind == object.HelmRelease || kube.HasLabelsOf(o, n.ID)) {
			objects = append(objects, o)
		}
	}
	return objects
}
