package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// ErrNotReady says that Flux failed, or did not finish in time.
var ErrNotReady = errors.New("not ready")

var errTimeout = fmt.Errorf("%w in time", ErrNotReady)

// Polls start quick, for the steps that take Flux no time, and then slow down.
const firstPoll, slowestPoll = 50 * time.Millisecond, time.Second

// Poll calls check until that reports done, and returns its error. An error without
// done ends the wait only once check has failed for 20 seconds in a row, since an
// upgrade can itself disturb the API for a moment.
func (s *Session) Poll(ctx context.Context, check func() (done bool, err error)) error {
	var failingSince time.Time
	for pause := firstPoll; ; pause = min(pause*5/4, slowestPoll) {
		done, err := check()
		if err == nil {
			failingSince = time.Time{}
		} else if failingSince.IsZero() {
			failingSince = time.Now()
		}
		switch {
		case done:
			return err
		case err != nil && (s.timedOut() || time.Since(failingSince) > grace):
			return err
		case s.timedOut():
			return errTimeout
		}
		if s.BetweenPolls != nil {
			s.BetweenPolls(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// AwaitEach waits until reached is true of each node, or the node is gone. The verb
// says what Flux has to do, and fills the message "Flux has yet to VERB it".
func (s *Session) AwaitEach(ctx context.Context, nodes []*kube.Node, verb string, reached func(*kube.Node) bool) error {
	pending := slices.Clone(nodes)
	deletions := &deletionWatch{Session: s, pods: s.WatchPods()}
	report := func() {
		message := "Flux has yet to " + verb + " it"
		if n := s.Tree.Find(pending[0].ID); n != nil && n.IsBusy() && n.ID.Kind == object.Kustomization {
			message += ", and first sits out its health check, until its timeout at most"
		}
		s.Progress(Event{Address: pending[0].ID.String(), Step: Waiting, Message: message, Done: len(nodes) - len(pending), Total: len(nodes)})
	}
	err := s.Poll(ctx, func() (bool, error) {
		// A teardown waits for each node in turn, so the whole tree is read only when there is news.
		needsTree := len(pending) != 1 || deletions.pods.IsDue() || s.BetweenPolls != nil
		if !needsTree && s.hasYetTo(ctx, pending[0], reached) {
			report()
			return false, nil
		}
		if err := s.Refresh(ctx); err != nil {
			return false, err
		}
		pending = slices.DeleteFunc(pending, func(n *kube.Node) bool {
			current := s.Tree.Find(n.ID)
			isGone := current == nil || current.GetUID() != n.GetUID()
			return isGone || reached(current)
		})
		if len(pending) == 0 {
			return true, nil
		}
		if err := deletions.look(ctx, pending); err != nil {
			return false, err
		}
		if deletions.isHopeless() {
			return true, ErrNotReady
		}
		report()
		return false, nil
	})
	if !errors.Is(err, ErrNotReady) {
		return err
	}
	var addresses []string
	for _, n := range pending {
		addresses = append(addresses, n.ID.String())
	}
	return fmt.Errorf("%w: Flux has yet to %s %s. Run this again to go on waiting%s", err, verb, strings.Join(addresses, ", "), deletions.describe(ctx))
}

// hasYetTo reads one node by itself, and reports whether it is known to be there still, and not to have reached a state.
func (s *Session) hasYetTo(ctx context.Context, n *kube.Node, reached func(*kube.Node) bool) bool {
	current, _ := s.Kube.Read(ctx, n.ID) // after an error, the tree has to tell
	return current != nil && current.GetUID() == n.GetUID() && !reached(&kube.Node{Object: current, ID: n.ID})
}

// AwaitGone waits until nodes that are being deleted are gone.
func (s *Session) AwaitGone(ctx context.Context, nodes ...*kube.Node) error {
	never := func(*kube.Node) bool { return false }
	return s.AwaitEach(ctx, nodes, "finish deleting", never)
}
