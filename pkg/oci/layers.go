package oci

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// A Place is where a layer lies in its image.
type Place struct {
	// Position counts from 1, at the bottom.
	Position int
	// Platform is "linux/amd64" or the like. It is empty unless an index gives it.
	Platform string
}

// Layers lists the layers of the graph's items, by the item's name, and gives the first place of each in that item.
func (g *Graph) Layers() map[string]Layers {
	all := map[string]Layers{}
	for _, item := range g.items {
		if _, isListed := all[item.Name]; !isListed {
			all[item.Name] = item.layers()
		}
	}
	return all
}

// Layers are those of one image or artifact.
type Layers struct {
	Blobs  []ocispec.Descriptor
	Places map[digest.Digest]Place
}

func (item *graphItem) layers() Layers {
	found := Layers{Places: map[digest.Digest]Place{}}
	for _, manifest := range slices.Concat(item.levels...) {
		var parsed struct{ Layers []ocispec.Descriptor }
		_ = json.Unmarshal(manifest.Data, &parsed) // the walk has parsed it
		var place Place
		if platform := manifest.Descriptor.Platform; platform != nil {
			place.Platform = PlatformNames(*platform)
		}
		for i, layer := range parsed.Layers {
			if _, isListed := found.Places[layer.Digest]; !isListed {
				place.Position = i + 1
				found.Places[layer.Digest] = place
				found.Blobs = append(found.Blobs, asBlob(layer))
			}
		}
	}
	return found
}

// A Substitute takes the place of a blob in a graph. Store may be nil if it is not going to be read.
type Substitute struct {
	Descriptor ocispec.Descriptor
	Store      Store
}

// WithSubstitutes returns a graph in which the items need these blobs in place of those with the given digests.
func (g *Graph) WithSubstitutes(substitutes map[digest.Digest]Substitute) *Graph {
	changed := &Graph{items: g.items}
	for _, blob := range g.blobs {
		if substitute, ok := substitutes[blob.desc.Digest]; ok {
			first := *blob.items[0]
			first.Store = substitute.Store
			blob = &graphBlob{desc: substitute.Descriptor, items: append([]*graphItem{&first}, blob.items[1:]...)}
		}
		changed.blobs = append(changed.blobs, blob)
	}
	slices.SortStableFunc(changed.blobs, func(a, b *graphBlob) int { return cmp.Compare(b.desc.Size, a.desc.Size) })
	return changed
}
