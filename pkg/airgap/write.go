package airgap

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// WriteOptions adjust [Write] and [WriteStream].
type WriteOptions struct {
	// Split, if not zero, is the size of the parts path.001, path.002 and so on.
	Split int64
	// Since makes a delta, which leaves out the layers that any of these hold.
	Since    []release.RegistryContents
	Progress oci.Progress
}

// Written describes an archive.
type Written struct {
	// Files are its parts, or the one file.
	Files []string `json:"files"`
	Size  int64    `json:"size"`
	// Omitted counts the blobs that a delta leaves out, and OmittedSize their bytes.
	Omitted     int   `json:"omitted"`
	OmittedSize int64 `json:"omittedSize"`
	// Resumed counts the bytes that an interrupted run had left, and that were not fetched again.
	Resumed int64 `json:"resumed"`
}

// Write makes an archive of the release. It appears under path only once it is
// whole and on the disk; until then a file of that name stays as it is. The
// same release and signatures always give the same bytes. A run that was cut
// off leaves path.partial, from which the next one goes on.
func Write(ctx context.Context, r *release.Release, path string, opts WriteOptions) (Written, error) {
	c, err := readContents(ctx, r, opts.Since)
	if err != nil {
		return Written{}, unverified(err)
	}
	p, sizes, err := planParts(c, opts.Split)
	if err != nil {
		return Written{}, err
	}
	out, err := create(path, sizes, opts.Split > 0)
	if err != nil {
		return Written{}, err
	}
	written := c.written(p)
	if written.Resumed, err = out.fill(ctx, c, p, opts.Progress); err == nil && opts.Split > 0 {
		err = out.listParts(p.pieces[partsPiece])
	}
	if err == nil {
		written.Files, err = out.commit()
	}
	if err != nil {
		return Written{}, unverified(out.abandon(err))
	}
	return written, nil
}

// WriteStream writes the same bytes as [Write], from first to last, in constant memory.
func WriteStream(ctx context.Context, r *release.Release, to io.Writer, opts WriteOptions) (Written, error) {
	if opts.Split > 0 {
		return Written{}, fmt.Errorf("%w: a stream has no parts", ErrInvalidSplit)
	}
	c, err := readContents(ctx, r, opts.Since)
	if err != nil {
		return Written{}, unverified(err)
	}
	p, err := newPlan(c, 0)
	if err != nil {
		return Written{}, err
	}
	buffered := bufio.NewWriterSize(to, smallBlob)
	if err = inOrder(ctx, c.graph, p.pieces, func(piece) io.Writer { return buffered }, opts.Progress); err == nil {
		err = buffered.Flush()
	}
	return c.written(p), unverified(err)
}

func (c *contents) written(p *plan) Written {
	return Written{Files: []string{}, Size: p.size, Omitted: len(c.delta.Omitted), OmittedSize: c.omittedSize}
}

func unverified(err error) error {
	if errors.Is(err, oci.ErrCorrupt) && !errors.Is(err, release.ErrUnverified) {
		return fmt.Errorf("%w: %w", release.ErrUnverified, err)
	}
	return err
}

// write writes the pieces with their blobs, side by side where the disk allows it.
func (o *output) write(ctx context.Context, graph *oci.Graph, pieces []piece, progress oci.Progress) error {
	if o.disk.fillsGaps {
		return inOrder(ctx, graph, pieces, func(p piece) io.Writer { return o.at(p.offset, int64(len(p.data))+p.blob.Size) }, progress)
	}
	offsets := map[digest.Digest]int64{}
	for _, p := range pieces {
		offsets[p.blob.Digest] = p.blobOffset()
		if _, err := o.at(p.offset, int64(len(p.data))).Write(p.data); err != nil {
			return err
		}
	}
	wanted := graph.Only(func(desc ocispec.Descriptor) bool { _, ok := offsets[desc.Digest]; return ok })
	return wanted.Copy(ctx, func(desc ocispec.Descriptor) io.Writer { return o.at(offsets[desc.Digest], desc.Size) }, progress)
}

// Blobs of up to aheadSize are fetched ahead of their turn, since round trips bound them.
const aheadSize = 256 << 10

// inOrder writes one piece after the other.
func inOrder(ctx context.Context, graph *oci.Graph, pieces []piece, to func(piece) io.Writer, progress oci.Progress) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var total int64
	for _, p := range pieces {
		total += p.blob.Size
	}
	progress = oci.Counted(progress, total)
	apart := graph.Apart()
	copier := func(desc ocispec.Descriptor) func(io.Writer) error {
		now := func(to io.Writer) error {
			if desc.Digest == "" {
				return nil
			}
			return apart[desc.Digest].Copy(ctx, func(ocispec.Descriptor) io.Writer { return to }, progress)
		}
		if desc.Size > aheadSize {
			return now
		}
		held, done := bytes.NewBuffer(make([]byte, 0, desc.Size)), make(chan error, 1)
		go func() { done <- now(held) }()
		return func(to io.Writer) error {
			err := <-done
			if err == nil {
				_, err = held.WriteTo(to)
			}
			return err
		}
	}
	var queue []func(io.Writer) error
	for i, p := range pieces {
		for next := i + len(queue); next < len(pieces) && len(queue) < oci.SmallJobs(ctx); next++ {
			queue = append(queue, copier(pieces[next].blob))
		}
		writer := to(p)
		if _, err := writer.Write(p.data); err != nil {
			return err
		}
		if err := queue[0](writer); err != nil {
			return err
		}
		queue[0], queue = nil, queue[1:]
	}
	return nil
}
