package oci

import (
	"bytes"
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Store reads manifests and blobs. What it returns is not verified yet: read
// it through [ReadAll], [Stream] or a [Graph], which check the digest.
type Store interface {
	Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error)
}

// rangeStore is a store that can start in the middle of a blob, as a registry can.
type rangeStore interface {
	FetchFrom(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error)
}

// FetchFrom is [Store.Fetch] from an offset on. It reads and drops the bytes
// before the offset, unless the store has a FetchFrom method of its own.
func FetchFrom(ctx context.Context, store Store, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if ranged, ok := store.(rangeStore); ok && offset > 0 {
		return ranged.FetchFrom(ctx, desc, offset)
	}
	content, err := store.Fetch(ctx, desc)
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, content, offset); err != nil {
		_ = content.Close()
		return nil, err
	}
	return content, nil
}

// memoryStore holds content in memory.
type memoryStore map[digest.Digest][]byte

func (m memoryStore) add(blob Blob) ocispec.Descriptor {
	desc := blob.Descriptor()
	m[desc.Digest] = blob.Data
	return desc
}

func (m memoryStore) Fetch(_ context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	data, ok := m[desc.Digest]
	if !ok {
		return nil, ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

// overlayStore answers from memory where it can, and else from the store below.
// It saves fetching a manifest a second time.
type overlayStore struct {
	top   memoryStore
	below Store
}

func (o overlayStore) storeOf(desc ocispec.Descriptor) Store {
	if _, ok := o.top[desc.Digest]; ok {
		return o.top
	}
	return o.below
}

func (o overlayStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	return o.storeOf(desc).Fetch(ctx, desc)
}

func (o overlayStore) FetchFrom(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	return FetchFrom(ctx, o.storeOf(desc), desc, offset)
}
