package serve

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
)

const (
	// settleTime after the last delete lets a prune end before the folder is walked.
	settleTime = 500 * time.Millisecond
	// collectInterval is the longest time between two collections.
	collectInterval = 6 * time.Hour
	// abandonedAfter is how long the blobs and uploads of an unfinished push are
	// kept, so that the same import can go on where it stopped.
	abandonedAfter = 7 * 24 * time.Hour
	// abandonedAfterOnFullDisk is shorter, since then they are in the way of every push.
	abandonedAfterOnFullDisk = time.Hour
)

// collector decides when to free space, and keeps that safe beside running
// pushes. It collects at the start, after deletes, when the disk is full, and
// every few hours. [storage.collectGarbage] decides what is freed.
type collector struct {
	storage *storage
	leases  *leases
	reserve spaceReserve

	// mu is held exclusively to collect. Every request that changes which blobs
	// are in use holds it shared.
	mu sync.RWMutex
	// lastDelete is nil if a collection has followed the last delete.
	lastDelete atomic.Pointer[time.Time]
	diskFull   atomic.Bool

	// Only run uses the rest.
	lastCollection time.Time
	// fullAt is when the disk was last found full. What the refused push had
	// uploaded was too new to free then, so one more collection follows, and clears this.
	fullAt time.Time
	// spared are the blobs that the last collection kept only for their leases.
	spared []digest.Digest
}

func newCollector(files *storage, reserve spaceReserve) *collector {
	return &collector{storage: files, leases: newLeases(), reserve: reserve}
}

// lease waits for a running collection to end. After it, the blob is either
// gone or safe, so the answer to the request stays true.
func (c *collector) lease(r *http.Request, blob string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.leases.take(r, blob)
}

func (c *collector) noteDelete() {
	now := time.Now()
	c.lastDelete.Store(&now)
}

func (c *collector) noteFullDisk() { c.diskFull.Store(true) }

// run collects until ctx ends. What is left then waits for the next start.
func (c *collector) run(ctx context.Context) {
	ticker := time.NewTicker(settleTime / 2)
	defer ticker.Stop()
	for {
		c.leases.expire()
		if c.isDue() {
			c.collect()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (c *collector) isDue() bool {
	if deleted := c.lastDelete.Load(); deleted != nil {
		return time.Since(*deleted) > settleTime
	}
	if c.diskFull.Load() || c.wasFullLongAgo() || time.Since(c.lastCollection) > collectInterval {
		return true
	}
	return slices.ContainsFunc(c.spared, func(blob digest.Digest) bool { return !c.leases.held(blob) })
}

func (c *collector) wasFullLongAgo() bool {
	return !c.fullAt.IsZero() && time.Since(c.fullAt) > abandonedAfterOnFullDisk
}

func (c *collector) collect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastDelete.Store(nil)
	c.lastCollection = time.Now()
	keepFor := abandonedAfter
	if c.diskFull.Swap(false) {
		keepFor = abandonedAfterOnFullDisk
		c.fullAt = time.Now()
	} else if c.wasFullLongAgo() {
		keepFor = abandonedAfterOnFullDisk
		c.fullAt = time.Time{}
	}
	result, err := c.storage.collectGarbage(c.leases.held, time.Now().Add(-keepFor))
	c.spared = result.spared
	if err != nil {
		c.storage.log.Printf("the space of deleted content could not be freed; this is tried again after the next delete or restart:\n%v", err)
	}
	if len(result.unreadable) > 0 {
		c.storage.log.Printf("%d of the stored manifests can't be read, so all layers of their repositories are kept; import their releases again with --repair:\n%s",
			len(result.unreadable), strings.Join(result.unreadable, "\n"))
	}
	c.reserve.fill()
}
