package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/kube"
)

// deletionWatch tells the user why Flux can't delete a node: Helm's uninstall has
// failed, or is waiting for a hook whose Pod is failing.
type deletionWatch struct {
	*Session
	pods *PodWatch
	// failures has a line for each node that had failed at the latest look.
	failures string
	// failedAt is when the first failure was seen.
	failedAt time.Time
}

// look is given the nodes that a wait is for, and heeds those that are being deleted.
func (w *deletionWatch) look(ctx context.Context, awaited []*kube.Node) error {
	if !w.pods.IsDue() {
		return nil
	}
	var deleted []*kube.Node
	w.failures = ""
	for _, earlier := range awaited {
		n := w.Tree.Find(earlier.ID)
		if n.GetDeletionTimestamp() == nil {
			continue
		}
		deleted = append(deleted, n)
		if n.Health().Failed {
			message := w.Kube.Explain(ctx, n)
			w.Progress(Event{Address: n.ID.String(), Step: Failing, Message: message})
			w.failures += fmt.Sprintf("\n  %s: %s", n.ID, indented(message))
		}
	}
	if w.failures != "" && w.failedAt.IsZero() {
		w.failedAt = time.Now()
	}
	return w.pods.Look(ctx, pods.NamespacesOf(deleted...), func(owner pods.Owner) bool { return slices.Contains(deleted, owner.Node) })
}

// isHopeless is never true with --timeout, with which the user has asked to wait through failures.
func (w *deletionWatch) isHopeless() bool {
	return w.Timeout == 0 && w.failures != "" && time.Since(w.failedAt) > grace
}

// describe words the failures for the end of an error.
func (w *deletionWatch) describe(ctx context.Context) string {
	return w.failures + w.DescribePods(ctx, w.pods.Failing)
}
