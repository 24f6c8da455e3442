package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/transport"
)

// presence is what a repository has of one manifest or blob.
type presence int

const (
	absent presence = iota
	present
	// damaged means that the repository serves something else under the digest.
	damaged
)

// stat asks for content with HEAD, and so finds only damage that changed its size.
func (r repository) stat(ctx context.Context, desc ocispec.Descriptor) (presence, error) {
	req := r.request(ctx, http.MethodHead, r.contentURL(desc))
	req.Header.Set("Accept", acceptManifests+", */*")
	resp, err := r.do(req, http.StatusOK, http.StatusNotFound)
	switch {
	case errors.Is(err, ErrCorrupt):
		return damaged, nil
	case errors.Is(err, ErrWithheld):
		return present, nil
	case err != nil:
		return absent, r.withReason(req, err)
	case resp.status == http.StatusNotFound:
		return absent, nil
	case resp.contentLength < 0 || resp.contentLength == desc.Size:
		return present, nil
	}
	// The size is wrong. Some proxies answer every HEAD with a length of 0,
	// so a GET has the last word.
	if IsManifest(desc) {
		return r.readBack(ctx, desc)
	}
	return r.probeBlob(ctx, desc)
}

// withReason asks again with GET after a HEAD was refused, since only that answer has a body to give the reason.
func (r repository) withReason(head *http.Request, err error) error {
	refusal, ok := errors.AsType[*statusError](err)
	if !ok || refusal.reason != "" || transport.Busy(refusal.status) {
		return err
	}
	get := head.Clone(head.Context())
	get.Method = http.MethodGet
	if _, explained := r.do(get, http.StatusOK); statusOf(explained) == refusal.status {
		return explained
	}
	return err
}

// probeBlob asks for a blob's first byte, and compares the total size in the answer.
func (r repository) probeBlob(ctx context.Context, desc ocispec.Descriptor) (presence, error) {
	req := r.request(ctx, http.MethodGet, r.url("blobs/"+desc.Digest.String()))
	if desc.Size > 0 {
		req.Header.Set("Range", "bytes=0-0")
	}
	resp, err := r.do(req, http.StatusOK, http.StatusPartialContent, http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable)
	if err != nil {
		return absent, err
	}
	size := resp.contentLength // negative where it is not known
	switch resp.status {
	case http.StatusNotFound:
		return absent, nil
	case http.StatusRequestedRangeNotSatisfiable: // the stored file is empty
		return damaged, nil
	case http.StatusPartialContent:
		size = -1
		_, _ = fmt.Sscanf(resp.header.Get("Content-Range"), "bytes 0-0/%d", &size)
	}
	if size >= 0 && size != desc.Size {
		return damaged, nil
	}
	return present, nil
}

// readBack downloads and hashes content, and so finds any damage.
func (r repository) readBack(ctx context.Context, desc ocispec.Descriptor) (presence, error) {
	desc.URLs = nil // a foreign layer must be in the registry too
	content, err := openVerified(ctx, r, desc)
	if err == nil {
		defer content.Close()
		err, _ = copyBuffered(io.Discard, content)
	}
	switch {
	case err == nil, errors.Is(err, ErrWithheld):
		return present, nil
	case errors.Is(err, ErrCorrupt):
		return damaged, nil
	case errors.Is(err, ErrNotFound), looksLost(err):
		return absent, nil
	}
	return absent, err
}

// looksLost matches the other ways in which registries fail when a file in
// their storage is gone or garbled.
func looksLost(err error) bool {
	brokenBody := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errNotAManifest)
	return brokenBody || statusOf(err) == http.StatusInternalServerError
}

// HasManifest reports whether a repository has a manifest, even one that it withholds.
// It takes a 403 for a no, since Artifactory may answer so for a manifest that it lacks.
func (c *Client) HasManifest(ctx context.Context, ref Reference, desc ocispec.Descriptor) (bool, error) {
	if err := checkDescriptor(desc); err != nil {
		return false, err
	}
	found, err := c.repository(ref).stat(ctx, desc)
	if err != nil && statusOf(err) != http.StatusForbidden {
		return false, fmt.Errorf("look for %s in %s: %w", describe(desc), ref.Name(), err)
	}
	return found == present, nil
}

// HasBlob reports whether a repository serves a blob, and with the right size. It
// asks for the first byte, since a registry's cache may answer HEAD for a blob
// that is gone.
func (c *Client) HasBlob(ctx context.Context, ref Reference, desc ocispec.Descriptor) (bool, error) {
	if err := checkDescriptor(desc); err != nil {
		return false, err
	}
	found, err := c.repository(ref).probeBlob(ctx, desc)
	if err != nil {
		return false, fmt.Errorf("look for %s in %s: %w", describe(desc), ref.Name(), err)
	}
	return found == present, nil
}
