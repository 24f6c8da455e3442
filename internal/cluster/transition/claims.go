package transition

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// ErrOwned says that something else owns objects of the release.
var ErrOwned = errors.New("something else owns objects of this release")

// Claim is a live object that the release has too, and that is not the blueprint's yet.
type Claim struct {
	Address string `json:"address"`
	// Owner names what applies it now. It is empty for an object that was made by hand.
	Owner string `json:"owner,omitempty"`
}

func (c Claim) String() string {
	if c.Owner == "" {
		return c.Address + ", which was not made by this blueprint"
	}
	return c.Address + ", which belongs to " + c.Owner
}

// Refusal is an [ErrOwned] if the release has objects that it may not take over, and otherwise nil.
func (d *Decisions) Refusal(adopt bool) error {
	switch {
	case d.nameRefusal != nil && (d.Wanted.isCopy() || !adopt):
		return d.nameRefusal
	case len(d.Claims) > 0 && d.Wanted.isCopy():
		return ownedError(d.Claims, copyAdvice)
	case d.syncRefusal != nil:
		return d.syncRefusal
	case len(d.operatorClaims) > 0:
		return ownedError(d.operatorClaims, "The Flux Operator would take them back, so they can't be adopted while it manages them")
	case len(d.Claims) > 0 && !adopt:
		return ownedError(d.Claims, "Add --adopt to take them over with nothing re-created; `bundle plan --adopt` previews that")
	}
	return nil
}

func ownedError(claims []Claim, advice string) error {
	var lines strings.Builder
	for _, claim := range claims {
		fmt.Fprintf(&lines, "  %s\n", claim)
	}
	return fmt.Errorf("%w:\n%s%s", ErrOwned, &lines, advice)
}

func (d decider) findClaims() {
	for _, live := range d.Unowned {
		d.checkOwner(object.IDOf(live.Unstructured), live)
	}
	d.findHelmClaims()
	d.checkName()
}

// addClaim keeps the claims sorted, with one for each object.
func (d decider) addClaim(claim Claim) {
	i, isClaimed := slices.BinarySearchFunc(d.Claims, claim, func(a, b Claim) int { return cmp.Compare(a.Address, b.Address) })
	if !isClaimed {
		d.Claims = slices.Insert(d.Claims, i, claim)
	}
}

// checkOwner looks at a live object that the release will apply. If the object is not
// the blueprint's, it adds a claim and holds those who could take the object back.
func (d decider) checkOwner(id object.ID, live *object.Object) {
	ownerID := kube.OwnerOf(live)
	self := d.Tree.Find(id) // nil unless the object is a node or a source
	owner := d.Tree.Find(ownerID)
	if ownerID.Kind == object.FluxInstance { // it is above no other node
		owner = nil
	}
	if owner == nil && self != nil {
		owner = self.Parent
	}
	if owner == d.Tree.Follower { // the follower applies what apply would
		owner = nil
	}
	isTopLevel := d.Wanted.IsTopLevel(id)
	blueprint := live.GetLabels()[emit.BlueprintLabel]

	hasNoOtherOwner := owner == nil || owner == self
	isPlainObject := self == nil || id.Kind == object.FluxInstance
	// What nothing manages may be taken without --adopt, unless it has the name of one of
	// emit's own objects, such as a key Secret. A Namespace may always be shared.
	mayBeTakenFreely := !isTopLevel || id.Kind == "Namespace"
	if mayBeTakenFreely && d.Wanted.isCopy() {
		mayBeTakenFreely = d.copyMayTake(id, live)
	}

	claim := Claim{Address: id.String()}
	switch {
	case blueprint == d.Tree.Blueprint && hasNoOtherOwner:
		return
	case ownerID.Kind == object.FluxInstance && id.Kind == object.Kustomization:
		if blueprint != d.Tree.Blueprint { // one that kubectl has applied over still has the operator's labels
			d.addClaim(syncClaim(id, ownerID))
			d.Holds[id] = kube.Resume
		}
		return
	case ownerID.Kind == object.FluxInstance && (id.IsSource() || id.Kind == "Namespace"):
		return // the source goes with its sync
	case owner != nil && d.isOurs(owner):
		if isTopLevel && self != nil {
			// A child becomes top-level. Its parent must neither take it back nor prune it.
			d.Holds[self.ID] = kube.Resume
			d.Holds[owner.ID] = cmp.Or(d.Holds[owner.ID], kube.Resume)
		}
		return
	case ownerID.Kind == object.FluxInstance:
		if isTopLevel || !d.Wanted.Has(ownerID) {
			d.operatorClaims = append(d.operatorClaims, Claim{id.String(), ownerID.String()})
		}
		return
	case isPlainObject && owner != nil && d.Wanted.Has(ownerID):
		return // the claim on its owner covers it
	case owner != nil && owner == self:
		claim.Owner = "the sync from " + self.SourceID().String()
	case owner != nil:
		claim.Owner = owner.ID.String()
	case blueprint != "":
		claim.Owner = "the blueprint " + blueprint
	case isPlainObject && mayBeTakenFreely:
		return // nothing manages it, so Flux simply takes it
	}
	d.addClaim(claim)
	isAdoptedRoot := isTopLevel && self != nil && !id.IsSource()
	if isAdoptedRoot {
		d.Holds[id] = kube.Resume
	}
	d.holdFormerOwners(id, owner)
}

// isOurs also knows a node that an unfinished apply has dropped from the blueprint's tree.
func (d decider) isOurs(n *kube.Node) bool {
	return d.Tree.Has(n) || d.Tree.Decision(n.Root()) == kube.Drop
}

// holdFormerOwners holds an adopted object's owner and all above it, since any of them
// could undo the adoption.
func (d decider) holdFormerOwners(id object.ID, owner *kube.Node) {
	for ; owner != nil && owner.ID.Kind != object.FluxInstance; owner = owner.Parent {
		switch {
		case !d.Wanted.Has(owner.ID):
			d.Holds[owner.ID] = kube.Retire
		case d.Wanted.IsTopLevel(id):
			d.Holds[owner.ID] = kube.Resume
		}
	}
}
