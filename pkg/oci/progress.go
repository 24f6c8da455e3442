package oci

import (
	"context"
	"io"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Progress counts the bytes of a transfer. Its methods are called from many
// goroutines. Every function that takes a Progress accepts nil.
type Progress interface {
	// Expect adds to the total.
	Expect(bytes int64)
	// Advance adds to what is done, whether it was moved or found in place.
	Advance(bytes int64)
}

func expect(progress Progress, bytes int64) {
	if progress != nil {
		progress.Expect(bytes)
	}
}

// FixedTotal announces the total of a transfer that is made in several steps. It
// returns the Progress for those steps, which keeps them from adding to the total again.
func FixedTotal(progress Progress, total int64) Progress {
	expect(progress, total)
	return fixedTotal{progress}
}

type fixedTotal struct{ progress Progress }

func (fixedTotal) Expect(int64) {}

func (f fixedTotal) Advance(bytes int64) {
	if f.progress != nil {
		f.progress.Advance(bytes)
	}
}

// blobProgress counts each byte of one blob once, however often the blob is read.
type blobProgress struct {
	total   Progress
	mu      sync.Mutex
	counted int64
}

func newBlobProgress(total Progress) *blobProgress { return &blobProgress{total: total} }

// reach counts the bytes up to offset that were not counted before.
func (p *blobProgress) reach(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.total != nil && offset > p.counted {
		p.total.Advance(offset - p.counted)
		p.counted = offset
	}
}

// open is [openVerified] with a reader that reports its progress.
func (p *blobProgress) open(ctx context.Context, store Store, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	content, err := openVerified(ctx, store, desc)
	if err != nil {
		return nil, err
	}
	return &progressReader{ReadCloser: content, progress: p, ctxErr: ctx.Err}, nil
}

// progressReader counts what is read. It also stops when the context ends,
// which a read from a file would not do by itself.
type progressReader struct {
	io.ReadCloser
	progress *blobProgress
	ctxErr   func() error
	offset   int64
}

func (r *progressReader) Read(p []byte) (int, error) {
	if err := r.ctxErr(); err != nil {
		return 0, err
	}
	n, err := r.ReadCloser.Read(p)
	r.offset += int64(n)
	r.progress.reach(r.offset)
	return n, err
}

// Shares returns a function that is told which share of a job is done, from 0 to 1, and counts that share of so many bytes.
func Shares(progress Progress, bytes int64) func(share float64) {
	return newBlobProgress(progress).shares(bytes)
}

func (p *blobProgress) shares(bytes int64) func(share float64) {
	return func(share float64) { p.reach(int64(min(share, 1) * float64(bytes))) }
}
