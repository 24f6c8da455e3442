package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/oci"
)

// PatchMediaType is the type of a patch in a delta archive.
const PatchMediaType = "application/vnd.bundle.patch.v1"

// Patching says how the changed layers of a delta archive travel. It is not signed.
type Patching struct {
	// Patches are by the digest of the layer that each makes.
	Patches map[digest.Digest]Patch `json:"patches,omitempty"`
	// Whole says why a layer has no patch.
	Whole map[digest.Digest]Reason `json:"whole,omitempty"`
}

// A Patch makes a layer from one that the site has.
type Patch struct {
	Base ocispec.Descriptor `json:"base"`
	Blob ocispec.Descriptor `json:"patch"`
	// Scratch is the disk that the base takes once it is expanded.
	Scratch int64 `json:"scratch"`
}

// Validate checks what an archive says, before any of it is used.
func (p Patching) Validate(omitted map[digest.Digest]bool) error {
	for target, entry := range p.Patches {
		isValid := omitted[target] && entry.Scratch >= 0 && entry.Scratch/patch.MaxExpansion <= entry.Base.Size
		for _, blob := range []ocispec.Descriptor{entry.Base, entry.Blob} {
			isPlain := !oci.IsManifest(blob) && len(blob.URLs) == 0
			isValid = isValid && isPlain && blob.Digest.Validate() == nil && blob.Size >= 0 && blob.Size < 1<<50
		}
		if !isValid {
			return fmt.Errorf("%w: its entry for the patch of %.80q is invalid", oci.ErrCorrupt, target)
		}
	}
	return nil
}

// bases gives each patched layer its base as a substitute.
func (p Patching) bases() map[digest.Digest]oci.Substitute {
	bases := map[digest.Digest]oci.Substitute{}
	for target, entry := range p.Patches {
		bases[target] = oci.Substitute{Descriptor: entry.Base}
	}
	return bases
}

// A Reason says why a layer travels whole.
type Reason string

// The reasons, as an archive stores them.
const (
	NoBase       Reason = "no-base"
	BaseNotFound Reason = "base-not-found"
	Zstd         Reason = "zstd"
	Unsupported  Reason = "unsupported"
	NoGain       Reason = "no-gain"
	NoScratch    Reason = "no-scratch"
	PatchFailed  Reason = "failed"
)

// Text words the reason for a person.
func (r Reason) Text() string {
	return cmp.Or(map[Reason]string{
		NoBase:       "the site has no earlier version of it",
		BaseNotFound: "the site's version could not be fetched; add --since with the archive that brought it",
		Zstd:         "it is compressed with zstd, which a patch can't repeat",
		Unsupported:  "its compression can't be repeated",
		NoGain:       "it has too little in common with the site's version",
		NoScratch:    "the disk had no room to make a patch; set BUNDLE_CACHE to a folder that has",
	}[r], "no patch could be made")
}

// ChangedLayers are the layers and files of a delta archive that the site lacks, largest first.
type ChangedLayers struct {
	Patched []ChangedLayer `json:"patched,omitempty"`
	Whole   []ChangedLayer `json:"whole,omitempty"`
}

// ChangedLayer has either a PatchSize or a Reason.
type ChangedLayer struct {
	// Name is that of the first image or file that has it.
	Name      string        `json:"name"`
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
	PatchSize int64         `json:"patchSize,omitempty"`
	Reason    Reason        `json:"reason,omitempty"`
}

// Describe names and measures the layers by what the release says of them.
func (p Patching) Describe(parts []PartBlobs) (changed ChangedLayers) {
	described := map[digest.Digest]bool{}
	for _, part := range parts {
		for _, blob := range part.Blobs {
			layer := ChangedLayer{Name: part.Name, Digest: blob.Digest, Size: blob.Size}
			switch entry, isPatched := p.Patches[blob.Digest]; {
			case described[blob.Digest]:
			case isPatched:
				layer.PatchSize = entry.Blob.Size
				changed.Patched = append(changed.Patched, layer)
			case p.Whole[blob.Digest] != "":
				layer.Reason = p.Whole[blob.Digest]
				changed.Whole = append(changed.Whole, layer)
			}
			described[blob.Digest] = true
		}
	}
	largestFirst := func(a, b ChangedLayer) int { return cmp.Compare(b.Size, a.Size) }
	slices.SortStableFunc(changed.Patched, largestFirst)
	slices.SortStableFunc(changed.Whole, largestFirst)
	return changed
}

// ChangedLayers is empty unless the release is in a delta archive.
func (u Unverified) ChangedLayers(ctx context.Context) (ChangedLayers, error) {
	r := u.content
	if len(r.gaps.Patches)+len(r.gaps.Whole) == 0 {
		return ChangedLayers{}, nil
	}
	graph, err := oci.Walk(ctx, r.items())
	if err != nil {
		return ChangedLayers{}, markUnverified(err)
	}
	return r.gaps.Describe(r.PatchableParts(graph)), nil
}

// PatchableParts lists the layers of each image and file. graph is a walk of the release's items.
func (r *Release) PatchableParts(graph *oci.Graph) (parts []PartBlobs) {
	layers := graph.Layers()
	for _, p := range r.parts {
		if p.isPatchable() {
			part := p.blobs(layers[p.name].Blobs, layers[p.name].Places)
			part.Store = p.Store
			parts = append(parts, part)
		}
	}
	return parts
}

// isPatchable leaves out what Flux pulls. That is small, and commands read it from the archive itself.
func (p *part) isPatchable() bool { return p.image != nil || p.file != nil }

// blobs lists these blobs under the part's name, with what a patch against them needs to know.
func (p *part) blobs(blobs []ocispec.Descriptor, places map[digest.Digest]oci.Place) PartBlobs {
	listed := PartBlobs{Name: p.name, Blobs: blobs}
	if p.isPatchable() {
		listed.Places = places
	}
	if p.file != nil && p.file.Upstream.Revision == "" { // a download, and no artifact
		listed.URL = p.file.Upstream.URL
	}
	return listed
}

// Patching is that of the archive from which the release was opened, and the store has its patches.
func (r *Release) Patching() (Patching, oci.Store) { return r.gaps.Patching, r.root().Store }

// checkPatches reads these patches from the release's archive, each once however many layers name it.
func (r *Release) checkPatches(ctx context.Context, patches map[digest.Digest]Patch) (faults []oci.Fault) {
	checkedSize := map[digest.Digest]int64{}
	for _, target := range slices.Sorted(maps.Keys(patches)) {
		blob := patches[target].Blob
		if size, isChecked := checkedSize[blob.Digest]; isChecked && size == blob.Size {
			continue
		}
		if err := oci.CheckBlob(ctx, r.root().Store, blob); err != nil {
			faults = append(faults, oci.Fault{Item: fmt.Sprint("the patch for layer ", target), Err: err})
			continue
		}
		checkedSize[blob.Digest] = blob.Size
	}
	return faults
}
