package sigset

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// ReferrersTag is where a registry without the referrers API lists a subject's referrers.
func ReferrersTag(subject digest.Digest) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()
}

// Tag is where a subject's signatures in the tag format are.
func Tag(subject digest.Digest) string { return ReferrersTag(subject) + ".sig" }

// Manifests hold a subject's signatures as cosign lays them out.
type Manifests struct {
	// Tagged has all the signatures in the tag format, and goes under [Tag]. It is nil if there are none.
	Tagged *oci.Artifact
	// Referrers have one bundle each.
	Referrers []oci.Artifact
}

// Build makes the manifests for signatures of subject. The tagged manifest
// starts with keptLayers, whose blobs must be in the repository already.
func Build(subject ocispec.Descriptor, signatures []Signature, keptLayers []ocispec.Descriptor) (Manifests, error) {
	var manifests Manifests
	var payloads []oci.Blob
	layers := slices.Clone(keptLayers)
	for _, s := range signatures {
		blob := oci.Blob{MediaType: s.layer.MediaType, Data: s.data}
		if !s.IsBundle() {
			payloads = append(payloads, blob)
			layers = append(layers, s.layer)
			continue
		}
		referrer, err := buildReferrer(subject, blob)
		if err != nil {
			return Manifests{}, err
		}
		manifests.Referrers = append(manifests.Referrers, referrer)
	}
	if len(payloads) == 0 {
		return manifests, nil
	}
	tagged, err := BuildTagged(layers, payloads)
	manifests.Tagged = &tagged
	return manifests, err
}

func buildReferrer(subject ocispec.Descriptor, bundle oci.Blob) (oci.Artifact, error) {
	config := oci.Blob{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}
	return oci.Assemble(ocispec.Manifest{
		ArtifactType: sign.BundleMediaType,
		Config:       config.Descriptor(),
		Layers:       []ocispec.Descriptor{bundle.Descriptor()},
		Subject:      &ocispec.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size},
		Annotations: map[string]string{
			sign.BundleContentAnnotation:   sign.BundleContent,
			sign.BundlePredicateAnnotation: sign.PredicateType,
		},
	}, []oci.Blob{config, bundle})
}

// BuildTagged makes the manifest for a ".sig" or ".att" tag. The artifact's
// store holds its config, and those of its layers that are in payloads.
func BuildTagged(layers []ocispec.Descriptor, payloads []oci.Blob) (oci.Artifact, error) {
	// cosign appends to this manifest as to an image, so the config must list the layers.
	image := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range layers {
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, layer.Digest)
	}
	data, err := json.Marshal(image)
	if err != nil {
		return oci.Artifact{}, err
	}
	config := oci.Blob{MediaType: ocispec.MediaTypeImageConfig, Data: data}
	return oci.Assemble(ocispec.Manifest{Config: config.Descriptor(), Layers: layers}, append(payloads, config))
}

// Items lists the manifests for a transfer to a repository. owner names their subject in errors.
func (m Manifests) Items(owner string, repository oci.Reference) []oci.Item {
	var items []oci.Item
	for _, artifact := range m.all() {
		items = append(items, oci.Item{Artifact: artifact, Name: "signature of " + owner, To: repository})
	}
	return items
}

func (m Manifests) all() []oci.Artifact {
	artifacts := slices.Clone(m.Referrers)
	if m.Tagged != nil {
		artifacts = append(artifacts, *m.Tagged)
	}
	return artifacts
}

// Union returns the layers of a tagged manifest, followed by those of more that
// it lacks. Two layers with one digest differ if their annotations do.
func Union(layers, more []ocispec.Descriptor) []ocispec.Descriptor {
	layers = slices.Clone(layers)
	for _, layer := range more {
		isSame := func(other ocispec.Descriptor) bool {
			return other.Digest == layer.Digest && maps.Equal(other.Annotations, layer.Annotations)
		}
		if !slices.ContainsFunc(layers, isSame) {
			layers = append(layers, layer)
		}
	}
	return layers
}

// Upstream is the signatures that a chart brings from its publisher. They have
// the same subject as the release's own, and so share its tag and its referrers.
type Upstream struct {
	// TagLayers are the signatures in the tag format.
	TagLayers []ocispec.Descriptor
	// Referrers are the referrers, and ReferrerLayers are their layers.
	Referrers      []oci.Item
	ReferrerLayers []ocispec.Descriptor
}

// Has reports whether s is one of the upstream's signatures. A release that is
// opened in a registry finds those among its own.
func (u Upstream) Has(s Signature) bool {
	return slices.ContainsFunc(u.TagLayers, s.isLayer) || slices.ContainsFunc(u.ReferrerLayers, s.isLayer)
}
