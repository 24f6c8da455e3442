package transport

import (
	"io"
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

// rateLimiter slows the bodies of all requests, and of all responses, to a shared rate.
type rateLimiter struct {
	next     http.RoundTripper
	up, down *rate.Limiter
}

func newRateLimiter(next http.RoundTripper, bytesPerSecond int64) *rateLimiter {
	// One read takes at most a twentieth of a second's allowance. That keeps
	// every connection moving, so that no server takes one for dead.
	burst := int(min(bytesPerSecond/20+1, writeSize))
	return &rateLimiter{
		next: next,
		up:   rate.NewLimiter(rate.Limit(bytesPerSecond), burst),
		down: rate.NewLimiter(rate.Limit(bytesPerSecond), burst),
	}
}

func (l *rateLimiter) RoundTrip(req *http.Request) (*http.Response, error) {
	cancelled := req.Context().Done()
	if req.ContentLength > 0 {
		req = req.Clone(req.Context())
		req.Body = &limitedBody{ReadCloser: req.Body, limit: l.up, cancelled: cancelled}
	}
	resp, err := l.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Body = &limitedBody{ReadCloser: resp.Body, limit: l.down, cancelled: cancelled}
	return resp, nil
}

type limitedBody struct {
	io.ReadCloser
	limit     *rate.Limiter
	cancelled <-chan struct{}
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.limit.Burst())])
	select {
	case <-time.After(b.limit.ReserveN(time.Now(), n).Delay()):
	case <-b.cancelled: // net/http closes the connection, so the next read fails
	}
	return n, err
}
