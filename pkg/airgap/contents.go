package airgap

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const deltaFile = "delta.json"

// deltaList is the content of delta.json, which says what an archive leaves
// out. It is not signed, so it names no repository: otherwise a forged list
// could choose where the importer mounts a blob from.
type deltaList struct {
	// Since are the releases that have the omitted blobs. They appear only in messages.
	Since   []release.ID    `json:"since"`
	Omitted []digest.Digest `json:"omitted"`
	release.Patching
}

// contents is what goes into an archive.
type contents struct {
	index ocispec.Index
	// graph has all manifests, and the blobs that are not omitted.
	graph       *oci.Graph
	delta       deltaList
	omittedSize int64
	// parts are the images and files, and pairs are those of their layers for which a patch is to be tried.
	parts []release.PartBlobs
	pairs []pair
	// halfWritten is filled in by [output.resume], and read by the graph's stores. See [resumingStore].
	halfWritten halfWrittenBlobs
	// files have the patches, and the layers that were fetched to try one.
	files []io.Closer
}

func (c *contents) close() {
	for _, file := range c.files {
		_ = file.Close()
	}
}

// readContents reads the release's manifests, and leaves out the blobs that the site has.
func readContents(ctx context.Context, r *release.Release, opts WriteOptions) (*contents, error) {
	index, items, err := r.Contents()
	if err != nil {
		return nil, err
	}
	c := &contents{index: index, halfWritten: halfWrittenBlobs{}}
	for i := range items {
		items[i].Store = resumingStore{store: items[i].Store, halfWritten: c.halfWritten}
	}
	graph, err := oci.Walk(ctx, items)
	if err != nil {
		return nil, err
	}

	// If the release itself comes from a delta, what that left out stays out.
	bases := append([]release.RegistryContents{r.Base()}, opts.Since...)
	atSite := map[digest.Digest]bool{}
	for _, base := range bases {
		c.delta.Since = append(c.delta.Since, base.Releases...)
		for _, part := range base.Parts {
			for _, desc := range part.Blobs {
				atSite[desc.Digest] = true
			}
		}
	}
	carried := func(desc ocispec.Descriptor) bool { return !atSite[desc.Digest] || neverOmitted(desc) }
	// And its patches stay in.
	own, ownStore := r.Patching()
	c.delta.Patching = release.Patching{Patches: map[digest.Digest]release.Patch{}, Whole: map[digest.Digest]release.Reason{}}
	substitutes := map[digest.Digest]oci.Substitute{}
	for _, desc := range graph.Blobs() {
		patch, isPatched := own.Patches[desc.Digest]
		switch {
		case isPatched:
			c.delta.Patches[desc.Digest] = patch
			substitutes[desc.Digest] = oci.Substitute{Descriptor: patch.Blob, Store: ownStore}
		case !carried(desc):
			c.delta.Omitted = append(c.delta.Omitted, desc.Digest)
			c.omittedSize += desc.Size
		case own.Whole[desc.Digest] != "":
			c.delta.Whole[desc.Digest] = own.Whole[desc.Digest]
		}
	}
	c.graph = graph.WithSubstitutes(substitutes).FilterBlobs(carried)

	if len(bases) > 1 || r.Omitted() > 0 {
		c.parts = r.PatchableParts(graph)
	}
	isRefused := slices.ContainsFunc(opts.Since, func(site release.RegistryContents) bool { return site.NoPatches })
	if len(opts.Since) > 0 && !opts.Patches.Off && !isRefused {
		c.pairs = pairLayers(c.parts, opts.Since, carried)
	}
	return c, nil
}

// deltaJSON lists the patched layers as omitted too. A build that knows no patches then finds them missing, and
// refuses the archive before it writes.
func (c *contents) deltaJSON() deltaList {
	list := c.delta
	list.Omitted = slices.Concat(list.Omitted, slices.Sorted(maps.Keys(list.Patches)))
	return list
}

// neverOmitted is true of the blobs that are needed to verify a delta away from
// its site: the record, the signatures, and their empty configs.
func neverOmitted(desc ocispec.Descriptor) bool {
	neededToVerify := []string{release.ConfigMediaType, sign.TagMediaType, sign.BundleMediaType}
	return desc.Size <= ocispec.DescriptorEmptyJSON.Size || slices.Contains(neededToVerify, desc.MediaType)
}
