package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/oci"
)

// A rebuild makes one layer from its patch and its base, and uploads it.
type rebuild struct {
	patch Patch
	// target is as the signed release gives it, and single is its own graph.
	target ocispec.Descriptor
	single *oci.Graph
	// baseAt is a repository of the site that has the base.
	baseAt oci.Reference
}

func (b rebuild) scratchSize() int64 {
	return b.patch.Base.Size + b.patch.Scratch + b.patch.Blob.Size + b.target.Size
}

// fault names the image or file and its layer.
func (b rebuild) fault(err error) error { return errors.Join(b.single.BlobFaults(err)...) }

// toRebuild has the layers that come as patches, and that the registry lacks.
func (p *publisher) toRebuild(located blobLocations) *oci.Graph {
	return p.graph.FilterBlobs(func(blob ocispec.Descriptor) bool {
		_, isPatched := p.gaps.Patches[blob.Digest]
		return isPatched && located.lacks(blob)
	})
}

// locateBases adds to located the bases that lie in the same repository as the layers to be made of them. Most do.
func (p *publisher) locateBases(ctx context.Context, located blobLocations) error {
	found, err := p.client.LocateBlobs(ctx, p.toRebuild(located).WithSubstitutes(p.gaps.bases()))
	maps.Copy(located, found)
	return err
}

// forgetDamaged takes the patched layers out of located whose copies in the registry are damaged, for a repair.
func (p *publisher) forgetDamaged(ctx context.Context, located blobLocations) {
	for _, blob := range p.graph.Blobs() {
		_, isPatched := p.gaps.Patches[blob.Digest]
		if isPatched && !located.lacks(blob) && isDamage(checkBlob(ctx, p.client.Repository(located[blob.Digest]), blob)) {
			delete(located, blob.Digest)
		}
	}
}

func isDamage(err error) bool {
	return errors.Is(err, oci.ErrCorrupt) || errors.Is(err, oci.ErrNotFound)
}

// planRebuilds lists the patched layers that the registry lacks. It writes nothing, and fails unless each has all it needs.
func (p *publisher) planRebuilds(ctx context.Context, located blobLocations) ([]rebuild, error) {
	patched := p.toRebuild(located)
	var rebuilds []rebuild
	singles := patched.SplitByBlob()
	for _, blob := range patched.Blobs() {
		entry := p.gaps.Patches[blob.Digest]
		b := rebuild{entry, blob, singles[blob.Digest], located[entry.Base.Digest]}
		if entry.Blob.Size > blob.Size {
			return nil, b.fault(fmt.Errorf("%w: its patch is said to be larger than itself; make the archive again", oci.ErrCorrupt))
		}
		rebuilds = append(rebuilds, b)
	}
	if len(rebuilds) == 0 {
		return nil, nil
	}
	if err := p.checkScratch(rebuilds); err != nil {
		return nil, err
	}
	if !p.gaps.isStream() {
		if err := joinFaults(nil, p.checkPatches(ctx)); err != nil {
			return nil, err
		}
	}
	return rebuilds, p.checkBases(ctx, rebuilds)
}

// checkScratch goes by the largest, since layers are rebuilt one at a time.
func (p *publisher) checkScratch(rebuilds []rebuild) error {
	largest := slices.MaxFunc(rebuilds, func(a, b rebuild) int { return cmp.Compare(a.scratchSize(), b.scratchSize()) })
	folder := outfile.ScratchFolder(p.opts.CacheDir)
	if free := outfile.FreeSpace(folder); free >= 0 && free < largest.scratchSize() {
		return fmt.Errorf("%w\nNothing was written. Free some space, or set BUNDLE_CACHE to a folder on a larger disk",
			largest.fault(fmt.Errorf("it takes %s in %s to rebuild it from its patch, and %s are free",
				humanize.IBytes(uint64(largest.scratchSize())), folder, humanize.IBytes(uint64(free)))))
	}
	return nil
}

func (p *publisher) checkBases(ctx context.Context, rebuilds []rebuild) error {
	faults, err := mapParallel(ctx, rebuilds, func(ctx context.Context, b rebuild) (error, error) {
		err := checkBlob(ctx, p.client.Repository(b.baseAt), b.patch.Base)
		if isDamage(err) {
			return b.fault(fmt.Errorf("its patch needs %s, which is damaged in %s", b.patch.Base.Digest, b.baseAt.Name())), nil
		}
		return nil, err
	})
	faults = slices.DeleteFunc(faults, func(fault error) bool { return fault == nil })
	if err != nil || len(faults) == 0 {
		return err
	}
	return fmt.Errorf("%w, so nothing was written:\n%w\nImport the archive of %s again with --repair. Or make a new receipt with "+
		"`bundle receipt oci://%s -o site.receipt`, strike out the line of each damaged blob, and carry it back for a new archive",
		ErrNoBase, joinFirst(faults), p.gaps.describeBase(), p.layout.Prefix)
}

// A rebuilder works off an import's rebuilds.
type rebuilder struct {
	*publisher
	waiting  []rebuild
	progress oci.Progress
}

func (p *publisher) newRebuilder(rebuilds []rebuild) *rebuilder {
	var total int64
	for _, b := range rebuilds {
		total += b.target.Size
	}
	return &rebuilder{publisher: p, waiting: rebuilds, progress: oci.FixedTotal(p.opts.Progress, total)}
}

// useAll runs the rebuilds that are left, with the patches in the archive's store.
func (r *rebuilder) useAll(ctx context.Context, located func(digest.Digest, oci.Reference)) error {
	for len(r.waiting) > 0 {
		if err := r.use(ctx, r.waiting[0].patch.Blob.Digest, r.root().Store, located); err != nil {
			return err
		}
	}
	return nil
}

// use runs the rebuilds that need the patch with this digest, if any do. It reads the patch from store once.
func (r *rebuilder) use(ctx context.Context, sum digest.Digest, store oci.Store, located func(digest.Digest, oci.Reference)) error {
	needsIt := func(b rebuild) bool { return b.patch.Blob.Digest == sum }
	first := slices.IndexFunc(r.waiting, needsIt)
	if first < 0 {
		return nil
	}
	scratch := patch.Scratch{Dir: outfile.ScratchFolder(r.opts.CacheDir)}
	defer scratch.Remove()
	content, err := scratch.Fetch(ctx, store, r.waiting[first].patch.Blob)
	if err != nil {
		return r.waiting[first].fault(fmt.Errorf("its patch: %w", err))
	}
	for _, b := range r.waiting {
		if !needsIt(b) {
			continue
		}
		repository, err := r.run(ctx, b, content, scratch.Dir)
		if err != nil {
			return err
		}
		located(b.target.Digest, repository)
	}
	r.waiting = slices.DeleteFunc(r.waiting, needsIt)
	return nil
}

// run returns the repository to which it has uploaded the layer.
func (r *rebuilder) run(ctx context.Context, b rebuild, content *io.SectionReader, folder string) (oci.Reference, error) {
	if size, err := patch.ScratchSize(content); err == nil && size > b.patch.Scratch { // Apply reports the error
		return oci.Reference{}, b.fault(fmt.Errorf("%w: its patch takes more disk than the archive says; make the archive again", oci.ErrCorrupt))
	}
	scratch := patch.Scratch{Dir: folder}
	defer scratch.Remove()
	base, err := scratch.Fetch(ctx, r.client.Repository(b.baseAt), b.patch.Base)
	if err != nil {
		return oci.Reference{}, b.fault(fmt.Errorf("its patch's base: %w", err))
	}
	opts := patch.Options{ScratchDir: folder, Progress: oci.Shares(r.progress, b.target.Size)}
	layer, err := scratch.Fill(func(file io.Writer) error { return patch.Apply(ctx, file, base, content, b.target, opts) })
	if errors.Is(err, patch.ErrInvalid) {
		err = fmt.Errorf("%w: %w; make the archive again", oci.ErrCorrupt, err)
	}
	if err != nil {
		return oci.Reference{}, b.fault(err)
	}
	repository, pushed, err := r.client.UploadBlob(ctx, b.single, patch.Store(layer), oci.PushOptions{Repair: r.opts.Repair})
	r.count(pushed)
	return repository, err
}
