package oci

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
)

// ItemSizes gives the bytes of the manifests and blobs under each item's name. What several
// names share counts for each.
func (g *Graph) ItemSizes() map[string]int64 {
	content := map[string]map[digest.Digest]int64{}
	for _, item := range g.items {
		sizes := map[digest.Digest]int64{}
		maps.Copy(sizes, content[item.Name])
		for _, manifest := range slices.Concat(item.levels...) {
			sizes[manifest.Descriptor.Digest] = manifest.Descriptor.Size
		}
		for _, blob := range item.blobs {
			sizes[blob.Digest] = blob.Size
		}
		content[item.Name] = sizes
	}
	totals := map[string]int64{}
	for name, sizes := range content {
		for _, size := range sizes {
			totals[name] += size
		}
	}
	return totals
}
