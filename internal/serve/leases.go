package serve

import (
	"context"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

const (
	// quietTime without a connection from any pusher means that all pushes have ended.
	quietTime = 3 * time.Second
	// maxLease ends a lease on a server that is never quiet.
	maxLease = 24 * time.Hour
)

// leases protect the blobs that a running push relies on.
//
// A push uploads a blob, mounts it or finds it in place long before it writes
// the manifest that names it. Each of those requests takes a lease on the blob.
// The lease lasts until a manifest names the blob, or until all pushers have
// hung up. If a push outlasts even that and loses a blob, distribution refuses
// its manifest, so no manifest is ever left without a layer.
type leases struct {
	mu    sync.Mutex
	taken map[digest.Digest]time.Time
	// pushers are the open connections that have taken a lease or written something.
	pushers    map[net.Conn]bool
	lastHangUp time.Time
}

func newLeases() *leases {
	return &leases{taken: map[digest.Digest]time.Time{}, pushers: map[net.Conn]bool{}}
}

type connectionKey struct{}

// trackConnections must be called before the server's first request.
func (l *leases) trackConnections(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if state == http.StateClosed && l.pushers[conn] {
			delete(l.pushers, conn)
			l.lastHangUp = time.Now()
		}
	}
}

// take counts the request's connection as a pusher, and leases blob if that is a digest.
func (l *leases) take(r *http.Request, blob string) {
	conn, tracked := r.Context().Value(connectionKey{}).(net.Conn)
	if !tracked {
		return // a read-only server frees nothing
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pushers[conn] = true
	if parsed, err := digest.Parse(blob); err == nil {
		l.taken[parsed] = time.Now()
	}
}

func (l *leases) end(blobs []digest.Digest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, blob := range blobs {
		delete(l.taken, blob)
	}
}

// expire ends the leases whose pushes are over.
func (l *leases) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	quiet := len(l.pushers) == 0 && time.Since(l.lastHangUp) > quietTime
	maps.DeleteFunc(l.taken, func(_ digest.Digest, taken time.Time) bool { return quiet || time.Since(taken) > maxLease })
}

func (l *leases) held(blob digest.Digest) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.taken[blob]
	return ok
}
