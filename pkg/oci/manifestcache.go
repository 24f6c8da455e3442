package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ManifestCache keeps manifests from one run to the next. It must be safe for concurrent use.
type ManifestCache interface {
	// Get returns a manifest only if its bytes have that digest.
	Get(sum digest.Digest) (data []byte, ok bool)
	// Add keeps a manifest, and notes the repository that it came from.
	Add(repository string, sum digest.Digest, data []byte)
	// Knows reports whether an earlier run has added a manifest of the repository.
	Knows(repository string) bool
}

// WithManifestCache returns a client that downloads no manifest that is in the cache.
// Docker Hub counts each such download against an allowance, and does not count a HEAD.
// [Client.Resolve] still asks the registry where a tag leads, or whether it has a digest.
func (c *Client) WithManifestCache(cache ManifestCache) *Client {
	caching := *c
	caching.manifests = cache
	return &caching
}

func (r repository) cacheKey() string { return r.host + "/" + r.name }

func (r repository) cacheManifest(sum digest.Digest, data []byte) {
	if r.client.manifests != nil {
		r.client.manifests.Add(r.cacheKey(), sum, data)
	}
}

// getManifest asks with HEAD first if the cache may have the manifest. For a
// repository that the cache does not know, that would mostly waste a round trip.
func (r repository) getManifest(ctx context.Context, tagOrDigest string) (response, error) {
	req := r.manifestRequest(ctx, tagOrDigest)
	cache := r.client.manifests
	if cache == nil || !cache.Knows(r.cacheKey()) {
		return r.getAll(req, maxManifestSize+1)
	}
	head := req.Clone(req.Context())
	head.Method = http.MethodHead
	resp, err := r.do(head, http.StatusOK)
	// Any other refusal is asked for again, since only the answer to a GET gives its reason.
	unanswered := err != nil && statusOf(err) == 0
	if unanswered || errors.Is(err, ErrNotFound) {
		return response{}, err
	}
	// The header may be absent or wrong, so a digest that was asked for comes first, and the size must fit.
	sum, notADigest := digest.Parse(tagOrDigest)
	if notADigest != nil {
		sum = digest.Digest(resp.header.Get("Docker-Content-Digest"))
	}
	if err == nil && sum.Validate() == nil {
		data, ok := cache.Get(sum)
		if ok && (resp.contentLength <= 0 || resp.contentLength == int64(len(data))) {
			resp.body = data
			return resp, nil
		}
	}
	return r.getAll(req, maxManifestSize+1)
}

// fetchThroughCache reads a manifest that an index names. One in the cache costs no request.
func (r repository) fetchThroughCache(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	data, ok := r.client.manifests.Get(desc.Digest)
	if !ok {
		resp, err := r.getAll(r.manifestRequest(ctx, desc.Digest.String()), maxManifestSize+1)
		if err != nil {
			return nil, err
		}
		data = resp.body
		if desc.Digest.Algorithm().FromBytes(data) == desc.Digest {
			r.cacheManifest(desc.Digest, data)
		}
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}
