package airgap

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/pkg/oci"
)

// examineStep is the precision with which the end of a half-written blob is found.
const examineStep = 512 << 10

// fill writes what the output lacks, and returns how many bytes of blobs an
// interrupted run had left. No journal says which those are, so none can go
// stale: a blob counts as written if its bytes have the right digest.
func (o *output) fill(ctx context.Context, c *contents, p *plan, progress oci.Progress) (resumed int64, err error) {
	if !o.resumable {
		return 0, o.write(ctx, c.graph, p.segments, progress)
	}
	resumed, err = o.resume(ctx, c, p, progress, continueHalfWritten)
	// The bytes kept of a half-written blob may be wrong, which shows only once the
	// whole blob is hashed. So try once more without them.
	mayBeBadStart := errors.Is(err, oci.ErrCorrupt) || errors.Is(err, oci.ErrNotFound)
	if mayBeBadStart && len(c.halfWritten) > 0 {
		return o.resume(ctx, c, p, progress, refetchHalfWritten)
	}
	return resumed, err
}

// resumeMode says what to do with a blob that an interrupted run left half written.
type resumeMode int

const (
	continueHalfWritten resumeMode = iota // fetch only the rest
	refetchHalfWritten                    // fetch it from its first byte
)

// resume writes all but the blobs that are whole already.
func (o *output) resume(ctx context.Context, c *contents, p *plan, progress oci.Progress, mode resumeMode) (resumed int64, err error) {
	clear(c.halfWritten)
	segments := slices.Clone(p.segments)
	for i, found := range o.examineAll(ctx, segments) {
		blob := segments[i].blob
		switch {
		case found.whole:
			resumed += blob.Size
			segments[i].blob = ocispec.Descriptor{} // only its header is written again
		case found.written > 0 && mode == continueHalfWritten:
			resumed += found.written
			// The graph fetches through a [resumingStore], which reads this map.
			c.halfWritten[blob.Digest] = io.NewSectionReader(o.files, segments[i].blobOffset(), found.written)
		}
	}
	return resumed, o.write(ctx, c.graph, segments, progress)
}

// partialBlob is what an interrupted run left of one blob.
type partialBlob struct {
	whole bool
	// written is how many of its first bytes seem to be there.
	written int64
}

// examineAll returns a result for each segment.
func (o *output) examineAll(ctx context.Context, segments []segment) []partialBlob {
	found := make([]partialBlob, len(segments))
	var workers errgroup.Group
	workers.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i, s := range segments {
		if s.hasBlob() {
			workers.Go(func() error {
				found[i] = o.examine(ctx, s)
				return nil
			})
		}
	}
	_ = workers.Wait()
	return found
}

// examine hashes one blob in the partial files. What can't be read counts as not written.
func (o *output) examine(ctx context.Context, s segment) partialBlob {
	// Another header means that the files are of another archive, or end before this blob.
	header := make([]byte, len(s.data))
	_, err := o.files.ReadAt(header, s.offset)
	if err != nil || !bytes.Equal(header, s.data) {
		return partialBlob{}
	}
	var found partialBlob
	verifier := s.blob.Digest.Verifier()
	content := o.files.reader(s.blobOffset(), s.blob.Size)
	buffer := make([]byte, min(s.blob.Size, examineStep))
	for offset := int64(0); offset < s.blob.Size && ctx.Err() == nil; offset += examineStep {
		n, _ := io.ReadFull(content, buffer)
		step := buffer[:n]
		hasData := bytes.Count(step, []byte{0}) < n
		// A large blob that starts with zeros is only reserved space, and not worth hashing.
		neverBegun := !hasData && offset == 0 && s.blob.Size > examineStep
		if n == 0 || neverBegun {
			return found
		}
		if hasData {
			found.written = offset // this step itself may be only half written
		}
		_, _ = verifier.Write(step)
	}
	found.whole = verifier.Verified()
	return found
}

// halfWrittenBlobs has the first bytes of each blob that an interrupted run left half written.
type halfWrittenBlobs map[digest.Digest]*io.SectionReader

// resumingStore reads the start of a half-written blob from the partial files, and
// fetches only the rest. The copy then verifies the blob as a whole.
type resumingStore struct {
	store       oci.Store
	halfWritten halfWrittenBlobs
}

func (s resumingStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	start := s.halfWritten[desc.Digest]
	if start == nil {
		return s.store.Fetch(ctx, desc)
	}
	rest, err := oci.FetchFrom(ctx, s.store, desc, start.Size())
	if err != nil {
		return nil, err
	}
	whole := io.MultiReader(io.NewSectionReader(start, 0, start.Size()), rest)
	return struct {
		io.Reader
		io.Closer
	}{whole, rest}, nil
}
