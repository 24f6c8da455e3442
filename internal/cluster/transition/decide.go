// Package transition decides what changes hands, and what is deleted, when a release
// takes the place of what a cluster runs.
package transition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// ErrOwned says that something else owns objects of the release.
var ErrOwned = errors.New("something else owns objects of this release")

// Claim is a live object that the release has too, and that is not the blueprint's.
type Claim struct {
	Address string `json:"address"`
	// Owner names what applies it, and is empty for an object that was made by hand.
	Owner string `json:"owner,omitempty"`
}

func (c Claim) String() string {
	if c.Owner == "" {
		return c.Address + ", which was not made by this blueprint"
	}
	return c.Address + ", which belongs to " + c.Owner
}

// Decisions is what must change hands for a release to take the place of what runs.
type Decisions struct {
	// claims need --adopt. Those of the Flux Operator can't be adopted.
	Claims, operators []Claim
	// decisions has the nodes to hold meanwhile, with those that an earlier run held.
	// Dropped ones are deleted with what they still own, and retired ones alone.
	Holds map[*kube.Node]kube.Decision
	// wanted has the release's objects, less what only destroy runs, with the node
	// that makes each, or nil for one that emit prints.
	Wanted map[object.ID]*render.Node
}

// Decide compares a release, and its render, with the live tree. It changes nothing.
func Decide(ctx context.Context, c *kube.Client, want *emit.Desired, result *render.Result, tree *kube.Tree) (*Decisions, error) {
	h := &Decisions{Holds: map[*kube.Node]kube.Decision{}, Wanted: map[object.ID]*render.Node{}}
	owned := map[object.ID]bool{}
	for n := range tree.All() {
		for _, ref := range kube.Inventory(n.Object) {
			owned[ref] = true
		}
	}
	var unknown []object.ID
	add := func(o *object.Object, by *render.Node, namespace string) {
		ref := object.IDOf(o.Unstructured)
		if by != nil && by.ID.Kind == object.HelmRelease {
			ref = c.Place(o.Unstructured, namespace)
		}
		yields := o.Hook || o.Static || kube.Marked(o, object.SSAKey, "IfNotPresent") || kube.Marked(o, object.SSAKey, "Ignore")
		installed := by != nil && by.ID.Kind == object.HelmRelease && tree.Find(by.ID) != nil
		if h.Wanted[ref] = by; !yields && !installed && (by == nil || !owned[ref]) {
			unknown = append(unknown, ref)
		}
	}
	for i, root := range result.Roots {
		for n := range root.All() {
			for _, o := range n.Objects {
				if !want.Kustomizations[i].DestroyOnly {
					add(o, n, n.DefaultNamespace())
				}
			}
		}
	}
	for _, o := range want.Objects() {
		add(object.New(o), nil, "")
	}

	for _, n := range tree.Nodes {
		if decision := tree.Decision(n); decision != "" {
			h.Holds[n] = decision
		}
	}
	for _, root := range tree.Roots {
		h.findDropped(root, result)
	}
	live, err := c.ReadAll(ctx, unknown)
	if err != nil {
		return nil, err
	}
	for _, o := range live {
		if o != nil {
			h.take(o, tree)
		}
	}
	for n := range h.Holds {
		if by, ok := h.Wanted[n.ID]; ok && by == nil {
			h.Holds[n] = kube.Resume
		}
	}
	slices.SortFunc(h.Claims, func(a, b Claim) int { return cmp.Compare(a.Address, b.Address) })
	h.Claims = slices.Compact(h.Claims)
	return h, nil
}

// findDropped marks the Kustomizations that go with this upgrade. Left to
// themselves, they could take back objects that have moved, and delete them.
func (h *Decisions) findDropped(n *kube.Node, result *render.Result) {
	_, wanted := h.Wanted[n.ID]
	if !wanted && n.ID.Kind == object.Kustomization && h.Holds[n] != kube.Retire && h.pruned(n, result) {
		h.Holds[n] = kube.Drop
	}
	if !n.SuspendedByUser() {
		for _, child := range n.Children {
			h.findDropped(child, result)
		}
	}
	// A top-level one that becomes a child must first be its new parent's.
	if wanted && n.Parent == nil && h.Wanted[n.ID] != nil {
		h.Holds[n] = kube.Resume
	}
}

// pruned reports whether Flux would delete a node that the release lacks.
func (h *Decisions) pruned(n *kube.Node, result *render.Result) bool {
	switch parent := n.Parent; {
	case parent == nil:
		return true
	case parent.ID.Kind != object.Kustomization || kube.OwnerOf(n.Object) != parent.ID:
		return false
	case h.Holds[parent] == kube.Drop:
		return parent.Leaves(n.Object) == ""
	}
	next := result.Find(n.Parent.ID)
	return next != nil && next.Err == nil && !next.External && kube.Shield(n.Object) == "" &&
		next.Object.Field("spec", "prune") == true && next.Object.Field("spec", "suspend") != true
}

// take looks at a live object that the release will apply.
func (h *Decisions) take(o *object.Object, tree *kube.Tree) {
	ref, ownerID := object.IDOf(o.Unstructured), kube.OwnerOf(o)
	self, owner := tree.Find(ref), tree.Find(ownerID)
	emitted, label := h.Wanted[ref] == nil, o.GetLabels()[emit.BlueprintLabel]
	if owner == nil && self != nil {
		owner = self.Parent
	}
	if owner == tree.Follower { // it stands where apply would
		owner = nil
	}
	claim := Claim{Address: ref.String()}
	switch _, ownerWanted := h.Wanted[ownerID]; {
	case label == tree.Blueprint && (owner == nil || owner == self):
		return
	case owner != nil && (tree.Has(owner) || tree.Decision(owner.Root()) == kube.Drop):
		if emitted && self != nil { // or the owner would take back, or prune, a child that becomes top-level
			h.Holds[self], h.Holds[owner] = kube.Resume, cmp.Or(h.Holds[owner], kube.Resume)
		}
		return
	case ownerID.Kind == object.FluxInstance || ownerID.Kind == object.ResourceSet:
		if emitted || !ownerWanted {
			h.operators = append(h.operators, Claim{ref.String(), ownerID.String()})
		}
		return
	case owner != nil && ownerWanted && self == nil:
		return // its owner is claimed
	case owner != nil && owner == self:
		claim.Owner = "the sync from " + self.SourceID().String()
	case owner != nil:
		claim.Owner = owner.ID.String()
	case label != "":
		claim.Owner = "the blueprint " + label
	case self == nil && (!emitted || ref.Kind == "Namespace"):
		return // nothing keeps it, and Flux will take it
	}
	h.Claims = append(h.Claims, claim)
	if emitted && self != nil && !self.ID.IsSource() {
		h.Holds[self] = kube.Resume
	}
	for ; owner != nil; owner = owner.Parent {
		switch _, wanted := h.Wanted[owner.ID]; {
		case owner.ID.Kind == object.ResourceSet:
			h.operators = append(h.operators, Claim{ref.String(), owner.ID.String()})
		case !wanted:
			h.Holds[owner] = kube.Retire
		case emitted:
			h.Holds[owner] = kube.Resume
		}
	}
}

// Refusal says why the handover may not go ahead, or is nil.
func (h *Decisions) Refusal(adopt bool) error {
	claims, fix := h.Claims, "Add --adopt to take them over with nothing re-created; `bundle plan --adopt` previews that"
	if len(h.operators) > 0 {
		claims, fix = h.operators, "The Flux Operator would take them back, so they can't be adopted while it manages them"
	} else if adopt || len(claims) == 0 {
		return nil
	}
	var lines strings.Builder
	for _, claim := range claims {
		fmt.Fprintf(&lines, "  %s\n", claim)
	}
	return fmt.Errorf("%w:\n%s%s", ErrOwned, &lines, fix)
}
