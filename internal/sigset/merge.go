package sigset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// maxWrites is how often [Merge.Write] writes and reads back before it gives up.
const maxWrites = 5

// Merge adds signatures of one subject to those that a registry has. Call
// [Merge.Read], and then [Merge.Write].
//
// The ".sig" tag, and the list of referrers in a registry without the referrers
// API, are each read, extended and written back. Two writers can therefore undo
// each other. So each writer also leaves its signatures under backup tags,
// "sha256-<hex>.sig-<12 hex>". After writing, it reads all the backup tags and
// restores what is missing. Whoever writes last sees the backups of all who have finished.
type Merge struct {
	Client *oci.Client
	// Repository holds the subject.
	Repository oci.Reference
	Subject    ocispec.Descriptor
	// Signatures are those to add. Their blobs must be in the repository.
	Signatures []Signature
	// Keys are the trusted keys. No signature is added where the same key has one in that format.
	Keys sign.PublicKeys
	// Upstream's signatures go into the same writes, since an immutable tag takes no second one.
	Upstream Upstream
	// Repair is passed on to [oci.PushOptions].
	Repair bool

	existing Existing
	// attached are the referrers that [Merge.Write] has just written. [Merge.Read] forgets them.
	attached []oci.Artifact
	// tagRefusal and bundleRefusal are set once an immutable tag has kept that format from being extended.
	tagRefusal, bundleRefusal error
	changed                   atomic.Bool
}

// Read finds the signatures that the registry has.
func (m *Merge) Read(ctx context.Context) error {
	m.attached = nil
	return m.find(ctx)
}

func (m *Merge) find(ctx context.Context) error {
	own, err := Build(m.Subject, m.Signatures, nil)
	if err != nil {
		return err
	}
	repository := withKnownReferrers{
		registryRepository: registryRepository{client: m.Client, ref: m.Repository.WithTag("")},
		expected:           slices.Concat(own.Referrers, m.attached),
		written:            m.attached,
	}
	m.existing, err = Find(ctx, repository, m.Subject.Digest, m.Signatures)
	return err
}

// HasMissing reports whether [Merge.Write] has anything to write.
func (m *Merge) HasMissing(ctx context.Context) bool { return len(m.missing(ctx, m.Signatures)) > 0 }

// Changed reports whether [Merge.Write] has added a signature.
func (m *Merge) Changed() bool { return m.changed.Load() }

// IsPartial reports whether an immutable tag has kept a signature out, in one of the formats.
func (m *Merge) IsPartial() bool { return m.tagRefusal != nil || m.bundleRefusal != nil }

// Write adds the missing signatures, and reads them back.
func (m *Merge) Write(ctx context.Context) error {
	own, err := Build(m.Subject, m.Signatures, nil)
	if err != nil {
		return err
	}
	backups := finder{repository: InRegistry(m.Client, m.Repository), subject: m.Subject.Digest, known: m.Signatures}
	for range maxWrites {
		missing := m.missing(ctx, slices.Concat(m.Signatures, backups.Signatures))
		if len(missing) == 0 {
			return m.checkRefusals(ctx)
		}
		if err := m.add(ctx, missing, own); err != nil {
			return err
		}
		var reads errgroup.Group
		reads.Go(func() error { return m.find(ctx) })
		reads.Go(func() error { return m.readBackups(ctx, &backups, own) })
		if err := reads.Wait(); err != nil {
			return err
		}
	}
	return errors.New("the registry does not list the signatures that were just written; run the command again")
}

// missing returns those of the wanted signatures that the registry lacks, and may still take.
func (m *Merge) missing(ctx context.Context, wanted []Signature) []Signature {
	var missing []Signature
	for _, s := range wanted {
		refusal := m.tagRefusal
		if s.IsBundle() {
			refusal = m.bundleRefusal
		}
		if refusal != nil || m.Upstream.Has(s) {
			continue
		}
		if !slices.ContainsFunc(missing, s.equal) && !m.hasEquivalent(ctx, s) {
			missing = append(missing, s)
		}
	}
	return missing
}

// hasEquivalent reports whether the registry has s, or a signature in the same format by the same key.
func (m *Merge) hasEquivalent(ctx context.Context, s Signature) bool {
	if slices.ContainsFunc(m.existing.Signatures, s.equal) {
		return true
	}
	for _, other := range m.existing.Signatures {
		madeBoth := func(key sign.PublicKey) bool {
			keys := sign.PublicKeys{key}
			return other.VerifiedBy(ctx, keys, m.Subject.Digest) && s.VerifiedBy(ctx, keys, m.Subject.Digest)
		}
		if other.IsBundle() == s.IsBundle() && slices.ContainsFunc(m.Keys, madeBoth) {
			return true
		}
	}
	return false
}

// checkRefusals fails if an immutable tag has kept out the signature that Flux would need.
func (m *Merge) checkRefusals(ctx context.Context) error {
	refusal := cmp.Or(m.bundleRefusal, m.tagRefusal)
	if refusal == nil || m.existing.FluxVerifies(ctx, m.Keys, m.Subject.Digest) {
		return nil
	}
	return fmt.Errorf("another key has signed it here, and a further signature can't be listed: %w", refusal)
}

// add writes the missing signatures in both formats, side by side, each with its backup tag.
func (m *Merge) add(ctx context.Context, missing []Signature, own Manifests) error {
	merged, err := Build(m.Subject, missing, Union(m.existing.tagLayers, m.Upstream.TagLayers))
	if err != nil {
		return err
	}
	// A tagged manifest with other layers than our own has a new config blob.
	isOwn := merged.Tagged != nil && own.Tagged != nil && merged.Tagged.Descriptor.Digest == own.Tagged.Descriptor.Digest
	if merged.Tagged != nil && !isOwn {
		if err := m.pushBlobs(ctx, merged); err != nil {
			return err
		}
	}
	var writes errgroup.Group
	if merged.Tagged != nil {
		writes.Go(func() error {
			err := m.Client.Put(ctx, m.Repository.WithTag(Tag(m.Subject.Digest)), *merged.Tagged)
			if err == nil && own.Tagged != nil {
				err = m.Client.Put(ctx, m.backupTag(*own.Tagged), *own.Tagged)
			}
			return m.recordWrite(err, &m.tagRefusal)
		})
	}
	if len(merged.Referrers) > 0 {
		var items []oci.Item
		for _, referrer := range merged.Referrers {
			items = append(items, oci.Item{Artifact: referrer, To: m.backupTag(referrer)})
		}
		subject := m.Repository.WithTag("")
		subject.Digest = m.Subject.Digest
		writes.Go(func() error {
			err := m.Client.Attach(ctx, subject, append(items, m.Upstream.Referrers...))
			if err == nil {
				m.attached = append(m.attached, merged.Referrers...)
			}
			return m.recordWrite(err, &m.bundleRefusal)
		})
	}
	return writes.Wait()
}

// recordWrite notes how a write ended. An immutable tag's refusal is stored, and is no failure yet.
func (m *Merge) recordWrite(err error, refusal *error) error {
	if errors.Is(err, oci.ErrImmutable) {
		*refusal = err
		return nil
	}
	if err == nil {
		m.changed.Store(true)
	}
	return err
}

func (m *Merge) pushBlobs(ctx context.Context, manifests Manifests) error {
	graph, err := oci.Walk(ctx, manifests.Items(m.Subject.Digest.String(), m.Repository.WithTag("")))
	if err != nil {
		return err
	}
	_, err = m.Client.Push(ctx, graph, oci.PushOptions{Repair: m.Repair})
	return err
}

func (m *Merge) backupPrefix() string { return Tag(m.Subject.Digest) + "-" }

func (m *Merge) backupTag(manifest oci.Artifact) oci.Reference {
	return m.Repository.WithTag(m.backupPrefix() + manifest.Descriptor.Digest.Encoded()[:12])
}

// readBackups reads the signatures under other writers' backup tags.
func (m *Merge) readBackups(ctx context.Context, backups *finder, own Manifests) error {
	tags, err := m.Client.Tags(ctx, m.Repository)
	if errors.Is(err, oci.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		isOwn := slices.ContainsFunc(own.all(), func(manifest oci.Artifact) bool { return m.backupTag(manifest).Tag == tag })
		return isOwn || !strings.HasPrefix(tag, m.backupPrefix())
	})
	for _, tag := range tags[:min(len(tags), MaxSignatures)] {
		// A registry that serves only what is signed may not count a backup as a signature.
		err := backups.readTag(ctx, tag, sign.TagMediaType, sign.BundleMediaType)
		if err != nil && !errors.Is(err, oci.ErrWithheld) {
			return err
		}
	}
	return nil
}

// withKnownReferrers is a repository whose list of referrers may be too old to show a merge's own.
type withKnownReferrers struct {
	registryRepository
	// expected are the referrers that the merge has written, or that an earlier run of it may have.
	expected []oci.Artifact
	// written are those that it has just written. They are read from memory, which saves a round trip.
	written []oci.Artifact
}

func (r withKnownReferrers) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	r.ref.Digest = subject
	return r.client.Referrers(ctx, r.ref, r.expected...)
}

func (r withKnownReferrers) Store() oci.Store { return r }

func (r withKnownReferrers) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	for _, referrer := range r.written {
		if referrer.Descriptor.Digest == desc.Digest {
			return referrer.Store.Fetch(ctx, desc)
		}
	}
	return r.registryRepository.Store().Fetch(ctx, desc)
}
