package transport

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// MaxThrottle is how long a host may answer 429 before that counts as a failure.
	// Limits on the rate of requests are counted by the second or by the minute.
	MaxThrottle = 2 * time.Minute
	// maxThrottlePause is the longest pause after a 429 that names no time.
	maxThrottlePause = 8 * time.Second
)

// waitOutThrottle pauses all requests to a host that has answered 429, and reports
// whether to try again. since is when the request got its first 429. The pause grows
// with that time, and not with the number of requests that were refused together.
func (r *retrier) waitOutThrottle(host string, resp *http.Response, since time.Time) (retry bool) {
	if RetryAfter(resp) > MaxRetryAfter || AllowanceUsedUp(resp.Header, peekBody(resp)) {
		return false
	}
	// Where a host refuses everything, the requests that come later don't start the wait anew.
	stored, _ := r.throttledSince.LoadOrStore(host, since)
	hostSince, _ := stored.(time.Time)
	waited := max(time.Since(since), time.Since(hostSince))
	if waited > MaxThrottle {
		return false
	}
	pause := RetryAfter(resp)
	if pause <= 0 {
		pause = min(waited/2+firstBackoff, maxThrottlePause)
	}
	r.pause(host, pause)
	return true
}

// AllowanceUsedUp tells a 429 that lasts for hours, because the pulls that Docker
// Hub allows are spent, from one that asks for fewer requests a second.
func AllowanceUsedUp(header http.Header, body []byte) bool {
	noneLeft := strings.HasPrefix(header.Get("Ratelimit-Remaining"), "0;w=")
	_, window, _ := strings.Cut(header.Get("Ratelimit-Remaining"), ";w=")
	length, _ := time.ParseDuration(window + "s")
	return noneLeft && length > MaxRetryAfter || bytes.Contains(body, []byte("pull rate limit"))
}

// peekBody reads the start of a refusal's body, and leaves that to be read again.
func peekBody(resp *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, MaxErrorBody))
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
