package lab

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Tripwire is a proxy that records and refuses every request. A process that
// has its Env shows here whenever it tries to leave loopback.
type Tripwire struct {
	URL string

	mu    sync.Mutex
	hosts []string
}

// NewTripwire listens until the test ends.
func NewTripwire(t testing.TB) *Tripwire {
	wire := &Tripwire{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wire.mu.Lock()
		wire.hosts = append(wire.hosts, r.Host)
		wire.mu.Unlock()
		status := http.StatusForbidden
		if r.Method == http.MethodConnect {
			status = http.StatusBadGateway // as for a host that does not exist
		}
		http.Error(w, "tests reach loopback only", status)
	}))
	t.Cleanup(server.Close)
	wire.URL = server.URL
	return wire
}

// Env returns the proxy variables, as NAME=value.
func (w *Tripwire) Env() []string {
	const loopback = "127.0.0.1,::1,localhost"
	return []string{
		"HTTP_PROXY=" + w.URL, "HTTPS_PROXY=" + w.URL, "NO_PROXY=" + loopback,
		"http_proxy=" + w.URL, "https_proxy=" + w.URL, "no_proxy=" + loopback,
	}
}

// Dialled returns the hosts that were asked for, sorted, each once. Those asked
// for over TLS have their port.
func (w *Tripwire) Dialled() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(w.hosts)))
}
