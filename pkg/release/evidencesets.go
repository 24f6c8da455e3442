package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// evidenceSet is the attachments that a release adds to one of a subject's sets:
// the layers under its ".sig" or ".att" tag, or its referrers.
//
// Each attachment travels as a part of its own. The set's manifest, through which
// cosign finds them, does not travel: the target may have members of its own, so
// it is made there.
type evidenceSet struct {
	subject oci.Reference
	// first is one of the attachments. It gives the set its name and its store.
	first *part
	// layers are those of all the attachments.
	layers []ocispec.Descriptor
	// referrers are the attachments themselves if the set is one of referrers, and else nil.
	referrers []oci.Item

	// existing is what the registry had in the set when it was last read.
	existing []ocispec.Descriptor
	// withheld says that the set's tag existed then, and that the registry's policy hid its content.
	withheld bool
	// immutable is set once the registry has refused to move the set's tag.
	immutable bool
}

// readEvidenceSets reads the attachments' manifests, and groups them into sets.
func (r *Release) readEvidenceSets(ctx context.Context, layout Layout) ([]*evidenceSet, error) {
	first := slices.IndexFunc(r.parts, func(p *part) bool { return p.attachment != nil })
	if first < 0 {
		return nil, nil
	}
	graph, err := oci.Walk(ctx, r.items()[first:])
	if err != nil {
		return nil, err
	}
	return r.evidenceSets(layout, graph)
}

// evidenceSets groups the attachments, whose manifests must be in the graph. An SBOM has a tag to itself, and is in no set.
func (r *Release) evidenceSets(layout Layout, graph *oci.Graph) ([]*evidenceSet, error) {
	manifests := map[digest.Digest][]byte{}
	for _, manifest := range graph.Manifests() {
		manifests[manifest.Descriptor.Digest] = manifest.Data
	}
	var sets []*evidenceSet
	byTag := map[oci.Reference]*evidenceSet{}
	for _, p := range r.parts {
		if p.attachment == nil || p.attachment.Suffix == SBOMSuffix {
			continue
		}
		var manifest ocispec.Manifest
		if err := json.Unmarshal(manifests[p.Descriptor.Digest], &manifest); err != nil {
			return nil, p.wrap(fmt.Errorf("%w: %w", oci.ErrCorrupt, err))
		}
		tag := p.repository(layout).WithTag(p.attachment.tag())
		set := byTag[tag]
		if set == nil {
			set = &evidenceSet{subject: withDigest(tag, p.attachment.Subject), first: p}
			byTag[tag] = set
			sets = append(sets, set)
		}
		set.layers = append(set.layers, manifest.Layers...)
		if p.attachment.isReferrer() {
			set.referrers = append(set.referrers, oci.Item{Artifact: p.Artifact})
		}
	}
	return sets, nil
}

// verifyEvidenceSets checks that cosign will find each attachment in a registry.
func (r *Release) verifyEvidenceSets(ctx context.Context, client *oci.Client, layout Layout) []oci.Fault {
	sets, err := r.readEvidenceSets(ctx, layout)
	if err != nil && !failsVerification(err) { // damage is reported by the check of the content
		return []oci.Fault{{Item: r.root().name, Err: err}}
	}
	errs := tryAll(sets, func(s *evidenceSet) error {
		if err := s.read(ctx, client); err != nil || s.isComplete() {
			return err
		}
		return verificationError(fmt.Sprintf("%s does not list all of it; import the release again", s.tag()))
	})
	var faults []oci.Fault
	for i, err := range errs {
		if err != nil {
			faults = append(faults, oci.Fault{Item: sets[i].first.name, Err: err})
		}
	}
	return faults
}

func (s *evidenceSet) tag() oci.Reference { return s.subject.WithTag(s.first.attachment.tag()) }
func (s *evidenceSet) isReferrers() bool  { return s.referrers != nil }

// read finds what the registry has in the set. A damaged set counts as empty, so that it is replaced.
func (s *evidenceSet) read(ctx context.Context, client *oci.Client) (err error) {
	s.existing = nil
	if s.isReferrers() {
		var expected []oci.Artifact
		for _, item := range s.referrers {
			expected = append(expected, item.Artifact)
		}
		s.existing, err = client.Referrers(ctx, s.subject, expected...)
		return err
	}
	artifact, err := client.Resolve(ctx, s.tag())
	s.withheld = errors.Is(err, oci.ErrWithheld)
	if err == nil {
		var manifest ocispec.Manifest
		manifest, err = artifact.ReadManifest(ctx)
		s.existing = manifest.Layers
	}
	if errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrCorrupt) {
		return nil
	}
	return err
}

// isComplete reports whether the registry listed all the attachments when the set was last read.
// A set that it withheld counts as complete, since writing it anew would drop others' members.
func (s *evidenceSet) isComplete() bool {
	if s.isReferrers() {
		return len(s.missingReferrers()) == 0
	}
	return s.withheld || len(sigset.Union(s.existing, s.layers)) == len(s.existing)
}

func (s *evidenceSet) missingReferrers() []oci.Item {
	return slices.DeleteFunc(slices.Clone(s.referrers), func(item oci.Item) bool {
		return slices.ContainsFunc(s.existing, func(listed ocispec.Descriptor) bool { return listed.Digest == item.Descriptor.Digest })
	})
}

// write adds the missing attachments to what the registry had when the set was last read.
func (s *evidenceSet) write(ctx context.Context, client *oci.Client, opts oci.PushOptions) error {
	if s.isReferrers() {
		return client.Attach(ctx, s.subject, s.missingReferrers())
	}
	merged, err := sigset.BuildTagged(sigset.Union(s.existing, s.layers), nil)
	if err != nil {
		return err
	}
	// A set of one is the same manifest as that attachment. Any other has a new config blob.
	if merged.Descriptor.Digest != s.first.Descriptor.Digest {
		item := oci.Item{Artifact: merged.WithFallback(s.first.Store), Name: s.first.name, To: s.subject.WithTag("")}
		if err := push(ctx, client, []oci.Item{item}, opts); err != nil {
			return err
		}
	}
	return client.Put(ctx, s.tag(), merged)
}

// upstreamSignatures returns the sets that hold an upstream's signatures of
// subject, and their content. The release's own signatures of a chart go into the same sets.
func upstreamSignatures(sets []*evidenceSet, subject oci.Reference) (shared []*evidenceSet, content sigset.Upstream) {
	for _, s := range sets {
		if s.subject != subject || s.first.attachment.Suffix == AttestationSuffix {
			continue
		}
		shared = append(shared, s)
		if s.isReferrers() {
			content.Referrers = s.referrers
			content.ReferrerLayers = s.layers
		} else {
			content.TagLayers = s.layers
		}
	}
	return shared, content
}
