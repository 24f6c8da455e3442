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
	retryEvery = 4 * time.Second
	// dependencyInterval is how often Flux, left alone, looks at a dependency.
	dependencyInterval = 30 * time.Second
)

// trouble is what a wait remembers of a node at the root of the trouble.
type trouble struct {
	generation   int64
	since, asked time.Time
	// tried says that Flux has had a go since the node stopped waiting for others.
	tried bool
	// failing says that message, which is raw less its secrets, is that of a failure.
	failing      bool
	raw, message string
}

// readiness is one wait for nodes to be Ready.
type readiness struct {
	*Session
	// nudge asks Flux to try again, where it would otherwise sit out an interval.
	nudge    bool
	ready    map[object.ID]bool
	troubles map[object.ID]*trouble
	causes   []*kube.Node
}

// AwaitReady waits for the nodes that pick finds in each reading of the tree.
func (s *Session) AwaitReady(ctx context.Context, nudge bool, pick func() ([]*kube.Node, error)) error {
	w := &readiness{Session: s, nudge: nudge, ready: map[object.ID]bool{}}
	err := s.Poll(ctx, func() (bool, error) {
		if err := s.Refresh(ctx); err != nil {
			return false, err
		}
		nodes, err := pick()
		if err != nil {
			return false, err
		}
		return w.look(ctx, nodes)
	})
	if !errors.Is(err, ErrNotReady) {
		return err
	}
	var lines strings.Builder
	for _, n := range w.causes {
		fmt.Fprintf(&lines, "\n  %s: %s", n.ID, strings.ReplaceAll(strings.TrimSpace(w.troubles[n.ID].message), "\n", "\n    "))
	}
	pods, _ := s.PullFailures(ctx, s.Tree.Roots) // they only add to the error at hand
	for _, pod := range pods {
		fmt.Fprintf(&lines, "\n  %s", pod)
	}
	return fmt.Errorf("%s is %w:%s", s.Blueprint, err, &lines)
}

func (w *readiness) look(ctx context.Context, nodes []*kube.Node) (done bool, err error) {
	var unready []*kube.Node
	for _, n := range nodes {
		if !n.Health().Ready || n.SuspendedOrHeld() || w.nudge && n.HasPendingRequest() {
			unready = append(unready, n)
		} else if !w.ready[n.ID] {
			w.ready[n.ID] = true
			w.Report(Ready, n.ID)
		}
	}
	if len(unready) == 0 {
		return true, nil
	}
	known, hopeless := w.troubles, true
	w.causes, w.troubles = w.Tree.RootCauses(unready), map[object.ID]*trouble{}
	for _, n := range w.causes {
		t := known[n.ID]
		if t == nil || t.generation != n.GetGeneration() {
			t = &trouble{generation: n.GetGeneration(), tried: !w.nudge}
		}
		w.troubles[n.ID] = t
		hopeless = w.follow(ctx, n, t) && hopeless
	}
	shown := w.causes[max(0, slices.IndexFunc(w.causes, func(n *kube.Node) bool { return n.Health().Failed }))]
	w.Progress(Event{shown.ID.String(), Waiting, w.troubles[shown.ID].message, len(nodes) - len(unready), len(nodes)})
	if hopeless {
		return true, ErrNotReady
	}
	return false, nil
}

// follow reports whether there is no more use in waiting for a node.
func (w *readiness) follow(ctx context.Context, n *kube.Node, t *trouble) bool {
	health := n.Health()
	switch {
	case health.Ready:
		t.raw, t.message = "", "Flux has yet to handle the request to reconcile it"
	// A failure says more than the progress of its retry.
	case health.Message != t.raw && (health.Failed || !t.failing || n.Applied()):
		t.raw, t.message = health.Message, w.Kube.Explain(ctx, n)
		t.failing = health.Failed && health.Reason != "" && health.Reason != fluxmeta.DependencyNotReadyReason
	}
	if !health.Failed || n.HasPendingRequest() && health.Reason != "" {
		t.tried = true
		return false
	}
	if t.since.IsZero() {
		t.since = time.Now()
	}
	patience := grace
	if !w.nudge && health.Reason == fluxmeta.DependencyNotReadyReason {
		patience += dependencyInterval
	}
	if t.tried && (health.Final || w.Timeout == 0 && time.Since(t.since) > patience) {
		return true
	}
	if w.nudge && time.Since(t.asked) > retryEvery {
		t.asked, t.tried = time.Now(), true
		_ = w.Kube.RequestReconcile(ctx, n.ID) // Flux tries again by itself, only later
	}
	return false
}
