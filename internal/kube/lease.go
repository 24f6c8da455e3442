package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

const (
	// leaseDuration is how long a Lease must go unrenewed before another run takes it.
	leaseDuration = 15 * time.Second
	// renewInterval is how often the holder renews it.
	renewInterval = 2 * time.Second
	// renewalTrusted is how long after a renewal the holder may begin a write. The
	// rest of leaseDuration is for that write to arrive.
	renewalTrusted = 5 * time.Second
	// leaseRequestTimeout limits one renewal, and the deletion at the end.
	leaseRequestTimeout = 10 * time.Second
)

// errLeaseLost says that a run has stopped because its Lease was taken or deleted.
var errLeaseLost = errors.New("this run has lost its Lease")

// LeaseOptions adjust [Client.WithLease].
type LeaseOptions struct {
	// Command, such as "apply", is shown to the runs that have to wait for this one.
	Command string
	// Deadline ends the wait for another run. The zero value sets no limit.
	Deadline time.Time
	// Waiting, if set, is called again and again while another run has the Lease.
	Waiting func(lease object.ID, holder string)
	// OtherRights, if set, lists what the work itself needs. It is called only for
	// a user who may not take the Lease, so that one error names all that is missing.
	OtherRights func(context.Context) ([]Right, error)
}

// WithLease calls work while no other run works on a blueprint. It waits for the
// blueprint's Lease, renews it in the background, and deletes it at the end, also
// after Ctrl-C. The Lease of a run that was killed is taken over by the next.
//
// Work must make its requests with the context that it is given. If the Lease is
// lost, that context ends, no more is written, and the error is errLeaseLost.
// An API server that is away does not lose the Lease: it only holds up writes
// until a renewal has succeeded.
func (c *Client) WithLease(ctx context.Context, blueprint string, work func(context.Context) error, opts LeaseOptions) error {
	if err := c.checkLeaseRights(ctx, blueprint, opts); err != nil {
		return err
	}
	held, err := c.takeLease(ctx, blueprint, opts)
	if err != nil {
		return err
	}
	defer c.deleteLease(ctx, held.lease)

	working, stop := context.WithCancelCause(context.WithValue(ctx, leaseKey{}, held))
	held.stopWork = stop
	var renewing sync.WaitGroup
	renewing.Go(func() { held.keepRenewed(working) })
	err = work(working)
	stop(nil)
	renewing.Wait()
	if cause := context.Cause(working); errors.Is(cause, errLeaseLost) {
		return cause
	}
	return err
}

// TakeLease waits for a further Lease within the work of [Client.WithLease], and renews it
// until release is called. Losing this one stops no work.
func (c *Client) TakeLease(ctx context.Context, name string, opts LeaseOptions) (release func(), err error) {
	held, err := c.takeLease(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	holding, stop := context.WithCancelCause(ctx)
	held.stopWork = stop
	var renewing sync.WaitGroup
	renewing.Go(func() { held.keepRenewed(holding) })
	return func() {
		stop(nil)
		renewing.Wait()
		// The deletion must not depend on the outer Lease, which may be lost by now.
		c.deleteLease(context.WithValue(ctx, leaseKey{}, nil), held.lease)
	}, nil
}

// checkLeaseRights comes first, since a user who may create a Lease but not delete it would leave it behind.
func (c *Client) checkLeaseRights(ctx context.Context, blueprint string, opts LeaseOptions) error {
	rights := RightsToLease(blueprint)
	err := c.CheckRights(ctx, rights)
	if !errors.Is(err, errMissingRights) || opts.OtherRights == nil {
		return err
	}
	others, listErr := opts.OtherRights(ctx)
	return errors.Join(c.CheckRights(ctx, append(rights, others...)), listErr)
}

// RightsToLease lists what [Client.WithLease] needs.
func RightsToLease(blueprint string) []Right {
	return RightsTo(leaseID(leaseNamespaces[0], blueprint), "get", "create", "patch", "delete")
}

// leaseKey finds the [heldLease] in the context of a run's requests.
type leaseKey struct{}

// heldLease is a Lease that this process has taken.
type heldLease struct {
	client *Client
	lease  *coordinationv1.Lease
	// renewed is when the last request that succeeded in renewing it was sent.
	renewed  atomic.Pointer[time.Time]
	stopWork context.CancelCauseFunc
}

func (h *heldLease) keepRenewed(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewInterval):
			// A loss ends ctx. Any other failure is left to the next round.
			_ = h.renew(ctx)
		}
	}
}

// renew moves the Lease's renewTime on, provided that it still names this run.
func (h *heldLease) renew(ctx context.Context) error {
	// The renewal is itself a write, and must not ask for a renewal first.
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, leaseKey{}, nil), leaseRequestTimeout)
	defer cancel()
	sent := time.Now()
	patch := object.Key([]map[string]any{
		{"op": "test", "path": "/spec/holderIdentity", "value": holderOf(h.lease)},
		{"op": "add", "path": "/spec/renewTime", "value": metav1.NewMicroTime(sent)},
	})
	err := h.client.Patch(ctx, h.lease.DeepCopy(), client.RawPatch(types.JSONPatchType, []byte(patch)), Manager)
	switch {
	case err == nil:
		h.renewed.Store(&sent)
		return nil
	case apierrors.IsNotFound(err), apierrors.IsInvalid(err): // the latter is a failed "test"
		lost := fmt.Errorf("%w, so it has stopped: another run took %s, or someone deleted it. Run this again to finish the job", errLeaseLost, idOfLease(h.lease))
		h.stopWork(lost)
		return lost
	}
	return fmt.Errorf("%w: %w", errUnconfirmed, err)
}

// confirmLease fails unless the run behind ctx may write now. A request that is
// made under no Lease always may.
func confirmLease(ctx context.Context) error {
	held, ok := ctx.Value(leaseKey{}).(*heldLease)
	if !ok {
		return nil
	}
	// The monotonic clock stands still while a laptop sleeps, and the wall clock does not.
	renewed := *held.renewed.Load()
	age := max(time.Since(renewed), time.Since(renewed.Round(0)))
	if age < renewalTrusted {
		return nil
	}
	return held.renew(ctx)
}

// deleteLease deletes this run's Lease, even if ctx has ended. One that can't be deleted runs out.
func (c *Client) deleteLease(ctx context.Context, lease *coordinationv1.Lease) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseRequestTimeout)
	defer cancel()
	// The UID spares a Lease that another run has made since.
	_ = c.Delete(ctx, lease, client.Preconditions{UID: &lease.UID})
}
