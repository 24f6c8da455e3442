package cluster

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file has what [Session.AwaitReady] makes of Pods.

// lookAtPods looks at the Pods of the awaited nodes, and of the charts below them that
// are not awaited. Nothing waits for those, but a failure that is seen still counts.
func (w *readyWait) lookAtPods(ctx context.Context, nodes []*kube.Node) error {
	watched := map[*kube.Node]bool{}
	for _, n := range nodes {
		watched[n] = true
		for _, child := range n.Children {
			if n.Applied() && child.ID.Kind == object.HelmRelease && !child.SuspendedOrHeld() {
				watched[child] = true
			}
		}
	}
	return w.pods.Look(ctx, pods.NamespacesOf(nodes...), func(owner pods.Owner) bool { return watched[owner.Node] })
}

// failures lists the failing Pods that count against the release. Those of the release
// before do not, or no upgrade could mend a crash.
func (w *readyWait) failures() []pods.Finding {
	return slices.DeleteFunc(slices.Clone(w.pods.Failing), func(f pods.Finding) bool {
		if !w.askToRetry {
			return false // whoever only watches wants all to be well
		}
		n := w.Tree.Find(f.Owner.Node.ID)
		return !f.IsCurrentFailure() || n == nil || !n.HasTakenUpSpec()
	})
}

// hasHopelessPod reports whether Flux is waiting, for a node, for a Pod that has had its time to recover.
func (w *readyWait) hasHopelessPod(n *kube.Node) bool {
	isNodes := func(f pods.Finding) bool {
		return f.Problem.IsFailure() && (f.Owner.Node.ID == n.ID || f.Owner.Workload == n.ID) // the latter for a FluxInstance
	}
	return n.IsBusy() && w.pods.IsOutOfPatience() && slices.ContainsFunc(w.failures(), isNodes)
}

// checkPods is the end of [readyWait.check] once all nodes are Ready. Flux can be content
// with a Pod that fails: it may not wait for it, or have seen it run between two crashes.
func (w *readyWait) checkPods(nodes []*kube.Node) (done bool, err error) {
	failures := w.failures()
	if len(failures) == 0 {
		return true, nil
	}
	isUnawaited := func(f pods.Finding) bool { return w.askToRetry && !isAwaited(f.Owner) }
	if w.pods.IsOutOfPatience() || slices.ContainsFunc(failures, isUnawaited) {
		return true, ErrNotReady
	}
	w.Progress(Event{Address: failures[0].Address, Step: Waiting, Message: "it has yet to recover", Done: len(nodes), Total: len(nodes)})
	return false, nil
}

// isAwaited honours `wait: false`.
func isAwaited(owner pods.Owner) bool {
	n := owner.Node
	if n.ID.Kind != object.HelmRelease {
		return n.Awaits(owner.Workload)
	}
	return n.Parent != nil && n.Parent.Awaits(n.ID)
}

// podsForError takes a last look at all of the blueprint's Pods. Where sources were
// awaited, Flux's own Pods may be the cause.
func (w *readyWait) podsForError(ctx context.Context) []pods.Finding {
	if len(w.causes) == 0 {
		return w.failures()
	}
	isOurs := func(owner pods.Owner) bool { return owner.IsIn(w.Tree) }
	_ = w.pods.Look(ctx, pods.NamespacesOf(w.Tree.Roots...), isOurs) // they only add to the error at hand
	return w.pods.Failing
}
