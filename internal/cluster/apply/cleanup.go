package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

// cleanUp ends the holds, and removes what the previous version left. It goes
// by the marks in the cluster, which an earlier run may have made.
func (ro *rollout) cleanUp(ctx context.Context) error {
	running := map[*kube.Node]bool{}
	for _, root := range ro.roots {
		for n := range kube.Walk(ro.Tree.Find(object.IDOf(root))) {
			running[n] = true
		}
	}
	var dropped, retired []*kube.Node
	for _, n := range ro.Tree.Nodes {
		switch decision := ro.Tree.Decision(n); {
		case decision == "":
		case running[n]:
			if err := ro.Kube.EndHold(ctx, n); err != nil {
				return err
			}
		case decision == kube.Retire:
			retired = append(retired, n)
		case decision == kube.Drop && !ro.wants(n.ID):
			dropped = append(dropped, n)
		default:
			ro.Warnings = append(ro.Warnings, n.ID.String()+" stays suspended, as its new parent has not applied it yet: apply again once it has")
		}
	}
	for _, n := range retired {
		if err := ro.retire(ctx, n, retired); err != nil {
			return err
		}
	}
	for _, n := range kube.TeardownOrder(dropped) {
		if err := ro.TearDown(ctx, n, &ro.Removal, ro.wants); err != nil {
			return err
		}
	}
	return errors.Join(ro.Sweep(ctx, &ro.Removal, ro.wants, false), ro.Recount(ctx, &ro.Removal))
}

func (ro *rollout) wants(ref object.ID) bool {
	_, wanted := ro.decisions.Wanted[ref]
	return wanted || ref.Kind == object.Secret && ref.Name == ro.site.SecretRef && slices.Contains(ro.pullFrom, ref.Namespace)
}

// retire deletes a former owner, and none of its objects but the sources that
// nothing reads any more. It goes last, since its inventory is what names them.
func (ro *rollout) retire(ctx context.Context, n *kube.Node, retired []*kube.Node) error {
	contents, err := ro.Kube.Contents(ctx, n)
	if err != nil {
		return err
	}
	for _, content := range contents {
		ref := object.IDOf(content.Unstructured)
		switch {
		case ro.wants(ref) || slices.Contains(retired, ro.Tree.Find(ref)):
		case ref.Group == object.SourceGroup && kube.Shield(content.Object) == "" && ro.ReaderOf(ref, retired) == nil &&
			!slices.ContainsFunc(ro.release.Record().External, func(external release.ObjectRef) bool { return external.ID() == ref }):
			if err := ro.Remove(ctx, content.Object, &ro.Removal); err != nil {
				return err
			}
		default:
			ro.Leave(ref, "it is not in the release, and nothing manages it now")
		}
	}
	if !n.SuspendedOrHeld() { // someone has resumed it, and deleting it would delete all that it owns
		if err := ro.HoldAll(ctx, map[*kube.Node]kube.Decision{n: kube.Retire}); err != nil {
			return err
		}
	}
	if err := ro.Remove(ctx, n.Object, &ro.Removal); err != nil {
		return err
	}
	return ro.Poll(ctx, func() (bool, error) {
		live, err := ro.Kube.Read(ctx, n.ID)
		return live == nil && err == nil, err
	})
}
