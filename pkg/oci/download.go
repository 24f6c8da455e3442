package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/transport"
)

// Fetch implements [Store].
func (r repository) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	return r.FetchFrom(ctx, desc, 0)
}

// FetchFrom implements [rangeStore].
func (r repository) FetchFrom(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if err := checkDescriptor(desc); err != nil {
		return nil, err
	}
	if IsManifest(desc) && r.client.manifests != nil && offset == 0 {
		return r.fetchThroughCache(ctx, desc)
	}
	return Download(ctx, offset, func(offset int64) (*http.Response, error) { return r.get(ctx, desc, offset) })
}

// Download reads content over HTTP from an offset on. When the connection drops, it calls
// get again for the rest. get should ask for a range, though the server may ignore that.
func Download(ctx context.Context, offset int64, get func(offset int64) (*http.Response, error)) (io.ReadCloser, error) {
	d := &download{ctx: ctx, get: get, body: http.NoBody, offset: offset}
	if err := d.connect(); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// get asks for content from an offset on. A foreign layer that the registry
// lacks comes from the URLs in its descriptor.
func (r repository) get(ctx context.Context, desc ocispec.Descriptor, offset int64) (*http.Response, error) {
	if IsManifest(desc) {
		return r.open(r.manifestRequest(ctx, desc.Digest.String()), http.StatusOK)
	}
	req := r.request(ctx, http.MethodGet, r.contentURL(desc))
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := r.open(req, http.StatusOK, http.StatusPartialContent)
	if !errors.Is(err, ErrNotFound) {
		return resp, err
	}
	for _, address := range desc.URLs {
		resp, err = r.client.getForeignLayer(ctx, address, req.Header)
		if err == nil {
			break
		}
	}
	return resp, err
}

func (c *Client) getForeignLayer(ctx context.Context, address string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.MapURL(address), nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	resp, err := c.transport.DoAnonymously(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return nil, readStatusError(resp)
	}
	return resp, nil
}

// download is the reader that [Download] returns.
type download struct {
	ctx context.Context
	get func(offset int64) (*http.Response, error)

	body   io.ReadCloser
	offset int64
	// failures counts the attempts since the last byte arrived.
	failures int
}

// connect replaces the body with one that starts at the offset.
func (d *download) connect() error {
	_ = d.body.Close()
	resp, err := d.get(d.offset) //nolint:bodyclose // closing the download closes it
	if err != nil {
		return err
	}
	d.body = resp.Body
	if strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.offset)) {
		return nil
	}
	// The server ignored the range, and sends the content from its start.
	_, err = io.CopyN(io.Discard, resp.Body, d.offset)
	return err
}

func (d *download) Read(p []byte) (int, error) {
	for {
		n, err := d.body.Read(p)
		d.offset += int64(n)
		if err == nil || errors.Is(err, io.EOF) {
			d.failures = 0
			return n, err
		}
		if n > 0 {
			// Deliver these bytes first. The next read meets the error again.
			d.failures = 0
			return n, nil
		}
		if err := d.reconnect(err); err != nil {
			return 0, fmt.Errorf("the download broke off after %d bytes: %w", d.offset, err)
		}
	}
}

// reconnect tries to connect again after err, for as long as that looks worthwhile.
func (d *download) reconnect(err error) error {
	for err != nil {
		d.failures++
		if !transport.Dropped(err) || d.failures >= maxResumes {
			return err
		}
		if err := transport.BackOff(d.ctx, d.failures); err != nil {
			return err
		}
		err = d.connect()
	}
	return nil
}

func (d *download) Close() error { return d.body.Close() }
