package airgap

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// PatchOptions adjust how a delta sends a changed layer as a patch. The zero value does so, and keeps nothing.
type PatchOptions struct {
	Off bool
	// CacheDir is where patches are kept for later runs, and where the work is done.
	CacheDir string
	Progress oci.Progress
	// Done, unless it is nil, is called once all patches are made.
	Done func()
}

const (
	// patchMemory is shared by the layers that are patched at a time.
	patchMemory = 112 << 20
	// makeShare is the part of a layer's time that goes into making its patch. The rest goes into trying it.
	makeShare = 0.65
)

// A patcher makes the patches of one archive.
type patcher struct {
	cache   patchCache
	scratch string
	// keepsLayers says that the disk has room for the layers that get no patch, so that they are not fetched again.
	keepsLayers bool
	memory      *semaphore.Weighted
	progress    oci.Progress
}

// A patchResult has a layer's patch, or the reason why it has none.
type patchResult struct {
	patch  release.Patch
	reason release.Reason
	// content is the patch. With a reason it is the layer, or nil if that is not at hand. It lies in file.
	content *io.SectionReader
	file    io.Closer
}

// addPatches puts patches in place of the changed layers, where that gains.
func (c *contents) addPatches(ctx context.Context, opts PatchOptions) error {
	if opts.Done != nil {
		defer opts.Done()
	}
	var total int64
	for _, pair := range c.pairs {
		if pair.hopeless() == "" {
			total += pair.target.Size
		}
	}
	p := &patcher{
		cache:  patchCache{outfile.Cache{Dir: opts.CacheDir}},
		memory: semaphore.NewWeighted(patchMemory), progress: oci.FixedTotal(opts.Progress, total),
	}
	if total > 0 {
		var unpatchedSize int64
		for _, blob := range c.graph.Blobs() {
			unpatchedSize += blob.Size
		}
		p.scratch = outfile.ScratchFolder(opts.CacheDir)
		p.keepsLayers = outfile.IsAmple(outfile.Room(p.scratch), unpatchedSize)
	}
	var mu sync.Mutex
	substitutes := map[digest.Digest]oci.Substitute{}
	workers, ctx := errgroup.WithContext(ctx)
	// One more than there are cores, so that a download overlaps the work.
	workers.SetLimit(min(runtime.GOMAXPROCS(0), 3) + 1)
	for _, pair := range c.pairs {
		workers.Go(func() error {
			made, err := p.patch(ctx, pair)
			if err != nil {
				return oci.Fault{Item: pair.part.Name, Err: err}
			}
			mu.Lock()
			defer mu.Unlock()
			blob := pair.target
			if made.reason != "" {
				c.delta.Whole[pair.target.Digest] = made.reason
			} else {
				c.delta.Patches[pair.target.Digest] = made.patch
				blob = made.patch.Blob
			}
			if made.content != nil {
				substitutes[pair.target.Digest] = oci.Substitute{Descriptor: blob, Store: patch.Store(made.content)}
				c.files = append(c.files, made.file)
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	c.graph = c.graph.WithSubstitutes(substitutes)
	return nil
}

// hopeless gives the reason for a layer that is not even tried.
func (p pair) hopeless() release.Reason {
	switch {
	case p.base.Digest == "":
		return release.NoBase
	case strings.HasSuffix(p.target.MediaType, "zstd"):
		return release.Zstd
	}
	return ""
}

// patch fails only if the layer itself can't be read. With any other trouble it travels whole.
func (p *patcher) patch(ctx context.Context, pair pair) (patchResult, error) {
	if reason := pair.hopeless(); reason != "" {
		return patchResult{reason: reason}, nil
	}
	report := oci.Shares(p.progress, pair.target.Size)
	defer report(1)
	if cached, found := p.cache.read(pair); found {
		return cached, nil
	}
	if outfile.Room(p.scratch) < pair.base.Size+pair.target.Size {
		return patchResult{reason: release.NoScratch}, nil
	}
	made, err := p.fetchAndPatch(ctx, pair, report)
	switch {
	case ctx.Err() != nil && made.file == nil: // else the caller must get the file, to close it
		return patchResult{}, context.Cause(ctx)
	case outfile.IsDiskFull(err):
		return patchResult{reason: release.NoScratch}, nil
	}
	return made, err
}

func (p *patcher) fetchAndPatch(ctx context.Context, pair pair, report func(float64)) (patchResult, error) {
	scratch := &patch.Scratch{Dir: p.scratch}
	defer scratch.Remove()
	base, err := fetchBase(ctx, scratch, pair)
	if base == nil {
		return patchResult{reason: release.BaseNotFound}, err
	}
	target, err := scratch.Fetch(ctx, pair.part.Store, pair.target)
	if err != nil {
		return patchResult{}, err
	}

	made, err := p.makePatch(ctx, pair, scratch, base, target, report)
	switch {
	case outfile.IsDiskFull(err), ctx.Err() != nil:
		return patchResult{}, err
	case err != nil:
		made = patchResult{reason: release.PatchFailed}
	case made.reason != "":
		p.cache.writeReason(pair, made.reason)
	default:
		p.cache.writePatch(pair, made)
		if cached, found := p.cache.read(pair); found { // so the disk does not hold it twice
			return cached, nil
		}
	}
	if made.reason != "" && p.keepsLayers {
		made.content = target
	}
	if made.content != nil {
		made.file = scratch.Keep(made.content)
	}
	return made, nil
}

// makePatch also applies the patch once, to see that it gives the target.
func (p *patcher) makePatch(ctx context.Context, pair pair, scratch *patch.Scratch, base, target *io.SectionReader, report func(float64)) (patchResult, error) {
	memory := patch.Memory(base, target)
	if err := p.memory.Acquire(ctx, memory); err != nil {
		return patchResult{}, err
	}
	defer p.memory.Release(memory)
	opts := patch.Options{ScratchDir: p.scratch, Progress: func(share float64) { report(makeShare * share) }}
	content, err := scratch.Fill(func(file io.Writer) error { return patch.Make(ctx, file, base, target, opts) })
	switch {
	case errors.Is(err, patch.ErrUnsupported):
		return patchResult{reason: release.Unsupported}, nil
	case err != nil:
		return patchResult{}, err
	case content.Size() > pair.target.Size/10*9:
		return patchResult{reason: release.NoGain}, nil
	}
	opts.Progress = func(share float64) { report(makeShare + (1-makeShare)*share) }
	if err := patch.Apply(ctx, io.Discard, base, content, pair.target, opts); err != nil {
		return patchResult{}, err
	}
	return describePatch(pair, content)
}

// fetchBase returns nil if no store has the base. Its error is that of the scratch disk.
func fetchBase(ctx context.Context, scratch *patch.Scratch, pair pair) (*io.SectionReader, error) {
	for _, store := range pair.baseStores {
		base, err := scratch.Fetch(ctx, store, pair.base)
		if err == nil || outfile.IsDiskFull(err) {
			return base, err
		}
	}
	return nil, nil
}
