package oci

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
)

// CheckOptions adjust [Check]. The zero value reads every byte.
type CheckOptions struct {
	// PresenceOnly opens each blob, and reads none of its bytes.
	PresenceOnly bool
	// ManifestsOnly does not look at blobs at all.
	ManifestsOnly bool
	Progress      Progress
}

// Checked is the result of [Check].
type Checked struct {
	// Blobs and Bytes count what was checked, each blob once.
	Blobs  int
	Bytes  int64
	Faults []Fault
}

// Check reads all the content of the items, and reports every fault that it
// finds. It fails only when ctx ends.
//
// Items in a registry should have their repository in To. A registry may keep
// a copy of a blob for each repository, so Check reads it once in each.
func Check(ctx context.Context, items []Item, opts CheckOptions) (Checked, error) {
	graph := walk(ctx, items)
	if opts.ManifestsOnly {
		graph.blobs = nil
	}
	checked := Checked{Blobs: len(graph.blobs), Bytes: graph.size(), Faults: graph.walkFaults()}
	expect(opts.Progress, checked.Bytes)
	progress := map[digest.Digest]*blobProgress{}
	for _, blob := range graph.blobs {
		progress[blob.desc.Digest] = newBlobProgress(opts.Progress)
	}
	graph.splitByRepository()
	var mu sync.Mutex
	err := graph.eachBlob(ctx, func(ctx context.Context, blob *graphBlob) error {
		faults := checkCopies(ctx, blob, progress[blob.desc.Digest], opts)
		mu.Lock()
		defer mu.Unlock()
		checked.Faults = append(checked.Faults, faults...)
		return context.Cause(ctx)
	})
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return Checked{}, err
	}
	slices.SortFunc(checked.Faults, func(a, b Fault) int { return cmp.Compare(a.Error(), b.Error()) })
	return checked, nil
}

// checkCopies returns a fault for each item whose copy of the blob is missing or damaged.
// The items are all in one repository, so one sound reading is enough.
func checkCopies(ctx context.Context, blob *graphBlob, progress *blobProgress, opts CheckOptions) []Fault {
	defer progress.reach(blob.desc.Size)
	var faults []Fault
	isVerified := false
	for _, item := range blob.items {
		content, err := progress.open(ctx, item.Store, blob.desc)
		if err == nil {
			if !opts.PresenceOnly && !isVerified {
				err, _ = copyBuffered(io.Discard, content)
				isVerified = err == nil
			}
			_ = content.Close()
		}
		if err != nil {
			faults = append(faults, Fault{Item: item.Name, Err: err})
		}
	}
	return faults
}
