package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// leaseNamespaces are where a Lease may lie. The second serves a cluster that
// lacks the first, as one does before `apply --bootstrap`.
var leaseNamespaces = []string{emit.DefaultNamespace, metav1.NamespaceSystem}

const (
	// holderAnnotation says in words who has a Lease.
	holderAnnotation = "bundle/holder"
	// processAnnotation has the holder's [processTable] and its process ID, with a slash between.
	processAnnotation = "bundle/process"
	// leasePoll is how often a run that waits looks at the Lease.
	leasePoll = 250 * time.Millisecond
)

func leaseID(namespace, blueprint string) object.ID {
	return object.ID{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: namespace, Name: "bundle-" + blueprint}
}

func idOfLease(lease *coordinationv1.Lease) object.ID {
	return object.ID{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name}
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// takeLease waits until the blueprint's only Lease is this run's.
func (c *Client) takeLease(ctx context.Context, blueprint string, opts LeaseOptions) (*heldLease, error) {
	wanted := c.newLease(ctx, blueprint, opts.Command)
	var watch leaseWatch
	for {
		began := time.Now()
		ours, theirs, err := c.tryLease(ctx, wanted)
		if err != nil {
			c.discardLease(ctx, wanted)
			return nil, fmt.Errorf("take the Lease of %s on the cluster at %s: %w", blueprint, c.Config.Host, err)
		}
		if ours != nil {
			held := &heldLease{client: c, lease: ours}
			held.renewed.Store(&began)
			return held, nil
		}
		if watch.isAbandoned(theirs, time.Now()) {
			// The precondition fails if the holder has renewed it after all.
			err := c.Delete(ctx, theirs, client.Preconditions{ResourceVersion: &theirs.ResourceVersion})
			if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
				return nil, fmt.Errorf("delete %s, which a run that has ended left behind: %w", idOfLease(theirs), err)
			}
			continue
		}
		holder := describeHolder(theirs)
		if !opts.Deadline.IsZero() && time.Now().After(opts.Deadline) {
			return nil, fmt.Errorf("nothing was changed, because %s is still held by %s. Run this again once that has ended, or wait longer with --timeout", idOfLease(theirs), holder)
		}
		if opts.Waiting != nil {
			opts.Waiting(idOfLease(theirs), holder)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(leasePoll):
		}
	}
}

func (c *Client) newLease(ctx context.Context, blueprint, command string) *coordinationv1.Lease {
	host, _ := os.Hostname() // it is only shown
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: leaseID("", blueprint).Name,
			Annotations: map[string]string{
				holderAnnotation:  fmt.Sprintf("`bundle %s`, run by %s on %s (process %d)", command, c.User(ctx), host, os.Getpid()),
				processAnnotation: fmt.Sprintf("%s/%d", processTable(), os.Getpid()),
			},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new(host + "_" + rand.Text()), LeaseDurationSeconds: new(int32(leaseDuration / time.Second))},
	}
}

func describeHolder(lease *coordinationv1.Lease) string {
	if words := lease.Annotations[holderAnnotation]; words != "" {
		return words
	}
	return holderOf(lease)
}

// tryLease returns either this run's Lease or the one that is in its way.
//
// The API server lets only one run create a Lease of a given name. But two runs
// may pick different namespaces, if flux-system appears between them. So a run
// looks again after it has created its Lease, and gives way if it sees another.
func (c *Client) tryLease(ctx context.Context, wanted *coordinationv1.Lease) (ours, theirs *coordinationv1.Lease, err error) {
	for {
		ours, theirs, err = c.readLeases(ctx, wanted)
		switch {
		case err != nil:
			return nil, nil, err
		case ours != nil && theirs != nil:
			c.deleteLease(ctx, ours)
			return nil, theirs, nil
		case ours != nil || theirs != nil:
			return ours, theirs, nil
		}
		if err := c.createLease(ctx, wanted); client.IgnoreAlreadyExists(err) != nil {
			return nil, nil, err
		}
	}
}

// discardLease deletes a Lease that this run may have created just as it was interrupted.
func (c *Client) discardLease(ctx context.Context, wanted *coordinationv1.Lease) {
	if wanted.Namespace == "" {
		return // it has not tried to create one
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseRequestTimeout)
	defer cancel()
	if ours, _, _ := c.readLeases(ctx, wanted); ours != nil {
		c.deleteLease(ctx, ours)
	}
}

// readLeases finds the Leases that have the wanted one's name, and tells them apart by holder.
func (c *Client) readLeases(ctx context.Context, wanted *coordinationv1.Lease) (ours, theirs *coordinationv1.Lease, err error) {
	for _, namespace := range leaseNamespaces {
		found := &coordinationv1.Lease{}
		err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: wanted.Name}, found)
		isOptional := namespace == metav1.NamespaceSystem && wanted.Namespace != namespace
		switch {
		case apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err) && isOptional:
			// Rights in flux-system are enough on a cluster that has that namespace.
		case err != nil:
			return ours, theirs, err
		case holderOf(found) == holderOf(wanted):
			ours = found
		default:
			theirs = found
		}
	}
	return ours, theirs, nil
}

// createLease uses the first namespace that takes new objects, and notes it in wanted.
func (c *Client) createLease(ctx context.Context, wanted *coordinationv1.Lease) (err error) {
	now := metav1.NowMicro()
	wanted.Spec.AcquireTime, wanted.Spec.RenewTime = &now, &now
	for _, namespace := range leaseNamespaces {
		wanted.Namespace = namespace
		err = c.Create(ctx, wanted.DeepCopy(), Manager)
		if !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			break
		}
	}
	return err
}

// leaseWatch measures for how long another run's Lease has not changed. It reads
// no time in the Lease, since the holder's clock may differ from ours.
type leaseWatch struct {
	resourceVersion string
	lastSeen        time.Time
	unchangedFor    time.Duration
}

// isAbandoned takes one reading of a Lease, and reports whether its holder is gone.
func (w *leaseWatch) isAbandoned(lease *coordinationv1.Lease, now time.Time) bool {
	if lease.ResourceVersion == w.resourceVersion {
		// A long gap between readings means that the API server was away. The
		// holder could not renew then, so most of the gap does not count.
		w.unchangedFor += min(now.Sub(w.lastSeen), renewInterval)
	} else {
		w.unchangedFor = 0
	}
	w.resourceVersion, w.lastSeen = lease.ResourceVersion, now

	duration := leaseDuration
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		duration = time.Duration(*seconds) * time.Second
	}
	return holderOf(lease) == "" || w.unchangedFor >= duration || holderHasExited(lease)
}

// holderHasExited reports whether a Lease's holder ran on this machine and runs no
// more. Someone who kills a run and starts it again then need not wait at all.
func holderHasExited(lease *coordinationv1.Lease) bool {
	table, number, _ := strings.Cut(lease.Annotations[processAnnotation], "/")
	pid, err := strconv.Atoi(number)
	if err != nil || table == "" || table != processTable() {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	// Signal 0 is not delivered. It only asks whether the process exists.
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// processTable names the set of processes that this one can see: one host, one
// boot, one container. It is empty on systems other than Linux.
func processTable() string {
	host, hostErr := os.Hostname()
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	if errors.Join(hostErr, bootErr, namespaceErr) != nil {
		return ""
	}
	return digest.FromString(host + string(boot) + namespace).Encoded()[:32]
}
