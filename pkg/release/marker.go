package release

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// A marker is an empty artifact at PREFIX/bundles:<name>. It lists a blueprint, so that
// no command needs the registry's catalog, and it says whether the layout is flat.
const (
	// format1MarkerType is the artifact type of the markers that format 1 wrote, and that GitLab refuses.
	format1MarkerType = "application/vnd.bundle.marker.v1"
	// layoutAnnotation is "flat" on the marker of a flat layout.
	layoutAnnotation = "bundle/layout"
	flatLayout       = "flat"
)

// FindLayout asks a registry which layout a blueprint has. For a blueprint that
// is not there yet, the answer is the nested one.
func FindLayout(ctx context.Context, client *oci.Client, prefix oci.Prefix, name string) (Layout, error) {
	layout, _, err := findLayout(ctx, client, prefix, name)
	return layout, err
}

// findLayout also returns the digest of the blueprint's marker, or "" if it has none.
func findLayout(ctx context.Context, client *oci.Client, prefix oci.Prefix, name string) (layout Layout, marker digest.Digest, err error) {
	layout = Layout{Prefix: prefix, Name: name}
	artifact, err := client.Resolve(ctx, layout.marker())
	// A marker that is damaged, in a repair, or withheld because it is unsigned, can still be told by its digest.
	if damaged := oci.DamagedDigest(err); damaged != "" {
		return layout.withMarker(damaged, func(desc ocispec.Descriptor) (bool, error) { return desc.Digest == damaged, nil })
	}
	if errors.Is(err, oci.ErrWithheld) {
		return layout.withMarker("", func(desc ocispec.Descriptor) (bool, error) { return client.HasManifest(ctx, layout.marker(), desc) })
	}
	// A login may be allowed to read the release's repositories, and not the marker.
	if errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrDenied) {
		return layout, "", nil
	}
	var manifest ocispec.Manifest
	if err == nil {
		manifest, err = artifact.ReadManifest(ctx)
	}
	if err != nil {
		return layout, "", fmt.Errorf("find the layout of %s: %w", name, err)
	}
	layout.Flat = manifest.Annotations[layoutAnnotation] == flatLayout
	return layout, artifact.Descriptor.Digest, nil
}

// withMarker tries each marker that the blueprint can have. It returns the first that
// matches, with its layout, or else the nested layout and the digest otherwise.
func (l Layout) withMarker(otherwise digest.Digest, matches func(ocispec.Descriptor) (bool, error)) (Layout, digest.Digest, error) {
	for _, flat := range []bool{false, true} {
		candidate := Layout{Prefix: l.Prefix, Name: l.Name, Flat: flat}
		for _, newMarker := range []func() (oci.Artifact, error){candidate.newMarker, candidate.newFormat1Marker} {
			marker, err := newMarker()
			if err != nil {
				return l, "", err
			}
			found, err := matches(marker.Descriptor)
			if found || err != nil {
				return candidate, marker.Descriptor.Digest, err
			}
		}
	}
	return l, otherwise, nil
}

// markerLike makes the marker in the form that the registry has already, so that a repair writes the same one again.
func (l Layout) markerLike(existing digest.Digest) (oci.Artifact, error) {
	marker, err := l.newFormat1Marker()
	if err != nil || marker.Descriptor.Digest == existing {
		return marker, err
	}
	return l.newMarker()
}

// newMarker uses Flux's media type, which every registry that takes a release takes too.
func (l Layout) newMarker() (oci.Artifact, error) {
	empty := oci.Blob{MediaType: ConfigMediaType, Data: []byte("{}")}
	return oci.NewArtifact(empty, []oci.Blob{empty}, l.markerAnnotations())
}

func (l Layout) newFormat1Marker() (oci.Artifact, error) {
	empty := oci.Blob{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}
	return oci.Assemble(ocispec.Manifest{
		ArtifactType: format1MarkerType,
		Config:       empty.Descriptor(),
		Layers:       []ocispec.Descriptor{empty.Descriptor()},
		Annotations:  l.markerAnnotations(),
	}, []oci.Blob{empty})
}

func (l Layout) markerAnnotations() map[string]string {
	annotations := map[string]string{ocispec.AnnotationTitle: l.Name}
	if l.Flat {
		annotations[layoutAnnotation] = flatLayout
	}
	return annotations
}
