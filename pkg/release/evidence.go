package release

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// Upstream says where a chart or a source came from. It is zero for what was
// made from the release's own tree, or from several upstreams.
type Upstream struct {
	// URL has no login and no query. A chart's ends in its name, unless it is a Git repository's.
	URL string `json:"url,omitempty"`
	// Revision is a Git commit, or the digest of a manifest or of a chart's archive.
	Revision string `json:"revision,omitempty"`
}

// The endings of cosign's tags, as in "sha256-<hex>.sig".
const (
	SignatureSuffix   = "sig"
	AttestationSuffix = "att"
	SBOMSuffix        = "sbom"
)

// Attachment is an upstream's signature, attestation or SBOM.
//
// The ".sig" and ".att" tags hold sets that anyone may add to. An attachment is
// one member of such a set, as a manifest with that layer alone.
type Attachment struct {
	Manifest
	// Subject is the image or chart, a manifest in its index, or another attachment.
	Subject digest.Digest `json:"subject"`
	// Suffix is that of the tag under which cosign looks for it. A referrer has none.
	Suffix string `json:"suffix,omitempty"`
}

// Check is a check of an upstream's signature that was passed, or waived, when packing.
type Check struct {
	// Subject is "image docker.io/library/redis:8", "chart URL", or a Flux object's address.
	Subject string `json:"subject"`
	// Revision is what was checked: the upstream's digest or commit.
	Revision string `json:"revision,omitempty"`
	// Method is "cosign key", "cosign keyless", "helm provenance", "git commit" or "git tag".
	Method string `json:"method,omitempty"`
	// Signer is a key's fingerprint, or a certificate's subject and issuer.
	Signer string `json:"signer,omitempty"`
	// Waived is the blueprint's reason for not checking.
	Waived string `json:"waived,omitempty"`
}

// Members splits the manifest under a ".sig" or ".att" tag into one artifact for
// each layer. A member's digest depends on its layer alone.
func Members(ctx context.Context, set oci.Artifact) ([]oci.Artifact, error) {
	manifest, err := set.ReadManifest(ctx)
	if err != nil {
		return nil, err
	}
	members := make([]oci.Artifact, len(manifest.Layers))
	for i, layer := range manifest.Layers {
		layer = ocispec.Descriptor{MediaType: layer.MediaType, Digest: layer.Digest, Size: layer.Size, Annotations: layer.Annotations}
		member, err := sigset.BuildTagged([]ocispec.Descriptor{layer}, nil)
		if err != nil {
			return nil, err
		}
		members[i] = member.WithFallback(set.Store)
	}
	return members, nil
}

// memberStore reads an upstream's signature. A registry that serves only what is signed
// withholds the signature's own manifest, so that is made again from the set under tag.
type memberStore struct {
	repository sigset.Repository
	tag        string
}

func (s memberStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	content, err := s.repository.Store().Fetch(ctx, desc)
	if !errors.Is(err, oci.ErrWithheld) {
		return content, err
	}
	set, setErr := s.repository.Resolve(ctx, s.tag)
	if setErr != nil {
		return nil, err
	}
	members, _ := Members(ctx, set) // an unreadable set has no member to give
	for _, member := range members {
		if member.Descriptor.Digest == desc.Digest {
			return member.Store.Fetch(ctx, desc)
		}
	}
	return nil, err
}

func (a Attachment) isReferrer() bool { return a.Suffix == "" }

// tag is where cosign looks for the attachment. For a referrer, it is where a
// registry without the referrers API lists it.
func (a Attachment) tag() string {
	if a.isReferrer() {
		return sigset.ReferrersTag(a.Subject)
	}
	return sigset.ReferrersTag(a.Subject) + "." + a.Suffix
}

// addAttachments appends a part for each attachment of the charts and images,
// whose own parts must be there already. An attachment is kept in its owner's repository.
func (r *Release) addAttachments() {
	type key struct {
		repository oci.Reference
		attachment Attachment
	}
	added := map[key]bool{}
	add := func(owner *part, attachments []Attachment) {
		for _, a := range attachments {
			k := key{repository: owner.repository(Layout{}), attachment: a}
			if added[k] {
				continue
			}
			added[k] = true
			r.parts = append(r.parts, &part{
				Artifact: oci.Artifact{Descriptor: a.Descriptor()}, name: "evidence for " + owner.name,
				repository: owner.repository, attachment: &a,
			})
		}
	}
	for i, chart := range r.record.Charts {
		add(r.chartPart(i), chart.Attachments)
	}
	for i, image := range r.record.Images {
		add(r.imagePart(i), image.Attachments)
	}
}
