package oci

// The steps in this file are for blobs that their item's store can't supply on
// demand: those that a delta leaves out, and those that pass by in a stream.
// LocateBlobs finds the ones that the registry has, UploadBlob uploads one from a stream,
// and a Push of the graph from WithLocations gets each into all the repositories that need it.

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/transport"
)

// LocateBlobs looks for each blob in the To repositories of the items that need it,
// and returns the first that has it. A blob that none has is not in the result.
func (c *Client) LocateBlobs(ctx context.Context, graph *Graph) (map[digest.Digest]Reference, error) {
	writer := c.ForWriting()
	var mu sync.Mutex
	found := map[digest.Digest]Reference{}
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(transport.MaxConnections)
	for _, blob := range graph.blobs {
		lookups.Go(func() error {
			for _, item := range blob.items {
				held, err := writer.HasBlob(ctx, item.To, blob.desc)
				if err != nil {
					return blob.fault(err)
				}
				if held {
					mu.Lock()
					found[blob.desc.Digest] = item.To
					mu.Unlock()
					return nil
				}
			}
			return nil
		})
	}
	return found, lookups.Wait()
}

// UploadBlob uploads one blob from the given store to the first repository that needs
// it, and returns that repository. single is a graph from [Graph.SplitByBlob].
func (c *Client) UploadBlob(ctx context.Context, single *Graph, from Store, opts PushOptions) (Reference, Pushed, error) {
	if len(single.blobs) != 1 {
		return Reference{}, Pushed{}, errors.New("the graph to upload from a stream must hold exactly one blob")
	}
	blob := single.blobs[0]
	first := &graphItem{Item: blob.items[0].Item}
	first.Store = from
	toFirst := &graphBlob{desc: blob.desc, items: []*graphItem{first}}
	pushed, err := c.Push(ctx, &Graph{blobs: []*graphBlob{toFirst}}, opts)
	return first.To, pushed, err
}

// WithLocations returns the graph for a [Client.Push] to a registry that has some of the
// blobs. locations says where each of those is. Push mounts it from there, or copies it
// if the registry refuses the mount, and never asks an item's store for it.
func (g *Graph) WithLocations(c *Client, locations map[digest.Digest]Reference) *Graph {
	located := &Graph{items: g.items, blobs: slices.Clone(g.blobs)}
	for i, blob := range g.blobs {
		location, ok := locations[blob.desc.Digest]
		if !ok {
			continue
		}
		// Push reads a blob from its first item, so the location goes in front.
		source := &graphItem{Item: Item{
			Artifact: Artifact{Store: c.ForWriting().Repository(location)},
			Name:     blob.items[0].Name,
			To:       location,
		}}
		located.blobs[i] = &graphBlob{desc: blob.desc, items: append([]*graphItem{source}, blob.items...), located: true}
	}
	return located
}
