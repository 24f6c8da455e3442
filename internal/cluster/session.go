package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/blueprint"
)

// ErrNotReady says that Flux failed, or did not finish in time.
var ErrNotReady = errors.New("not ready")

const (
	longestWait = 30 * time.Minute
	// grace outlasts the failures that pass by themselves, such as a CRD or a
	// webhook that is a moment late.
	grace      = 20 * time.Second
	retryEvery = 4 * time.Second
	// dependencyInterval is how often Flux, left alone, looks at a dependency.
	dependencyInterval = 30 * time.Second
	// Polls start quick, for steps that take Flux no time, and then slow down.
	firstPoll, slowestPoll = 50 * time.Millisecond, time.Second
)

// WaitOptions say how long to wait for Flux, and whom to tell.
type WaitOptions struct {
	// Timeout bounds the whole command's waiting. Without one, a wait lasts up to
	// 30 minutes, and ends once nothing but a failure has stood for 20 seconds.
	Timeout time.Duration
	// Progress hears of each step, from one goroutine at a time.
	Progress func(Event)
}

// Event is a step in the cluster.
type Event struct {
	Address string
	Step    Step
	// Message, and Done of Total objects, go with [Waiting].
	Message     string
	Done, Total int
}

// Step is what happened to an object.
type Step string

// The steps.
const (
	Applied  Step = "applied"
	Held     Step = "held"
	Notified Step = "notified"
	Waiting  Step = "waiting"
	Ready    Step = "ready"
	Deleted  Step = "deleted"
)

// Session is one command's work on one blueprint.
type Session struct {
	*Cluster
	WaitOptions
	Blueprint string
	deadline  time.Time
	// Tree is the cluster as it was last read.
	Tree *kube.Tree
}

// NewSession reads the blueprint's tree, and starts the clock of the timeout.
func (c *Cluster) NewSession(ctx context.Context, blueprint string, opts WaitOptions) (*Session, error) {
	if err := CheckName(blueprint); err != nil {
		return nil, err
	}
	s := &Session{Cluster: c, WaitOptions: opts, Blueprint: blueprint, deadline: deadlineFor(opts.Timeout)}
	if s.Progress == nil {
		s.Progress = func(Event) {}
	}
	return s, s.Refresh(ctx)
}

// RestartTimeout gives the session its whole timeout again.
func (s *Session) RestartTimeout() { s.deadline = deadlineFor(s.Timeout) }

func deadlineFor(timeout time.Duration) time.Time {
	return time.Now().Add(cmp.Or(timeout, longestWait))
}

func (s *Session) Refresh(ctx context.Context) error {
	tree, err := s.Kube.ReadTree(ctx, s.Blueprint)
	if err == nil {
		s.Tree = tree
	}
	return err
}

func (s *Session) Tell(step Step, address fmt.Stringer) {
	s.Progress(Event{Address: address.String(), Step: step})
}

var errTimeout = fmt.Errorf("%w in time", ErrNotReady)

// Poll looks until look is done. It rides out a short loss of the API server,
// which the upgrade itself may cause.
func (s *Session) Poll(ctx context.Context, look func() (done bool, err error)) error {
	answered := time.Now()
	for pause := firstPoll; ; pause = min(pause*5/4, slowestPoll) {
		done, err := look()
		switch late := time.Now().After(s.deadline); {
		case done || err != nil && (late || time.Since(answered) > grace):
			return err
		case late:
			return errTimeout
		case err == nil:
			answered = time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// AwaitEach waits until each of some nodes is gone, or has got somewhere.
func (s *Session) AwaitEach(ctx context.Context, nodes []*kube.Node, what string, reached func(*kube.Node) bool) error {
	left := slices.Clone(nodes)
	err := s.Poll(ctx, func() (bool, error) {
		if err := s.Refresh(ctx); err != nil {
			return false, err
		}
		left = slices.DeleteFunc(left, func(n *kube.Node) bool {
			now := s.Tree.Find(n.ID)
			return now == nil || now.GetUID() != n.GetUID() || reached(now)
		})
		if len(left) > 0 {
			s.Progress(Event{left[0].ID.String(), Waiting, "Flux has yet to " + what + " it", len(nodes) - len(left), len(nodes)})
		}
		return len(left) == 0, nil
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%w: Flux has yet to %s %s", err, what, addresses(left))
	}
	return err
}

func addresses(nodes []*kube.Node) string {
	var list []string
	for _, n := range nodes {
		list = append(list, n.ID.String())
	}
	return strings.Join(list, ", ")
}

func CheckName(name string) error {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return fmt.Errorf("%w: %q is no blueprint's name: give the metadata.name of its blueprint.yaml", blueprint.ErrInvalid, name)
	}
	return nil
}

func (s *Session) AwaitGone(ctx context.Context, n *kube.Node) error {
	return s.AwaitEach(ctx, []*kube.Node{n}, "finish deleting", func(*kube.Node) bool { return false })
}
