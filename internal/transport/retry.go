package transport

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// MaxAttempts is how often one request is sent before its failure counts.
	MaxAttempts = 6
	// MaxRetryAfter is the longest Retry-After that is waited out.
	MaxRetryAfter = 5 * time.Minute
	// MaxErrorBody is how much of an unwanted response is read.
	MaxErrorBody = 16 << 10

	// DamagedHeader marks a 500 with which `bundle serve` reports a damaged file
	// in its folder. Repeating that request is pointless. The value is the
	// digest that the file should have, or "unknown".
	DamagedHeader = "Bundle-Damaged"

	firstBackoff = 100 * time.Millisecond
)

// retrier repeats a request that met a busy server or a dropped connection. It
// can't repeat a request whose body is a stream; the caller has to.
type retrier struct {
	next http.RoundTripper
	// answered holds the hosts that have answered at least once. A host that
	// never has is more likely mistyped than restarting, so it gets no retry.
	answered sync.Map
	// pausedUntil holds, for each host, the end of the pause that a Retry-After or a 429
	// has called for. It applies to all requests to that host, not only to the one that got it.
	pausedUntil sync.Map
	// throttledSince holds, for each host that has answered only 429 of late, when that began.
	throttledSince sync.Map
}

func (r *retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	hasBody := req.Body != nil && req.Body != http.NoBody
	repeatable := !hasBody || req.GetBody != nil
	var failures int
	var throttledAt time.Time
	for {
		if err := r.waitOutPause(req); err != nil {
			return nil, err
		}
		resp, err := r.next.RoundTrip(req)
		var retry bool
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			throttledAt = cmp.Or(throttledAt, time.Now())
			retry = r.waitOutThrottle(req.URL.Host, resp, throttledAt)
		} else {
			failures++
			retry = r.noteOutcome(req.URL.Host, resp, err) && failures < MaxAttempts
		}
		if !retry || !repeatable {
			return resp, err
		}
		if resp != nil {
			Discard(resp)
		}
		if err := BackOff(req.Context(), failures); err != nil {
			return nil, err
		}
		req, err = rewind(req)
		if err != nil {
			return nil, err
		}
	}
}

// rewind copies a request, with its body back at the start where that is possible.
func rewind(req *http.Request) (*http.Request, error) {
	req = req.Clone(req.Context())
	if req.GetBody == nil {
		return req, nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	req.Body = body
	return req, nil
}

func (r *retrier) waitOutPause(req *http.Request) error {
	// Another request may extend the pause while this one sleeps.
	for {
		stored, _ := r.pausedUntil.Load(req.URL.Host)
		until, _ := stored.(time.Time)
		if !until.After(time.Now()) {
			return nil
		}
		if err := sleep(req.Context(), time.Until(until)+rand.N(firstBackoff)); err != nil {
			return err
		}
	}
}

// noteOutcome records what an attempt showed about its host, and reports
// whether another attempt may do better.
func (r *retrier) noteOutcome(host string, resp *http.Response, err error) (retry bool) {
	if err != nil {
		_, answeredBefore := r.answered.Load(host)
		if unreachable(err) && !answeredBefore {
			return false
		}
		return Dropped(err)
	}
	r.answered.LoadOrStore(host, true)
	r.throttledSince.Delete(host)
	if !Busy(resp.StatusCode) || resp.Header.Get(DamagedHeader) != "" {
		return false
	}
	wait := RetryAfter(resp)
	if wait > MaxRetryAfter {
		return false
	}
	r.pause(host, wait)
	return true
}

// pause holds back all requests to a host. It does not cut an earlier pause short.
func (r *retrier) pause(host string, wait time.Duration) {
	stored, _ := r.pausedUntil.Load(host)
	earlier, _ := stored.(time.Time)
	if until := time.Now().Add(wait); until.After(earlier) {
		r.pausedUntil.Store(host, until)
	}
}

// RetryAfter is the wait that a response asks for, or zero.
func RetryAfter(resp *http.Response) time.Duration {
	header := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	when, err := http.ParseTime(header)
	if err != nil {
		return 0
	}
	// A site's clock may be far from the registry's, so prefer the registry's own time.
	if now, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		return when.Sub(now)
	}
	return time.Until(when)
}

// Busy reports whether a status stands for a condition that passes by itself.
func Busy(status int) bool {
	switch status {
	case http.StatusTooManyRequests, http.StatusRequestTimeout:
		return true
	case http.StatusNotImplemented, http.StatusInsufficientStorage:
		return false
	}
	return status >= http.StatusInternalServerError
}

// BackOff sleeps after a failed attempt, twice as long for each further one.
// Jitter keeps workers that failed together from returning together.
func BackOff(ctx context.Context, attempt int) error {
	step := firstBackoff << (max(attempt, 1) - 1)
	return sleep(ctx, step/2+rand.N(step))
}

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Discard drains and closes a short response, so that its connection can be used again.
func Discard(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, MaxErrorBody)
	_ = resp.Body.Close()
}
