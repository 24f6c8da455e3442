package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// cancelDelay is the time that Flux gets to end a step by itself, as it does under
// the feature gate CancelHealthCheckOnNewRevision.
const cancelDelay = 3 * time.Second

var errNoControllerPod = errors.New("no Pod of it was found")

// interrupter ends the steps in which Flux still waits for the release that a rollback
// leaves. Flux has no request for that, and takes up no new spec before the step's
// timeout. So the controller is restarted, which loses nothing: its state is in the cluster.
type interrupter struct {
	*rollout
	// atStart has each of the blueprint's nodes, with the step that it was busy with when the rollback began.
	atStart map[object.ID]busyStep
	// stuckAt has when each step was first seen to hold up the rollback.
	stuckAt map[busyStep]time.Time
	handled map[busyStep]bool
}

// busyStep tells one health check or Helm action from the next. See [kube.Node.IsBusy].
type busyStep struct {
	node  object.ID
	since string
}

func stepOf(n *kube.Node) busyStep { return busyStep{n.ID, n.BusySince()} }

// interruptFlux makes all later waits of a rollback end the steps of the release that it leaves.
func (ro *rollout) interruptFlux(context.Context) error {
	if !ro.change.isRollback {
		return nil
	}
	i := &interrupter{rollout: ro, atStart: map[object.ID]busyStep{}, stuckAt: map[busyStep]time.Time{}, handled: map[busyStep]bool{}}
	for n := range ro.Tree.All() {
		i.atStart[n.ID] = stepOf(n)
	}
	ro.BetweenPolls = func(ctx context.Context) {
		i.endHealthChecks(ctx)
		i.endHelmActions(ctx)
	}
	return nil
}

// isStuck reports whether a node is busy with a spec, or with values, that the rollback has replaced.
func (i *interrupter) isStuck(n *kube.Node) bool {
	stepAtStart, wasOurs := i.atStart[n.ID]
	if !n.IsBusy() || !wasOurs && !i.Tree.Has(n) {
		return false
	}
	return n.IsBusyWithEarlierSpec() || n.HasPendingRequest() && stepOf(n) == stepAtStart
}

// stuck lists the stuck nodes of a kind, once one of them has had its time to come free.
func (i *interrupter) stuck(kind string) []*kube.Node {
	var nodes []*kube.Node
	isDue := false
	for _, n := range i.Tree.Nodes {
		step := stepOf(n)
		if n.ID.Kind != kind || i.handled[step] || !i.isStuck(n) {
			continue
		}
		if i.stuckAt[step].IsZero() {
			i.stuckAt[step] = time.Now()
		}
		isDue = isDue || time.Since(i.stuckAt[step]) > cancelDelay
		nodes = append(nodes, n)
	}
	if !isDue {
		return nil
	}
	return nodes
}

// markHandled covers all of a kind's present steps, as they end together.
func (i *interrupter) markHandled(kind string) {
	for _, n := range i.Tree.Nodes {
		if n.ID.Kind == kind {
			i.handled[stepOf(n)] = true
		}
	}
}

func (i *interrupter) endHealthChecks(ctx context.Context) {
	stuck := i.stuck(object.Kustomization)
	if len(stuck) == 0 {
		return
	}
	const controller = "kustomize-controller"
	controllerPods, err := i.restartablePods(ctx, controller)
	if err != nil {
		// A health check also ends once its workloads are healthy, as those of the earlier release were.
		for _, n := range stuck {
			i.handled[stepOf(n)] = true
		}
		i.warnIf(i.putBackWorkloads(ctx, stuck), controller)
		return
	}
	i.markHandled(object.Kustomization)
	err = i.holdStaleChildren(ctx, i.Tree.Roots, false)
	i.warnIf(errors.Join(err, i.restart(ctx, controllerPods, stuck[0])), controller)
}

// holdStaleChildren holds the Kustomizations that are not Ready and have yet to get their
// spec from the rollback. The restarted controller would begin their old checks again.
func (i *interrupter) holdStaleChildren(ctx context.Context, nodes []*kube.Node, areStale bool) error {
	for _, n := range nodes {
		if n.ID.Kind == object.HelmRelease {
			continue
		}
		mayCheckAgain := n.ID.Kind == object.Kustomization && !n.Health().Ready && !n.SuspendedOrHeld()
		if areStale && mayCheckAgain && i.forecast.Decisions.Wanted.Has(n.ID) {
			if err := i.Kube.Hold(ctx, n, i.Blueprint, kube.Resume); err != nil {
				return err
			}
			i.Report(cluster.Held, n.ID)
		}
		if err := i.holdStaleChildren(ctx, n.Children, areStale || !n.HasTakenUpSpec()); err != nil {
			return err
		}
	}
	return nil
}

// endHelmActions waits while Helm is at work on any other release. The restart would
// make that action fail, and Flux might not try it again.
func (i *interrupter) endHelmActions(ctx context.Context) {
	stuck := i.stuck(object.HelmRelease)
	isOtherWork := func(n *kube.Node) bool {
		return n.ID.Kind == object.HelmRelease && n.IsBusy() && !i.isStuck(n) && stepOf(n) != i.atStart[n.ID]
	}
	if len(stuck) == 0 || slices.ContainsFunc(i.Tree.Nodes, isOtherWork) {
		return
	}
	const controller = "helm-controller"
	i.markHandled(object.HelmRelease)
	controllerPods, err := i.restartablePods(ctx, controller)
	if err == nil {
		err = i.restart(ctx, controllerPods, stuck[0])
	}
	for _, n := range stuck {
		// Only a new spec gives a release back the try that it has just lost.
		if err == nil && !n.IsBusyWithEarlierSpec() {
			err = i.Kube.RequestReconcile(ctx, n.ID, helmv2.ResetRequestAnnotation)
		}
	}
	i.warnIf(err, controller)
}

// restartablePods lists the Pods of one of Flux's controllers and of its shards. It
// fails if there is none, or if the user may not delete them.
func (i *interrupter) restartablePods(ctx context.Context, controller string) ([]corev1.Pod, error) {
	var deployments appsv1.DeploymentList
	if err := i.Kube.List(ctx, &deployments, client.MatchingLabels{"app.kubernetes.io/part-of": "flux"}); err != nil {
		return nil, err
	}
	var found []corev1.Pod
	for _, deployment := range deployments.Items {
		if !strings.Contains(deployment.Name, controller) {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
		if err != nil {
			return nil, err
		}
		var list corev1.PodList
		if err := i.Kube.List(ctx, &list, client.InNamespace(deployment.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return nil, err
		}
		found = append(found, list.Items...)
	}
	if len(found) == 0 {
		return nil, errNoControllerPod
	}
	return found, i.Kube.Delete(ctx, &found[0], client.DryRunAll)
}

func (i *interrupter) restart(ctx context.Context, controllerPods []corev1.Pod, stuck *kube.Node) error {
	for _, pod := range controllerPods {
		if err := i.restartPod(ctx, &pod, stuck.ID.String()+" was still waiting for the failed release"); err != nil {
			return err
		}
	}
	return nil
}

// restartPod deletes a Pod, so that its workload makes a new one.
func (ro *rollout) restartPod(ctx context.Context, pod *corev1.Pod, why string) error {
	if err := ro.Kube.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	ro.Progress(cluster.Event{Address: object.NewID("Pod", pod.Namespace, pod.Name).String(), Step: cluster.Restarted, Message: why})
	return nil
}

// warnIf says that something could not be restarted. The rollback goes on, only more slowly.
func (ro *rollout) warnIf(err error, address string) {
	if err != nil {
		message := fmt.Sprintf("it holds up the rollback, so restart it. That could not be done from here: %v", err)
		ro.Progress(cluster.Event{Address: address, Step: cluster.Pending, Message: message})
	}
}
