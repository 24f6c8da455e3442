package registrylock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bundle/bundle/pkg/oci"
)

const (
	// goalAnnotation holds [Request.Goal] as REPOSITORY:TAG@DIGEST. It leaves out
	// the prefix, which other machines may reach under another name.
	goalAnnotation = "bundle/goal"
	// nonceAnnotation gives a request without a goal a manifest of its own, so
	// that deleting an older request's manifest does not take its tags along.
	nonceAnnotation = "bundle/nonce"
	// configMediaType is Flux's, which every registry that holds a release accepts.
	configMediaType = "application/vnd.cncf.flux.config.v1+json"
	// endTimeout bounds the write that ends a request, which an interrupt does not cancel.
	endTimeout = 5 * time.Second
)

// lease is this command's own request, which it renews until it is stopped.
type lease struct {
	locker   *Locker
	id       requestID
	manifest oci.Artifact
	// ctx ends with errLost if a renewal is overdue, well before another command would end the request.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	renewing sync.WaitGroup
	// validUntil is when the next renewal is overdue, by the wall clock in nanoseconds.
	validUntil atomic.Int64
}

// leaseContext looks at the clock whenever it is asked whether it has ended,
// as it is before each request. A timer alone would be late for a process that
// was stopped, or a machine that slept, and so let one more write through.
type leaseContext struct {
	context.Context
	lease *lease
}

func (c leaseContext) Done() <-chan struct{} {
	if time.Now().UnixNano() > c.lease.validUntil.Load() {
		c.lease.cancel(errLost)
	}
	return c.Context.Done()
}

// writeRequest asks for the lock, and starts renewing the request.
func (l *Locker) writeRequest(ctx context.Context, request Request) (*lease, error) {
	nonce := fmt.Sprintf("%016x", rand.Uint64())
	own := &lease{locker: l, id: requestID{command: request.Command, group: nonce, nonce: nonce}}
	if request.Group != "" {
		own.id.group = fmt.Sprintf("%.16s", request.Group.Encoded())
	}
	annotations := map[string]string{nonceAnnotation: nonce}
	if request.Goal != (oci.Reference{}) {
		annotations = map[string]string{goalAnnotation: strings.TrimPrefix(request.Goal.String(), l.prefix.String()+"/")}
	}
	var err error
	own.manifest, err = newManifest(annotations)
	if err != nil {
		return nil, err
	}

	var marking sync.WaitGroup
	marking.Go(func() { l.writeDoneTags(ctx) })
	defer marking.Wait()
	began := time.Now()
	if err := own.write(ctx, own.id.tag()); err != nil {
		return nil, err
	}
	cancellable, cancel := context.WithCancelCause(ctx)
	own.cancel = cancel
	own.ctx = leaseContext{Context: cancellable, lease: own}
	validFor := own.extend(began)
	own.renewing.Go(func() { own.renew(validFor) })
	return own, nil
}

// extend records a write of the request that began at the given time, and returns how long the lease now lasts.
func (own *lease) extend(began time.Time) time.Duration {
	// The last third of the expiry is left for writes that are still on their way when the lease is lost.
	until := began.Add(optionsOf(own.ctx).Expiry * 2 / 3)
	own.validUntil.Store(until.UnixNano())
	return time.Until(until)
}

// renew writes a numbered tag six times for each [Options.Expiry], until own.ctx ends.
func (own *lease) renew(validFor time.Duration) {
	overdue := time.AfterFunc(validFor, func() { own.cancel(errLost) })
	defer overdue.Stop()
	ticker := time.NewTicker(optionsOf(own.ctx).Expiry / 6)
	defer ticker.Stop()
	for n := 1; ; {
		select {
		case <-own.ctx.Done():
			return
		case <-ticker.C:
		}
		began := time.Now()
		if own.write(own.ctx, own.id.renewalTag(n)) == nil {
			overdue.Reset(own.extend(began))
			n++
		}
	}
}

func (own *lease) stopRenewing() {
	own.cancel(context.Canceled)
	own.renewing.Wait()
}

// end writes the request's ".done" tag. If that fails, the request expires by itself.
func (own *lease) end(ctx context.Context) {
	own.stopRenewing()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	_ = own.write(ctx, own.id.doneTag())
}

func (own *lease) write(ctx context.Context, tag string) error {
	return own.locker.writeTag(ctx, tag, own.manifest)
}

// newManifest makes a manifest for a request's tags. Its only blob is "{}".
func newManifest(annotations map[string]string) (oci.Artifact, error) {
	empty := oci.Blob{MediaType: configMediaType, Data: []byte("{}")}
	return oci.NewArtifact(empty, []oci.Blob{empty}, annotations)
}

// writeTag first tries a single PUT, which works where the repository has the
// manifest's blob, as it does after any import. If that fails, it uploads the blob too.
func (l *Locker) writeTag(ctx context.Context, tag string, manifest oci.Artifact) error {
	ref := l.repository.WithTag(tag)
	if l.client.Put(ctx, ref, manifest) == nil {
		return nil
	}
	graph, err := oci.Walk(ctx, []oci.Item{{Artifact: manifest, Name: "tag " + tag, To: ref}})
	if err != nil {
		return err
	}
	_, err = l.client.Push(ctx, graph, oci.PushOptions{})
	return err
}

// isWithheld reports whether the registry keeps the request's manifest, and so its goal, from other commands.
func (own *lease) isWithheld(ctx context.Context) bool {
	_, err := own.locker.client.Resolve(ctx, own.locker.repository.WithTag(own.id.tag()))
	return errors.Is(err, oci.ErrWithheld)
}
