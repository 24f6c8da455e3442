package transition

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// Deletion says what becomes of one live object that loses its owner.
type Deletion struct {
	ID     object.ID
	Object *object.Object
	// Owner is the node that has the object now, and so deletes it. It is zero where the command itself deletes the object.
	Owner object.ID
	// Stays says why the object is not deleted. It is empty if the object is deleted.
	Stays string
	// Heir is the owner that applies the object from now on, if the release still has
	// it. An object that is deleted all the same is made anew.
	Heir *Owner
	// Protect says that the command must stop the owner from deleting the object.
	// With an empty Stays, the object goes all the same, but later and by the command.
	Protect bool
	// Precaution says that it is not known whether, or when, the owner will let go of the object.
	Precaution bool
	// Unsafe says why the object has to stay, where a promotion has no way to keep it.
	Unsafe string
	// Risk says how a move in a channel can go wrong, where the order of two owners is left to chance.
	Risk string
	// SuspendFirst marks a node that stays unmanaged, and that would take objects that are
	// still needed with it if someone deleted it as it is.
	SuspendFirst bool

	// lacksOccupants says that the object stays because the snapshot lacks its occupants.
	lacksOccupants bool
}

// IsDeleted reports whether the object is deleted.
func (d Deletion) IsDeleted() bool { return d.Stays == "" }

// ByCommand reports whether no Flux object has the object, so that only the command can delete it.
func (d Deletion) ByCommand() bool { return d.Owner == object.ID{} }

// Deletions says of each object that loses its owner who deletes it, or why it stays.
// A node comes before its own objects.
func Deletions(snapshot *Snapshot, decisions *Decisions) []Deletion {
	l := &lister{decider: decider{snapshot, decisions}, deleted: map[object.ID]bool{}, visited: map[object.ID]bool{}}
	for _, next := range decisions.Wanted.Owners {
		if n := snapshot.upgradedBy(next); n != nil {
			l.listUpgradeOf(n, next)
		}
	}
	// These are the held nodes that no upgrade prunes: top-level ones, those that destroy
	// names, and those that their parent has already forgotten.
	nodes := slices.Clone(snapshot.Tree.Nodes)
	slices.SortStableFunc(nodes, func(a, b *kube.Node) int { return cmp.Compare(a.Depth(), b.Depth()) })
	for _, n := range nodes {
		if decisions.isLeaving(n.ID) && !l.visited[n.ID] {
			l.listHeldNode(Deletion{ID: n.ID, Object: n.Object}, n)
		}
	}
	l.listSyncSources()
	l.listOwnObjects()
	l.listProtectedOrphans()
	l.listImpliedNamespaces()
	l.keepContainersInUse()
	l.delayRights()
	return l.list
}

// lister is one run of Deletions.
type lister struct {
	decider
	list    []Deletion
	deleted map[object.ID]bool
	// visited has the nodes whose removal has been listed.
	visited map[object.ID]bool
}

// pruning is the event in which a node deletes objects: its upgrade, or its own deletion.
type pruning struct {
	node *kube.Node
	// upgraded is the node, or the owner above it, whose upgrade sets off the event. It is nil where the
	// command, or the follower, deletes a held node.
	upgraded *Owner
	// reinstall says that the node is a HelmRelease that makes its objects anew.
	reinstall bool
}

func (l *lister) add(d Deletion) {
	l.list = append(l.list, d)
	if d.IsDeleted() {
		l.deleted[d.ID] = true
	}
}

// listUpgradeOf lists what a node prunes when it gets its next spec.
func (l *lister) listUpgradeOf(n *kube.Node, next *Owner) {
	event := pruning{node: n, upgraded: next, reinstall: l.reinstalls(next)}
	switch {
	case l.hasNothingToPrune(n, l.Decisions):
	case next.isUncertain():
		l.takePrecautions(n, l.applied(n), n.ID.String()+" could not be rendered in full here")
	case l.Frozen[n.ID] != "":
		l.takePrecautions(n, l.stale(n, next), l.Frozen[n.ID])
	case event.reinstall:
		for _, o := range l.owned(n, l.applied(n)) {
			l.listObject(event, o, l.leftOnUninstall(n, o))
		}
	default:
		for _, o := range l.owned(n, l.stale(n, next)) {
			l.listObject(event, o, leftOnUpgrade(n, next, o))
		}
	}
}

// listObject lists an object that a node lets go of. whyFluxLeaves is empty if Flux would delete it.
func (l *lister) listObject(event pruning, o *object.Object, whyFluxLeaves string) {
	id := object.IDOf(o.Unstructured)
	d := Deletion{ID: id, Object: o, Owner: event.node.ID, Heir: l.Wanted.appliedBy[id], Stays: whyFluxLeaves}
	child := l.Tree.Find(id)
	switch {
	case l.deleted[id]:
		return
	case l.isLeaving(id):
		// A hold shields a node from a Kustomization, but not from Helm or the Flux Operator.
		d.Protect = d.Owner.Kind != object.Kustomization && !l.Removes(d.Owner) && l.Wanted.Command != Promote
		l.listHeldNode(d, child)
		return
	case d.Heir != nil && whyFluxLeaves == "":
		l.decideMove(event, &d)
	case d.Heir == nil && (l.isFlux(event.node, o) || l.configuresFlux(id)):
		if whyFluxLeaves == "" {
			l.keep(&d, partOfFlux)
		} else {
			d.Stays = partOfFlux
		}
	}
	l.add(d)
	hasObjects := child != nil && appliesObjects(id)
	if d.IsDeleted() && hasObjects {
		l.listDeletionOf(child, event.upgraded)
	}
}

// keep overrules Flux, which would delete the object. A promotion can only say that it should not.
func (l *lister) keep(d *Deletion, reason string) {
	if l.Wanted.Command == Promote {
		d.Unsafe = reason
		return
	}
	d.Stays = reason
	d.Protect = true
}

// listHeldNode lists a node that is dropped or retired, and then its objects.
func (l *lister) listHeldNode(d Deletion, n *kube.Node) {
	d.Stays = ""
	if !l.Removes(n.ID) {
		d.Stays = "it is suspended until `bundle promote --retire`"
	}
	l.add(d)
	if l.Holds[n.ID] == kube.Retire {
		l.listRetirementOf(n)
	} else {
		l.listDeletionOf(n, nil)
	}
}

func (l *lister) listDeletionOf(n *kube.Node, upgraded *Owner) {
	if l.visited[n.ID] {
		return
	}
	l.visited[n.ID] = true
	whyLeft := l.leftOnDeletionOf(n)
	for _, o := range l.owned(n, l.applied(n)) {
		l.listObject(pruning{node: n, upgraded: upgraded}, o, whyLeft(o))
	}
}

// listRetirementOf lists the objects of a node that is deleted while it is suspended.
// They all stay, except the sources that nothing reads any more.
func (l *lister) listRetirementOf(n *kube.Node) {
	if l.visited[n.ID] {
		return
	}
	l.visited[n.ID] = true
	for _, o := range l.owned(n, l.applied(n)) {
		id := object.IDOf(o.Unstructured)
		d := Deletion{ID: id, Object: o, Owner: n.ID, Heir: l.Wanted.appliedBy[id]}
		if l.isLeaving(id) {
			if !l.visited[id] {
				l.listHeldNode(d, l.Tree.Find(id))
			}
			continue
		}
		if l.deleted[id] { // by the HelmRelease that takes over the node's Helm release
			continue
		}
		goes := d.Heir == nil && l.Removes(n.ID) && l.isUnreadSource(n, o)
		if !goes {
			d.Stays = "it is not in the release, and nothing manages it now"
		}
		if child := l.Tree.Find(id); child != nil {
			d.SuspendFirst = l.whyNeededBelow(child) != ""
		}
		l.add(d)
	}
}

func (l *lister) isUnreadSource(n *kube.Node, o *object.Object) bool {
	id := object.IDOf(o.Unstructured)
	return id.Group == object.SourceGroup && leftByMark(n, o) == "" && !l.Wanted.isExternal(id) && l.readerOf(id) == nil
}

const moves = "it moves to another owner"

// decideMove decides about an object that its owner would delete, and that the release still has.
func (l *lister) decideMove(event pruning, d *Deletion) {
	isVital := outlivesReinstall(d.ID) || l.isFlux(event.node, d.Object)
	// A hold shields a node from its parent for as long as the parent runs.
	isShielded := l.Holds[d.ID] != "" && d.Owner.Kind == object.Kustomization && event.upgraded != nil
	switch {
	case isShielded:
		d.Stays = moves
	case l.Wanted.Command == Promote:
		l.predictMove(event, d)
	case event.reinstall && !isVital: // a reinstall is meant to make the objects anew
	default:
		l.keep(d, moves)
	}
	mayBeDeleted := d.IsDeleted() || d.Risk != ""
	takesOthersAlong := isNamespaceOrCRD(d.ID) || l.isFlux(event.node, d.Object)
	if l.Wanted.Command == Promote && mayBeDeleted && takesOthersAlong {
		d.Unsafe = "it would be deleted and made anew"
	}
}

// predictMove says whether an object's heir takes it over before its owner deletes it.
// In a channel nothing protects the object, so that depends on the order in which they run.
func (l *lister) predictMove(event pruning, d *Deletion) {
	heir, upgraded := d.Heir, event.upgraded
	// An owner other than Helm deletes only what bears its labels. An heir of its own kind
	// replaces those, and a ResourceSet also removes a Kustomization's.
	takesLabels := d.Owner.Kind != object.HelmRelease && (heir.ID.Kind == d.Owner.Kind || heir.ID.Kind == object.ResourceSet)
	heirRunsLater := upgraded != nil && (heir == upgraded || l.Wanted.runsAfter(heir, upgraded, l.Tree))
	switch {
	case heir == topLevel:
		d.Stays = moves
	case !takesLabels:
		if !heirRunsLater {
			d.Risk = fmt.Sprintf("%s may be deleted after %s has applied it, and is then missing until that runs again", d.ID, heir.ID)
		}
	case l.Frozen[heir.ID] != "" || heirRunsLater:
	case upgraded == nil || l.Wanted.runsAfter(upgraded, heir, l.Tree):
		d.Stays = moves
	default:
		d.Stays = moves
		d.Risk = fmt.Sprintf("%s moves to %s, and is deleted and made anew if %s happens to run first; a dependsOn from %[3]s to %[2]s rules that out",
			d.ID, heir.ID.Name, d.Owner.Name)
	}
}

// delayRights has the command delete the accounts and roles that a ResourceSet drops along
// with a held node. That node is deleted later, and needs them to delete its own objects.
func (l *lister) delayRights() {
	dropsHeldNode := map[object.ID]bool{}
	for _, d := range l.list {
		// The node's labels name its set even once that lists it no more.
		set := kube.OwnerOf(d.Object)
		if set.Kind == object.ResourceSet && !l.Removes(set) && l.Holds[d.ID] == kube.Drop {
			dropsHeldNode[set] = true
		}
	}
	for i, d := range l.list {
		if dropsHeldNode[d.Owner] && d.IsDeleted() && grantsRights(d.ID) && l.Wanted.Command == Apply {
			l.list[i].Protect = true
		}
	}
}

// takePrecautions protects the Namespaces, the CRDs and the parts of Flux among a node's
// objects and below them. It is for a node that may prune them at a time when, or for a
// reason that, the command can't see.
func (l *lister) takePrecautions(n *kube.Node, ids []object.ID, reason string) {
	for _, o := range l.owned(n, ids) {
		id := object.IDOf(o.Unstructured)
		child := l.Tree.Find(id)
		isUnknownChild := child != nil && child.Parent == n && l.Wanted.owners[id] == nil
		if isUnknownChild {
			l.takePrecautions(child, l.applied(child), reason)
		}
		// A mark on a chart's objects would not stop an uninstall, so the HelmRelease gets one.
		isVitalChart := isUnknownChild && id.Kind == object.HelmRelease && l.hasVitalObjectBelow(child)
		isVital := isNamespaceOrCRD(id) || isVitalChart || l.isFlux(n, o)
		if isVital && leftByMark(n, o) == "" {
			d := Deletion{ID: id, Object: o, Owner: n.ID, Precaution: true}
			l.keep(&d, reason)
			d.Stays = reason
			l.add(d)
		}
	}
}

func (l *lister) hasVitalObjectBelow(top *kube.Node) bool {
	for n := range kube.Walk(top) {
		if slices.ContainsFunc(l.applied(n), isNamespaceOrCRD) || l.installsFlux(n.ID) {
			return true
		}
	}
	return false
}
