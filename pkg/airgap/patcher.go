package airgap

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"
	"syscall"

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
	cache    *patchCache
	scratch  string
	memory   *semaphore.Weighted
	progress oci.Progress
}

// addPatches puts patches in place of the changed layers, where that gains. The cache must stay open while they are read.
func (c *contents) addPatches(ctx context.Context, cache *patchCache, opts PatchOptions) error {
	if opts.Done != nil {
		defer opts.Done()
	}
	var total int64
	for _, pair := range c.pairs {
		if pair.hopeless() == "" {
			total += pair.target.Size
		}
	}
	p := &patcher{cache: cache, memory: semaphore.NewWeighted(patchMemory), progress: oci.FixedTotal(opts.Progress, total)}
	if total > 0 {
		p.scratch = outfile.ScratchFolder(opts.CacheDir)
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
			if made.Reason != "" {
				c.delta.Whole[pair.target.Digest] = made.Reason
				return nil
			}
			c.delta.Patches[pair.target.Digest] = made.Patch
			substitutes[pair.target.Digest] = oci.Substitute{Descriptor: made.Patch.Blob, Store: made}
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
func (p *patcher) patch(ctx context.Context, pair pair) (cachedPatch, error) {
	if reason := pair.hopeless(); reason != "" {
		return cachedPatch{Reason: reason}, nil
	}
	report := oci.Shares(p.progress, pair.target.Size)
	defer report(1)
	if cached, found := p.cache.read(ctx, pair); found {
		return cached, nil
	}
	scratch := &patch.Scratch{Dir: p.scratch}
	defer scratch.Remove()
	made, err := p.makePatch(ctx, pair, scratch, report)
	_, isAboutLayer := errors.AsType[layerError](err)
	switch {
	case ctx.Err() != nil:
		return made, context.Cause(ctx)
	case isDiskFull(err):
		return cachedPatch{Reason: release.NoScratch}, nil
	case isAboutLayer:
		return made, err
	case err != nil:
		return cachedPatch{Reason: release.PatchFailed}, nil
	}
	return made, nil
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// layerError is a failure to read the new layer.
type layerError struct{ error }

func (e layerError) Unwrap() error { return e.error }

func (p *patcher) makePatch(ctx context.Context, pair pair, scratch *patch.Scratch, report func(float64)) (cachedPatch, error) {
	if free := outfile.FreeSpace(p.scratch); free >= 0 && free < pair.base.Size+pair.target.Size {
		return cachedPatch{Reason: release.NoScratch}, nil
	}
	base, err := fetchBase(ctx, scratch, pair)
	if base == nil {
		return cachedPatch{Reason: release.BaseNotFound}, err
	}
	target, err := scratch.Fetch(ctx, pair.part.Store, pair.target)
	if err != nil {
		return cachedPatch{}, layerError{err}
	}

	memory := patch.Memory(base, target)
	if err := p.memory.Acquire(ctx, memory); err != nil {
		return cachedPatch{}, err
	}
	defer p.memory.Release(memory)
	opts := patch.Options{ScratchDir: p.scratch, Progress: func(share float64) { report(makeShare * share) }}
	content, err := scratch.Fill(func(file io.Writer) error { return patch.Make(ctx, file, base, target, opts) })
	switch {
	case errors.Is(err, patch.ErrUnsupported):
		return p.cache.writeReason(pair, release.Unsupported), nil
	case err != nil:
		return cachedPatch{}, err
	case content.Size() > pair.target.Size/10*9:
		return p.cache.writeReason(pair, release.NoGain), nil
	}
	opts.Progress = func(share float64) { report(makeShare + (1-makeShare)*share) }
	if err := patch.Apply(ctx, io.Discard, base, content, pair.target, opts); err != nil {
		return cachedPatch{}, err
	}
	return p.cache.write(pair, content)
}

// fetchBase returns nil if no store has the base. Its error is that of the scratch disk.
func fetchBase(ctx context.Context, scratch *patch.Scratch, pair pair) (*io.SectionReader, error) {
	for _, store := range pair.baseStores {
		base, err := scratch.Fetch(ctx, store, pair.base)
		if err == nil || isDiskFull(err) {
			return base, err
		}
	}
	return nil, nil
}
