package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/transport"
)

// Limits on one artifact, far above any real image.
const (
	maxNesting   = 8
	maxManifests = 2048
)

// Walk reads the items' manifests side by side, and reads no blob. Its error
// joins a [Fault] for each manifest that can't be read.
func Walk(ctx context.Context, items []Item) (*Graph, error) {
	graph := walk(ctx, items)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var errs []error
	for _, fault := range graph.walkFaults() {
		errs = append(errs, fault)
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return graph, nil
}

// walk leaves its errors in the graph's items.
func walk(ctx context.Context, items []Item) *Graph {
	graph := &Graph{}
	var workers errgroup.Group
	workers.SetLimit(transport.MaxConnections)
	for _, item := range items {
		walked := &graphItem{Item: item}
		graph.items = append(graph.items, walked)
		workers.Go(func() error {
			walked.readManifests(ctx)
			return nil
		})
	}
	_ = workers.Wait()
	graph.blobs = mergeBlobs(graph.items)
	return graph
}

// mergeBlobs lists each of the items' blobs once, largest first.
func mergeBlobs(items []*graphItem) []*graphBlob {
	blobs := map[digest.Digest]*graphBlob{}
	for _, item := range items {
		for _, desc := range item.blobs {
			known := blobs[desc.Digest]
			switch {
			case known == nil:
				blobs[desc.Digest] = &graphBlob{desc: desc, items: []*graphItem{item}}
			case known.desc.Size != desc.Size:
				item.errs = append(item.errs, fmt.Errorf("%s: %w: its size is given as %d, and by %s as %d",
					describe(desc), ErrCorrupt, desc.Size, known.items[0].Name, known.desc.Size))
			case known.items[len(known.items)-1] != item: // an item may name a blob twice
				known.items = append(known.items, item)
			}
		}
	}
	return slices.SortedFunc(maps.Values(blobs), func(a, b *graphBlob) int {
		return cmp.Or(cmp.Compare(b.desc.Size, a.desc.Size), cmp.Compare(a.desc.Digest, b.desc.Digest))
	})
}

func (item *graphItem) readManifests(ctx context.Context) {
	if !IsManifest(item.Descriptor) {
		item.errs = append(item.errs, fmt.Errorf("%w: %q is not a manifest's type", ErrCorrupt, item.Descriptor.MediaType))
		return
	}
	count := 0
	level := []ocispec.Descriptor{item.Descriptor}
	for len(level) > 0 {
		count += len(level)
		if count > maxManifests || len(item.levels) == maxNesting {
			item.errs = append(item.errs, corruptError(fmt.Sprintf("it has more than %d manifests or %d levels of them", maxManifests, maxNesting)))
			return
		}
		level = item.readLevel(ctx, level)
	}
}

// readLevel reads one level of manifests, and returns the manifests that they name.
func (item *graphItem) readLevel(ctx context.Context, level []ocispec.Descriptor) (next []ocispec.Descriptor) {
	type result struct {
		data  []byte
		named []ocispec.Descriptor
		err   error
	}
	results := make([]result, len(level))
	var reads sync.WaitGroup
	for i, desc := range level {
		reads.Go(func() {
			read := &results[i]
			read.data, read.err = ReadAll(ctx, item.Store, desc)
			if read.err == nil {
				read.named, read.err = successors(desc, read.data)
			}
		})
	}
	reads.Wait()

	var manifests []Manifest
	queued := map[digest.Digest]bool{}
	for i, desc := range level {
		if results[i].err != nil {
			item.errs = append(item.errs, results[i].err)
			continue
		}
		manifests = append(manifests, Manifest{Descriptor: desc, Data: results[i].data})
		for _, child := range results[i].named {
			isChildManifest := isIndexType(desc.MediaType) && IsManifest(child)
			if !isChildManifest {
				item.blobs = append(item.blobs, asBlob(child))
			} else if !queued[child.Digest] {
				queued[child.Digest] = true
				next = append(next, child)
			}
		}
	}
	item.levels = append(item.levels, manifests)
	return next
}

// asBlob changes the type of a layer that happens to hold a manifest, so that
// it is fetched from the registry's blobs and not from its manifests.
func asBlob(desc ocispec.Descriptor) ocispec.Descriptor {
	if IsManifest(desc) {
		desc.MediaType = octetStream
	}
	return desc
}
