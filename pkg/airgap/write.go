package airgap

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// WriteOptions adjust [Write] and [WriteStream]. The zero value writes a whole archive in one file.
type WriteOptions struct {
	// Split, if not zero, is the size of the parts path.001, path.002 and so on.
	Split int64
	// Since makes a delta, which leaves out the layers that any of these hold.
	// It has patches for those that have changed, unless Patches says otherwise.
	Since   []release.RegistryContents
	Patches PatchOptions
	// Inputs names the archives that the caller reads. Write replaces none of their files.
	Inputs   []string
	Progress oci.Progress
}

// Written describes an archive that was written.
type Written struct {
	// Files are its parts, or the one file. A stream has none.
	Files []string `json:"files"`
	Size  int64    `json:"size"`
	// Omitted counts the blobs that a delta leaves out, and OmittedSize their bytes.
	Omitted     int   `json:"omitted"`
	OmittedSize int64 `json:"omittedSize"`
	// Resumed counts the bytes that an interrupted run had left, and that were not fetched again.
	Resumed int64 `json:"resumed"`
	release.ChangedLayers
}

// Write makes an archive of the release. The same release and signatures always
// give the same bytes.
//
// It writes to path.partial, from which a later call goes on if this one is
// interrupted. Only once the archive is whole and on the disk does it replace an
// older archive under path, whether that is in one file or in parts. Write
// refuses to replace any other kind of file.
func Write(ctx context.Context, r *release.Release, path string, opts WriteOptions) (Written, error) {
	content, err := prepareContents(ctx, r, opts)
	if err != nil {
		return Written{}, err
	}
	defer content.close()
	layout, fileSizes, err := planFiles(content, opts.Split)
	if err != nil {
		return Written{}, err
	}
	out, err := createOutput(newDestination(path, opts), fileSizes)
	if err != nil {
		return Written{}, err
	}
	written, err := out.fillAndCommit(ctx, content, layout, opts.Progress)
	if err != nil {
		return Written{}, markUnverified(out.abandon(err))
	}
	return written, nil
}

// prepareContents makes the patches first, since their sizes are part of the plan.
func prepareContents(ctx context.Context, r *release.Release, opts WriteOptions) (*contents, error) {
	c, err := readContents(ctx, r, opts)
	if err != nil {
		return nil, markUnverified(err)
	}
	if err := c.addPatches(ctx, opts.Patches); err != nil {
		c.close()
		return nil, markUnverified(err)
	}
	return c, nil
}

// fillAndCommit writes what the partial files lack, and then gives them their final names.
func (o *output) fillAndCommit(ctx context.Context, content *contents, layout *plan, progress oci.Progress) (written Written, err error) {
	written = describeArchive(content, layout)
	written.Resumed, err = o.fill(ctx, content, layout, progress)
	if err != nil {
		return Written{}, err
	}
	if o.split {
		// The list has checksums of the parts' content, so it is written last.
		if err := writePartList(o.files, layout.partList); err != nil {
			return Written{}, err
		}
	}
	written.Files, err = o.commit()
	return written, err
}

// WriteStream writes the same bytes as [Write], from first to last, in constant memory.
func WriteStream(ctx context.Context, r *release.Release, to io.Writer, opts WriteOptions) (Written, error) {
	if opts.Split > 0 {
		return Written{}, fmt.Errorf("%w: a stream has no parts", ErrInvalidSplit)
	}
	c, err := prepareContents(ctx, r, opts)
	if err != nil {
		return Written{}, err
	}
	defer c.close()
	p, err := newPlan(c, 0)
	if err != nil {
		return Written{}, err
	}
	buffered := bufio.NewWriterSize(to, smallBlobSize)
	err = writeInOrder(ctx, c.graph, p.segments, func(segment) io.Writer { return buffered }, opts.Progress)
	if err == nil {
		err = buffered.Flush()
	}
	return describeArchive(c, p), markUnverified(err)
}

func describeArchive(c *contents, p *plan) Written {
	return Written{
		Files: []string{}, Size: p.size, Omitted: len(c.delta.Omitted), OmittedSize: c.omittedSize,
		ChangedLayers: c.delta.Describe(c.parts),
	}
}

// write writes the segments and their blobs. Where the disk allows it, the
// headers go first, and then the blobs side by side, each at its offset.
func (o *output) write(ctx context.Context, graph *oci.Graph, segments []segment, progress oci.Progress) error {
	if o.disk.noSparseFiles {
		writerFor := func(s segment) io.Writer { return o.files.writer(s.offset, int64(len(s.data))+s.blob.Size) }
		return writeInOrder(ctx, graph, segments, writerFor, progress)
	}
	missing, writerFor, err := writeHeaders(o.files, graph, segments)
	if err != nil {
		return err
	}
	return missing.Copy(ctx, writerFor, progress)
}

// writeHeaders writes all of the segments but their blobs. It returns those blobs, and where to write each.
func writeHeaders(files fileSet, graph *oci.Graph, segments []segment) (*oci.Graph, func(ocispec.Descriptor) io.Writer, error) {
	offsets := map[digest.Digest]int64{}
	for _, s := range segments {
		if _, err := files.writer(s.offset, int64(len(s.data))).Write(s.data); err != nil {
			return nil, nil, err
		}
		if s.hasBlob() {
			offsets[s.blob.Digest] = s.blobOffset()
		}
	}
	missing := graph.FilterBlobs(func(desc ocispec.Descriptor) bool {
		_, ok := offsets[desc.Digest]
		return ok
	})
	writerFor := func(desc ocispec.Descriptor) io.Writer { return files.writer(offsets[desc.Digest], desc.Size) }
	return missing, writerFor, nil
}
