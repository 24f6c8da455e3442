package airgap

import (
	"context"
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
}

// contents is what goes into an archive.
type contents struct {
	index ocispec.Index
	// graph has all manifests, and the blobs that are not omitted.
	graph       *oci.Graph
	delta       deltaList
	omittedSize int64
	// halfWritten is filled in by [output.resume], and read by the graph's stores. See [resumingStore].
	halfWritten halfWrittenBlobs
}

// readContents reads the release's manifests, and leaves out the blobs that the site has.
func readContents(ctx context.Context, r *release.Release, since []release.RegistryContents) (*contents, error) {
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
	bases := append([]release.RegistryContents{r.Base()}, since...)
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
	for _, desc := range graph.Blobs() {
		if !carried(desc) {
			c.delta.Omitted = append(c.delta.Omitted, desc.Digest)
			c.omittedSize += desc.Size
		}
	}
	c.graph = graph.FilterBlobs(carried)
	return c, nil
}

// neverOmitted is true of the blobs that are needed to verify a delta away from
// its site: the record, the signatures, and their empty configs.
func neverOmitted(desc ocispec.Descriptor) bool {
	neededToVerify := []string{release.ConfigMediaType, sign.TagMediaType, sign.BundleMediaType}
	return desc.Size <= ocispec.DescriptorEmptyJSON.Size || slices.Contains(neededToVerify, desc.MediaType)
}
