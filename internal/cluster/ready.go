package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

const (
	// retryInterval is how often a wait asks Flux to retry a node that has failed.
	retryInterval = 4 * time.Second
	// dependencyInterval is how often Flux, if nobody asks, looks at a dependency.
	dependencyInterval = 30 * time.Second
	// dependencyPatience is how long a ResourceSet's dependency, such as a Deployment, may take
	// to become ready. It is as long as the Flux Operator waits for a set's own objects.
	dependencyPatience = 5 * time.Minute
)

// OnFailure is what a wait does about a node that has failed.
type OnFailure int

const (
	// OnlyWatch writes nothing, so Flux sits out the node's interval before it tries again.
	OnlyWatch OnFailure = iota
	// AskToRetry has Flux retry the node every few seconds.
	AskToRetry
)

// AwaitReady reads the tree again and again, until all the nodes that pick finds in it
// are Ready, and none of their Pods is failing. It names each failure as soon as it sees it.
//
// It fails with [ErrNotReady] at the timeout, or earlier if waiting is of no more
// use. The error then has Flux's message for each root cause, and the failing Pods.
func (s *Session) AwaitReady(ctx context.Context, onFailure OnFailure, pick func() ([]*kube.Node, error)) error {
	w := &readyWait{Session: s, askToRetry: onFailure == AskToRetry, before: s.Tree, pods: s.WatchPods(), reported: map[object.ID]bool{}}
	err := s.Poll(ctx, func() (bool, error) {
		if err := s.Refresh(ctx); err != nil {
			return false, err
		}
		nodes, err := pick()
		if err != nil {
			return false, err
		}
		return w.check(ctx, nodes)
	})
	if !errors.Is(err, ErrNotReady) {
		return err
	}
	var lines strings.Builder
	for _, cause := range w.causes {
		fmt.Fprintf(&lines, "\n  %s: %s", cause.node.ID, indented(cause.message))
	}
	return fmt.Errorf("%s is %w:%s%s", s.Blueprint, err, &lines, s.DescribePods(ctx, w.podsForError(ctx)))
}

// readyWait is the state of one call of [Session.AwaitReady].
type readyWait struct {
	*Session
	askToRetry bool
	// before is the reading from before the wait.
	before *kube.Tree
	pods   *PodWatch
	// reported has the nodes that the user was told are Ready.
	reported map[object.ID]bool
	// causes are those of the latest reading.
	causes []*rootCause
}

// rootCause is a node that is not Ready and is waiting for no other node, with what
// the wait remembers of it from one reading to the next.
type rootCause struct {
	node *kube.Node
	// failedAt is when the node was first seen to have failed, and askedAt when Flux was last asked to retry it.
	failedAt, askedAt time.Time
	// behindAt is when the node was first seen to be [kube.Health.Behind], and is zero while it is not.
	behindAt time.Time
	// retried says that Flux has tried the node, or was asked to, since it became a
	// root cause. An older failure may be due to a node that has since become Ready.
	retried bool
	// fluxMessage is Flux's own text, and message is that with secret values hidden.
	fluxMessage, message string
	// showsFailure says that the message describes a failure, and not mere progress.
	showsFailure bool
}

// check looks at one reading. It is done once all nodes are Ready, or all root causes are hopeless.
func (w *readyWait) check(ctx context.Context, nodes []*kube.Node) (done bool, err error) {
	var unready []*kube.Node
	for _, n := range nodes {
		if !w.isReady(n) {
			unready = append(unready, n)
		} else if !w.reported[n.ID] {
			w.reported[n.ID] = true
			w.Report(Ready, n.ID)
		}
	}
	if len(unready) == 0 || w.pods.IsDue() {
		if err := w.lookAtPods(ctx, nodes); err != nil {
			return false, err
		}
	}
	w.trackCauses(w.Tree.RootCauses(unready))
	if len(unready) == 0 {
		return w.checkPods(nodes)
	}

	allHopeless := true
	for _, cause := range w.causes {
		w.updateMessage(ctx, cause)
		if !w.giveUpOrRetry(ctx, cause) && !w.hasHopelessPod(cause.node) {
			allHopeless = false
		}
	}

	firstFailed := slices.IndexFunc(w.causes, func(cause *rootCause) bool { return cause.node.Health().Failed })
	shown := w.causes[max(0, firstFailed)]
	w.Progress(Event{
		Address: shown.node.ID.String(), Step: Waiting, Message: shown.message,
		Done: len(nodes) - len(unready), Total: len(nodes),
	})
	if allHopeless {
		return true, ErrNotReady
	}
	return false, nil
}

// isReady does not trust the Ready of a node that Flux ignores, or that this command has asked it to run again.
func (w *readyWait) isReady(n *kube.Node) bool {
	awaitsOurRequest := w.askToRetry && n.HasPendingRequest()
	return n.Health().Ready && !n.SuspendedOrHeld() && !awaitsOurRequest
}

// trackCauses replaces w.causes. What is remembered of a node lasts while its spec stays the same.
func (w *readyWait) trackCauses(nodes []*kube.Node) {
	earlier := map[object.ID]*rootCause{}
	for _, cause := range w.causes {
		earlier[cause.node.ID] = cause
	}
	w.causes = nil
	for _, n := range nodes {
		cause := earlier[n.ID]
		if cause == nil || cause.node.GetGeneration() != n.GetGeneration() {
			cause = &rootCause{retried: !w.askToRetry}
		}
		cause.node = n
		w.causes = append(w.causes, cause)
	}
}

// updateMessage keeps the message of a failure while Flux retries, since that says more than the retry's progress.
func (w *readyWait) updateMessage(ctx context.Context, cause *rootCause) {
	health := cause.node.Health()
	if health.Ready {
		cause.fluxMessage = ""
		cause.message = "Flux has yet to handle the request to reconcile it"
		return
	}
	isRetryUnderWay := cause.showsFailure && !health.Failed && !cause.node.Applied()
	if isRetryUnderWay || health.Message == cause.fluxMessage {
		return
	}
	cause.fluxMessage = health.Message
	cause.message = w.Kube.Explain(ctx, cause.node)
	cause.showsFailure = health.IsOwnFailure()
	if cause.showsFailure {
		w.Progress(Event{Address: cause.node.ID.String(), Step: Failing, Message: cause.message})
	}
}

// giveUpOrRetry reports whether waiting for a node is of no more use. If it is still
// of use and the node has failed, Flux is asked to retry it from time to time.
func (w *readyWait) giveUpOrRetry(ctx context.Context, cause *rootCause) (hopeless bool) {
	health := cause.node.Health()
	w.askIfBehind(ctx, cause)
	isRetryPending := cause.node.HasPendingRequest() && health.Reason != ""
	if !health.Failed || isRetryPending {
		cause.retried = true
		return false
	}
	if cause.failedAt.IsZero() {
		cause.failedAt = time.Now()
	}
	// Under RetryOnFailure, each request makes Helm run a failed hook again. So Helm is
	// asked only once, and only about a failure from before this wait.
	mayAsk := w.askToRetry
	if health.IsHelmFailure() && (cause.retried || !w.hadFailedBefore(cause.node)) {
		mayAsk = false
		cause.retried = true
	}
	patience := grace
	if !w.askToRetry && health.Reason == fluxmeta.DependencyNotReadyReason {
		patience += dependencyInterval
	}
	if cause.node.AwaitsUnreadyObject() {
		patience = dependencyPatience
	}
	// With --timeout the user has asked to wait through failures.
	outOfPatience := w.Timeout == 0 && time.Since(cause.failedAt) > patience
	if cause.retried && (health.Final || outOfPatience) {
		return true
	}
	if mayAsk && time.Since(cause.askedAt) > retryInterval {
		cause.askedAt = time.Now()
		cause.retried = true
		_ = w.Kube.RequestReconcile(ctx, cause.node.ID) // if this fails, Flux still retries, only later
	}
	return false
}

// askIfBehind has Flux run a node again whose status does not catch up by itself.
func (w *readyWait) askIfBehind(ctx context.Context, cause *rootCause) {
	switch {
	case !w.askToRetry || !cause.node.Health().Behind || cause.node.HasPendingRequest():
		cause.behindAt = time.Time{}
	case cause.behindAt.IsZero():
		cause.behindAt = time.Now()
	case time.Since(cause.behindAt) > retryInterval:
		_ = w.Kube.RequestReconcile(ctx, cause.node.ID) // if this fails, the next reading tries again
	}
}

// hadFailedBefore reports whether a node had failed before the wait, and has had no new spec or request since.
func (w *readyWait) hadFailedBefore(n *kube.Node) bool {
	before := w.before.Find(n.ID)
	if before == nil || !before.Health().Failed || before.GetGeneration() != n.GetGeneration() {
		return false
	}
	return before.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation] == n.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]
}
