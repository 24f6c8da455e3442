package apply

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// awaitSources waits until Flux has fetched and verified the release's sources.
func (ro *rollout) awaitSources(ctx context.Context) error {
	sources := ro.change.desired.Sources
	err := kube.Each(sources, func(_ int, source *unstructured.Unstructured) error { return ro.reconcileUnchanged(ctx, source) })
	if err != nil {
		return err
	}
	walk := &readyWalk{rollout: ro}
	return ro.AwaitReady(ctx, cluster.AskToRetry, func() ([]*kube.Node, error) { return walk.from(ctx, sources) })
}

// awaitRoots waits until the roots, and all that Flux applies below them, are Ready at the new release.
func (ro *rollout) awaitRoots(ctx context.Context) error {
	walk := &readyWalk{rollout: ro, valueReaders: map[object.ID]int64{}, seenFailing: map[object.ID]bool{}}
	for n := range ro.Tree.All() {
		if readsValues(n) {
			walk.valueReaders[n.ID] = n.GetGeneration()
		}
	}
	replaced := map[string]bool{}
	err := ro.reconcileUnchanged(ctx, ro.change.roots...)
	if err == nil {
		err = ro.AwaitReady(ctx, cluster.AskToRetry, func() ([]*kube.Node, error) {
			if err := ro.writePatchedSecrets(ctx); err != nil {
				return nil, err
			}
			if err := ro.replaceStuckPods(ctx, replaced); err != nil {
				return nil, err
			}
			nodes, err := walk.from(ctx, ro.change.roots)
			return append(nodes, ro.Tree.FailedDeletions()...), err
		})
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, ro.advice())
	}
	ro.rolledOut = true
	return nil
}

// advice says what to do about a release that has not become Ready.
func (ro *rollout) advice() string {
	advice := "Flux keeps trying, and nothing of the previous version was cleared away. Run this again to go on waiting"
	for n := range ro.Tree.All() {
		if n.ID.Kind == object.HelmRelease && n.IsStalled() {
			advice = fmt.Sprintf("Flux has stopped trying %s, and nothing of the previous version was cleared away. "+
				"Once the cause is mended, run `bundle notify %s --force`, and then this again", n.ID, ro.Blueprint)
		}
	}
	if ro.change.previous.Version == "" || ro.change.isRollback {
		return advice
	}
	return advice + ".\nTo return to the last release that was Ready: bundle rollback " + ro.Blueprint + " --key PUB"
}

// reconcileUnchanged asks Flux to run those of some objects whose spec this rollout has
// not changed, so that no result from before counts. This is what makes a second run
// wait as the first did. Flux runs a changed object by itself, and asking as well
// would make it sit through a failing health check twice.
//
// It compares with ro.Tree, which must be from before the objects were applied.
func (ro *rollout) reconcileUnchanged(ctx context.Context, objects ...*unstructured.Unstructured) error {
	for _, o := range objects {
		before := ro.Tree.Find(object.IDOf(o))
		if before == nil || before.SuspendedOrHeld() || before.Static() {
			continue // it is new, or Flux would ignore the request
		}
		now, err := ro.Kube.Read(ctx, before.ID)
		if err != nil {
			return err
		}
		if now == nil || now.GetGeneration() != before.GetGeneration() {
			continue
		}
		if err := ro.Kube.RequestReconcile(ctx, before.ID); err != nil {
			return err
		}
	}
	return nil
}

// readsValues reports whether a node below the top level takes values from a ConfigMap or Secret.
// Any ResourceSet may copy one.
func readsValues(n *kube.Node) bool {
	references := slices.Concat(n.References("", "valuesFrom"), n.References("", "postBuild", "substituteFrom"))
	return n.Parent != nil && (len(references) > 0 || n.ID.Kind == object.ResourceSet)
}

// readyWalk finds, in each new reading of the tree, the nodes that a wait is for. The
// list grows from the top down, since a node's children are known only once Flux has
// applied it. On the way it starts the nodes that Flux would not start by itself.
type readyWalk struct {
	*rollout
	// valueReaders has the nodes that read values and are yet to be asked to reconcile,
	// with the generation that each had at the start. Flux does not notice a change in a
	// ConfigMap or Secret. But if the generation moves on, it runs the node anyway.
	valueReaders map[object.ID]int64
	// seenFailing has the nodes that failed at any reading. One that Flux is trying again has not recovered yet.
	seenFailing map[object.ID]bool
	awaited     []*kube.Node
}

// from lists the live nodes of some objects, and the nodes to wait for below them.
func (w *readyWalk) from(ctx context.Context, objects []*unstructured.Unstructured) ([]*kube.Node, error) {
	w.awaited = nil
	for _, o := range objects {
		n := w.Tree.Find(object.IDOf(o))
		if n == nil {
			return nil, fmt.Errorf("something has deleted %s since it was applied: run this again", object.IDOf(o))
		}
		if instance := kube.InstanceOf(n.Object); instance.Name != "" && !w.Tree.Has(n) {
			return nil, fmt.Errorf("%s has its sync again, and has taken %s back: take `sync` out of what applies the instance, and run this again with --adopt", instance, n.ID)
		}
		if err := w.visit(ctx, n, true); err != nil {
			return nil, err
		}
	}
	return w.awaited, nil
}

// visit handles one node and those below it. ancestorsHaveRun says that the node's
// values are now in place, since one of its ancestors may apply them.
func (w *readyWalk) visit(ctx context.Context, n *kube.Node, ancestorsHaveRun bool) error {
	switch {
	case w.forecast.Decisions.Removes(n.ID):
		return nil // a parent that has just begun its health checks still lists a dropped child
	case n.SuspendedByUser():
		if !slices.Contains(w.result.Suspended, n.ID.String()) {
			w.result.Suspended = append(w.result.Suspended, n.ID.String())
		}
		return nil
	case n.SuspendedOrHeld():
		// The walk has reached it, so its new parent has given it its new spec.
		if err := w.resume(ctx, n); err != nil {
			return err
		}
	}
	generationAtStart, isValueReader := w.valueReaders[n.ID]
	needsRequest := isValueReader && generationAtStart == n.GetGeneration()
	if ancestorsHaveRun && needsRequest {
		if err := w.reconcileValueReader(ctx, n); err != nil {
			return err
		}
	}
	if w.mustBeReady(n) {
		w.awaited = append(w.awaited, n)
	}
	if !n.Applied() {
		return nil // its children may still be the previous version's
	}
	// A ResourceSet that is busy may have yet to apply some of its objects.
	isBusySet := n.IsOperators() && n.IsBusy()
	hasRun := !n.HasPendingRequest() && !isBusySet
	for _, child := range n.Children {
		if err := w.visit(ctx, child, ancestorsHaveRun && hasRun); err != nil {
			return err
		}
	}
	return nil
}

// resume lets a held node run. A ResourceSet passes over a set that is held, and so has to run again.
func (w *readyWalk) resume(ctx context.Context, n *kube.Node) error {
	err := w.Kube.ResumeHeld(ctx, n, w.Blueprint)
	if err == nil && n.IsOperators() && n.Parent != nil && n.Parent.IsOperators() {
		err = w.Kube.RequestReconcile(ctx, n.Parent.ID)
	}
	return err
}

// reconcileValueReader asks Flux to run a node. It then reads the node again, so that
// the wait sees the open request and does not take the old Ready for the result.
func (w *readyWalk) reconcileValueReader(ctx context.Context, n *kube.Node) error {
	if err := w.Kube.RequestReconcile(ctx, n.ID); err != nil {
		return err
	}
	now, err := w.Kube.Read(ctx, n.ID)
	if err != nil {
		return err
	}
	if now != nil {
		n.Object = now
	}
	delete(w.valueReaders, n.ID)
	return nil
}

// mustBeReady honours `wait: false`: a HelmRelease counts only if its parent waits for
// it, or it has been seen to fail. A rollback is not done until Helm has rolled back too.
func (w *readyWalk) mustBeReady(n *kube.Node) bool {
	if n.Parent == nil || n.ID.Kind != object.HelmRelease || w.change.isRollback {
		return true
	}
	if n.Health().IsOwnFailure() {
		w.seenFailing[n.ID] = true
	}
	return n.Parent.Awaits(n.ID) || w.ownsPatchedSecret(n) || w.seenFailing[n.ID]
}
