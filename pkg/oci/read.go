package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// maxBlobInMemory is far above any chart or tree of manifests.
const maxBlobInMemory = 512 << 20

// ReadAll reads and verifies content that is small enough to hold in memory:
// a manifest of up to 4 MiB, or a blob of up to 512 MiB.
func ReadAll(ctx context.Context, store Store, desc ocispec.Descriptor) ([]byte, error) {
	limit := int64(maxBlobInMemory)
	if isManifest(desc.MediaType) {
		limit = maxManifestSize
	}
	if desc.Size > limit {
		tooLarge := fmt.Sprintf("%s has %d bytes, more than the limit of %d MiB", printable(desc.Digest.String()), desc.Size, limit>>20)
		if isManifest(desc.MediaType) {
			return nil, corruptError(tooLarge)
		}
		return nil, errors.New(tooLarge)
	}
	content, err := open(ctx, store, desc)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	// The size is only a claim so far, so memory grows with what arrives.
	data := bytes.NewBuffer(make([]byte, 0, min(desc.Size, maxManifestSize)+bytes.MinRead))
	if _, err := data.ReadFrom(content); err != nil {
		return nil, err
	}
	if isManifest(desc.MediaType) {
		if err := checkManifestLimits(data.Bytes()); err != nil {
			return nil, fmt.Errorf("%s: %w", describe(desc), err)
		}
	}
	return data.Bytes(), nil
}

// Stream hands content of any size to read, and verifies all of it, however much
// read takes. What read made of it counts only if the error is nil.
func Stream(ctx context.Context, store Store, desc ocispec.Descriptor, read func(io.Reader) error) error {
	content, err := open(ctx, store, desc)
	if err != nil {
		return err
	}
	defer content.Close()
	readErr := read(content)
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	return readErr
}

// open is the only way in which this package reads from a store.
func open(ctx context.Context, store Store, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if err := checkDescriptor(desc); err != nil {
		return nil, err
	}
	content, err := store.Fetch(ctx, desc)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", describe(desc), err)
	}
	return &verifier{ReadCloser: content, desc: desc, hash: desc.Digest.Algorithm().Hash(), left: desc.Size}, nil
}

func describe(desc ocispec.Descriptor) string {
	if isManifest(desc.MediaType) {
		return "manifest " + desc.Digest.String()
	}
	return "blob " + desc.Digest.String()
}

// verifier holds back the last bytes unless all were right, so that no
// receiver ever gets the whole of a damaged blob.
type verifier struct {
	io.ReadCloser
	desc ocispec.Descriptor
	hash hash.Hash
	left int64
	err  error
}

func (v *verifier) Read(p []byte) (int, error) {
	if v.err != nil {
		return 0, v.err
	}
	var n int
	var err error
	if v.left > 0 {
		n, err = v.ReadCloser.Read(p[:min(int64(len(p)), v.left)])
		v.hash.Write(p[:n])
		v.left -= int64(n)
	}
	switch {
	case v.left == 0:
		err = v.finish()
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is a dropped connection, not the end
		err = fmt.Errorf("%w: it ends after %d of %d bytes", ErrCorrupt, v.desc.Size-v.left, v.desc.Size)
	case err == nil:
		return n, nil
	}
	if err != nil {
		subject := describe(v.desc)
		if file, ok := v.ReadCloser.(interface{ Location() string }); ok {
			subject += " in " + file.Location()
		}
		v.err = fmt.Errorf("%s: %w", subject, err)
		return 0, v.err
	}
	v.err = io.EOF
	return n, nil
}

func (v *verifier) finish() error {
	// Meeting the end also frees an HTTP connection for the next request.
	if n, _ := v.ReadCloser.Read(make([]byte, 1)); n > 0 {
		return fmt.Errorf("%w: it is longer than %d bytes", ErrCorrupt, v.desc.Size)
	}
	if found := digest.NewDigest(v.desc.Digest.Algorithm(), v.hash); found != v.desc.Digest {
		return fmt.Errorf("%w: its bytes hash to %s", ErrCorrupt, found)
	}
	return nil
}
