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
)

// OnFailure is what a wait does about a node that has failed.
type OnFailure int

const (
	// OnlyWatch writes nothing, so Flux sits out the node's interval before it tries again.
	OnlyWatch OnFailure = iota
	// AskToRetry has Flux retry the node every few seconds.
	AskToRetry
)

// AwaitReady reads the tree again and again, until all the nodes that pick finds in it are Ready.
//
// It fails with [ErrNotReady] at the timeout, or earlier if waiting is of no more
// use. The error then has Flux's message for each root cause.
func (s *Session) AwaitReady(ctx context.Context, onFailure OnFailure, pick func() ([]*kube.Node, error)) error {
	w := &readyWait{Session: s, askToRetry: onFailure == AskToRetry, reported: map[object.ID]bool{}}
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
		message := strings.ReplaceAll(strings.TrimSpace(cause.message), "\n", "\n    ")
		fmt.Fprintf(&lines, "\n  %s: %s", cause.node.ID, message)
	}
	pods, _, _ := s.PullFailures(ctx, s.Tree.Roots) // they only add to the error at hand
	for _, pod := range pods {
		fmt.Fprintf(&lines, "\n  %s", pod)
	}
	return fmt.Errorf("%s is %w:%s", s.Blueprint, err, &lines)
}

// readyWait is the state of one call of [Session.AwaitReady].
type readyWait struct {
	*Session
	askToRetry bool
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
	if len(unready) == 0 {
		return true, nil
	}

	w.trackCauses(w.Tree.RootCauses(unready))
	allHopeless := true
	for _, cause := range w.causes {
		w.updateMessage(ctx, cause)
		if !w.giveUpOrRetry(ctx, cause) {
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
	hasOwnReason := health.Reason != "" && health.Reason != fluxmeta.DependencyNotReadyReason
	cause.showsFailure = health.Failed && hasOwnReason
}

// giveUpOrRetry reports whether waiting for a node is of no more use. If it is still
// of use and the node has failed, Flux is asked to retry it from time to time.
func (w *readyWait) giveUpOrRetry(ctx context.Context, cause *rootCause) (hopeless bool) {
	health := cause.node.Health()
	isRetryPending := cause.node.HasPendingRequest() && health.Reason != ""
	if !health.Failed || isRetryPending {
		cause.retried = true
		return false
	}
	if cause.failedAt.IsZero() {
		cause.failedAt = time.Now()
	}
	patience := grace
	if !w.askToRetry && health.Reason == fluxmeta.DependencyNotReadyReason {
		patience += dependencyInterval
	}
	// With --timeout the user has asked to wait through failures.
	outOfPatience := w.Timeout == 0 && time.Since(cause.failedAt) > patience
	if cause.retried && (health.Final || outOfPatience) {
		return true
	}
	if w.askToRetry && time.Since(cause.askedAt) > retryInterval {
		cause.askedAt = time.Now()
		cause.retried = true
		_ = w.Kube.RequestReconcile(ctx, cause.node.ID) // if this fails, Flux still retries, only later
	}
	return false
}
