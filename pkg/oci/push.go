package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// Pushed counts what a push wrote. It is zero if everything was in place.
type Pushed struct {
	// Bytes is how much of the blobs this push uploaded.
	Bytes int64
	// Writes counts blobs, mounts and manifests.
	Writes int64
}

// PushOptions adjust [Client.Push]. The zero value works.
type PushOptions struct {
	Progress Progress
	// Repair downloads and hashes all that the registry claims to have, and
	// replaces what is lost or damaged. Without it, only sizes are compared.
	Repair bool
	// ReadOnce says that the blobs come from a stream, so that a request which fails
	// can't be sent again. Push then spends round trips on avoiding such failures.
	ReadOnce bool
	// BeforeManifests, if set, must return nil before any manifest is written.
	// It is called once for each manifest, from many goroutines, while blobs go on uploading.
	BeforeManifests func() error
	// AfterBlobs, if set, is called once every blob is in its repositories.
	// Only manifests and checks are left then, and these may still fail.
	AfterBlobs func()
	// Makers are for the blobs that no item's store has, by their digests.
	Makers map[digest.Digest]Maker
}

// A Maker makes a blob at the moment when it is to be uploaded. It reports which share of that
// work is done, from 0 to 1. The store has the blob until done is called.
type Maker func(ctx context.Context, report func(share float64)) (store Store, done func(), err error)

// Push puts each item of the graph in its To repository, and writes only what
// is missing there. A blob that several repositories need is uploaded once and
// mounted in the others. A manifest is written as soon as all that it names has
// arrived, and its subject too. An item's root manifest goes under To's tag; if To has no tag, Push
// leaves the root for a later [Client.Put].
//
// Push fails if the registry ends up with a blob of the wrong size. It goes on past
// a manifest whose content the registry refuses, so that its error names all of those.
func (c *Client) Push(ctx context.Context, graph *Graph, opts PushOptions) (Pushed, error) {
	for _, item := range graph.items {
		if err := item.To.Validate(); err != nil {
			return Pushed{}, Fault{Item: item.Name, Err: err}
		}
	}
	expect(opts.Progress, graph.size())
	jobs, _ := jobsOf(ctx)
	tasks, ctx := errgroup.WithContext(ctx)
	p := &pusher{
		PushOptions:     opts,
		client:          c.ForWriting(),
		tasks:           tasks,
		blobs:           map[digest.Digest]*blobPush{},
		manifests:       map[Reference]*manifestPush{},
		fallbackUploads: make(chan struct{}, jobs),
	}
	// Planning starts every look-up at once, so that their round trips overlap.
	for _, blob := range graph.blobs {
		p.blobs[blob.desc.Digest] = p.planBlob(ctx, blob)
	}
	manifests := p.planManifests(ctx, graph)
	for _, manifest := range manifests {
		tasks.Go(func() error { return p.pushManifest(ctx, manifest) })
	}
	tasks.Go(func() error { return p.pushBlobs(ctx, graph, uploadOrder(graph, manifests)) })
	err := tasks.Wait()
	if refusals := joinRefusals(manifests); refusals != nil {
		err = errors.Join(refusals, err)
	}
	return Pushed{Bytes: p.bytes.Load(), Writes: p.writes.Load()}, err
}

// pusher is the state of one [Client.Push].
type pusher struct {
	PushOptions
	client *Client
	// tasks holds all that Push waits for. The first error cancels the rest.
	tasks *errgroup.Group
	blobs map[digest.Digest]*blobPush
	// manifests has each manifest that is to be written, by its repository and digest.
	manifests map[Reference]*manifestPush
	// fallbackUploads is a semaphore for the uploads that follow a failed mount.
	fallbackUploads chan struct{}
	bytes, writes   atomic.Int64
}

// lookup returns what a repository has of one manifest or blob.
type lookup func() (presence, error)

// startLookup runs a lookup in the background, and returns one that waits for its result.
func (p *pusher) startLookup(look lookup) lookup {
	result := sync.OnceValues(look)
	p.tasks.Go(func() error {
		_, _ = result() // whoever needs the result reports its error
		return nil
	})
	return result
}

// lookUp finds out whether content has to be written to a repository.
func (p *pusher) lookUp(ctx context.Context, repo repository, desc ocispec.Descriptor) (presence, error) {
	look := repo.stat
	if p.Repair {
		look = repo.readBack
	}
	found, err := look(ctx, desc)
	if IsManifest(desc) && statusOf(err) == http.StatusForbidden {
		return absent, nil // as Artifactory may answer for one that it lacks; a true refusal meets the write too
	}
	if p.Repair && found == damaged && !IsManifest(desc) {
		// Many registries ignore an upload of a blob that they think they have.
		// If this delete is refused, checkWritten reports the damage that stays.
		_, _ = repo.do(repo.request(ctx, http.MethodDelete, repo.contentURL(desc)), http.StatusAccepted)
	}
	return found, err
}

// errDamageStays marks content that is damaged although it was just written.
var errDamageStays = errors.New("keeps its damaged copy")

// checkWritten makes sure that a write took effect. A registry that stores each
// digest once may accept a write and keep the damaged file that it already has,
// even if that file came through another repository.
func (p *pusher) checkWritten(ctx context.Context, repo repository, desc ocispec.Descriptor) error {
	check := repo.stat
	if p.Repair || IsManifest(desc) {
		check = repo.readBack
	}
	found, err := check(ctx, desc)
	if err != nil {
		return fmt.Errorf("check %s in %s after writing it: %w", describe(desc), repo.name, err)
	}
	// A blob that is merely absent needs no error here: a registry may be slow
	// to show it, and refuses the manifest if it is really gone.
	stillLost := found == absent && p.Repair
	if found != damaged && !stillLost {
		return nil
	}
	advice := "delete the file of that digest from the registry's storage, and run this again"
	if !p.Repair {
		advice = "run this again with --repair"
	}
	return fmt.Errorf("%w in %s: %s was written again, but %s %w; %s", ErrCorrupt, repo.name, describe(desc), repo.host, errDamageStays, advice)
}
