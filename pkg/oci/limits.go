package oci

import (
	"context"
	"encoding/json"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/jsonlimit"
)

// manifestLimits allow more descriptors than fit in maxManifestSize. They only
// stop lists of empty entries, which would take gigabytes to decode.
var manifestLimits = jsonlimit.Limits{Values: 300_000, ListEntries: 50_000}

// checkManifestLimits must pass before a manifest is decoded.
func checkManifestLimits(data []byte) error {
	if len(data) > maxManifestSize {
		return corruptError(fmt.Sprintf("the manifest is larger than the limit of %d MiB", maxManifestSize>>20))
	}
	if err := manifestLimits.Check(data); err != nil {
		return corruptError(fmt.Sprintf("the manifest is past its limits: it has %v", err))
	}
	return nil
}

// ReadManifest reads, verifies and decodes the artifact's root manifest.
func (a Artifact) ReadManifest(ctx context.Context) (ocispec.Manifest, error) {
	var manifest ocispec.Manifest
	// The media type sets ReadAll's limit, and an archive's index may claim any type.
	if !IsManifest(a.Descriptor) {
		return manifest, fmt.Errorf("%w: %.100q is not a manifest's type", ErrCorrupt, a.Descriptor.MediaType)
	}
	data, err := ReadAll(ctx, a.Store, a.Descriptor)
	if err != nil {
		return manifest, err
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return manifest, fmt.Errorf("%s: %w: %w", describe(a.Descriptor), ErrCorrupt, err)
	}
	return manifest, nil
}
