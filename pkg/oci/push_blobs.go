package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// blobPush is the work of getting one blob into every repository that needs it.
type blobPush struct {
	*graphBlob
	targets  []blobTarget
	progress *blobProgress
	// origin is the repository that had the blob first. It is set before done is closed.
	origin repository
	// done is closed once every target has the blob.
	done chan struct{}
}

type blobTarget struct {
	repo   repository
	lookUp lookup
}

func (p *pusher) planBlob(ctx context.Context, blob *graphBlob) *blobPush {
	plan := &blobPush{graphBlob: blob, progress: newBlobProgress(p.Progress), done: make(chan struct{})}
	if blob.located {
		plan.progress = newBlobProgress(nil)
	}
	planned := map[string]bool{}
	for _, item := range blob.items {
		if planned[item.To.Name()] {
			continue
		}
		planned[item.To.Name()] = true
		repo := p.client.repository(item.To)
		look := func() (presence, error) { return p.lookUp(ctx, repo, blob.desc) }
		// A repair's lookup downloads the whole blob, so it waits for a worker.
		if !p.Repair {
			look = p.startLookup(look)
		}
		plan.targets = append(plan.targets, blobTarget{repo: repo, lookUp: look})
	}
	return plan
}

// uploadOrder puts the blobs of each manifest together, so that the manifest can follow
// them soon: a registry may collect blobs that no manifest names. The manifests that have
// only small blobs go first, since they keep no worker for long, and then those with the
// largest blobs. Last come the blobs whose manifest the caller writes after the push.
func uploadOrder(graph *Graph, manifests []*manifestPush) []*graphBlob {
	largest := map[*manifestPush]int64{}
	for _, manifest := range manifests {
		for _, desc := range manifest.blobs {
			largest[manifest] = max(largest[manifest], desc.Size)
		}
		if largest[manifest] < largeBlobSize {
			largest[manifest] = math.MaxInt64
		}
	}
	inOrder := slices.SortedStableFunc(slices.Values(manifests), func(a, b *manifestPush) int { return cmp.Compare(largest[b], largest[a]) })
	// earliness is higher for an earlier manifest, and zero for a blob that none names.
	earliness := map[digest.Digest]int{}
	for i, manifest := range slices.Backward(inOrder) {
		for _, desc := range manifest.blobs {
			earliness[desc.Digest] = len(inOrder) - i
		}
	}
	return slices.SortedStableFunc(slices.Values(graph.blobs), func(a, b *graphBlob) int {
		return cmp.Compare(earliness[b.desc.Digest], earliness[a.desc.Digest])
	})
}

// pushBlobs uploads each blob that no repository has. Mounts and checks run as
// tasks of their own, so that the worker is free for its next upload.
func (p *pusher) pushBlobs(ctx context.Context, graph *Graph, order []*graphBlob) error {
	err := runBlobJobs(ctx, func(workerCtx context.Context, next *graphBlob) error {
		blob := p.blobs[next.desc.Digest]
		having, lacking, err := blob.sortTargets()
		if err != nil {
			return blob.fault(err)
		}
		if len(having) == 0 {
			first := lacking[0]
			if err := p.upload(workerCtx, blob, first, nil); err != nil {
				return blob.fault(err)
			}
			check := func() error { return blob.fault(p.checkWritten(ctx, first, blob.desc)) }
			if !p.Repair {
				p.tasks.Go(check)
			} else if err := check(); err != nil { // it downloads the blob, so it keeps the worker
				return err
			}
			having = []repository{first}
			lacking = lacking[1:]
		}
		blob.progress.reach(blob.desc.Size)
		blob.origin = having[0]
		p.startMounts(ctx, blob, lacking)
		return nil
	}, order)
	if err != nil || p.AfterBlobs == nil {
		return err
	}
	if err := p.awaitBlobs(ctx, graph.Blobs()); err != nil {
		return err
	}
	p.AfterBlobs()
	return nil
}

// awaitBlobs returns once the blobs are in all the repositories that need them.
func (p *pusher) awaitBlobs(ctx context.Context, blobs []ocispec.Descriptor) error {
	for _, desc := range blobs {
		select {
		case <-p.blobs[desc.Digest].done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// errCollected marks a blob that the registry had, and that came from a stream or was left out of a delta.
var errCollected = errors.New("the registry has removed it before its manifest came, and it can't be read again; " +
	"import a whole archive from a file, which sends each manifest right after its blobs")

// restoreBlobs is a [restoreFunc] for blobs that this push has got into the repository before.
func (p *pusher) restoreBlobs(ctx context.Context, repo repository, blobs []ocispec.Descriptor) (bool, error) {
	var restored atomic.Bool
	var restores errgroup.Group
	for _, desc := range blobs {
		restores.Go(func() error {
			found, err := repo.stat(ctx, desc)
			if err != nil || found != absent {
				return err
			}
			restored.Store(true)
			return p.mountOrUpload(ctx, p.blobs[desc.Digest], repo)
		})
	}
	err := restores.Wait()
	return restored.Load(), err
}

// sortTargets waits for the lookups. A repository with a damaged copy lacks the blob.
func (b *blobPush) sortTargets() (having, lacking []repository, err error) {
	for _, target := range b.targets {
		found, err := target.lookUp()
		if err != nil {
			return nil, nil, fmt.Errorf("look for %s in %s: %w", describe(b.desc), target.repo.name, err)
		}
		if found == present {
			having = append(having, target.repo)
		} else {
			lacking = append(lacking, target.repo)
		}
	}
	return having, lacking, nil
}

// startMounts gets a blob from its origin into the other repositories, and then closes blob.done.
func (p *pusher) startMounts(ctx context.Context, blob *blobPush, others []repository) {
	var (
		pending sync.WaitGroup
		errs    = make([]error, len(others))
	)
	for i, to := range others {
		pending.Go(func() { errs[i] = p.mountOrUpload(ctx, blob, to) })
	}
	p.tasks.Go(func() error {
		pending.Wait()
		for _, err := range errs {
			if err != nil {
				return blob.fault(err)
			}
		}
		close(blob.done)
		return nil
	})
}

// mountOrUpload returns once the blob is in the repository. The check of what
// arrived runs as a task, beside the writing of the manifests.
func (p *pusher) mountOrUpload(ctx context.Context, blob *blobPush, to repository) error {
	mounted, session := to.mount(ctx, blob.origin, blob.desc.Digest)
	if mounted {
		p.writes.Add(1)
	} else if err := p.fallbackUpload(ctx, blob, to, session); err != nil {
		return err
	}
	p.tasks.Go(func() error {
		err := p.checkWritten(ctx, to, blob.desc)
		if mounted && errors.Is(err, errDamageStays) {
			// The mount led to a damaged copy, which an upload may replace.
			err = p.fallbackUpload(ctx, blob, to, nil)
			if err == nil {
				err = p.checkWritten(ctx, to, blob.desc)
			}
		}
		return blob.fault(err)
	})
	return nil
}

func (p *pusher) fallbackUpload(ctx context.Context, blob *blobPush, to repository, session *url.URL) error {
	p.fallbackUploads <- struct{}{}
	defer func() { <-p.fallbackUploads }()
	return p.upload(ctx, blob, to, session)
}

// upload sends the blob's bytes. session is nil unless a refused mount has opened one.
func (p *pusher) upload(ctx context.Context, blob *blobPush, to repository, session *url.URL) error {
	maker := p.Makers[blob.desc.Digest]
	if maker == nil {
		return p.uploadFrom(ctx, blob.items[0].Store, blob, to, session)
	}
	// A copy within the registry costs less than making the blob again.
	if blob.origin.name != "" && blob.origin.name != to.name {
		if err := p.uploadFrom(ctx, blob.origin, blob, to, session); !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	made, done, err := maker(ctx, blob.progress.shares(blob.desc.Size))
	if err != nil {
		return fmt.Errorf("%s: %w", describe(blob.desc), err)
	}
	defer done()
	return p.uploadFrom(ctx, made, blob, to, session)
}

func (p *pusher) uploadFrom(ctx context.Context, store Store, blob *blobPush, to repository, session *url.URL) error {
	u := &upload{
		repo:     to,
		desc:     blob.desc,
		session:  session,
		readOnce: p.ReadOnce,
		source:   &uploadSource{store: store, desc: blob.desc, progress: blob.progress},
		arrived: func(ctx context.Context) (bool, error) {
			found, err := p.lookUp(ctx, to, blob.desc)
			return found == present, err
		},
	}
	err := u.run(ctx)
	if blob.located && errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%s: %w", describe(blob.desc), errCollected)
	}
	if err != nil {
		return err
	}
	p.bytes.Add(blob.desc.Size - u.resumedAt)
	p.writes.Add(1)
	return nil
}
