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

// delta says what an archive leaves out. It names no repository: the importer
// finds each blob by itself, so that unsigned bytes can't steer a mount.
type delta struct {
	Since   []release.ID    `json:"since"`
	Omitted []digest.Digest `json:"omitted"`
}

func (d delta) gaps() release.Gaps {
	gaps := release.Gaps{Since: d.Since, Omitted: map[digest.Digest]bool{}}
	for _, sum := range d.Omitted {
		gaps.Omitted[sum] = true
	}
	return gaps
}

// contents is what goes into an archive.
type contents struct {
	index ocispec.Index
	graph *oci.Graph
	delta delta
	// omittedSize is that of the blobs in delta.
	omittedSize int64
	// heads has the first bytes of the blobs that an earlier run began.
	heads heads
}

func readContents(ctx context.Context, r *release.Release, since []release.RegistryContents) (*contents, error) {
	index, items, err := r.Contents()
	if err != nil {
		return nil, err
	}
	c := &contents{index: index, heads: heads{}}
	for i := range items {
		items[i].Store = resuming{items[i].Store, c.heads}
	}
	graph, err := oci.Walk(ctx, items)
	if err != nil {
		return nil, err
	}
	held := map[digest.Digest]bool{}
	for _, holdings := range append([]release.RegistryContents{r.Base()}, since...) {
		c.delta.Since = append(c.delta.Since, holdings.Releases...)
		for _, part := range holdings.Parts {
			for _, desc := range part.Blobs {
				held[desc.Digest] = true
			}
		}
	}
	c.graph = graph.Only(func(desc ocispec.Descriptor) bool {
		if !held[desc.Digest] || alwaysTravels(desc) {
			return true
		}
		c.delta.Omitted, c.omittedSize = append(c.delta.Omitted, desc.Digest), c.omittedSize+desc.Size
		return false
	})
	return c, nil
}

// alwaysTravels is true of all that it takes to verify a delta away from its site.
func alwaysTravels(desc ocispec.Descriptor) bool {
	return desc.Size <= ocispec.DescriptorEmptyJSON.Size ||
		slices.Contains([]string{release.ConfigMediaType, sign.TagMediaType, sign.BundleMediaType}, desc.MediaType)
}
