package transition

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// Decisions says what becomes of the live Kustomizations, HelmReleases and ResourceSets.
type Decisions struct {
	Wanted *Wanted
	// Holds has the nodes to suspend while objects change hands, and what becomes of
	// each afterwards. It includes those that an earlier run held. All other nodes
	// are left to Flux.
	Holds map[object.ID]kube.Decision
	// HeldBecause says why a promotion holds a Kustomization that the release drops.
	HeldBecause map[object.ID]string
	// Frozen has the release's owners whose new spec Flux will not act on, and why.
	Frozen map[object.ID]string
	// Claims are the objects that the release adopts, sorted by address.
	Claims []Claim

	// operatorClaims belong to the Flux Operator, and can't be adopted.
	operatorClaims []Claim
	// syncRefusal says why one of [Snapshot.Syncs] can't be ended.
	syncRefusal error
	// nameRefusal says that the installed blueprint only shares its name with the release, one of them being a copy.
	nameRefusal error
}

// decider is one run of Decide.
type decider struct {
	*Snapshot
	*Decisions
}

// Decide says which nodes are resumed, dropped or retired, and what is adopted.
func Decide(snapshot *Snapshot, wanted *Wanted) *Decisions {
	d := decider{snapshot, &Decisions{
		Wanted: wanted, Holds: map[object.ID]kube.Decision{},
		HeldBecause: map[object.ID]string{}, Frozen: map[object.ID]string{},
	}}
	d.findFrozen()
	switch wanted.Command {
	case Apply:
		d.decideApply()
	case Promote:
		d.decidePromotion()
	case Destroy:
		for _, id := range wanted.destroyed {
			if n := d.Tree.Find(id); n != nil {
				d.Holds[id] = kube.Drop
				d.drop(n)
			}
		}
	}
	return d.Decisions
}

func (d decider) decideApply() {
	d.takeUpEarlierHolds()
	d.findClaims()
	for _, root := range d.Tree.Roots {
		switch {
		case !d.Wanted.Has(root.ID):
			d.drop(root)
		case !d.Wanted.IsTopLevel(root.ID): // it must not run until its new parent has applied it
			d.Holds[root.ID] = kube.Resume
		}
	}
	for _, next := range d.Wanted.Owners {
		if n := d.Tree.Find(next.ID); n != nil && d.willPrune(n, next) {
			d.decideUpgradeOf(n, next)
		}
	}
	d.decideSyncs()
}

// takeUpEarlierHolds goes on with the holds of a run that did not finish. That may
// have been a run of another release, which dropped what this one has.
func (d decider) takeUpEarlierHolds() {
	for _, n := range d.Tree.Nodes {
		earlier := d.Tree.Decision(n)
		switch {
		case earlier == "":
		case d.Wanted.Has(n.ID), earlier == kube.Drop && d.isListedByParent(n):
			d.Holds[n.ID] = kube.Resume
		default:
			d.Holds[n.ID] = earlier
		}
	}
	for _, n := range d.Tree.Nodes {
		if d.Holds[n.ID] == kube.Drop {
			d.drop(n)
		}
	}
}

// isListedByParent reports whether a node's parent has yet to let go of it, so that the
// parent's new spec decides about it. The tree alone can't tell, because a node that has
// left a chart still has Helm's annotations.
func (d decider) isListedByParent(n *kube.Node) bool {
	if n.Parent == nil || !d.Tree.Has(n) || n.GetDeletionTimestamp() != nil {
		return false
	}
	return slices.Contains(d.applied(n.Parent), n.ID)
}

// willPrune reports whether a live node is known to act on its next spec, and has yet to.
func (d decider) willPrune(n *kube.Node, next *Owner) bool {
	return d.Frozen[n.ID] == "" && !next.isUncertain() && !d.hasNothingToPrune(n, d.Decisions)
}

// reinstalls reports whether helm-controller has yet to uninstall a release that it then installs anew.
func (d decider) reinstalls(next *Owner) bool { return next.Reinstall && !d.RolledOut }

func (d decider) decideUpgradeOf(n *kube.Node, next *Owner) {
	hasObjectsToKeep := slices.ContainsFunc(d.applied(n), outlivesReinstall) || d.installsFlux(n.ID)
	if d.reinstalls(next) && hasObjectsToKeep {
		d.Holds[n.ID] = kube.Resume // Helm's record can be edited only while the release is suspended
	}
	for _, o := range d.owned(n, d.stale(n, next)) {
		if leftOnUpgrade(n, next, o) == "" {
			d.dropChild(n, o)
		}
	}
}

// drop decides about a node that is deleted, and about the nodes that go with it.
func (d decider) drop(n *kube.Node) {
	switch {
	case d.Holds[n.ID] == kube.Retire:
		return
	case n.ID.Kind == object.HelmRelease && d.releaseLivesOn(n):
		d.Holds[n.ID] = kube.Retire
		return
	case d.needsHold(n):
		d.Holds[n.ID] = kube.Drop
	}
	whyLeft := d.leftOnDeletionOf(n)
	for _, o := range d.owned(n, d.applied(n)) {
		if whyLeft(o) == "" {
			d.dropChild(n, o)
		}
	}
}

// dropChild is given an object that its parent would delete, which may be a node.
func (d decider) dropChild(parent *kube.Node, o *object.Object) {
	child := d.Tree.Find(object.IDOf(o.Unstructured))
	isChild := child != nil && child.Parent == parent
	if isChild && !d.Wanted.Has(child.ID) && !d.isFlux(parent, o) {
		d.drop(child)
	}
}

// needsHold reports whether a dropped node must wait, suspended, for bundle to delete it.
func (d decider) needsHold(n *kube.Node) bool {
	switch {
	case d.Tree.IsHeld(n), n.Parent == nil:
		return true
	case n.ID.Kind == object.Kustomization, n.ID.Kind == object.ResourceSet:
		// Left running, it could take back objects that have moved, and then delete them.
		return true
	case n.ID.Kind == object.HelmRelease:
		// An uninstall deletes everything in Helm's record, so any object that may have to
		// stay must first be marked there.
		mayStay := func(id object.ID) bool { return isNamespaceOrCRD(id) || appliesObjects(id) || d.Wanted.Has(id) }
		return slices.ContainsFunc(d.applied(n), mayStay)
	}
	return false
}

// releaseLivesOn reports whether a HelmRelease of another name takes over a dropped
// one's Helm release. Uninstalling the dropped one would then uninstall both.
func (d decider) releaseLivesOn(n *kube.Node) bool {
	return slices.ContainsFunc(d.Wanted.Owners, func(next *Owner) bool {
		return isLocalHelmRelease(next.ID, next.Object) && kube.HelmNameOf(next.ID, next.Object) == kube.HelmNameOf(n.ID, n.Object)
	})
}

func (d decider) findFrozen() {
	for _, next := range d.Wanted.Owners {
		reason := ""
		if next.parent != nil {
			reason = d.Frozen[next.parent.ID]
		}
		reason = cmp.Or(reason, d.whyFrozen(next))
		if reason != "" {
			d.Frozen[next.ID] = reason
		}
	}
}

func (d decider) whyFrozen(next *Owner) string {
	live := d.Tree.Find(next.ID)
	spec := next.asApplied()
	switch {
	case spec.SuspendedOrHeld():
		return next.ID.String() + " is suspended"
	case live == nil:
	case !spec.SetsSuspension() && d.staysSuspended(live, next):
		return next.ID.String() + " is suspended"
	case next.parent != nil && OwnerSkips(next.parent.ID, next.Object, live.Object):
		return next.ID.String() + " is marked so that its parent does not update it"
	}
	return ""
}

// staysSuspended reports whether a user's suspension outlasts the new spec. It does
// not if Flux itself applied the field, or takes it over as it does kubectl's fields.
func (d decider) staysSuspended(live *kube.Node, next *Owner) bool {
	isAdoptedRoot := next.parent == nil && !d.Tree.Has(live)
	if !live.SuspendedByUser() || isAdoptedRoot {
		return false
	}
	manager := live.Suspender()
	isTakenOver := next.parent != nil && strings.HasPrefix(manager, "kubectl")
	isParentsOwn := manager == kube.Owner.Field || manager == "flux-operator" && next.parent != nil && next.parent.ID.Kind == object.ResourceSet
	return !isParentsOwn && !isTakenOver
}

// isLeaving reports whether a node is held because the release no longer has it.
func (d *Decisions) isLeaving(id object.ID) bool {
	return d.Holds[id] == kube.Drop || d.Holds[id] == kube.Retire
}

// Removes reports whether the command itself deletes a node, after holding it. That is
// every node that is leaving, except that a promotion keeps a retired one in the channel.
func (d *Decisions) Removes(id object.ID) bool {
	return d.Holds[id] == kube.Drop || d.Holds[id] == kube.Retire && d.Wanted.Command != Promote
}
