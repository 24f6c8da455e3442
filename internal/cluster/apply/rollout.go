package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// switchRoots gives the held ones their new spec while none of them runs, and
// then starts all in order: a held dependency looks Ready at any spec.
func (ro *rollout) switchRoots(ctx context.Context) error {
	held := map[*unstructured.Unstructured]*kube.Node{}
	for _, root := range ro.roots {
		if live := ro.Tree.Find(object.IDOf(root)); live != nil && live.SuspendedOrHeld() && ro.Tree.Decision(live) != "" && live.GetDeletionTimestamp() == nil {
			if err := ro.put(ctx, root); err != nil {
				return err
			}
			held[root] = live
		}
	}
	for _, root := range ro.roots {
		var err error
		if live := held[root]; live != nil {
			err = ro.Kube.ResumeHeld(ctx, live, ro.Blueprint)
		} else {
			err = ro.put(ctx, root)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (ro *rollout) put(ctx context.Context, objects ...*unstructured.Unstructured) error {
	for _, o := range objects {
		ref := object.IDOf(o)
		live := ro.Tree.Find(ref)
		if live != nil && live.GetDeletionTimestamp() != nil {
			if err := ro.AwaitGone(ctx, live); err != nil {
				return err
			}
		}
		changed, err := ro.Kube.Put(ctx, o, live != nil && live.GetLabels()[emit.BlueprintLabel] != ro.Blueprint && !ro.Tree.Has(live))
		if err != nil {
			return err
		}
		if changed {
			ro.Report(cluster.Applied, ref)
		}
	}
	return nil
}

// notifyAndWait asks for a fresh try of objects, so that no old result counts.
func (ro *rollout) notifyAndWait(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, o := range objects {
		// A new generation is a request already, and a second would repeat a failed
		// health check.
		was := ro.Tree.Find(object.IDOf(o))
		if was == nil || was.SuspendedOrHeld() || was.Static() {
			continue
		}
		now, err := ro.Kube.Read(ctx, was.ID)
		if now != nil && now.GetGeneration() == was.GetGeneration() {
			err = ro.Kube.RequestReconcile(ctx, was.ID)
		}
		if err != nil {
			return err
		}
	}
	// Flux does not notice values that change in place, so their readers are asked too.
	unasked := map[object.ID]int64{}
	for n := range ro.Tree.All() {
		if readsValues(n) {
			unasked[n.ID] = n.GetGeneration()
		}
	}
	return ro.AwaitReady(ctx, true, func() ([]*kube.Node, error) { return ro.awaited(ctx, objects, unasked) })
}

// readsValues reports whether a node below the top level takes values from a ConfigMap or Secret.
func readsValues(n *kube.Node) bool {
	return n.Parent != nil && len(n.References("", "valuesFrom"))+len(n.References("", "postBuild", "substituteFrom")) > 0
}

// ask requests a run, and leaves the node as it is after that.
func (ro *rollout) ask(ctx context.Context, n *kube.Node) error {
	if err := ro.Kube.RequestReconcile(ctx, n.ID); err != nil {
		return err
	}
	now, err := ro.Kube.Read(ctx, n.ID)
	if now != nil {
		n.Object = now
	}
	return err
}

// awaited lists the live nodes of objects, and the Kustomizations below them as
// far as these are known. It wakes a held one once its new spec is in place, and
// notifies one that is still at its generation in unasked once all above it have run.
func (ro *rollout) awaited(ctx context.Context, objects []*unstructured.Unstructured, unasked map[object.ID]int64) (nodes []*kube.Node, err error) {
	if err := ro.writePatchedSecrets(ctx); err != nil {
		return nil, err
	}
	var visit func(n *kube.Node, due bool)
	visit = func(n *kube.Node, due bool) {
		// A parent that has just begun its health checks may still list a dropped child.
		if ro.forecast.Decisions.Removes(n.ID) {
			return
		}
		if n.SuspendedOrHeld() && !n.SuspendedByUser() {
			err = errors.Join(err, ro.Kube.ResumeHeld(ctx, n, ro.Blueprint))
		}
		if n.SuspendedByUser() {
			if !slices.Contains(ro.Suspended, n.ID.String()) {
				ro.Suspended = append(ro.Suspended, n.ID.String())
			}
			return
		}
		if due && unasked[n.ID] == n.GetGeneration() {
			failure := ro.ask(ctx, n)
			if err = errors.Join(err, failure); failure == nil {
				delete(unasked, n.ID)
			}
		}
		if n.ID.Kind == object.Kustomization || n.Parent == nil || n.Parent.Awaits(n) || ro.ownsPatchedSecret(n) {
			nodes = append(nodes, n)
		}
		if n.Applied() {
			for _, child := range n.Children {
				visit(child, due && !n.HasPendingRequest())
			}
		}
	}
	for _, o := range objects {
		n := ro.Tree.Find(object.IDOf(o))
		if n == nil {
			return nil, fmt.Errorf("something has deleted %s", object.IDOf(o))
		}
		visit(n, true)
	}
	return nodes, err
}
