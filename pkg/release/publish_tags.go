package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// signatureWrite adds one part's signatures to those in the registry.
type signatureWrite struct {
	part  *part
	merge *sigset.Merge
	// shared are the evidence sets that have the same tags as these signatures.
	shared []*evidenceSet
	// early is the write that [publisher.startSigningRelease] has started, if any.
	early errgroup.Group
}

// startSigningRelease writes a new release's own signatures in the background, which
// takes three round trips. They need no lock: it does not keep out the others who
// sign this release, and all signatures are read again after a prune. Nobody can
// install the release meanwhile, since its manifest is written later. A registry that
// wants a referrer's subject first refuses this write, and writeTags then makes it in that order.
func (p *publisher) startSigningRelease(ctx context.Context) {
	for _, s := range p.signatures {
		if s.part == p.root() && p.version == "" {
			s.early.Go(func() error { return s.merge.Write(ctx) })
		}
	}
}

// planSignatures returns one write for each signed manifest, even if the record lists it twice.
func (p *publisher) planSignatures() []*signatureWrite {
	var writes []*signatureWrite
	planned := map[oci.Reference]bool{}
	for _, part := range p.signedParts() {
		subject := part.ref(p.layout)
		if planned[subject] {
			continue
		}
		planned[subject] = true
		write := &signatureWrite{part: part, merge: part.newMerge(p.client, p.layout, p.keys)}
		write.shared, write.merge.Upstream = upstreamSignatures(p.evidence, subject)
		write.merge.Repair = p.opts.Repair
		writes = append(writes, write)
	}
	return writes
}

// readTags reads what the registry has under each tag that the release wants, signatures and evidence included.
func (p *publisher) readTags(ctx context.Context) error {
	p.tagsReadAt = time.Time{}
	began := time.Now()
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error { return p.readVersion(ctx) })
	for _, t := range p.tags {
		reads.Go(func() error { return t.part.wrap(unlessWithheld(t.read(ctx, p.client))) })
	}
	for _, s := range p.signatures {
		reads.Go(func() error {
			_ = s.early.Wait() // writeSignatures makes up for a failure
			return s.part.wrap(s.merge.Read(ctx))
		})
	}
	for _, s := range p.evidence {
		reads.Go(func() error { return s.first.wrap(unlessWithheld(s.read(ctx, p.client))) })
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	p.tagsReadAt = began
	return nil
}

// hasTagsToWrite is false only if the tags were read, and all is in place.
func (p *publisher) hasTagsToWrite(ctx context.Context) bool {
	if p.tagsReadAt.IsZero() || p.version != p.Digest() {
		return true
	}
	lacksSignature := slices.ContainsFunc(p.signatures, func(s *signatureWrite) bool { return s.merge.HasMissing(ctx) })
	lacksEvidence := slices.ContainsFunc(p.evidence, func(s *evidenceSet) bool { return !s.isComplete() })
	lacksTag := slices.ContainsFunc(p.tags, p.needsWrite)
	return lacksSignature || lacksEvidence || lacksTag
}

func (p *publisher) needsWrite(t *wantedTag) bool {
	return t.isFree() || !t.isInPlace() && p.mayMove(t)
}

func (p *publisher) mayMove(t *wantedTag) bool {
	if t.kind == pulledTag && p.opts.MoveTags {
		return p.opts.MayMove == nil || p.opts.MayMove(t.conflict().Image)
	}
	return t.kind == ownedTag
}

// writeTags writes the signatures, the evidence sets and the tags side by side,
// and then the version's tag. It relies on [publisher.readTags].
func (p *publisher) writeTags(ctx context.Context) error {
	if err := p.checkLayout(ctx); err != nil {
		return err
	}
	writes, writeCtx := errgroup.WithContext(ctx)
	writeRoot := sync.OnceValue(func() error { return p.root().wrap(p.writeTag(writeCtx, p.rootTag)) })
	writes.Go(writeRoot)
	sharedWithSignatures := map[*evidenceSet]bool{}
	for _, s := range p.signatures {
		for _, set := range s.shared {
			sharedWithSignatures[set] = true
		}
		writes.Go(func() error {
			if s.part == p.root() { // a subject goes before its referrers, and the other parts are there already
				if err := writeRoot(); err != nil {
					return err
				}
			}
			return s.part.wrap(p.writeSignatures(writeCtx, s))
		})
	}
	for _, s := range p.evidence {
		if !sharedWithSignatures[s] {
			writes.Go(func() error { return s.first.wrap(p.writeEvidence(writeCtx, s)) })
		}
	}
	// Some registries fail when one manifest is written twice at once, so its tags go one after the other.
	byManifest := map[oci.Reference][]*wantedTag{}
	for _, t := range p.tags {
		if t == p.rootTag {
			continue
		}
		manifest := withDigest(t.ref, t.part.Descriptor.Digest)
		byManifest[manifest] = append(byManifest[manifest], t)
	}
	for _, tags := range byManifest {
		writes.Go(func() error {
			for _, t := range tags {
				if err := p.writeTag(writeCtx, t); err != nil {
					return t.part.wrap(err)
				}
			}
			return nil
		})
	}
	// One more look at the version costs no time here, and notices a writer that takes no lock.
	writes.Go(func() error { return p.readVersion(writeCtx) })
	if err := writes.Wait(); err != nil || p.version == p.Digest() {
		return err
	}
	if err := p.put(ctx, p.layout.Release(p.record.Version), p.root().Artifact); err != nil {
		return p.root().wrap(err)
	}
	p.version = p.Digest()
	return nil
}

// checkLayout fails if the blueprint's first import, with the other layout, has overtaken this one.
func (p *publisher) checkLayout(ctx context.Context) error {
	if p.markerTag.isFree() || p.markerTag.isInPlace() {
		return nil
	}
	found, err := FindLayout(ctx, p.client, p.layout.Prefix, p.layout.Name)
	if err != nil || found.Flat == p.layout.Flat {
		return err
	}
	return fmt.Errorf("another import has given %s a different layout meanwhile; run this command again, without --flat", p.layout.Name)
}

func (p *publisher) writeSignatures(ctx context.Context, s *signatureWrite) error {
	if s.early.Wait() != nil { // it may have stopped halfway
		if err := s.merge.Read(ctx); err != nil {
			return err
		}
	}
	if err := s.merge.Write(ctx); err != nil {
		return err
	}
	// The merge has added the upstream's signatures too, unless it had nothing of its own to write.
	for _, set := range s.shared {
		if set.isComplete() {
			continue
		}
		if err := set.read(ctx, p.client); err != nil {
			return err
		}
		if err := p.writeEvidence(ctx, set); err != nil {
			return err
		}
	}
	return nil
}

func (p *publisher) writeEvidence(ctx context.Context, s *evidenceSet) error {
	if s.isComplete() {
		return nil
	}
	err := s.write(ctx, p.client, oci.PushOptions{Repair: p.opts.Repair})
	if errors.Is(err, oci.ErrImmutable) {
		s.immutable = true
		return nil
	}
	if err == nil {
		p.changed.Store(true)
	}
	return err
}

func (p *publisher) writeTag(ctx context.Context, t *wantedTag) error {
	if !p.needsWrite(t) {
		return nil
	}
	err := p.put(ctx, t.ref, t.part.Artifact)
	if errors.Is(err, oci.ErrImmutable) && !p.mayMove(t) { // another writer came first
		return unlessWithheld(t.read(ctx, p.client))
	}
	return err
}

func (p *publisher) put(ctx context.Context, ref oci.Reference, artifact oci.Artifact) error {
	err := p.client.Put(ctx, ref, artifact)
	if err == nil {
		p.changed.Store(true)
	}
	return err
}
