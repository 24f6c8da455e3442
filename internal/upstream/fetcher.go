// Package upstream fetches the Git commits, OCI artifacts, charts and files that
// a Flux repository names, choosing as source-controller would, and pins each choice.
//
// Every request takes two steps. It becomes a pin, from the lock or by asking the
// upstream; then the pin becomes content, from the cache or by fetching it.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
)

var (
	// ErrStale marks a lock whose pins are not the ones that the repository needs.
	ErrStale = errors.New(lock.FileName + " is out of date")
	// ErrSkipped marks a guessed image that is not to be had.
	ErrSkipped = errors.New("skipped")
	// ErrMismatch marks content that is not what its digest says.
	ErrMismatch = errors.New("content does not match its digest")
)

// maxTransfers bounds the requests in flight.
const maxTransfers = 32

// Options configure a [Fetcher].
type Options struct {
	// CacheDir defaults to $BUNDLE_CACHE, or else to "bundle" in the user's cache folder.
	CacheDir string
	// Lock holds the pins to keep. It may be nil.
	Lock *lock.Lock
	// Frozen makes a request that Lock does not pin fail with [ErrStale].
	Frozen bool
	// UpdateAll resolves every request anew.
	UpdateAll bool
	// Update resolves anew the pins of these objects, charts, images or URLs.
	Update []string
}

// Fetcher is a [source.Fetcher] for one run. It remembers every answer, and
// callers must not change what it returns.
type Fetcher struct {
	client    *oci.Client
	opts      Options
	cache     cache
	locked    map[lock.Request]lock.Pin
	logins    func() (logins, error)
	transfers chan struct{}

	pins      memo.Map[lock.Request, lock.Pin]
	downloads memo.Map[string, []byte]
	indexes   memo.Map[string, *index]
	tags      memo.Map[string, []string]
	resolved  memo.Map[oci.Reference, oci.Artifact]
	blobs     memo.Map[blobKey, []byte]
	images    memo.Map[imageKey, lookup]
	charts    memo.Map[lock.Request, *source.Chart]
	gitRefs   memo.Map[string, gitRefs]
	commits   memo.Map[commitKey, *gitCommit]
	snapshots memo.Map[snapshotKey, *source.Snapshot]
	surveys   memo.Map[string, oci.Survey]
	found     memo.Map[oci.Reference, []lock.Attachment]
	sets      memo.Map[oci.Reference, []oci.Artifact]
	// addresses has each request's URL as it was written, with any login.
	addresses sync.Map
	// roots has the manifest that each request for an image got.
	roots sync.Map

	mu   sync.Mutex
	used map[lock.Request]lock.Pin
}

var _ source.Fetcher = (*Fetcher)(nil)

// New makes a fetcher that reaches every upstream through client.
func New(client *oci.Client, opts Options) *Fetcher {
	f := &Fetcher{
		client:    client,
		opts:      opts,
		cache:     newCache(opts.CacheDir),
		locked:    map[lock.Request]lock.Pin{},
		logins:    sync.OnceValues(readLogins),
		transfers: make(chan struct{}, maxTransfers),
		used:      map[lock.Request]lock.Pin{},
	}
	if opts.Lock != nil {
		for _, pin := range opts.Lock.Pins {
			f.locked[pin.Request] = pin
		}
	}
	return f
}

// transfer runs one exchange with an upstream when there is room for it. Calls must not nest.
func transfer[V any](ctx context.Context, f *Fetcher, exchange func() (V, error)) (value V, err error) {
	select {
	case f.transfers <- struct{}{}:
		defer func() { <-f.transfers }()
		return exchange()
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

type blobKey struct {
	from   string
	digest digest.Digest
}

// blob reads content from the cache, or else fetches, verifies and keeps it.
func (f *Fetcher) blob(ctx context.Context, from string, want digest.Digest, fetch func() ([]byte, error)) ([]byte, error) {
	if err := want.Validate(); err != nil {
		return nil, fmt.Errorf("digest %q: %w", want, err)
	}
	return f.blobs.GetContext(ctx, blobKey{from, want}, func() ([]byte, error) {
		if data, ok := f.cache.blob(want); ok {
			return data, nil
		}
		data, err := fetch()
		if err != nil {
			return nil, err
		}
		if got := want.Algorithm().FromBytes(data); got != want {
			return nil, fmt.Errorf("%w: expected %s, got %s", ErrMismatch, want, got)
		}
		f.cache.putBlob(want, data)
		return data, nil
	})
}
