package transport

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// clientFor connects to the server, whatever host a request names.
func clientFor(t *testing.T, server *httptest.Server, opts Options) *Client {
	t.Helper()
	client, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	pool := client.pools.base
	pool.Proxy = nil
	pool.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}
	return client
}

func get(t *testing.T, client *Client, host string) error {
	t.Helper()
	req := &http.Request{Method: http.MethodGet, URL: &url.URL{Host: host, Path: "/v2/"}, Header: http.Header{}}
	resp, err := client.Do(req.WithContext(t.Context()))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestPlainHTTPBeyondLoopbackMustBeAllowed(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	client := clientFor(t, server, Options{})
	if err := get(t, client, "site.test:5000"); err == nil || !strings.Contains(err.Error(), "--plain-http") {
		t.Errorf("by default: %v", err)
	}
	client.AllowPlainHTTP("site.test:5000")
	if err := get(t, client, "site.test:5000"); err != nil || !client.AnsweredPlain("site.test:5000") {
		t.Errorf("allowed for the host: %v", err)
	}
	if err := get(t, clientFor(t, server, Options{PlainHTTP: true}), "site.test"); err != nil {
		t.Errorf("allowed everywhere: %v", err)
	}
}

func TestOnlyAPassingFailureIsRetried(t *testing.T) {
	for _, tt := range []struct {
		name     string
		status   int
		damaged  string
		requests int32
	}{
		{"bad gateway", http.StatusBadGateway, "", 2},
		{"too many requests", http.StatusTooManyRequests, "", 2},
		{"bad request", http.StatusBadRequest, "", 1},
		{"full disk", http.StatusInsufficientStorage, "", 1},
		{"damaged file", http.StatusInternalServerError, "unknown", 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if requests.Add(1) == 1 {
					w.Header().Set(DamagedHeader, tt.damaged)
					w.WriteHeader(tt.status)
				}
			}))
			defer server.Close()
			if err := get(t, clientFor(t, server, Options{}), "localhost:5000"); err != nil || requests.Load() != tt.requests {
				t.Errorf("%d requests, want %d (%v)", requests.Load(), tt.requests, err)
			}
		})
	}
}
