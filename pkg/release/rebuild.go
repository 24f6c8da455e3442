package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/oci"
)

// A rebuild makes one layer from its patch and its base.
type rebuild struct {
	patch Patch
	// target is as the signed release gives it, and single is its own graph.
	target ocispec.Descriptor
	single *oci.Graph

	baseStore, patchStore oci.Store
}

func (b *rebuild) scratchSize() int64 {
	return b.patch.Base.Size + b.patch.Scratch + b.patch.Blob.Size + b.target.Size
}

// fault names the image or file and its layer.
func (b *rebuild) fault(err error) error { return errors.Join(b.single.BlobFaults(err)...) }

// A rebuilder runs a command's rebuilds one at a time, which bounds their memory and their scratch space.
type rebuilder struct {
	rebuilds []*rebuild
	turn     *semaphore.Weighted
	// kept has the patches and bases that were read before their turn.
	kept patch.Scratch
	// spareRoom is the scratch space that the rebuilds don't need.
	spareRoom int64
}

// newRebuilder prepares to rebuild the blobs of patched. It fails if a patch is damaged, or the disk is too small.
func (r *Release) newRebuilder(ctx context.Context, patched *oci.Graph, baseStore func(base digest.Digest) oci.Store, cacheDir string) (*rebuilder, error) {
	planned := &rebuilder{turn: semaphore.NewWeighted(1)}
	needed := map[digest.Digest]Patch{}
	singles := patched.SplitByBlob()
	for _, blob := range patched.Blobs() {
		entry := r.gaps.Patches[blob.Digest]
		b := &rebuild{patch: entry, target: blob, single: singles[blob.Digest], baseStore: baseStore(entry.Base.Digest), patchStore: r.root().Store}
		if entry.Blob.Size > blob.Size {
			return nil, b.fault(fmt.Errorf("%w: its patch is said to be larger than itself; make the archive again", oci.ErrCorrupt))
		}
		planned.rebuilds = append(planned.rebuilds, b)
		needed[blob.Digest] = entry
	}
	if len(needed) == 0 {
		return planned, nil
	}
	planned.kept.Dir = outfile.ScratchFolder(cacheDir)
	if err := planned.checkRoom(r.gaps.isStream()); err != nil || r.gaps.isStream() {
		return planned, err
	}
	return planned, joinFaults(nil, r.checkPatches(ctx, needed))
}

func (r *rebuilder) close() { r.kept.Remove() }

// checkRoom goes by the largest rebuild. The patches of a stream come on top, since they wait on the disk.
func (r *rebuilder) checkRoom(isStream bool) error {
	largest := slices.MaxFunc(r.rebuilds, func(a, b *rebuild) int { return cmp.Compare(a.scratchSize(), b.scratchSize()) })
	needed := largest.scratchSize()
	for _, b := range r.rebuilds {
		if isStream && b != largest {
			needed += b.patch.Blob.Size
		}
	}
	room := outfile.Room(r.kept.Dir)
	r.spareRoom = room - needed
	if r.spareRoom >= 0 {
		return nil
	}
	return fmt.Errorf("%w\nNothing was written. Free some space, or set BUNDLE_CACHE to a folder that can be written, on a larger disk",
		largest.fault(fmt.Errorf("it takes %s in %s to rebuild it from its patch, and %s are free",
			humanize.IBytes(uint64(needed)), r.kept.Dir, humanize.IBytes(uint64(room)))))
}

// keepPatch puts a blob that passes in a stream on the disk, if it is a patch that a rebuild needs.
func (r *rebuilder) keepPatch(ctx context.Context, sum digest.Digest, content io.Reader) (err error) {
	var file *io.SectionReader
	for _, b := range r.rebuilds {
		if b.patch.Blob.Digest != sum {
			continue
		}
		if file == nil {
			file, err = r.kept.Fetch(ctx, &streamedBlob{rest: content}, b.patch.Blob)
		}
		if err != nil {
			return b.fault(fmt.Errorf("its patch: %w", err))
		}
		b.patchStore = patch.Store(file)
	}
	return nil
}

// makers has an [oci.Maker] for each layer. The next rebuild starts when the one before it is done with.
func (r *rebuilder) makers() map[digest.Digest]oci.Maker {
	makers := map[digest.Digest]oci.Maker{}
	for _, b := range r.rebuilds {
		makers[b.target.Digest] = func(ctx context.Context, report func(share float64)) (oci.Store, func(), error) {
			if err := r.turn.Acquire(ctx, 1); err != nil {
				return nil, nil, err
			}
			scratch := &patch.Scratch{Dir: r.kept.Dir}
			done := func() {
				scratch.Remove()
				r.turn.Release(1)
			}
			layer, err := b.run(ctx, scratch, report)
			if err != nil {
				done()
				return nil, nil, err
			}
			return patch.Store(layer), done, nil
		}
	}
	return makers
}

// run returns the layer, which has the signed digest.
func (b *rebuild) run(ctx context.Context, scratch *patch.Scratch, report func(share float64)) (*io.SectionReader, error) {
	content, err := scratch.Fetch(ctx, b.patchStore, b.patch.Blob)
	if err != nil {
		return nil, fmt.Errorf("its patch: %w", err)
	}
	if size, err := patch.ScratchSize(content); err == nil && size > b.patch.Scratch { // Apply reports the error
		return nil, fmt.Errorf("%w: its patch takes more disk than the archive says; make the archive again", oci.ErrCorrupt)
	}
	base, err := scratch.Fetch(ctx, b.baseStore, b.patch.Base)
	if err != nil {
		return nil, fmt.Errorf("its patch's base: %w", err)
	}
	opts := patch.Options{ScratchDir: scratch.Dir, Progress: report}
	layer, err := scratch.Fill(func(file io.Writer) error { return patch.Apply(ctx, file, base, content, b.target, opts) })
	if errors.Is(err, patch.ErrInvalid) {
		return nil, fmt.Errorf("%w: %w; make the archive again", oci.ErrCorrupt, err)
	}
	return layer, err
}
