package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/oci"
)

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
		if isPatched && !located.lacks(blob) && isDamage(oci.CheckBlob(ctx, p.client.Repository(located[blob.Digest]), blob)) {
			delete(located, blob.Digest)
		}
	}
}

func isDamage(err error) bool {
	return errors.Is(err, oci.ErrCorrupt) || errors.Is(err, oci.ErrNotFound)
}

// planRebuilds prepares for the patched layers that the registry lacks. It writes nothing, and fails unless each has all it needs.
func (p *publisher) planRebuilds(ctx context.Context, located blobLocations) (*rebuilder, error) {
	baseStore := func(base digest.Digest) oci.Store { return p.client.Repository(located[base]) }
	planned, err := p.newRebuilder(ctx, p.toRebuild(located), baseStore, p.opts.CacheDir)
	if err != nil {
		return nil, err
	}
	if err := p.checkBases(ctx, planned, located); err != nil {
		planned.close()
		return nil, err
	}
	return planned, nil
}

// checkBases reads every base. Where the disk has room to spare it keeps them, so that none is read again.
func (p *publisher) checkBases(ctx context.Context, r *rebuilder, located blobLocations) error {
	var size int64
	for _, b := range r.rebuilds {
		size += b.patch.Base.Size
	}
	check := func(ctx context.Context, b *rebuild) error {
		if !outfile.IsAmple(r.spareRoom, size) {
			return oci.CheckBlob(ctx, b.baseStore, b.patch.Base)
		}
		file, err := r.kept.Fetch(ctx, b.baseStore, b.patch.Base)
		b.baseStore = patch.Store(file)
		return err
	}
	faults, err := mapParallel(ctx, r.rebuilds, func(ctx context.Context, b *rebuild) (error, error) {
		base := b.patch.Base.Digest
		switch err := check(ctx, b); {
		case isDamage(err):
			return b.fault(fmt.Errorf("its patch needs %s, which is damaged in %s", base, located[base].Name())), nil
		case err != nil:
			return nil, b.fault(fmt.Errorf("its patch's base: %w", err))
		}
		return nil, nil
	})
	faults = slices.DeleteFunc(faults, func(fault error) bool { return fault == nil })
	if err != nil || len(faults) == 0 {
		return err
	}
	return fmt.Errorf("%w, so nothing was written:\n%w\nImport the archive of %s again with --repair. Or make a new receipt with "+
		"`bundle receipt oci://%s -o site.receipt`, strike out the line of each damaged blob, and carry it back for a new archive",
		ErrNoBase, joinFirst(faults), p.gaps.describeBase(), p.layout.Prefix)
}
