package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// Gaps describes the blobs that an [ImageLayout] can't give on demand: those
// that a delta leaves out, and those of a stream that have yet to arrive. None of
// this is signed. It only says where to look, and each blob is still verified.
type Gaps struct {
	// Omitted are left out, because a site that has the releases in Since has them.
	Omitted map[digest.Digest]bool
	Since   []ID
	// Patching has the patches for those of Omitted that the site does not have as they are.
	Patching
	// Next returns a stream's next blob, and [io.EOF] after the last. Each blob must
	// be read before the next is asked for. Next is nil for a file.
	Next func() (digest.Digest, io.Reader, error)
}

func (g Gaps) isStream() bool { return g.Next != nil }

// Omitted counts the blobs that the release's archive leaves out, if it is a delta.
func (r *Release) Omitted() int { return len(r.gaps.Omitted) }

// Base is what a site must have already, if the release's archive is a delta.
func (r *Release) Base() RegistryContents {
	var omitted PartBlobs
	for sum := range r.gaps.Omitted {
		omitted.Blobs = append(omitted.Blobs, ocispec.Descriptor{Digest: sum})
	}
	return RegistryContents{Releases: r.gaps.Since, Parts: []PartBlobs{omitted}}
}

// NeededOfSite gives what a site must have for a blob that the release's archive leaves out: the base of its patch, or else the blob itself.
func (r *Release) NeededOfSite(blob ocispec.Descriptor) (needed ocispec.Descriptor, isOmitted bool) {
	if entry, isPatched := r.gaps.Patches[blob.Digest]; isPatched {
		return entry.Base, true
	}
	return blob, r.gaps.Omitted[blob.Digest]
}

// withoutOmitted drops the faults that only say that a delta leaves a blob out.
func withoutOmitted(faults []oci.Fault) []oci.Fault {
	return slices.DeleteFunc(faults, func(fault oci.Fault) bool { return errors.Is(fault, ErrOmitted) })
}

// subtractOmitted moves the blobs that a delta leaves out from a report's Blobs and Bytes to its Omitted.
func (r *Release) subtractOmitted(ctx context.Context, report *Report) error {
	if len(r.gaps.Omitted) == 0 {
		return nil
	}
	graph, err := oci.Walk(ctx, r.items())
	if err != nil {
		return markUnverified(err)
	}
	for _, blob := range graph.Blobs() {
		if r.gaps.Omitted[blob.Digest] {
			report.Omitted++
			report.Blobs--
			report.Bytes -= blob.Size
		}
	}
	return nil
}

// blobLocations says, for each blob that the target registry has, one repository that serves it.
type blobLocations map[digest.Digest]oci.Reference

func (l blobLocations) lacks(blob ocispec.Descriptor) bool {
	_, has := l[blob.Digest]
	return !has
}

// locateGaps finds those blobs in the target registry that the archive can't give
// on demand. It writes nothing, and fails if the registry lacks any that a delta leaves out.
func (p *publisher) locateGaps(ctx context.Context) (blobLocations, error) {
	// A repair uploads every blob of a stream as it passes, since the registry's copy may be damaged.
	skipsStreamedBlobs := p.gaps.isStream() && !p.opts.Repair
	if !skipsStreamedBlobs && len(p.gaps.Omitted) == 0 {
		return blobLocations{}, nil
	}
	sought := p.graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return skipsStreamedBlobs || p.gaps.Omitted[blob.Digest] })
	located, err := p.client.LocateBlobs(ctx, sought)
	if err != nil {
		return nil, err
	}
	if p.opts.Repair {
		p.forgetDamaged(ctx, located)
	}
	if err := p.locateBases(ctx, located); err != nil {
		return nil, err
	}
	return located, p.locateInOtherReleases(ctx, located)
}

// locateInOtherReleases looks under the prefix's other releases for the omitted
// blobs that are not yet located, and adds them to located.
func (p *publisher) locateInOtherReleases(ctx context.Context, located blobLocations) error {
	sought := map[digest.Digest]bool{}
	for _, blob := range p.missingBlobs(located).Blobs() {
		sought[blob.Digest] = true
	}
	if len(sought) == 0 {
		return nil
	}
	isSought := func(sum digest.Digest) bool { return sought[sum] }
	found, err := readPrefix(ctx, p.client, p.layout.Prefix)
	if err != nil {
		return err
	}
	parts, err := probeBlobs(ctx, p.client, found.releases, isSought)
	if err != nil {
		return err
	}
	for _, part := range parts {
		for _, blob := range part.present {
			located[blob.Digest] = part.location
		}
	}
	if errs := p.missingBlobs(located).BlobFaults(oci.ErrNotFound); len(errs) > 0 {
		return fmt.Errorf("%w, so nothing was written:\n%w\nImport %s first. "+
			"Or carry back the file from `bundle receipt oci://%s -o site.receipt`, for a new archive with --since site.receipt",
			ErrNoBase, joinFirst(errs), p.gaps.describeBase(), p.layout.Prefix)
	}
	return nil
}

// missingBlobs are those that the delta needs of the site and that are not located: an omitted blob, or the base of its patch.
func (p *publisher) missingBlobs(located blobLocations) *oci.Graph {
	omitted := p.graph.FilterBlobs(func(blob ocispec.Descriptor) bool { return p.gaps.Omitted[blob.Digest] && located.lacks(blob) })
	return omitted.WithSubstitutes(p.gaps.bases()).FilterBlobs(located.lacks)
}

func (g Gaps) describeBase() string {
	const shown = 10
	if len(g.Since) == 0 {
		return "its base"
	}
	var names []string
	for _, id := range g.Since[:min(len(g.Since), shown)] {
		names = append(names, id.String())
	}
	return strings.Join(names, ", ")
}
