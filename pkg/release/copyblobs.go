package release

import (
	"context"
	"fmt"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// CopyBlobs is [oci.Graph.Copy] for a graph of the release's items. It takes the blobs of a
// stream in the order in which they come. If a delta leaves any of them out, it copies none.
func (r *Release) CopyBlobs(ctx context.Context, graph *oci.Graph, writerFor func(ocispec.Descriptor) io.Writer, progress oci.Progress) error {
	omitted := graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return r.gaps.Omitted[blob.Digest] })
	if faults := omitted.BlobFaults(ErrOmitted); len(faults) > 0 {
		return fmt.Errorf("%w\nImport the archive, and give the REF that import prints in its place", joinFirst(faults))
	}
	var total int64
	for _, blob := range graph.Blobs() {
		total += blob.Size
	}
	progress = oci.FixedTotal(progress, total)

	waiting := graph.SplitByBlob()
	for r.gaps.isStream() {
		sum, content, err := r.gaps.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a stream that was cut short
			break
		}
		if err == nil && waiting[sum] != nil {
			err = waiting[sum].WithStore(&streamedBlob{rest: content}).Copy(ctx, writerFor, progress)
			delete(waiting, sum)
		}
		if err != nil {
			return markUnverified(err)
		}
	}
	// Of a stream, this leaves the small blobs that came before the signatures, and are in memory.
	rest := graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return waiting[blob.Digest] != nil })
	return markUnverified(rest.Copy(ctx, writerFor, progress))
}
