package oci

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// MissingOptions adjust [Client.Missing].
type MissingOptions struct {
	// ManifestsOnly does not ask about blobs.
	ManifestsOnly bool
}

// Missing returns the sorted names of the items of which a registry has lost a manifest
// or a blob. Each item must have its repository in To. No blob is downloaded.
func (c *Client) Missing(ctx context.Context, items []Item, opts MissingOptions) ([]string, error) {
	graph := walk(ctx, items)
	var names []string
	for _, fault := range graph.walkFaults() {
		if !errors.Is(fault, ErrNotFound) && !errors.Is(fault, ErrCorrupt) {
			return nil, fault
		}
		names = append(names, fault.Item)
	}
	if opts.ManifestsOnly {
		graph.blobs = nil
	}
	graph.splitByRepository()
	var mu sync.Mutex
	err := graph.eachBlob(ctx, func(ctx context.Context, blob *graphBlob) error {
		for _, item := range blob.items {
			found, err := c.repository(item.To).stat(ctx, blob.desc)
			if err != nil {
				return Fault{Item: item.Name, Err: fmt.Errorf("look for %s: %w", describe(blob.desc), err)}
			}
			if found != present {
				mu.Lock()
				names = append(names, item.Name)
				mu.Unlock()
			}
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}
