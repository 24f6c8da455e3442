package oci

import (
	"context"
	"errors"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Required wraps a store that must have all that is asked of it. Content that
// it lacks is [ErrCorrupt] instead of [ErrNotFound], and a foreign layer is
// never fetched from its URLs.
func Required(store Store) Store { return requiredStore{store} }

type requiredStore struct{ store Store }

func (s requiredStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	return s.FetchFrom(ctx, desc, 0)
}

// FetchFrom lets a download go on where an earlier run stopped.
func (s requiredStore) FetchFrom(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	desc.URLs = nil
	content, err := FetchFrom(ctx, s.store, desc, offset)
	if errors.Is(err, ErrNotFound) {
		return nil, corruptError(err.Error())
	}
	return content, err
}

// corruptError is an [ErrCorrupt] with a message of its own.
type corruptError string

func (e corruptError) Error() string      { return string(e) }
func (corruptError) Is(target error) bool { return target == ErrCorrupt }
