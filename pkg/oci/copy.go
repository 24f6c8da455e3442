package oci

import (
	"context"
	"io"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// Large blobs are limited by bandwidth, so a few at a time fill any link. Small
// blobs are limited by round trips, so they have many workers of their own.
const (
	largeBlobSize = 1 << 20
	largeBlobJobs = 8
	smallBlobJobs = 128
)

// MaxJobs is the most that [WithJobs] takes.
const MaxJobs = 64

type jobsKey struct{}

// WithJobs makes each transfer under the context move that many blobs at a
// time, whatever their size.
func WithJobs(ctx context.Context, jobs int) context.Context {
	return context.WithValue(ctx, jobsKey{}, min(max(jobs, 1), MaxJobs))
}

// jobsOf is the number of workers for large blobs. given says that [WithJobs] set it.
func jobsOf(ctx context.Context) (jobs int, given bool) {
	if jobs, ok := ctx.Value(jobsKey{}).(int); ok {
		return jobs, true
	}
	return largeBlobJobs, false
}

// SmallJobs is how many small blobs may move at a time, for a caller that schedules them itself.
func SmallJobs(ctx context.Context) int {
	if jobs, given := jobsOf(ctx); given {
		return jobs
	}
	return smallBlobJobs
}

// eachBlob runs job once for each blob, side by side and largest first. The first error stops the rest.
func (g *Graph) eachBlob(ctx context.Context, job func(context.Context, *graphBlob) error) error {
	firstSmall := slices.IndexFunc(g.blobs, func(blob *graphBlob) bool { return !blob.isLarge() })
	if _, given := jobsOf(ctx); given || firstSmall < 0 {
		return runBlobJobs(ctx, job, g.blobs)
	}
	return runBlobJobs(ctx, job, g.blobs[:firstSmall], g.blobs[firstSmall:])
}

func (b *graphBlob) isLarge() bool { return b.desc.Size >= largeBlobSize }

// runBlobJobs schedules every transfer. It starts the jobs of each queue in order, each
// as soon as a worker for a blob of its size is free. The first error stops the rest.
func runBlobJobs(ctx context.Context, job func(context.Context, *graphBlob) error, queues ...[]*graphBlob) error {
	jobs, given := jobsOf(ctx)
	large := semaphore.NewWeighted(int64(jobs))
	small := semaphore.NewWeighted(smallBlobJobs)
	running, ctx := errgroup.WithContext(ctx)
	for _, queue := range queues {
		running.Go(func() error {
			for _, blob := range queue {
				workers := small
				if given || blob.isLarge() {
					workers = large
				}
				if workers.Acquire(ctx, 1) != nil {
					return context.Cause(ctx)
				}
				running.Go(func() error {
					if err := job(ctx, blob); err != nil {
						return err // the worker stays taken, so that no further job starts
					}
					workers.Release(1)
					return nil
				})
			}
			return nil
		})
	}
	return running.Wait()
}

// Copy streams each blob into the writer that writerFor returns for it, and
// hashes it on the way. If a blob proves damaged, part of it has been written.
func (g *Graph) Copy(ctx context.Context, writerFor func(ocispec.Descriptor) io.Writer, progress Progress) error {
	expect(progress, g.size())
	return g.eachBlob(ctx, func(ctx context.Context, blob *graphBlob) error {
		content, err := newBlobProgress(progress).open(ctx, blob.items[0].Store, blob.desc)
		if err != nil {
			return blob.fault(err)
		}
		defer content.Close()
		readErr, writeErr := copyBuffered(writerFor(blob.desc), content)
		if writeErr != nil {
			return writeErr
		}
		return blob.fault(readErr)
	})
}

// bufferSize makes system calls rare, and still fits a core's cache.
const bufferSize = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyBuffered differs from [io.Copy] in two ways: it fills its buffer before
// each write, and it tells a failed read from a failed write.
func copyBuffered(to io.Writer, from io.Reader) (readErr, writeErr error) {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for readErr == nil {
		filled := 0
		for filled < bufferSize && readErr == nil {
			var n int
			n, readErr = from.Read(buffer[filled:])
			filled += n
		}
		if filled == 0 {
			break
		}
		if _, err := to.Write(buffer[:filled]); err != nil {
			return nil, err
		}
	}
	if readErr == io.EOF { // a wrapped EOF is a dropped connection, not the end
		return nil, nil
	}
	return readErr, nil
}
