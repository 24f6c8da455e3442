package oci

import (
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
