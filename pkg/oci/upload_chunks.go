package oci

import (
	"context"
	"math"
	"math/bits"
	"net/http"
	"sync"
)

const (
	// defaultChunkSize is also the largest blob that goes in one request. Behind
	// a proxy that buffers whole requests, a break loses no more than this.
	defaultChunkSize = 64 << 20
	// minChunkAfterBreak stays above the smallest part that S3 stores.
	minChunkAfterBreak = 8 << 20
	// minChunkSize is reached only where a proxy caps the size of requests.
	minChunkSize = 32 << 10
)

// chunkPolicy says how to cut uploads to one registry. All uploads to that
// registry share it, so that what one learns from a failure helps the others.
type chunkPolicy struct {
	mu   sync.Mutex
	size int64
	// disabled says that the registry takes a blob only in one request.
	disabled bool
	probed   sync.Once
}

func (c *Client) chunkPolicy(host string) *chunkPolicy {
	stored, _ := c.chunkPolicies.LoadOrStore(host, &chunkPolicy{size: c.firstChunkSize})
	policy, _ := stored.(*chunkPolicy)
	return policy
}

// nextRequest chooses how to send a blob from an offset on. A run of chunks
// ends with an empty PUT, which more registries accept than one with a body.
func (p *chunkPolicy) nextRequest(offset, blobSize int64) (method string, length int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := blobSize - offset
	inOneRequest := offset == 0 && (left <= p.size || p.disabled)
	if inOneRequest || left == 0 {
		return http.MethodPut, left
	}
	return http.MethodPatch, min(left, p.size)
}

// shrinkBelow follows a request that was refused as too large. It reports
// false if requests can't get any smaller.
func (p *chunkPolicy) shrinkBelow(refused int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if refused <= minChunkSize || p.disabled {
		return false
	}
	nextPowerOfTwo := int64(1) << bits.Len64(uint64(refused-1))
	p.size = min(p.size, max(minChunkSize, nextPowerOfTwo/4))
	return true
}

// shrinkAfterBreak follows a request that broke off, so that the next break loses less.
func (p *chunkPolicy) shrinkAfterBreak(broken int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = min(p.size, max(minChunkAfterBreak, broken/2))
}

func (p *chunkPolicy) disable() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.disabled = true
}

// probe is for a blob that can be read only once, and so must not learn from a refused
// chunk that the registry takes none. If the blob would go in chunks, probe tries two tiny
// ones first. Should they be refused, blobs go in one request, until one is too large for that.
func (p *chunkPolicy) probe(ctx context.Context, repo repository, blobSize int64) {
	if method, _ := p.nextRequest(0, blobSize); method == http.MethodPut {
		return
	}
	p.probed.Do(func() {
		if repo.refusesChunks(ctx) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.size = math.MaxInt64
		}
	})
}

// refusesChunks sends a second chunk too, since Google Artifact Registry takes the first.
func (r repository) refusesChunks(ctx context.Context) bool {
	session, err := r.startUpload(ctx)
	if err != nil {
		return false // the upload itself will meet this error, and report it
	}
	defer func() { r.cancelUpload(ctx, session) }()
	for _, span := range []string{"0-0", "1-1"} {
		req := r.requestWithBody(ctx, http.MethodPatch, session, Blob{MediaType: octetStream, Data: []byte{0}})
		req.Header.Set("Content-Range", span)
		resp, err := r.do(req, http.StatusCreated, http.StatusAccepted, http.StatusNoContent)
		if err != nil {
			return true
		}
		if next, err := resp.uploadLocation(); err == nil {
			session = next
		}
	}
	return false
}
