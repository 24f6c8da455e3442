package airgap

import (
	"bytes"
	"context"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// maxPrefetchSize is the largest blob that is fetched into memory before its
// turn. Fetching such blobs one at a time would spend most of the time on round trips.
const maxPrefetchSize = 256 << 10

// writeInOrder writes one segment after the other, for a pipe or for a disk
// that has no sparse files.
func writeInOrder(ctx context.Context, graph *oci.Graph, segments []segment, writerFor func(segment) io.Writer, progress oci.Progress) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var total int64
	for _, s := range segments {
		total += s.blob.Size
	}
	progress = oci.FixedTotal(progress, total)
	graphOfBlob := graph.SplitByBlob()

	// queue has a writer for the current segment's blob, and for those of the next few.
	var queue []blobWriter
	prepared := 0
	for _, s := range segments {
		for prepared < len(segments) && len(queue) < oci.SmallJobs(ctx) {
			next := segments[prepared]
			queue = append(queue, prepareBlob(ctx, next, graphOfBlob[next.blob.Digest], progress))
			prepared++
		}
		to := writerFor(s)
		if _, err := to.Write(s.data); err != nil {
			return err
		}
		if err := queue[0](to); err != nil {
			return err
		}
		queue[0] = nil // lets go of the prefetched bytes
		queue = queue[1:]
	}
	return nil
}

// blobWriter writes one segment's blob.
type blobWriter func(to io.Writer) error

// prepareBlob starts fetching a small blob now. A large one is fetched when its writer is called.
func prepareBlob(ctx context.Context, s segment, blob *oci.Graph, progress oci.Progress) blobWriter {
	if !s.hasBlob() {
		return func(io.Writer) error { return nil }
	}
	fetch := func(to io.Writer) error {
		return blob.Copy(ctx, func(ocispec.Descriptor) io.Writer { return to }, progress)
	}
	if s.blob.Size > maxPrefetchSize {
		return fetch
	}
	prefetched := bytes.NewBuffer(make([]byte, 0, s.blob.Size))
	done := make(chan error, 1)
	go func() { done <- fetch(prefetched) }()
	return func(to io.Writer) error {
		if err := <-done; err != nil {
			return err
		}
		_, err := prefetched.WriteTo(to)
		return err
	}
}
