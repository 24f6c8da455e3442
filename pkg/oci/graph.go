package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// Limits on one artifact, far above any real image.
const (
	maxNesting   = 8
	maxManifests = 2048
)

// Item is an artifact in a transfer.
type Item struct {
	Artifact
	// Name says what it is in errors: "image docker.io/library/redis:8".
	Name string
	// To is where [Client.Push] puts it.
	To Reference
}

// Fault is something wrong with an item.
type Fault struct {
	Item string
	Err  error
}

func (f Fault) Error() string { return f.Item + ": " + f.Err.Error() }
func (f Fault) Unwrap() error { return f.Err }

// Manifest is a verified manifest or index.
type Manifest struct {
	Descriptor ocispec.Descriptor
	Data       []byte
}

// Graph is all that some items hold: their manifests, read and verified, and
// the list of their blobs, which are still where they were.
type Graph struct {
	trees []*tree
	blobs []*blob // largest first
}

// tree is one item's share of a graph.
type tree struct {
	Item
	levels [][]Manifest // the root, its children, theirs
	blobs  []ocispec.Descriptor
	faults []error
}

// blob is content that travels once, however many items hold it.
type blob struct {
	desc    ocispec.Descriptor
	holders []*tree
}

func (b *blob) fault(err error) error {
	if err == nil {
		return nil
	}
	var names []string
	for _, holder := range b.holders {
		if !slices.Contains(names, holder.Name) {
			names = append(names, holder.Name)
		}
	}
	return Fault{Item: strings.Join(names, ", "), Err: err}
}

// Walk reads the items' manifests side by side. Its error joins a [Fault] for
// each one that can't be read.
func Walk(ctx context.Context, items []Item) (*Graph, error) {
	graph := walk(ctx, items)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var faults []error
	for _, fault := range graph.faults() {
		faults = append(faults, fault)
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return graph, nil
}

func walk(ctx context.Context, items []Item) *Graph {
	graph := &Graph{}
	var workers errgroup.Group
	workers.SetLimit(maxConnections)
	for _, item := range items {
		t := &tree{Item: item}
		graph.trees = append(graph.trees, t)
		workers.Go(func() error { t.read(ctx); return nil })
	}
	_ = workers.Wait()

	blobs := map[digest.Digest]*blob{}
	for _, t := range graph.trees {
		for _, desc := range t.blobs {
			switch known := blobs[desc.Digest]; {
			case known == nil:
				blobs[desc.Digest] = &blob{desc: desc, holders: []*tree{t}}
			case known.desc.Size != desc.Size:
				t.faults = append(t.faults, fmt.Errorf("%s: %w: its size is given as %d, and by %s as %d",
					describe(desc), ErrCorrupt, desc.Size, known.holders[0].Name, known.desc.Size))
			case known.holders[len(known.holders)-1] != t:
				known.holders = append(known.holders, t)
			}
		}
	}
	graph.blobs = slices.SortedFunc(maps.Values(blobs), func(a, b *blob) int {
		return cmp.Or(cmp.Compare(b.desc.Size, a.desc.Size), cmp.Compare(a.desc.Digest, b.desc.Digest))
	})
	return graph
}

func (t *tree) read(ctx context.Context) {
	if !isManifest(t.Descriptor.MediaType) {
		t.faults = append(t.faults, fmt.Errorf("%w: %q is not a manifest's type", ErrCorrupt, t.Descriptor.MediaType))
		return
	}
	count := 0
	for level := []ocispec.Descriptor{t.Descriptor}; len(level) > 0; level = t.readLevel(ctx, level) {
		if count += len(level); count > maxManifests || len(t.levels) == maxNesting {
			t.faults = append(t.faults, corruptError(fmt.Sprintf("it has more than %d manifests or %d levels of them", maxManifests, maxNesting)))
			return
		}
	}
}

// readLevel adds one level of manifests, and returns the next.
func (t *tree) readLevel(ctx context.Context, level []ocispec.Descriptor) (next []ocispec.Descriptor) {
	data, errs := make([][]byte, len(level)), make([]error, len(level))
	var reads sync.WaitGroup
	for i, desc := range level {
		reads.Go(func() { data[i], errs[i] = ReadAll(ctx, t.Store, desc) })
	}
	reads.Wait()

	var manifests []Manifest
	queued := map[digest.Digest]bool{}
	for i, desc := range level {
		var named []ocispec.Descriptor
		if errs[i] == nil {
			named, errs[i] = successors(desc, data[i])
		}
		if errs[i] != nil {
			t.faults = append(t.faults, errs[i])
			continue
		}
		manifests = append(manifests, Manifest{Descriptor: desc, Data: data[i]})
		for _, child := range named {
			if !isIndex(desc.MediaType) || !isManifest(child.MediaType) {
				child.MediaType = blobType(child.MediaType)
				t.blobs = append(t.blobs, child)
			} else if !queued[child.Digest] {
				queued[child.Digest] = true
				next = append(next, child)
			}
		}
	}
	t.levels = append(t.levels, manifests)
	return next
}

// blobType keeps a layer that happens to hold a manifest from being fetched as one.
func blobType(mediaType string) string {
	if isManifest(mediaType) {
		return octetStream
	}
	return mediaType
}

// successors lists what a manifest holds. Its subject is not among them.
func successors(desc ocispec.Descriptor, data []byte) ([]ocispec.Descriptor, error) {
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, fmt.Errorf("%s: %w: %w", describe(desc), ErrCorrupt, err)
	}
	named := doc.Manifests
	switch {
	case doc.MediaType != "" && isIndex(doc.MediaType) != isIndex(desc.MediaType), !isIndex(desc.MediaType) && doc.Config == nil:
		return nil, fmt.Errorf("%s: %w: it is not of type %s", describe(desc), ErrCorrupt, desc.MediaType)
	case !isIndex(desc.MediaType):
		named = slices.Concat([]ocispec.Descriptor{*doc.Config}, doc.Layers)
	}
	for _, child := range named {
		if err := checkDescriptor(child); err != nil {
			return nil, fmt.Errorf("%s: %w", describe(desc), err)
		}
	}
	return named, nil
}

func (g *Graph) faults() []Fault {
	var faults []Fault
	for _, t := range g.trees {
		for _, err := range t.faults {
			faults = append(faults, Fault{Item: t.Name, Err: err})
		}
	}
	return faults
}

// Manifests lists each manifest once, in the order of the items.
func (g *Graph) Manifests() []Manifest {
	var manifests []Manifest
	listed := map[digest.Digest]bool{}
	for _, t := range g.trees {
		for _, manifest := range slices.Concat(t.levels...) {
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
	for i, b := range g.blobs {
		descs[i] = b.desc
	}
	return descs
}

func (g *Graph) size() (bytes int64) {
	for _, b := range g.blobs {
		bytes += b.desc.Size
	}
	return bytes
}
