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
	if IsManifest(desc) {
		limit = maxManifestSize
	}
	if desc.Size > limit {
		tooLarge := fmt.Sprintf("%s has %d bytes, more than the limit of %d MiB", printable(desc.Digest.String()), desc.Size, limit>>20)
		if IsManifest(desc) {
			return nil, corruptError(tooLarge)
		}
		return nil, errors.New(tooLarge)
	}
	content, err := openVerified(ctx, store, desc)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	// The descriptor's size may be a lie, so the buffer grows only with what arrives.
	data := bytes.NewBuffer(make([]byte, 0, min(desc.Size, maxManifestSize)+bytes.MinRead))
	if _, err := data.ReadFrom(content); err != nil {
		return nil, err
	}
	if IsManifest(desc) {
		if err := checkManifestLimits(data.Bytes()); err != nil {
			return nil, fmt.Errorf("%s: %w", describe(desc), err)
		}
	}
	return data.Bytes(), nil
}

// Stream passes content of any size to read. It verifies the whole content,
// even if read stops early. Trust what read saw only if Stream returns nil.
func Stream(ctx context.Context, store Store, desc ocispec.Descriptor, read func(io.Reader) error) error {
	content, err := openVerified(ctx, store, desc)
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

// CheckBlob reads a blob to its end, and fails unless it matches its descriptor.
func CheckBlob(ctx context.Context, store Store, desc ocispec.Descriptor) error {
	return Stream(ctx, store, desc, func(io.Reader) error { return nil })
}

// openVerified opens content so that reading it fails unless it matches its descriptor.
func openVerified(ctx context.Context, store Store, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if err := checkDescriptor(desc); err != nil {
		return nil, err
	}
	content, err := store.Fetch(ctx, desc)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", describe(desc), err)
	}
	return &verifyingReader{ReadCloser: content, desc: desc, hash: desc.Digest.Algorithm().Hash(), remaining: desc.Size}, nil
}

// verifyingReader checks content against its descriptor as it is read. It
// withholds the last bytes unless all were right, so that no receiver ever gets
// the whole of a damaged blob.
type verifyingReader struct {
	io.ReadCloser
	desc      ocispec.Descriptor
	hash      hash.Hash
	remaining int64
	// err is returned by every further Read. After good content it is io.EOF.
	err error
}

func (v *verifyingReader) Read(p []byte) (n int, err error) {
	if v.err != nil {
		return 0, v.err
	}
	if v.remaining > 0 {
		n, err = v.ReadCloser.Read(p[:min(int64(len(p)), v.remaining)])
		v.hash.Write(p[:n])
		v.remaining -= int64(n)
	}
	switch {
	case v.remaining == 0:
		err = v.checkEnd()
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is a dropped connection, not the end
		err = fmt.Errorf("%w: it ends after %d of %d bytes", ErrCorrupt, v.desc.Size-v.remaining, v.desc.Size)
	case err == nil:
		return n, nil
	}
	if err != nil {
		v.err = v.explain(err)
		return 0, v.err
	}
	v.err = io.EOF
	return n, nil
}

// explain names the content in an error. A store may know what a mismatch means, and what to do about it.
func (v *verifyingReader) explain(err error) error {
	if source, ok := v.ReadCloser.(interface{ ExplainMismatch(err error) error }); ok && errors.Is(err, ErrCorrupt) {
		return source.ExplainMismatch(err)
	}
	return fmt.Errorf("%s: %w", v.subject(), err)
}

// subject names the content, and the file that holds it if the store tells.
func (v *verifyingReader) subject() string {
	if file, ok := v.ReadCloser.(interface{ Location() string }); ok {
		return describe(v.desc) + " in " + file.Location()
	}
	return describe(v.desc)
}

func (v *verifyingReader) checkEnd() error {
	// Reading to the end also frees an HTTP connection for the next request.
	extra, _ := v.ReadCloser.Read(make([]byte, 1))
	if extra > 0 {
		return fmt.Errorf("%w: it is longer than %d bytes", ErrCorrupt, v.desc.Size)
	}
	found := digest.NewDigest(v.desc.Digest.Algorithm(), v.hash)
	if found != v.desc.Digest {
		return fmt.Errorf("%w: its bytes hash to %s", ErrCorrupt, found)
	}
	return nil
}
