package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

const (
	// defaultTimeout limits a command's waiting if the user has set no limit.
	defaultTimeout = 30 * time.Minute
	// grace outlasts the failures that pass by themselves, such as a CRD or a
	// webhook that is a moment late.
	grace = 20 * time.Second
)

// WaitOptions say how long a command waits, and whom it tells about its progress.
type WaitOptions struct {
	// Timeout limits all of the command's waiting: for another run, for Flux, and
	// for an API server that is away. Without one, the command waits up to 30
	// minutes, but gives up on a failure or an outage after 20 seconds.
	Timeout time.Duration
	// Progress is called for each step, by one goroutine at a time.
	Progress func(Event)
}

// Event reports one step of a command.
type Event struct {
	// Address names the object that the step concerns.
	Address string
	Step    Step
	// Message says what a [Waiting] step waits for. Done of Total objects are finished.
	Message     string
	Done, Total int
}

// Step is what happened to an object.
type Step string

// The steps that commands report.
const (
	Applied  Step = "applied"
	Held     Step = "held"
	Notified Step = "notified"
	Waiting  Step = "waiting"
	Ready    Step = "ready"
	Deleted  Step = "deleted"
	// Queued says that another run has the blueprint's Lease. The message names that run.
	Queued Step = "queued"
	// Failing says that an object has failed, though the wait goes on. The message has the cause.
	Failing Step = "failing"
	// Pending says that something holds up a Pod. The message has the cause.
	Pending Step = "pending"
	// Restarted says that a Pod was deleted, so that its workload makes a new one. The message says why.
	Restarted Step = "restart"
)

// Session is one command's work on one blueprint. It holds the command's deadline
// and its latest reading of the cluster.
type Session struct {
	*Cluster
	WaitOptions
	Blueprint string
	// Tree is replaced by [Session.Refresh], which most waits call again and again.
	Tree *kube.Tree
	// BetweenPolls, if set, is called each time that a wait has to go on.
	BetweenPolls func(context.Context)
	deadline     atomic.Pointer[time.Time]
}

// NewSession starts the timeout and reads the blueprint's tree. It serves the
// commands that need no Lease; the others call [Cluster.Exclusively].
func (c *Cluster) NewSession(ctx context.Context, blueprint string, opts WaitOptions) (*Session, error) {
	s, err := c.startSession(ctx, blueprint, opts)
	if err != nil {
		return nil, err
	}
	return s, s.Refresh(ctx)
}

// ExclusiveOptions adjust [Cluster.Exclusively].
type ExclusiveOptions struct {
	WaitOptions
	// Command, such as "apply", is shown to the runs that have to wait for this one.
	Command string
	// Rights, if set, lists the rights that the work needs, and must not write. It is
	// called only for a user who may not take the Lease, so that one error names all
	// that is missing. The work still has to check its own rights.
	Rights func(context.Context, *Session) ([]kube.Right, error)
}

// Exclusively calls work while no other apply or destroy runs for a blueprint. The
// session's tree is read only once the Lease is taken. Work must make all its
// requests with the context that it is given: see [kube.Client.WithLease].
func (c *Cluster) Exclusively(ctx context.Context, blueprint string, work func(context.Context, *Session) error, opts ExclusiveOptions) error {
	s, err := c.startSession(ctx, blueprint, opts.WaitOptions)
	if err != nil {
		return err
	}
	lease := s.leaseOptions(opts.Command)
	lease.OtherRights = func(ctx context.Context) ([]kube.Right, error) {
		if err := s.Refresh(ctx); err != nil || opts.Rights == nil {
			return RightsToRead(), err
		}
		rights, err := opts.Rights(ctx, s)
		return append(rights, RightsToRead()...), err
	}
	return c.Kube.WithLease(ctx, blueprint, func(ctx context.Context) error {
		if s.Timeout == 0 {
			s.RestartTimeout() // the other run may have used most of the default
		}
		err := s.Refresh(ctx)
		if apierrors.IsForbidden(err) {
			return cmp.Or(c.Kube.CheckRights(ctx, RightsToRead()), err)
		}
		if err != nil {
			return err
		}
		return work(ctx, s)
	}, lease)
}

// TakeLease is [kube.Client.TakeLease], within the session's timeout.
func (s *Session) TakeLease(ctx context.Context, name, command string) (release func(), err error) {
	return s.Kube.TakeLease(ctx, name, s.leaseOptions(command))
}

func (s *Session) leaseOptions(command string) kube.LeaseOptions {
	return kube.LeaseOptions{
		Command:  command,
		Deadline: *s.deadline.Load(),
		Waiting: func(lease object.ID, holder string) {
			s.Progress(Event{Address: lease.String(), Step: Queued, Message: "waiting for " + holder})
		},
	}
}

// RightsToRead lists what apply and destroy need on any cluster, just to see what there is to do.
func RightsToRead() []kube.Right {
	rights := kube.RightsToReadTree()
	for _, kind := range setupKinds {
		rights = append(rights, kube.RightsTo(kind, "list")...)
	}
	return rights
}

// startSession makes no request.
func (c *Cluster) startSession(ctx context.Context, blueprint string, opts WaitOptions) (*Session, error) {
	if err := CheckName(blueprint); err != nil {
		return nil, err
	}
	s := &Session{Cluster: c, WaitOptions: opts, Blueprint: blueprint}
	s.RestartTimeout()

	var reporting sync.Mutex
	s.Progress = func(event Event) {
		reporting.Lock()
		defer reporting.Unlock()
		if opts.Progress != nil {
			opts.Progress(event)
		}
	}

	outages := kube.OutagePolicy{Waiting: func() {
		s.Progress(Event{Address: c.Server(), Step: Waiting, Message: "the API server does not answer"})
	}}
	if opts.Timeout == 0 {
		outages.Grace = grace
	} else {
		outages.KeepWaiting = func() bool { return !s.timedOut() }
	}
	c.Kube.WaitThroughOutages(ctx, outages)
	return s, nil
}

// RestartTimeout gives the session its whole timeout again.
func (s *Session) RestartTimeout() {
	s.deadline.Store(new(time.Now().Add(cmp.Or(s.Timeout, defaultTimeout))))
}

func (s *Session) timedOut() bool { return time.Now().After(*s.deadline.Load()) }

// Refresh reads the tree again. If that fails, the last one stays.
func (s *Session) Refresh(ctx context.Context) error {
	tree, err := s.Kube.ReadTree(ctx, s.Blueprint)
	if err != nil {
		return err
	}
	s.Tree = tree
	return nil
}

// Report tells the user of a step that is done.
func (s *Session) Report(step Step, address fmt.Stringer) {
	s.Progress(Event{Address: address.String(), Step: step})
}

// CheckName fails for text that can't be a blueprint's name, such as a path.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(validation.IsValidLabelValue(name)) > 0 {
		return fmt.Errorf("%w: %q is no blueprint's name: give the metadata.name of its blueprint.yaml", blueprint.ErrInvalid, name)
	}
	return nil
}
