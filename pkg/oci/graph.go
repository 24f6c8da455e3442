package oci

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Item is an artifact in a transfer.
type Item struct {
	Artifact
	// Name says what it is in errors, such as "image docker.io/library/redis:8".
	Name string
	// To is where [Client.Push] puts it.
	To Reference
}

// Fault is an error together with the name of the item that it concerns.
type Fault struct {
	Item string
	Err  error
}

func (f Fault) Error() string { return f.Item + ": " + f.Err.Error() }
func (f Fault) Unwrap() error { return f.Err }

// Graph is all the content of some items, as [Walk] found it. The manifests
// are in memory and verified. The blobs are only listed, and still in their stores.
type Graph struct {
	items []*graphItem
	// blobs has each blob once, largest first.
	blobs []*graphBlob
}

// graphItem is an item with the content that it names.
type graphItem struct {
	Item
	// levels has the root manifest, then its children, then theirs.
	levels [][]Manifest
	blobs  []ocispec.Descriptor
	// errs are the manifests that could not be read.
	errs []error
}

// graphBlob is a blob with the items that name it. It is read from the store of the first.
type graphBlob struct {
	desc  ocispec.Descriptor
	items []*graphItem
	// located says that the first item only stands for a place in the target registry. See [Graph.WithLocations].
	located bool
}

// splitByRepository gives a shared blob an entry for each repository in its items' To, so
// that [Graph.eachBlob] visits those side by side. Hundreds of images may share a base layer.
func (g *Graph) splitByRepository() {
	var split []*graphBlob
	for _, blob := range g.blobs {
		byRepository := map[string]*graphBlob{}
		for _, item := range blob.items {
			name := item.To.Name()
			if byRepository[name] == nil {
				byRepository[name] = &graphBlob{desc: blob.desc}
				split = append(split, byRepository[name])
			}
			byRepository[name].items = append(byRepository[name].items, item)
		}
	}
	g.blobs = split
}

// fault wraps err with the names of all items that need the blob. It keeps nil as nil.
func (b *graphBlob) fault(err error) error {
	if err == nil {
		return nil
	}
	var names []string
	for _, item := range b.items {
		if !slices.Contains(names, item.Name) {
			names = append(names, item.Name)
		}
	}
	return Fault{Item: strings.Join(names, ", "), Err: err}
}

// walkFaults lists the manifests that could not be read.
func (g *Graph) walkFaults() []Fault {
	var faults []Fault
	for _, item := range g.items {
		for _, err := range item.errs {
			faults = append(faults, Fault{Item: item.Name, Err: err})
		}
	}
	return faults
}

// Manifests lists each manifest once, in the order of the items.
func (g *Graph) Manifests() []Manifest {
	var manifests []Manifest
	listed := map[digest.Digest]bool{}
	for _, item := range g.items {
		for _, manifest := range slices.Concat(item.levels...) {
			if !listed[manifest.Descriptor.Digest] {
				listed[manifest.Descriptor.Digest] = true
				manifests = append(manifests, manifest)
			}
		}
	}
	return manifests
}

// Blobs lists each blob once, largest first.
func (g *Graph) Blobs() []ocispec.Descriptor {
	descs := make([]ocispec.Descriptor, len(g.blobs))
	for i, blob := range g.blobs {
		descs[i] = blob.desc
	}
	return descs
}

// size is that of the blobs which may have to be read from the items' stores.
func (g *Graph) size() (bytes int64) {
	for _, blob := range g.blobs {
		if !blob.located {
			bytes += blob.desc.Size
		}
	}
	return bytes
}

// FilterBlobs returns a graph with the same manifests, and only the blobs that keep accepts.
func (g *Graph) FilterBlobs(keep func(ocispec.Descriptor) bool) *Graph {
	filtered := &Graph{}
	kept := map[digest.Digest]bool{}
	for _, blob := range g.blobs {
		if keep(blob.desc) {
			filtered.blobs = append(filtered.blobs, blob)
			kept[blob.desc.Digest] = true
		}
	}
	dropped := func(desc ocispec.Descriptor) bool { return !kept[desc.Digest] }
	for _, item := range g.items {
		copied := *item
		copied.blobs = slices.DeleteFunc(slices.Clone(item.blobs), dropped)
		filtered.items = append(filtered.items, &copied)
	}
	return filtered
}

// SplitByBlob returns a graph for each single blob, for a caller that must move the
// blobs in an order of its own.
func (g *Graph) SplitByBlob() map[digest.Digest]*Graph {
	graphs := map[digest.Digest]*Graph{}
	for _, blob := range g.blobs {
		graphs[blob.desc.Digest] = &Graph{blobs: []*graphBlob{blob}}
	}
	return graphs
}

// WithStore returns a graph of the same blobs, for [Graph.Copy] to read them from another store.
func (g *Graph) WithStore(store Store) *Graph {
	moved := &Graph{}
	for _, blob := range g.blobs {
		first := *blob.items[0]
		first.Store = store
		moved.blobs = append(moved.blobs, &graphBlob{desc: blob.desc, items: append([]*graphItem{&first}, blob.items[1:]...)})
	}
	return moved
}

// BlobFaults returns a [Fault] with err for each blob, which names the blob and the first item that needs it.
func (g *Graph) BlobFaults(err error) []error {
	var faults []error
	for _, blob := range g.blobs {
		faults = append(faults, Fault{Item: blob.items[0].Name, Err: fmt.Errorf("%s: %w", describe(blob.desc), err)})
	}
	return faults
}
