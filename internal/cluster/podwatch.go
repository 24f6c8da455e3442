package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/bundle/bundle/internal/cluster/pods"
)

const (
	// podInterval is how often a wait lists Pods.
	podInterval = 2 * time.Second
	// crashMemory is how long a container that has crashed must run to count as recovered.
	crashMemory = 10 * time.Second
	// maxPodPatience ends the wait for a failing Pod even if another never finishes starting.
	maxPodPatience = 10 * time.Minute
	// maxNamedPods keeps one cause, such as a registry that is away, from filling the screen.
	maxNamedPods = 10
)

// FailingPods finds the Pods that are down in some namespaces, whoever they belong to.
// The findings have their owners, and may quote secret values.
func (s *Session) FailingPods(ctx context.Context, namespaces []string) ([]pods.Finding, *pods.Listing, error) {
	listing, err := pods.List(ctx, s.Kube, namespaces)
	if err != nil {
		return nil, nil, err
	}
	findings, err := pods.Trace(ctx, s.Kube, s.Tree, listing.Failures(time.Now()))
	return findings, listing, err
}

// Redacted returns findings with the values of the blueprint's Secrets hidden.
func (s *Session) Redacted(ctx context.Context, findings []pods.Finding) []pods.Finding {
	redacted := []pods.Finding{}
	if len(findings) == 0 {
		return redacted
	}
	nodes := slices.Clone(s.Tree.Roots)
	for _, f := range findings {
		if f.Owner.Node != nil && !slices.Contains(nodes, f.Owner.Node) {
			nodes = append(nodes, f.Owner.Node)
		}
	}
	hide := s.Kube.Hider(ctx, nodes...)
	for _, f := range findings {
		redacted = append(redacted, f.Redacted(hide))
	}
	return redacted
}

// DescribePods words findings for the end of an error: a line for each workload and problem.
func (s *Session) DescribePods(ctx context.Context, findings []pods.Finding) string {
	var shown []pods.Finding
	groups := pods.Group(findings)
	for _, alike := range groups[:min(len(groups), maxNamedPods)] {
		shown = append(shown, alike[0])
	}
	var lines strings.Builder
	for _, f := range s.Redacted(ctx, shown) {
		fmt.Fprintf(&lines, "\n  %s", indented(f.String()))
	}
	if len(findings) > len(shown) {
		fmt.Fprintf(&lines, "\n  and %d more", len(findings)-len(shown))
	}
	return lines.String()
}

// PodWatch follows Pods during one wait, and tells the user of each that fails. Flux
// says nothing of them until a health check has timed out, minutes later.
type PodWatch struct {
	session *Session
	// Failing are the findings of the latest look, and the crashes of the last few seconds.
	Failing []pods.Finding

	lookedAt time.Time
	// named has what the user was told of, and lines counts that by step.
	named map[pods.Topic]bool
	lines map[Step]int
	// crashedAt has when each Pod was last seen to fail.
	crashedAt map[types.UID]time.Time
	// failingSince and failedAt span the looks that found a failure. startingAt is the
	// latest of them at which another Pod was still on its way up.
	failingSince, failedAt, startingAt time.Time
}

// WatchPods makes no request.
func (s *Session) WatchPods() *PodWatch {
	return &PodWatch{session: s, lookedAt: time.Now(), named: map[pods.Topic]bool{}, lines: map[Step]int{}, crashedAt: map[types.UID]time.Time{}}
}

// IsDue reports whether it is time for another look. A wait that is over in a moment needs none.
func (w *PodWatch) IsDue() bool { return time.Since(w.lookedAt) > podInterval }

// Look reads the Pods of some namespaces, and keeps the findings whose owner concerns the wait.
func (w *PodWatch) Look(ctx context.Context, namespaces []string, concerns func(pods.Owner) bool) error {
	found, listing, err := w.session.FailingPods(ctx, namespaces)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(f pods.Finding) bool { return !concerns(f.Owner) })
	w.lookedAt = time.Now()
	w.name(ctx, found)
	w.Failing = slices.Concat(found, w.recentCrashes(found, listing))
	w.keepTime(found, listing.AnyStarting(w.lookedAt))
	return nil
}

func (w *PodWatch) name(ctx context.Context, found []pods.Finding) {
	var fresh []pods.Finding
	for _, f := range found {
		if w.named[f.Topic()] {
			continue
		}
		w.named[f.Topic()] = true
		w.lines[stepOf(f)]++
		if w.lines[stepOf(f)] <= maxNamedPods {
			fresh = append(fresh, f)
		}
	}
	for _, f := range w.session.Redacted(ctx, fresh) {
		w.session.Progress(Event{Address: f.Address, Step: stepOf(f), Message: f.Description()})
	}
}

func stepOf(f pods.Finding) Step {
	if f.Problem.IsFailure() {
		return Failing
	}
	return Pending
}

// recentCrashes returns the earlier findings of the Pods that seem well now, and crashed a moment ago.
func (w *PodWatch) recentCrashes(found []pods.Finding, listing *pods.Listing) []pods.Finding {
	seemsWell := map[types.UID]bool{}
	for _, pod := range listing.Pods {
		seemsWell[pod.UID] = true
	}
	for _, f := range found {
		delete(seemsWell, f.Pod.UID)
		w.crashedAt[f.Pod.UID] = w.lookedAt
	}
	return slices.DeleteFunc(slices.Clone(w.Failing), func(f pods.Finding) bool {
		isRecent := w.lookedAt.Sub(w.crashedAt[f.Pod.UID]) < crashMemory
		return f.Problem != pods.Crashing || !isRecent || !seemsWell[f.Pod.UID]
	})
}

func (w *PodWatch) keepTime(found []pods.Finding, anyStarting bool) {
	if len(w.Failing) == 0 {
		w.failingSince = time.Time{}
	}
	if len(found) == 0 {
		return
	}
	w.failedAt = w.lookedAt
	if w.failingSince.IsZero() {
		w.failingSince = w.lookedAt
		w.startingAt = w.lookedAt
	}
	if anyStarting {
		w.startingAt = w.lookedAt
	}
}

// IsOutOfPatience reports whether the failing Pods have had their time to recover. With
// --timeout the user has asked to wait through failures, so it is never true.
//
// A Pod may crash only until another, such as its database, has started. The kubelet's
// next try may then be as far off as the Pod has been failing, since its pauses double.
func (w *PodWatch) IsOutOfPatience() bool {
	if w.session.Timeout != 0 || w.failingSince.IsZero() {
		return false
	}
	backOff := w.startingAt.Sub(w.failingSince)
	return w.failedAt.Sub(w.startingAt) > grace+backOff || w.failedAt.Sub(w.failingSince) > maxPodPatience
}

// indented sets off the later lines of a message that is an item of a list.
func indented(message string) string {
	return strings.ReplaceAll(strings.TrimSpace(message), "\n", "\n    ")
}
