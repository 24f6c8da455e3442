package release

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// ImageNameAnnotation is how containerd names an image that it imports from a layout.
const ImageNameAnnotation = "io.containerd.image.name"

// Contents returns the release as an OCI image layout: the index, whose first
// entry is the release, and the artifacts that the index lists.
func (r *Release) Contents() (ocispec.Index, []oci.Item, error) {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	var items []oci.Item
	listed := map[digest.Digest]bool{}
	for _, p := range r.parts {
		items = append(items, p.item())
		sum := p.Descriptor.Digest
		if listed[sum] {
			continue
		}
		listed[sum] = true

		entry := indexEntry(p.Descriptor, keepTag(sum))
		if p == r.root() {
			entry = indexEntry(p.Descriptor, versionTag(r.record.Version))
		} else if p.image != nil {
			entry.Annotations[ImageNameAnnotation] = p.image.Ref.String()
		}
		index.Manifests = append(index.Manifests, entry)

		signatures, err := sigset.Build(p.Descriptor, p.signatures, nil)
		if err != nil {
			return ocispec.Index{}, nil, err
		}
		items = append(items, signatures.Items(p.name, oci.Reference{})...)
		if signatures.Tagged != nil {
			index.Manifests = append(index.Manifests, indexEntry(signatures.Tagged.Descriptor, sigset.Tag(sum)))
		}
		for _, referrer := range signatures.Referrers {
			referrer.Descriptor.ArtifactType = sign.BundleMediaType
			index.Manifests = append(index.Manifests, referrer.Descriptor)
		}
	}
	return index, items, nil
}

func indexEntry(desc ocispec.Descriptor, tag string) ocispec.Descriptor {
	desc.Annotations = map[string]string{ocispec.AnnotationRefName: tag}
	return desc
}

// ImageLayout is a release as [Release.Contents] gave it, read back and not yet trusted.
type ImageLayout struct {
	// Name says where it is, in errors.
	Name  string
	Index ocispec.Index
	Store oci.Store
	// Damage is what its reader already knows to be wrong with it, if anything.
	Damage error
	Gaps   Gaps
}

// imageLayoutStore is the [artifactStore] of an archive. It is also the one
// [sigset.Repository] that holds all the parts.
type imageLayoutStore struct {
	layout ImageLayout

	mu sync.Mutex
	// bundlesOf lists the index's bundles by their subject. It is filled on first use.
	bundlesOf map[digest.Digest][]ocispec.Descriptor
}

func (s *imageLayoutStore) String() string                             { return s.layout.Name }
func (s *imageLayoutStore) checkIdentity(Record) error                 { return nil }
func (s *imageLayoutStore) repository(*part, Layout) sigset.Repository { return s }
func (s *imageLayoutStore) Store() oci.Store                           { return oci.Required(s.layout.Store) }

func (s *imageLayoutStore) find(context.Context) (oci.Artifact, Layout, error) {
	if len(s.layout.Index.Manifests) == 0 {
		return oci.Artifact{}, Layout{}, fmt.Errorf("%s: %w: its index is empty", s, ErrInvalid)
	}
	entry := s.layout.Index.Manifests[0]
	if err := entry.Digest.Validate(); err != nil {
		return oci.Artifact{}, Layout{}, fmt.Errorf("%s: %w: its index starts with no digest: %w", s, oci.ErrCorrupt, err)
	}
	desc := ocispec.Descriptor{MediaType: entry.MediaType, Digest: entry.Digest, Size: entry.Size}
	return oci.Artifact{Descriptor: desc, Store: s.Store()}, Layout{}, nil
}

func (s *imageLayoutStore) Resolve(_ context.Context, tag string) (oci.Artifact, error) {
	for _, entry := range s.layout.Index.Manifests {
		if entry.Annotations[ocispec.AnnotationRefName] == tag {
			return oci.Artifact{Descriptor: entry, Store: s.Store()}, nil
		}
	}
	return oci.Artifact{}, oci.ErrNotFound
}

func (s *imageLayoutStore) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bundlesOf == nil {
		s.bundlesOf = s.groupBundles(ctx)
	}
	return slices.Clone(s.bundlesOf[subject]), nil
}

// groupBundles reads each bundle's manifest to learn its subject. One that can't be
// read is listed under the release itself, so that its damage is reported once.
func (s *imageLayoutStore) groupBundles(ctx context.Context) map[digest.Digest][]ocispec.Descriptor {
	entries := s.layout.Index.Manifests
	bundlesOf := map[digest.Digest][]ocispec.Descriptor{}
	// A manifest is read once however often it is listed, or a small index could ask for hours of hashing.
	subjectOf := map[digest.Digest]digest.Digest{}
	for _, entry := range entries {
		if entry.ArtifactType != sign.BundleMediaType {
			continue
		}
		subject, known := subjectOf[entry.Digest]
		if !known {
			subject = entries[0].Digest
			manifest, err := oci.Artifact{Descriptor: entry, Store: s.layout.Store}.ReadManifest(ctx)
			if err == nil && manifest.Subject != nil {
				subject = manifest.Subject.Digest
			}
			subjectOf[entry.Digest] = subject
		}
		bundlesOf[subject] = append(bundlesOf[subject], entry)
	}
	return bundlesOf
}
