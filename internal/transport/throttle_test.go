package transport

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type answerFunc func() *http.Response

func (f answerFunc) RoundTrip(*http.Request) (*http.Response, error) { return f(), nil }

// The clock in this test is synctest's, so it takes no time.
func TestThrottling(t *testing.T) {
	for name, tt := range map[string]struct {
		lasts           time.Duration
		remaining, body string
		status          int
		atLeast, atMost time.Duration
	}{
		"for a minute":         {lasts: time.Minute, status: http.StatusOK, atLeast: time.Minute, atMost: time.Minute + 2*maxThrottlePause},
		"by the minute":        {lasts: time.Second, remaining: "0;w=60", status: http.StatusOK, atLeast: time.Second, atMost: 3 * time.Second},
		"for good":             {lasts: time.Hour, status: http.StatusTooManyRequests, atLeast: MaxThrottle, atMost: MaxThrottle + 2*maxThrottlePause},
		"with no pulls left":   {lasts: time.Hour, remaining: "0;w=21600", status: http.StatusTooManyRequests},
		"with Docker's reason": {lasts: time.Hour, body: "You have reached your pull rate limit.", status: http.StatusTooManyRequests},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, requests := time.Now(), 0
				r := &retrier{next: answerFunc(func() *http.Response {
					requests++
					resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(tt.body))}
					if time.Since(began) < tt.lasts {
						resp.StatusCode = http.StatusTooManyRequests
						resp.Header.Set("Ratelimit-Remaining", tt.remaining)
					}
					return resp
				})}
				// The second request must not wait all over again.
				for range 2 {
					req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/v2/", nil)
					resp, err := r.RoundTrip(req)
					if err != nil {
						t.Fatal(err)
					}
					body, _ := io.ReadAll(resp.Body)
					Discard(resp)
					if took := time.Since(began); resp.StatusCode != tt.status || string(body) != tt.body || took < tt.atLeast || took > tt.atMost || requests > 30 {
						t.Errorf("%d %q after %s and %d requests", resp.StatusCode, body, took, requests)
					}
				}
			})
		})
	}
}
