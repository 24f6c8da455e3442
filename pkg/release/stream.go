package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/bundle/bundle/pkg/oci"
)

const (
	// streamMemory holds a stream's small blobs while they upload, so that their round trips overlap.
	streamMemory = 32 << 20
	// replaySize is how much of the start of each blob is kept, so that an upload which fails early can start over.
	replaySize = 8 << 20
)

// uploadStream uploads the blobs that are not yet located, in the order in
// which the stream brings them, and adds each to located. The patches in it are kept for rebuilds.
func (p *publisher) uploadStream(ctx context.Context, located blobLocations, rebuilds *rebuilder) error {
	graph := p.graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return located.lacks(blob) && !p.gaps.Omitted[blob.Digest] })
	u := &streamUpload{
		publisher: p, rebuilds: rebuilds, located: located, wanted: graph.SplitByBlob(), sizes: map[digest.Digest]int64{},
		memory: semaphore.NewWeighted(streamMemory),
	}
	var total int64
	for _, blob := range graph.Blobs() {
		u.sizes[blob.Digest] = blob.Size
		total += blob.Size
	}
	u.progress = oci.FixedTotal(p.opts.Progress, total)
	u.background, ctx = errgroup.WithContext(ctx)

	readErr := u.readAll(ctx)
	// Blobs that have arrived whole are uploaded even if the stream broke after them.
	return cmp.Or(u.background.Wait(), readErr)
}

// streamUpload is one run of [publisher.uploadStream].
type streamUpload struct {
	publisher *publisher
	rebuilds  *rebuilder
	// wanted has a graph for each blob that the registry lacks.
	wanted     map[digest.Digest]*oci.Graph
	sizes      map[digest.Digest]int64
	progress   oci.Progress
	memory     *semaphore.Weighted
	background *errgroup.Group

	mu      sync.Mutex
	located blobLocations
}

func (u *streamUpload) readAll(ctx context.Context) error {
	for {
		sum, content, err := u.publisher.gaps.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a stream that was cut short
			return nil
		}
		if err != nil {
			return err
		}
		if u.wanted[sum] != nil {
			err = u.readBlob(ctx, sum, content)
		} else {
			err = u.rebuilds.keepPatch(ctx, sum, content)
		}
		if err != nil {
			return err
		}
	}
}

// readBlob uploads a small blob in the background, from memory. A large one is
// uploaded straight from the stream, which has to wait for it.
func (u *streamUpload) readBlob(ctx context.Context, sum digest.Digest, content io.Reader) error {
	// Asking for one byte more tells whether the stream's entry goes on.
	headSize := min(u.sizes[sum], replaySize) + 1
	// The least weight limits how many uploads run at a time.
	weight := max(headSize, streamMemory/int64(oci.SmallJobs(ctx)))
	if err := u.memory.Acquire(ctx, weight); err != nil {
		return err
	}
	head := make([]byte, headSize)
	n, err := io.ReadFull(content, head)
	blob := &streamedBlob{head: head[:n]}
	upload := func() error {
		defer u.memory.Release(weight)
		return u.upload(ctx, sum, blob)
	}
	switch err {
	case nil:
		blob.rest = content
		return upload()
	case io.EOF, io.ErrUnexpectedEOF: // these two are ReadFull's own, and say that head has all of it
		u.background.Go(upload)
		return nil
	}
	return errors.Join(u.wanted[sum].BlobFaults(err)...)
}

func (u *streamUpload) upload(ctx context.Context, sum digest.Digest, blob *streamedBlob) error {
	p := u.publisher
	opts := oci.PushOptions{Progress: u.progress, Repair: p.opts.Repair, ReadOnce: blob.rest != nil}
	repository, pushed, err := p.client.UploadBlob(ctx, u.wanted[sum], blob, opts)
	p.count(pushed)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.located[sum] = repository
	return err
}

// streamedBlob is an [oci.Store] for the one blob that a stream is at. It can be
// fetched again as long as nothing after its head has been read.
type streamedBlob struct {
	head []byte

	mu sync.Mutex
	// rest is the stream, or nil if head is the whole blob.
	rest io.Reader
	// latest is the reader of the latest Fetch. No other may read the stream.
	latest      *restReader
	restStarted bool
}

var errStreamPassed = errors.New("its upload broke off, and a stream can't be read twice; send it again, and the blobs that arrived are skipped")

func (b *streamedBlob) Fetch(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.restStarted {
		return nil, errStreamPassed
	}
	b.latest = &restReader{blob: b}
	return io.NopCloser(io.MultiReader(bytes.NewReader(b.head), b.latest)), nil
}

// restReader reads a streamedBlob after its head. net/http may go on reading
// the body of a request that was given up, and that must not drain the stream.
type restReader struct{ blob *streamedBlob }

func (r *restReader) Read(data []byte) (int, error) {
	b := r.blob
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.rest == nil:
		return 0, io.EOF
	case b.latest != r:
		return 0, errStreamPassed
	}
	b.restStarted = true
	return b.rest.Read(data)
}
