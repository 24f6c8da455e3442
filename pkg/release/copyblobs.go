package release

import (
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// CopyOptions adjust [Release.CopyBlobs].
type CopyOptions struct {
	Progress oci.Progress
	// AtSite has a store for each blob at hand that a delta may need. See [Release.NeededOfSite].
	AtSite map[digest.Digest]oci.Store
	// CacheDir is as in [PublishOptions].
	CacheDir string
}

// CopyBlobs is [oci.Graph.Copy] for a graph of the release's items. It takes the blobs of a stream in the order in
// which they come. If a delta needs a blob of the site that is not at hand, it copies none.
func (r *Release) CopyBlobs(ctx context.Context, graph *oci.Graph, writerFor func(ocispec.Descriptor) io.Writer, opts CopyOptions) error {
	omitted := graph.FilterBlobs(func(blob ocispec.Descriptor) bool {
		needed, isOmitted := r.NeededOfSite(blob)
		return isOmitted && opts.AtSite[needed.Digest] == nil
	})
	if faults := omitted.BlobFaults(ErrOmitted); len(faults) > 0 {
		return fmt.Errorf("%w\nImport the archive, and give the REF that import prints in its place", joinFirst(faults))
	}
	isRebuilt := func(blob ocispec.Descriptor) bool {
		_, isPatched := r.gaps.Patches[blob.Digest]
		return isPatched
	}
	baseStore := func(base digest.Digest) oci.Store { return opts.AtSite[base] }
	rebuilds, err := r.newRebuilder(ctx, graph.FilterBlobs(isRebuilt), baseStore, opts.CacheDir)
	if err != nil {
		return markUnverified(err)
	}
	defer rebuilds.close()
	var total int64
	fromSite := map[digest.Digest]oci.Substitute{}
	for _, blob := range graph.Blobs() {
		total += blob.Size
		if r.gaps.Omitted[blob.Digest] {
			fromSite[blob.Digest] = oci.Substitute{Descriptor: blob, Store: opts.AtSite[blob.Digest]}
		}
	}
	progress := oci.FixedTotal(opts.Progress, total)

	graph = graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return !isRebuilt(blob) }).WithSubstitutes(fromSite)
	waiting := graph.SplitByBlob()
	for r.gaps.isStream() {
		sum, content, err := r.gaps.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a stream that was cut short
			break
		}
		if err == nil && waiting[sum] != nil {
			err = waiting[sum].WithStore(&streamedBlob{rest: content}).Copy(ctx, writerFor, progress)
			delete(waiting, sum)
		} else if err == nil {
			err = rebuilds.keepPatch(ctx, sum, content)
		}
		if err != nil {
			return markUnverified(err)
		}
	}
	// Of a stream, this leaves the site's blobs, and the small ones that came before the signatures and are in memory.
	rest := graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return waiting[blob.Digest] != nil })
	if err := rest.Copy(ctx, writerFor, progress); err != nil {
		return markUnverified(err)
	}
	return markUnverified(rebuilds.copyAll(ctx, writerFor, progress))
}

// copyAll rebuilds each layer, and copies it to its writer.
func (r *rebuilder) copyAll(ctx context.Context, writerFor func(ocispec.Descriptor) io.Writer, progress oci.Progress) error {
	makers := r.makers()
	for _, b := range r.rebuilds {
		layer, done, err := makers[b.target.Digest](ctx, oci.Shares(progress, b.target.Size))
		if err != nil {
			return b.fault(err)
		}
		err = b.single.WithStore(layer).Copy(ctx, writerFor, nil)
		done()
		if err != nil {
			return err
		}
	}
	return nil
}
