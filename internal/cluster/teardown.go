package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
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

	ID object.ID `json:"-"`
}

func (r *Removal) Leave(ref object.ID, reason string) {
	if !slices.ContainsFunc(r.LeftBehind, func(l Leftover) bool { return l.Address == ref.String() }) {
		r.LeftBehind = append(r.LeftBehind, Leftover{Address: ref.String(), Reason: reason, ID: ref})
	}
}

// Recount strikes off the leftovers that have gone after all, as with their Namespace.
func (s *Session) Recount(ctx context.Context, r *Removal) error {
	gone := make([]bool, len(r.LeftBehind))
	err := kube.Each(r.LeftBehind, func(i int, l Leftover) error {
		live, err := s.Kube.Read(ctx, l.ID)
		gone[i] = live == nil && err == nil
		return err
	})
	for i := range slices.Backward(gone) {
		if gone[i] {
			r.LeftBehind = slices.Delete(r.LeftBehind, i, i+1)
		}
	}
	return err
}

// HoldAll suspends nodes, and waits until Flux has stopped applying them.
// Children come first: only a held one is found again once its parent lets go.
func (s *Session) HoldAll(ctx context.Context, decisions map[*kube.Node]kube.Decision) error {
	nodes := kube.TeardownOrder(slices.SortedFunc(maps.Keys(decisions), func(a, b *kube.Node) int { return a.ID.Compare(b.ID) }))
	for _, n := range nodes {
		if err := s.Kube.Hold(ctx, n, s.Blueprint, decisions[n]); err != nil {
			return err
		}
		s.Report(Held, n.ID)
	}
	return s.AwaitEach(ctx, nodes, "suspend", (*kube.Node).Stopped)
}

func (s *Session) Remove(ctx context.Context, o *object.Object, r *Removal) error {
	if err := s.Kube.Remove(ctx, o); err != nil {
		return err
	}
	r.Removed = append(r.Removed, o.Address())
	s.Report(Deleted, object.IDOf(o.Unstructured))
	return nil
}

// TearDown deletes a held Kustomization or a HelmRelease, and waits until what
// Flux deletes with it is gone. Objects that are wanted elsewhere survive, even
// if their new owner has not taken them yet.
func (s *Session) TearDown(ctx context.Context, n *kube.Node, r *Removal, wanted func(object.ID) bool) error {
	contents, err := s.Kube.Contents(ctx, n)
	if err != nil {
		return err
	}
	var going []*object.Object
	for _, content := range contents {
		ref := object.IDOf(content.Unstructured)
		switch {
		case n.ID.Kind == object.Kustomization && (wanted(ref) || content.Stays == kube.IsFlux):
			if err := s.Kube.Disown(ctx, ref); err != nil {
				return err
			}
		case content.Stays == "":
			going = append(going, content.Object)
		}
		if content.Stays != "" && !wanted(ref) {
			r.Leave(ref, content.Stays)
		}
	}
	if n.ID.Kind == object.Kustomization && n.GetDeletionTimestamp() == nil {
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
	return s.AwaitContents(ctx, n, going, r)
}

// AwaitContents gives finalizers their time, while the controllers that they
// need still run. Flux drops its own finalizer whether it deleted anything or not.
func (s *Session) AwaitContents(ctx context.Context, n *kube.Node, going []*object.Object, r *Removal) error {
	began, total := time.Now(), len(going)
	err := s.Poll(ctx, func() (bool, error) {
		refs := make([]object.ID, len(going))
		for i, o := range going {
			refs[i] = object.IDOf(o.Unstructured)
		}
		live, err := s.Kube.ReadAll(ctx, refs)
		if err != nil {
			return false, err
		}
		var left []*object.Object
		for i, o := range live {
			switch {
			case o == nil || o.GetUID() != going[i].GetUID():
			case o.GetDeletionTimestamp() == nil:
				r.LeftBehind = append(r.LeftBehind, Leftover{o.Address(), "Flux did not delete it; " + n.ID.String() + " may have lost its account, or gone while suspended", true, refs[i]})
			case o.GetKind() == "Namespace" && time.Since(began) > grace: // it may hold what is deleted next
				r.Leave(refs[i], "it is still terminating")
			default:
				left = append(left, o)
			}
		}
		if going = left; len(going) > 0 {
			s.Progress(Event{going[0].Address(), Waiting, "it is terminating", total - len(going), total})
		}
		return len(going) == 0, nil
	})
	if !errors.Is(err, errTimeout) {
		return err
	}
	for _, o := range going {
		r.LeftBehind = append(r.LeftBehind, Leftover{o.Address(), fmt.Sprintf("it is still terminating, with the finalizers %v", o.GetFinalizers()), true, object.IDOf(o.Unstructured)})
	}
	return fmt.Errorf("the objects of %s did not go in time, so nothing more was deleted: run this again once they have", n.ID)
}

// ReaderOf finds a live node that names a source. One that is being deleted needs none.
func (s *Session) ReaderOf(source object.ID, except []*kube.Node) *kube.Node {
	for _, n := range s.Tree.Nodes {
		if n.SourceID() == source && n.GetDeletionTimestamp() == nil && !slices.Contains(except, n) {
			return n
		}
	}
	return nil
}

// Sweep deletes the blueprint's sources that are not wanted and that nothing
// reads, and the Secrets that only those used. With all, the rest of what emit
// made goes too, but never a Namespace.
func (s *Session) Sweep(ctx context.Context, r *Removal, wanted func(object.ID) bool, all bool) error {
	if err := s.Refresh(ctx); err != nil {
		return err
	}
	var gone []*kube.Node
	used := map[object.ID]bool{}
	// By address, a HelmChart comes before the HelmRepository that it reads.
	for _, source := range s.Tree.Sources {
		reader := s.ReaderOf(source.ID, gone)
		if reader == nil && !wanted(source.ID) {
			if err := s.Remove(ctx, source.Object, r); err != nil {
				return err
			}
			gone = append(gone, source)
			continue
		}
		if !wanted(source.ID) && !all {
			r.Leave(source.ID, reader.ID.String()+" still reads it")
		}
		for _, ref := range source.Secrets() {
			used[ref] = true
		}
	}
	made, err := s.Setup(ctx)
	if err != nil {
		return err
	}
	for _, o := range made {
		switch ref := object.IDOf(o.Unstructured); {
		case wanted(ref) || used[ref], !all && ref.Name == StateName(s.Blueprint):
		case all || ref.Kind == object.Secret:
			if err := s.Remove(ctx, o, r); err != nil {
				return err
			}
		default:
			r.Leave(ref, "the release no longer has it: delete it by hand if nothing needs it")
		}
	}
	return s.AwaitEach(ctx, gone, "finish deleting", func(*kube.Node) bool { return false })
}

// Setup lists the blueprint's own objects that are not Flux's.
func (s *Session) Setup(ctx context.Context) (made []*object.Object, err error) {
	for _, kind := range []object.ID{{Group: rbacv1.GroupName, Kind: "RoleBinding"}, {Kind: rbacv1.ServiceAccountKind}, {Kind: object.Secret}, {Kind: object.ConfigMap}} {
		found, err := s.Kube.Find(ctx, kind, client.MatchingLabels{emit.BlueprintLabel: s.Blueprint})
		if err != nil {
			return nil, err
		}
		made = append(made, slices.DeleteFunc(found, func(o *object.Object) bool {
			return !slices.Contains([]string{"", emit.FollowerName(s.Blueprint)}, kube.OwnerOf(o).Name)
		})...)
	}
	return made, nil
}
