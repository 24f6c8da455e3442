package release

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/pkg/oci"
)

// [Unverified.Sizes] may be reading a release that nobody has signed, so it limits its memory.
const (
	// maxManifestBytes limits all the manifests of a release together.
	maxManifestBytes = 32 << 20
	maxPartsAtOnce   = 128
)

// Sizes tells how large a release's parts are. The zero value gives zeros.
type Sizes struct {
	// content has the size of each manifest and blob of a part, by the part's digest.
	content map[digest.Digest]map[digest.Digest]int64
}

// Sizes reads every manifest, and no blob.
func (u Unverified) Sizes(ctx context.Context) (Sizes, error) {
	sizes := Sizes{content: map[digest.Digest]map[digest.Digest]int64{}}
	var (
		mu      sync.Mutex
		fetched atomic.Int64
	)
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(maxPartsAtOnce)
	for _, item := range u.content.items() {
		item.Store = limitedStore{Store: item.Store, fetched: &fetched}
		reads.Go(func() error {
			graph, err := oci.Walk(ctx, []oci.Item{item})
			if err != nil {
				return err
			}
			content := map[digest.Digest]int64{}
			for _, blob := range graph.Blobs() {
				content[blob.Digest] = blob.Size
			}
			for _, manifest := range graph.Manifests() {
				content[manifest.Descriptor.Digest] = manifest.Descriptor.Size
			}
			mu.Lock()
			defer mu.Unlock()
			sizes.content[item.Descriptor.Digest] = content
			return nil
		})
	}
	err := reads.Wait()
	if fetched.Load() > maxManifestBytes {
		err = errTooManyManifests // once, and not for each manifest that was left unread
	}
	if err != nil {
		return Sizes{}, markUnverified(err)
	}
	return sizes, nil
}

var errTooManyManifests = fmt.Errorf("the release's manifests add up to more than %d MiB", maxManifestBytes>>20)

// limitedStore refuses to read more once all who share the counter have asked for maxManifestBytes.
type limitedStore struct {
	oci.Store
	fetched *atomic.Int64
}

func (s limitedStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if s.fetched.Add(desc.Size) > maxManifestBytes {
		return nil, errTooManyManifests
	}
	return s.Store.Fetch(ctx, desc)
}

// Of is the size of some parts together, with what they share counted once.
func (s Sizes) Of(parts ...digest.Digest) (total int64) {
	distinct := map[digest.Digest]int64{}
	for _, part := range parts {
		maps.Copy(distinct, s.content[part])
	}
	for _, size := range distinct {
		total += size
	}
	return total
}

// Total is the size of all the parts, without the release's own signatures.
func (s Sizes) Total() int64 { return s.Of(slices.Collect(maps.Keys(s.content))...) }
