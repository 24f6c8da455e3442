package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/pkg/oci"
)

// PublishOptions adjust [Publish]. The zero value changes nothing that the site runs.
type PublishOptions struct {
	// Overwrite replaces other content under the release's version.
	Overwrite bool
	// MoveTags points image tags that have other content at this release's images.
	MoveTags bool
	// MayMove, unless it is nil, limits MoveTags to the tags of the images that it accepts.
	MayMove func(image oci.Reference) bool
	// Flat asks for a flat [Layout]. Later releases of the blueprint get it without asking.
	Flat bool
	// Repair reads all that the registry claims to have, and replaces what is lost or damaged.
	Repair   bool
	Progress oci.Progress
	// CacheDir is where layers are rebuilt from patches. The default is the system's temporary folder.
	CacheDir string
}

// Published is the outcome of [Publish].
type Published struct {
	// Ref has both the version and the digest.
	Ref oci.Reference `json:"ref"`
	// Changed is false if everything was in place, and nothing was written.
	Changed bool `json:"changed"`
	// Uploaded is the size of the blobs that the registry lacked.
	Uploaded int64 `json:"uploaded"`
	// TagConflicts are the image tags that lead to other content, and were left as they are.
	TagConflicts []TagConflict `json:"tagConflicts"`
	// MovedTags are the image tags that led to other content, and that MoveTags has moved.
	MovedTags []TagConflict `json:"movedTags"`
	// PartlySigned names the parts that lack a signature in one of the two formats,
	// because the registry's tags are immutable. Flux finds a trusted one all the same.
	PartlySigned []string `json:"partlySigned,omitempty"`
	// Unlisted names the upstream evidence that was uploaded but that cosign won't
	// find, because an immutable tag holds an earlier list.
	Unlisted []string `json:"unlisted,omitempty"`
}

// Publish puts the release in a registry, under prefix. It writes only what is
// missing, so it also finishes a run that was interrupted. It has two phases:
//
//  1. Upload the content. This may take hours, and holds no lock.
//  2. Under the prefix's lock, write the signatures and tags, and the version's tag last.
//
// The lock is asked for as soon as the blobs have arrived, so that its round trips
// overlap those of the last manifests.
//
// A prune that runs during the first phase may delete content that was found in
// place. The lock's tags show whether one has run, and if so the second phase
// starts by checking the content again.
func Publish(ctx context.Context, r *Release, client *oci.Client, prefix oci.Prefix, opts PublishOptions) (Published, error) {
	p := &publisher{
		Release: r, opts: opts,
		client: client.ForWriting(), locker: newLocker(client, prefix),
		layout: Layout{Prefix: prefix, Name: r.record.Name},
	}
	if opts.Repair {
		p.client = client.ForRepair()
	}
	if err := p.publish(ctx); err != nil {
		return Published{}, markUnverified(p.layout.explainRefusal(ctx, p.client, p.repositories(), err))
	}
	return p.result(), nil
}

// publisher is one run of [Publish].
type publisher struct {
	*Release
	opts   PublishOptions
	client *oci.Client
	locker *registrylock.Locker
	layout Layout
	// foundMarker is the digest of the blueprint's marker at the start, or "".
	foundMarker digest.Digest

	// graph is the content to upload. The next fields are what to write once it is there.
	graph      *oci.Graph
	tags       []*wantedTag
	markerTag  *wantedTag
	rootTag    *wantedTag
	signatures []*signatureWrite
	evidence   []*evidenceSet

	// version is the digest under the version's tag when it was last read, or "".
	version digest.Digest
	// tagsReadAt is when the registry's tags were last read. It is zero if they could not be.
	tagsReadAt time.Time
	// locks is a snapshot from before the content was last checked and the tags were last read.
	locks registrylock.Snapshot
	// awaitUpload waits for what is left of the first phase, and returns its error.
	awaitUpload func() error

	changed  atomic.Bool
	uploaded atomic.Int64
}

const (
	// maxTagAge is how long tags that were read may be relied on. Other programs,
	// such as cosign, change tags without taking the lock.
	maxTagAge = 2 * time.Second
	// maxRounds is how many prunes in a row may make an import check its content again.
	maxRounds = 5
)

func (p *publisher) publish(ctx context.Context) error {
	if err := p.readRegistry(ctx); err != nil {
		return err
	}
	if err := p.plan(ctx); err != nil {
		return err
	}
	uploadErr := p.uploadWhileReadingTags(ctx)
	if uploadErr != nil {
		// A prune may be the cause, and then the upload is worth repeating under the lock.
		if pruned, err := p.prunedMeanwhile(ctx); err != nil || !pruned {
			return uploadErr
		}
	}
	needsLock := uploadErr != nil || p.hasTagsToWrite(ctx)
	for range maxRounds {
		if needsLock {
			if err := p.finishUnderLock(ctx); err != nil {
				return err
			}
		}
		// The version's tag ends this run's lock. Where another import of the same
		// release wrote that tag first, a prune may have started before this run was done.
		pruned, err := p.prunedMeanwhile(ctx)
		if err != nil || !pruned {
			return err
		}
		needsLock = true
	}
	return fmt.Errorf("`bundle prune` kept running on %s, so %s may not be whole; run this command again", p.layout.Prefix, p.id())
}

// readRegistry learns the layout and the state of the lock, and refuses a version that is taken. It writes nothing.
func (p *publisher) readRegistry(ctx context.Context) error {
	var version, locks errgroup.Group
	version.Go(func() error { return p.readVersion(ctx) })
	locks.Go(func() (err error) {
		p.locks, err = p.locker.Read(ctx)
		if errors.Is(err, oci.ErrDenied) { // as some registries answer for a repository that does not exist yet
			return nil
		}
		return err
	})
	found, marker, layoutErr := findLayout(ctx, p.client, p.layout.Prefix, p.layout.Name)
	if err := cmp.Or(version.Wait(), layoutErr, locks.Wait()); err != nil {
		return err
	}
	if marker != "" && p.opts.Flat && !found.Flat {
		return fmt.Errorf("%w %q: it already has %s in the nested layout; leave out --flat, or choose another prefix", oci.ErrInvalidReference, found.Prefix, found.Name)
	}
	p.layout.Flat = p.opts.Flat || found.Flat
	p.foundMarker = marker
	return p.checkNameOfCopy(ctx)
}

// readVersion reads the version's tag, and fails if it has other content that may not be replaced.
func (p *publisher) readVersion(ctx context.Context) error {
	ref := p.layout.Release(p.record.Version)
	current, err := digestHoldingTag(ctx, p.client, ref, p.Digest())
	if err != nil {
		return err
	}
	p.version = current
	isTaken := current != "" && current != p.Digest()
	if isTaken && !p.opts.Overwrite {
		return fmt.Errorf("%s: %w (%.19s, and this is %.19s); give the release a new version, or replace it with --overwrite",
			ref, ErrVersionExists, current, p.Digest())
	}
	return nil
}

// plan reads every manifest of the release, and lists what the registry must end up with.
func (p *publisher) plan(ctx context.Context) error {
	marker, err := p.layout.markerLike(p.foundMarker)
	if err != nil {
		return err
	}
	var items []oci.Item
	for _, part := range p.parts {
		repository := part.repository(p.layout)
		item := oci.Item{Artifact: part.Artifact, Name: part.name, To: repository}
		// An item without a tag has only its blobs uploaded. That holds the release's own manifest back until all else is there.
		if part != p.root() {
			item.To.Tag = keepTag(part.Descriptor.Digest)
		}
		signatures, err := part.signatureItems(repository)
		if err != nil {
			return err
		}
		items = append(append(items, item), signatures...)
	}
	items = append(items, oci.Item{Artifact: marker, Name: p.root().name, To: p.layout.marker().WithTag("")})
	p.graph, err = oci.Walk(ctx, items)
	if err != nil {
		return err
	}
	p.evidence, err = p.evidenceSets(p.layout, p.graph)
	if err != nil {
		return err
	}
	p.signatures = p.planSignatures()
	p.markerTag = &wantedTag{ref: p.layout.marker(), part: &part{Artifact: marker, name: p.root().name}, kind: optionalTag}
	p.rootTag = &wantedTag{ref: p.layout.Release("").WithTag(keepTag(p.Digest())), part: p.root(), kind: ownedTag}
	p.tags = append(p.wantedTags(p.layout), p.rootTag, p.markerTag)
	return nil
}

// uploadWhileReadingTags hides the round trips of reading the tags behind the
// upload. If the reading fails, it is repeated under the lock. Where the lock is
// sure to be needed, it returns once the blobs have arrived, and the upload goes on.
func (p *publisher) uploadWhileReadingTags(ctx context.Context) error {
	isPublished := p.version == p.Digest()
	marked := make(chan struct{})
	outcome := make(chan error, 2)
	events := uploadEvents{afterMarking: sync.OnceFunc(func() { close(marked) })}
	if !isPublished && !p.opts.Repair {
		events.afterBlobs = func() { outcome <- nil }
	}

	var reading, uploading errgroup.Group
	reading.Go(func() error {
		if !isPublished {
			locks, err := p.locker.CheckGoals(ctx, p.locks)
			if err != nil {
				return err
			}
			p.locks = locks
			<-marked // until then the upload's first look-ups need all the connections
		}
		return p.readTags(ctx)
	})
	uploading.Go(func() error {
		defer events.afterMarking()
		err := p.upload(ctx, isPublished, events)
		outcome <- err
		return err
	})
	p.awaitUpload = uploading.Wait
	err := <-outcome
	_ = reading.Wait()
	if err == nil && p.opts.Repair { // which may have mended what the tags lead to
		return p.readTags(ctx)
	}
	return err
}

// uploadEvents let other steps start while [publisher.upload] still runs.
type uploadEvents struct {
	// afterMarking is called when [publisher.markPreexisting] has ended.
	afterMarking func()
	// afterBlobs is [oci.PushOptions.AfterBlobs].
	afterBlobs func()
}

// upload writes the blobs and manifests that the registry lacks, except the release's
// own manifest. Unless the release is published already, it also leaves what a later
// prune must know. That is written beside the blobs, and before the first manifest.
func (p *publisher) upload(ctx context.Context, isPublished bool, events uploadEvents) error {
	located, err := p.locateGaps(ctx)
	if err != nil {
		return err
	}
	rebuilds, err := p.planRebuilds(ctx, located)
	if err != nil {
		return err
	}
	defer rebuilds.close()
	var forPrune errgroup.Group
	if !isPublished {
		forPrune.Go(func() error { return p.writeImportNote(ctx) })
		forPrune.Go(func() error {
			defer events.afterMarking()
			return p.markPreexisting(ctx)
		})
	}
	opts := oci.PushOptions{Progress: p.opts.Progress, Repair: p.opts.Repair, BeforeManifests: forPrune.Wait, AfterBlobs: events.afterBlobs}
	err = p.uploadContent(ctx, located, rebuilds, opts)
	return cmp.Or(err, forPrune.Wait())
}

func (p *publisher) uploadContent(ctx context.Context, located blobLocations, rebuilds *rebuilder, opts oci.PushOptions) error {
	if p.gaps.isStream() {
		if err := p.uploadStream(ctx, located, rebuilds); err != nil {
			return err
		}
	}
	opts.Makers = rebuilds.makers()
	pushed, err := p.client.Push(ctx, p.graph.WithLocations(p.client, located), opts)
	p.count(pushed)
	return err
}

func (p *publisher) count(pushed oci.Pushed) {
	p.uploaded.Add(pushed.Bytes)
	if pushed.Writes > 0 {
		p.changed.Store(true)
	}
}

// repositories lists those that the release is written to. It is empty before the writes are planned.
func (p *publisher) repositories() []oci.Reference {
	if p.graph == nil {
		return nil
	}
	repositories := []oci.Reference{p.layout.marker().WithTag("")}
	for _, part := range p.parts {
		repositories = append(repositories, part.repository(p.layout))
	}
	return repositories
}

// prunedMeanwhile reports whether a prune may have deleted something since the content was last checked.
func (p *publisher) prunedMeanwhile(ctx context.Context) (bool, error) {
	now, err := readLocks(ctx, p.locker)
	return slices.Contains(now.ActiveSince(p.locks), pruneCommand), err
}

// finishUnderLock is the second phase. Whatever another command may have
// changed since the first phase is read again, and then the tags are written.
func (p *publisher) finishUnderLock(ctx context.Context) error {
	request := registrylock.Request{Command: importCommand, Group: lockGroup(p.Release, p.layout)}
	if p.version != p.Digest() {
		request.Goal = p.versionRef()
	}
	// These steps need no lock, and overlap the round trips of taking it.
	var preparing errgroup.Group
	preparing.Go(func() error {
		if time.Since(p.tagsReadAt) > maxTagAge {
			if err := p.readTags(ctx); err != nil {
				return err
			}
		}
		p.startSigningRelease(ctx)
		return nil
	})

	granted := false
	err := p.locker.Do(ctx, request, func(ctx context.Context, locks registrylock.Snapshot) error {
		granted = true
		rereadErr := preparing.Wait()
		others := locks.ActiveSince(p.locks)
		if err := p.completeUpload(ctx, slices.Contains(others, pruneCommand)); err != nil {
			return err
		}
		if rereadErr != nil || len(others) > 0 {
			if err := p.readTags(ctx); err != nil {
				return err
			}
		}
		if err := p.writeTags(ctx); err != nil {
			return err
		}
		p.locks = locks
		return nil
	})
	_ = preparing.Wait()
	for _, s := range p.signatures {
		_ = s.early.Wait()
	}
	if !granted { // then a failed upload tells more than the lock's error
		return cmp.Or(p.awaitUpload(), err)
	}
	return err
}

// completeUpload waits for the first phase to end. After a prune, it uploads what is missing now.
func (p *publisher) completeUpload(ctx context.Context, pruned bool) error {
	err := p.awaitUpload()
	if !pruned {
		return err
	}
	if err := p.upload(ctx, false, uploadEvents{afterMarking: func() {}}); err != nil {
		return fmt.Errorf("%w\n`bundle prune` ran during this upload, and may be the cause; run this command again", err)
	}
	p.awaitUpload = func() error { return nil }
	return nil
}

// versionRef has the version's tag and the release's digest.
func (p *publisher) versionRef() oci.Reference {
	ref := p.layout.Release(p.record.Version)
	ref.Digest = p.Digest()
	return ref
}

func (p *publisher) result() Published {
	result := Published{
		Ref: p.versionRef(), Changed: p.changed.Load(), Uploaded: p.uploaded.Load(),
		TagConflicts: []TagConflict{}, MovedTags: []TagConflict{},
	}
	for _, s := range p.signatures {
		result.Changed = result.Changed || s.merge.Changed()
		if s.merge.IsPartial() {
			result.PartlySigned = append(result.PartlySigned, s.part.name)
		}
	}
	for _, s := range p.evidence {
		if s.immutable && !slices.Contains(result.Unlisted, s.first.name) {
			result.Unlisted = append(result.Unlisted, s.first.name)
		}
	}
	for _, t := range p.tags {
		hadOtherContent := t.current != "" && !t.isInPlace()
		switch {
		case t.kind != pulledTag || !hadOtherContent:
		case p.mayMove(t):
			result.MovedTags = append(result.MovedTags, t.conflict())
		default:
			result.TagConflicts = append(result.TagConflicts, t.conflict())
		}
	}
	return result
}
