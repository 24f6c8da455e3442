package oci

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
)

// CheckOptions adjust [Check]. The zero value reads every byte.
type CheckOptions struct {
	// PresenceOnly opens each blob and reads none.
	PresenceOnly bool
	// ManifestsOnly leaves the blobs alone.
	ManifestsOnly bool
	Progress      Progress
}

// Checked is what [Check] went through and found.
type Checked struct {
	Blobs  int
	Bytes  int64
	Faults []Fault
}

// Check reads all that the items hold, and goes on past every fault. It fails
// only when ctx ends. Items in a registry should have their repository in To:
// a blob that several items share is read once for each such repository.
func Check(ctx context.Context, items []Item, opts CheckOptions) (Checked, error) {
	graph := walk(ctx, items)
	if opts.ManifestsOnly {
		graph.blobs = nil
	}
	checked := Checked{Blobs: len(graph.blobs), Bytes: graph.size(), Faults: graph.faults()}
	expect(opts.Progress, checked.Bytes)
	var mu sync.Mutex
	err := graph.eachBlob(ctx, func(ctx context.Context, b *blob) error {
		meter := newMeter(opts.Progress)
		defer meter.reach(b.desc.Size)
		// A registry may keep a copy of the blob for each repository, so it is read once in each.
		verifiedIn := map[string]bool{}
		for _, holder := range b.holders {
			content, err := meter.open(ctx, holder.Store, b.desc)
			if err == nil {
				if !opts.PresenceOnly && !verifiedIn[holder.To.Name()] {
					err, _ = pump(io.Discard, content)
					verifiedIn[holder.To.Name()] = err == nil
				}
				_ = content.Close()
			}
			if err != nil {
				mu.Lock()
				checked.Faults = append(checked.Faults, Fault{Item: holder.Name, Err: err})
				mu.Unlock()
			}
		}
		return context.Cause(ctx)
	})
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return Checked{}, err
	}
	slices.SortFunc(checked.Faults, func(a, b Fault) int { return cmp.Compare(a.Error(), b.Error()) })
	return checked, nil
}
