package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/bundle/bundle/internal/transport"
)

const (
	// maxResumes is how often in a row a transfer may fail without getting any further.
	maxResumes = 8
	// maxRejections is how often a registry may reject an upload's chunk or
	// digest before the rejection counts as lasting.
	maxRejections = 2
)

// upload sends one blob to one repository, in one request where it can. After
// a failure it asks the registry how much arrived, and goes on from there.
type upload struct {
	repo   repository
	desc   ocispec.Descriptor
	source *uploadSource
	// arrived reports whether the repository has the finished blob.
	arrived func(context.Context) (bool, error)
	journal *uploadJournal
	// readOnce is [PushOptions.ReadOnce].
	readOnce bool

	// session is the address of the next request, or nil if no session is open.
	session *url.URL
	// offset is how many bytes the session holds.
	offset int64
	// offsetUnknown says that the registry must be asked for the offset.
	offsetUnknown bool
	// resumed says that the session holds bytes from an attempt that failed.
	resumed bool
	// resumedAt is how many of the session's bytes an earlier process sent.
	resumedAt int64

	// furthest is the highest offset so far. Passing it resets the next two counts.
	furthest       int64
	failures       int
	rejectedChunks int
	// rejectedDigests counts the closing requests that got DIGEST_INVALID.
	rejectedDigests int
	// throttledAt is when the upload got its first 429 at the furthest offset.
	throttledAt time.Time
}

// retryableError marks a failure after which another attempt may do better.
type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// sourceError marks a failure to read the blob, as opposed to one of the registry.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (u *upload) run(ctx context.Context) error {
	defer u.source.close()
	if u.readOnce {
		u.chunkPolicy().probe(ctx, u.repo, u.desc.Size)
	}
	u.journal = openUploadJournal(u.repo.client.cache, u.repo, u.desc)
	if session, checkpoint := u.journal.read(); session != nil {
		u.session = session
		u.source.checkpoint = checkpoint
		u.offsetUnknown = true
		u.resumed = true
	}
	err := u.attemptRepeatedly(transport.WithBlobSize(ctx, u.desc.Size))
	resumable := err != nil && !errors.Is(err, ErrCorrupt)
	u.journal.close(resumable)
	return err
}

func (u *upload) attemptRepeatedly(ctx context.Context) error {
	for {
		err := u.attempt(ctx)
		u.failures++
		_, retryable := errors.AsType[retryableError](err)
		if !retryable || u.failures >= maxResumes {
			return err
		}
		u.offsetUnknown = true
		u.resumed = true
		if err := transport.BackOff(ctx, u.failures); err != nil {
			return err
		}
	}
}

// attempt sends requests until the blob is stored or one of them fails.
func (u *upload) attempt(ctx context.Context) error {
	if u.offsetUnknown {
		finished, err := u.findOffset(ctx)
		if finished || err != nil {
			return err
		}
	}
	if u.session == nil {
		if err := u.openSession(ctx); err != nil {
			return err
		}
	}
	for {
		if u.offset > u.furthest {
			u.furthest = u.offset
			u.failures = 0
			u.rejectedChunks = 0
			u.throttledAt = time.Time{}
		}
		method, length := u.chunkPolicy().nextRequest(u.offset, u.desc.Size)
		if u.readOnce && u.offset > 0 && length > 0 {
			// The token may have lapsed during the last chunk, and this one can't be sent twice.
			_, _ = u.repo.stat(transport.WithNewToken(ctx), u.desc)
		}
		if err := u.send(ctx, method, length); err != nil {
			if ctx.Err() == nil && u.prepareRetry(err, method, length) {
				return retryableError{err}
			}
			return adviseOnUpload(err)
		}
		if method == http.MethodPut {
			return nil
		}
	}
}

func (u *upload) chunkPolicy() *chunkPolicy { return u.repo.client.chunkPolicy(u.repo.host) }

func (u *upload) openSession(ctx context.Context) (err error) {
	u.offset = 0
	u.resumedAt = 0
	u.resumed = false
	u.session, err = u.repo.startUpload(ctx)
	return err
}

// findOffset asks the registry how much the session holds. If the session
// can't be continued, it is forgotten, and finished says whether the blob is
// there all the same.
func (u *upload) findOffset(ctx context.Context) (finished bool, err error) {
	if u.session != nil {
		req := u.repo.request(ctx, http.MethodGet, u.session)
		resp, err := u.repo.do(req, http.StatusNoContent, http.StatusAccepted, http.StatusOK)
		// Before the first failure the address is the journal's. That one may be
		// dead for good, and waiting for it would block every later run.
		fromJournal := u.failures == 0
		if transport.Dropped(err) && !fromJournal {
			return false, retryableError{u.failed(err)}
		}
		var lastByte int64
		_, _ = fmt.Sscanf(resp.header.Get("Range"), "0-%d", &lastByte)
		// "0-0" stands both for no byte and for one, so such a session starts over.
		if lastByte > 0 && lastByte < u.desc.Size {
			u.followLocation(resp)
			u.offset = lastByte + 1
			u.offsetUnknown = false
			if fromJournal {
				u.resumedAt = u.offset
			}
			return false, nil
		}
	}
	// The session may be gone because it was finished, and only the answer was lost.
	u.session = nil
	u.offsetUnknown = false
	return u.arrived(ctx)
}

// followLocation takes over the session's new address, if the response gives one.
func (u *upload) followLocation(resp response) {
	if next, err := resp.uploadLocation(); err == nil {
		u.session = next
	}
}

func (u *upload) failed(err error) error {
	return fmt.Errorf("upload %s to %s: %w", describe(u.desc), u.repo.name, err)
}

// send uploads the next length bytes: with PATCH as a chunk, or with PUT as the end of the blob.
func (u *upload) send(ctx context.Context, method string, length int64) error {
	body, err := u.source.section(ctx, u.offset, length)
	if err != nil {
		return sourceError{err}
	}
	u.journal.write(u.session, u.source.checkpoint)

	address := *u.session
	req := u.repo.request(ctx, method, &address)
	req.Header.Set("Content-Type", octetStream)
	wanted := []int{http.StatusCreated}
	if method == http.MethodPut {
		if address.RawQuery != "" {
			address.RawQuery += "&"
		}
		address.RawQuery += "digest=" + url.QueryEscape(u.desc.Digest.String())
	} else {
		req.Header.Set("Content-Range", fmt.Sprintf("%d-%d", u.offset, u.offset+length-1))
		wanted = append(wanted, http.StatusAccepted, http.StatusNoContent)
	}
	if length > 0 {
		req.Body = io.NopCloser(body)
		req.ContentLength = length
	}
	// A refusal that comes while a body is being sent often shows only as a
	// broken connection. So after a failure, let the registry answer first.
	if length > 0 && u.failures > 0 {
		req.Header.Set("Expect", "100-continue")
	}

	resp, err := u.repo.do(req, wanted...)
	readErr := body.finish()
	if err != nil && readErr != nil {
		return sourceError{readErr}
	}
	if err != nil {
		return u.failed(err)
	}
	u.followLocation(resp)
	u.offset += length
	return nil
}

// prepareRetry reports whether another attempt may do better after a failed
// request. It adjusts the session and the chunk size for that attempt.
func (u *upload) prepareRetry(err error, method string, length int64) bool {
	refusal, answered := errors.AsType[*statusError](err)
	if errors.Is(err, ErrNoSpace) || answered && refusal.retryAfter > transport.MaxRetryAfter {
		return false
	}
	status := statusOf(err)
	closing := method == http.MethodPut
	_, sourceFailed := errors.AsType[sourceError](err)
	wrongDigest := errors.Is(err, ErrCorrupt) || closing && status == http.StatusBadRequest
	holdsEarlierBytes := u.resumed && u.offset > 0
	sessionLost := status == http.StatusNotFound || status == http.StatusRequestedRangeNotSatisfiable
	timedOut := status == http.StatusRequestTimeout || status == http.StatusGatewayTimeout

	switch {
	case wrongDigest && holdsEarlierBytes:
		// The damage may be in what the earlier attempt left, so start over.
		u.session = nil
	case sourceFailed:
		return false
	case closing && hasCode(err, errcode.ErrorCodeDigestInvalid):
		// The bytes were hashed as they were sent, so the fault is the
		// registry's. It may pass: see [repository.sendManifest].
		u.session = nil
		u.rejectedDigests++
		return u.rejectedDigests <= maxRejections
	case status == http.StatusRequestEntityTooLarge:
		if !u.chunkPolicy().shrinkBelow(length) {
			return false
		}
		u.failures = 0
	case status == http.StatusTooManyRequests:
		// The transport holds the next request back for long enough.
		u.failures = 0
		u.throttledAt = cmp.Or(u.throttledAt, time.Now())
		return time.Since(u.throttledAt) < transport.MaxThrottle
	case timedOut, !answered && transport.Dropped(err):
		u.chunkPolicy().shrinkAfterBreak(length)
	case !answered, transport.Busy(status):
		// No answer is also how an expired token shows, since the transport
		// can't send a streamed body a second time.
	case closing:
		return sessionLost
	case sessionLost && u.rejectedChunks < maxRejections:
		u.rejectedChunks++
	default:
		u.chunkPolicy().disable()
		u.session = nil
	}
	return true
}

// adviseOnUpload adds the fix to an error that ends an upload, where one is known.
func adviseOnUpload(err error) error {
	if statusOf(err) == http.StatusRequestEntityTooLarge {
		return fmt.Errorf("%w; it takes neither the blob nor chunks of it, so raise the limit on request bodies in the proxy before it", err)
	}
	return err
}
