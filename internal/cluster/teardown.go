package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// Removal says what a command deleted itself, and what is still there.
type Removal struct {
	Removed    []string   `json:"removed,omitempty"`
	LeftBehind []Leftover `json:"leftBehind,omitempty"`
}

// Leftover is an object that outlives what applied it.
type Leftover struct {
	Address string `json:"address"`
	Reason  string `json:"reason"`
	// Unexpected says that Flux should have deleted it.
	Unexpected bool `json:"unexpected,omitempty"`

	id object.ID
}

// Leave lists an object as left behind, or gives it a new reason.
func (r *Removal) Leave(id object.ID, reason string) {
	r.leave(Leftover{Address: id.String(), Reason: reason, id: id})
}

func (r *Removal) leaveUnexpected(id object.ID, reason string) {
	r.leave(Leftover{Address: id.String(), Reason: reason, Unexpected: true, id: id})
}

func (r *Removal) leave(leftover Leftover) {
	if i := slices.IndexFunc(r.LeftBehind, func(l Leftover) bool { return l.id == leftover.id }); i >= 0 {
		r.LeftBehind[i] = leftover
		return
	}
	r.LeftBehind = append(r.LeftBehind, leftover)
}

// LeaveIfOrphaned lists an object as left behind if it stays and nothing takes it over.
func (r *Removal) LeaveIfOrphaned(d transition.Deletion) {
	if !d.IsDeleted() && d.Heir == nil && !d.Precaution {
		r.Leave(d.ID, d.Stays)
	}
}

// CheckNoneUnexpected fails if Flux has left an object that it should have deleted. Those that were meant to stay pass.
func (r *Removal) CheckNoneUnexpected() error {
	var addresses []string
	for _, leftover := range r.LeftBehind {
		if leftover.Unexpected {
			addresses = append(addresses, leftover.Address)
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	return fmt.Errorf("these objects are still there, though Flux should have deleted them. Delete them with kubectl:\n  %s", strings.Join(addresses, "\n  "))
}

// Remove deletes one object, and records that.
func (s *Session) Remove(ctx context.Context, o *object.Object, r *Removal) error {
	if err := s.Kube.Remove(ctx, o); err != nil {
		return err
	}
	r.Removed = append(r.Removed, o.Address())
	s.Report(Deleted, object.IDOf(o.Unstructured))
	return nil
}

// TearDown deletes the dropped nodes of a forecast in order. After each one it waits until
// the node's objects are gone, so that their finalizers run while the operators still do.
func (s *Session) TearDown(ctx context.Context, f *Forecast, r *Removal) error {
	for _, n := range transition.TeardownOrder(f.Snapshot, f.Decisions, f.Deletions) {
		if current := s.Tree.Find(n.ID); current != nil {
			if err := s.tearDownNode(ctx, f, current, r); err != nil {
				return err
			}
			continue
		}
		// Something else has deleted the node. If it was held then, Flux deleted nothing with it.
		for _, d := range f.Deletions {
			if d.Owner == n.ID {
				r.LeaveIfOrphaned(d)
			}
		}
		if err := s.awaitObjectsGone(ctx, f.goingWith(n), r); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) tearDownNode(ctx context.Context, earlier *Forecast, n *kube.Node, r *Removal) error {
	f, err := s.reforecastNode(ctx, earlier, n)
	if err != nil {
		return err
	}
	// Flux forgets the node's objects as soon as it has asked for their deletion. Record
	// them, so that a later run can wait for them if this one is interrupted.
	deleted := f.goingWith(n)
	f.unfinished.Deleting = deleted
	if err := s.writeUnfinished(ctx, f.unfinished); err != nil {
		return err
	}
	isBelow := func(d transition.Deletion) bool { return f.isBelow(d, n) }
	if err := s.protect(ctx, f, isBelow); err != nil {
		return err
	}
	for _, d := range f.Deletions {
		if isBelow(d) {
			r.LeaveIfOrphaned(d)
		}
	}

	// A HelmRelease that goes with its parent was never held, and can be deleted as it is.
	needsDetach := n.ID.Kind != object.HelmRelease || s.Tree.IsHeld(n)
	if needsDetach && n.GetDeletionTimestamp() == nil {
		if err := s.Kube.Detach(ctx, n, s.Blueprint); err != nil {
			return err
		}
	}
	if err := s.Remove(ctx, n.Object, r); err != nil {
		return err
	}
	if err := s.AwaitGone(ctx, n); err != nil {
		return err
	}
	return s.awaitObjectsGone(ctx, deleted, r)
}

// goingWith lists the objects that Flux deletes along with a node.
func (f *Forecast) goingWith(n *kube.Node) *deletedNode {
	deleted := &deletedNode{instance: instance{n.ID, n.GetUID()}}
	for _, d := range f.Deletions {
		if d.Owner == n.ID && d.IsDeleted() {
			deleted.Objects = append(deleted.Objects, instance{d.ID, d.Object.GetUID()})
		}
	}
	return deleted
}

// AwaitEarlierDeletion waits for the objects that an interrupted run was waiting for. It must
// come before anything else is deleted, as they may still need their operators.
func (s *Session) AwaitEarlierDeletion(ctx context.Context, f *Forecast, r *Removal) error {
	deleted := f.unfinished.Deleting
	if deleted == nil {
		return nil
	}
	if n := s.Tree.Find(deleted.ID); n != nil && n.GetUID() == deleted.UID {
		if n.GetDeletionTimestamp() == nil {
			return nil // the run was interrupted before it deleted the node
		}
		if err := s.AwaitGone(ctx, n); err != nil {
			return err
		}
	}
	return s.awaitObjectsGone(ctx, deleted, r)
}

// awaitObjectsGone waits for the objects of a node that is gone. Flux drops the node's
// finalizer whether it could delete them or not, so it also reports those that it left.
func (s *Session) awaitObjectsGone(ctx context.Context, deleted *deletedNode, r *Removal) error {
	began := time.Now()
	pending := deleted.Objects
	var terminating []*object.Object
	err := s.Poll(ctx, func() (bool, error) {
		ids := make([]object.ID, len(pending))
		for i, o := range pending {
			ids[i] = o.ID
		}
		live, err := s.Kube.ReadAll(ctx, ids)
		if err != nil {
			return false, err
		}
		var stillPending []instance
		terminating = nil
		for i, o := range live {
			switch {
			case o == nil || o.GetUID() != pending[i].UID:
			case o.GetDeletionTimestamp() == nil:
				if !s.Tree.IsHeld(&kube.Node{Object: o}) { // a held node has a turn of its own
					r.leaveUnexpected(ids[i], "Flux did not delete it; "+deleted.ID.String()+" may have lost its account, or gone while suspended")
				}
			case o.GetKind() == "Namespace" && whyStillTerminating(o) == "" && time.Since(began) > grace:
				r.Leave(ids[i], "it is still terminating, and Kubernetes reports nothing that holds it up")
			default:
				stillPending = append(stillPending, pending[i])
				terminating = append(terminating, o)
			}
		}
		pending = stillPending
		if len(pending) > 0 {
			total := len(deleted.Objects)
			s.Progress(Event{Address: pending[0].ID.String(), Step: Waiting, Message: describeTerminating(terminating[0]), Done: total - len(pending), Total: total})
		}
		return len(pending) == 0, nil
	})
	if !errors.Is(err, errTimeout) {
		return err
	}
	for _, o := range terminating {
		r.leaveUnexpected(object.IDOf(o.Unstructured), describeTerminating(o))
	}
	return fmt.Errorf("the objects of %s, such as %s, did not go in time, so nothing more was deleted. Run this again to go on waiting", deleted.ID, pending[0].ID)
}

// whyStillTerminating names what holds up the deletion of an object: its finalizers, or
// for a Namespace what Kubernetes has found in it. It is empty if nothing is known to.
func whyStillTerminating(o *object.Object) string {
	var reasons []string
	if finalizers := o.GetFinalizers(); len(finalizers) > 0 {
		reasons = append(reasons, "it has the finalizers "+strings.Join(finalizers, ", "))
	}
	conditions, _ := o.Field("status", "conditions").([]any)
	for _, entry := range conditions {
		condition, _ := entry.(map[string]any)
		if o.GetKind() == "Namespace" && condition["status"] == "True" { // each of its conditions is a hindrance
			reasons = append(reasons, fmt.Sprint(condition["message"]))
		}
	}
	return strings.Join(reasons, "; ")
}

func describeTerminating(o *object.Object) string {
	return strings.TrimSuffix("it is terminating: "+whyStillTerminating(o), ": ")
}

// RemoveUnused is the last phase of an apply or a destroy, and needs a forecast from after
// [Session.TearDown]. It deletes what no Flux object has, such as unread sources, and
// ends the protections that are no longer needed.
func (s *Session) RemoveUnused(ctx context.Context, f *Forecast, r *Removal) error {
	var sources []*kube.Node
	namespaces := deletedNode{instance: instance{ID: object.ID{Kind: "Blueprint", Name: s.Blueprint}}}
	implied := f.Decisions.Wanted.ImpliedNamespaces()
	for _, d := range f.Deletions {
		if d.ByCommand() || d.Protect {
			r.LeaveIfOrphaned(d)
		}
		goesNow := d.ByCommand() && d.IsDeleted() && f.Decisions.Holds[d.ID] == ""
		if !goesNow {
			continue
		}
		if err := s.Remove(ctx, d.Object, r); err != nil {
			return err
		}
		if n := f.Snapshot.Tree.Find(d.ID); n != nil {
			sources = append(sources, n)
		}
		if slices.Contains(implied, d.ID) { // the copy may be applied again at once
			namespaces.Objects = append(namespaces.Objects, instance{d.ID, d.Object.GetUID()})
		}
	}
	f.unfinished.Deleting = nil
	if err := s.endProtection(ctx, f); err != nil {
		return err
	}
	if len(sources) > 0 {
		if err := s.AwaitGone(ctx, sources...); err != nil {
			return err
		}
	}
	if len(namespaces.Objects) > 0 {
		if err := s.awaitObjectsGone(ctx, &namespaces, r); err != nil {
			return err
		}
	}
	return s.forgetGone(ctx, r)
}

// forgetGone strikes off the leftovers that have gone after all.
func (s *Session) forgetGone(ctx context.Context, r *Removal) error {
	ids := make([]object.ID, len(r.LeftBehind))
	for i, leftover := range r.LeftBehind {
		ids[i] = leftover.id
	}
	live, err := s.Kube.ReadAll(ctx, ids)
	if err != nil {
		return err
	}
	var left []Leftover
	for i, leftover := range r.LeftBehind {
		if live[i] != nil {
			left = append(left, leftover)
		}
	}
	r.LeftBehind = left
	return nil
}
