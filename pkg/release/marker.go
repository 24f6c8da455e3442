package release

import (
	"context"
	"errors"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// A marker is an empty artifact at PREFIX/bundles:<name>. It lists a blueprint, so that
// no command needs the registry's catalog, and it says whether the layout is flat.
const (
	// markerType is a marker's artifact type.
	markerType = "application/vnd.bundle.marker.v1"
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

// findLayout also reports whether the blueprint has a marker.
func findLayout(ctx context.Context, client *oci.Client, prefix oci.Prefix, name string) (layout Layout, marked bool, err error) {
	layout = Layout{Prefix: prefix, Name: name}
	marker, err := client.Resolve(ctx, layout.marker())
	// In a repair, the digest of a damaged marker still tells which of the two it was.
	if damaged := oci.DamagedDigest(err); damaged != "" {
		flat, err := Layout{Name: name, Flat: true}.newMarker()
		layout.Flat = damaged == flat.Descriptor.Digest
		return layout, true, err
	}
	// A login may be allowed to read the release's repositories, and not the marker.
	if errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrDenied) {
		return layout, false, nil
	}
	var manifest ocispec.Manifest
	if err == nil {
		manifest, err = marker.ReadManifest(ctx)
	}
	if err != nil {
		return layout, false, fmt.Errorf("find the layout of %s: %w", name, err)
	}
	layout.Flat = manifest.Annotations[layoutAnnotation] == flatLayout
	return layout, true, nil
}

func (l Layout) newMarker() (oci.Artifact, error) {
	annotations := map[string]string{ocispec.AnnotationTitle: l.Name}
	if l.Flat {
		annotations[layoutAnnotation] = flatLayout
	}
	empty := oci.Blob{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}
	return oci.Assemble(ocispec.Manifest{
		ArtifactType: markerType,
		Config:       empty.Descriptor(),
		Layers:       []ocispec.Descriptor{empty.Descriptor()},
		Annotations:  annotations,
	}, []oci.Blob{empty})
}
