// Package upstream fetches the Git commits, OCI artifacts, charts, images and
// files that a Flux repository names. Where a name leaves a choice, as a branch
// or a version range does, it chooses as source-controller would.
//
// Every request takes two steps. First it is resolved to a pin, which is a
// commit or a digest: the lock's if it has one, or else the upstream's current
// one. Then the pinned content is read, from the cache or from the upstream.
// The pins that a run has used are what `bundle lock` writes.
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
	// ErrSkipped marks a name that looked like an image, and that no registry serves.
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
	// PinsOnly says that no [Content] will be read, so a download need not be kept.
	PinsOnly bool
	// Progress counts the bytes of the files that are read for their digests. It may be nil.
	Progress oci.Progress
}

// Fetcher is a [source.Fetcher] for one run. It fetches each thing once and
// gives all callers the same value, so they must not change what it returns.
type Fetcher struct {
	client *oci.Client
	opts   Options
	cache  cache
	locked map[lock.Request]lock.Pin
	logins func() (logins, error)
	git    userGit
	// slots has a token for each request in flight.
	slots chan struct{}

	// These hold the result of each distinct request.
	pins          memo.Map[lock.Request, lock.Pin]
	downloads     memo.Map[string, []byte]
	indexes       memo.Map[string, *index]
	tags          memo.Map[string, []string]
	resolved      memo.Map[oci.Reference, oci.Artifact]
	blobs         memo.Map[blobKey, []byte]
	images        memo.Map[imageKey, lookup]
	charts        memo.Map[lock.Request, *source.Chart]
	gitRefs       memo.Map[string, gitRefs]
	commits       memo.Map[commitKey, *gitCommit]
	snapshots     memo.Map[snapshotKey, *source.Snapshot]
	surveys       memo.Map[string, oci.Survey]
	attachments   memo.Map[oci.Reference, []lock.Attachment]
	signatureSets memo.Map[oci.Reference, []oci.Artifact]
	answers       memo.Map[question, []string]
	// addresses has each request's URL as it was written, with any login.
	addresses sync.Map
	// roots has the manifest that each request for an image got.
	roots sync.Map
	// spools has the [spool] of each request for a download that no lock pins.
	spools sync.Map
	// staleDigests has the names of [Fetcher.StaleDigests] as its keys.
	staleDigests sync.Map

	mu sync.Mutex
	// used has the pin of each request so far.
	used map[lock.Request]lock.Pin
	// lookups has the answer to each question so far.
	lookups lock.Lookups
}

var _ source.Fetcher = (*Fetcher)(nil)

// New makes a fetcher that reaches every upstream through client.
func New(client *oci.Client, opts Options) *Fetcher {
	f := &Fetcher{
		client: client.WithManifestCache(&manifestCache{cache: newCache(opts.CacheDir)}),
		opts:   opts,
		cache:  newCache(opts.CacheDir),
		locked: map[lock.Request]lock.Pin{},
		logins: sync.OnceValues(readLogins),
		slots:  make(chan struct{}, maxTransfers),
		used:   map[lock.Request]lock.Pin{},
	}
	if opts.Lock != nil {
		for _, pin := range opts.Lock.Pins {
			f.locked[pin.Request] = pin
		}
	}
	return f
}

// withSlot runs one exchange with an upstream, once fewer than [maxTransfers] are
// in flight. Calls must not nest, or they could wait for each other for ever.
func withSlot[V any](ctx context.Context, f *Fetcher, exchange func() (V, error)) (value V, err error) {
	select {
	case f.slots <- struct{}{}:
		defer func() { <-f.slots }()
		return exchange()
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

type blobKey struct {
	from   string
	digest digest.Digest
}

// blob reads content from the cache, or else fetches it, checks its digest and caches it.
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
