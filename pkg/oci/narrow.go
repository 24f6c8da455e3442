package oci

import (
	"context"
	"encoding/json"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// attestedImage is the annotation by which BuildKit ties an attestation to an
// image of the same index. An attestation's own platform is unknown/unknown.
const attestedImage = "vnd.docker.reference.digest"

// Narrow removes the images for other platforms from an index, together with
// their attestations. The result has a new digest, which is the same for the
// same arguments. Narrow returns the artifact unchanged if it is no index, if
// platforms is empty, or if there is nothing to remove.
func Narrow(ctx context.Context, artifact Artifact, platforms []ocispec.Platform) (Artifact, error) {
	if len(platforms) == 0 || !isIndexType(artifact.Descriptor.MediaType) {
		return artifact, nil
	}
	data, err := ReadAll(ctx, artifact.Store, artifact.Descriptor)
	if err != nil {
		return Artifact{}, err
	}
	// The index is also decoded as raw JSON, so that fields unknown to ocispec survive.
	var index ocispec.Index
	var fields map[string]json.RawMessage
	var raw struct {
		Manifests []json.RawMessage `json:"manifests"`
	}
	for _, into := range []any{&index, &fields, &raw} {
		if err := json.Unmarshal(data, into); err != nil {
			return Artifact{}, fmt.Errorf("read index %s: %w", artifact.Descriptor.Digest, err)
		}
	}
	keep, err := entriesToKeep(index.Manifests, platforms)
	if err != nil {
		return Artifact{}, err
	}
	if len(keep) == len(index.Manifests) {
		return artifact, nil
	}
	var kept []json.RawMessage
	for _, i := range keep {
		kept = append(kept, raw.Manifests[i])
	}
	fields["manifests"], err = json.Marshal(kept)
	if err != nil {
		return Artifact{}, fmt.Errorf("encode index: %w", err)
	}
	data, err = json.Marshal(fields)
	if err != nil {
		return Artifact{}, fmt.Errorf("encode index: %w", err)
	}
	return withRoot(Blob{MediaType: artifact.Descriptor.MediaType, Data: data}, artifact.Store), nil
}

// entriesToKeep returns the positions of the index entries that the platforms
// need. An entry that names no platform is kept, since it may run on any.
func entriesToKeep(entries []ocispec.Descriptor, platforms []ocispec.Platform) ([]int, error) {
	built := platformsOf(entries)
	pulled := map[string]bool{}
	for _, node := range platforms {
		for _, platform := range PulledBy(node, built) {
			pulled[PlatformNames(platform)] = true
		}
	}
	wanted := map[string]bool{}
	for _, entry := range entries {
		// An attestation is kept below if its image is.
		if !isAttestation(entry) && (entry.Platform == nil || pulled[PlatformNames(*entry.Platform)]) {
			wanted[entry.Digest.String()] = true
		}
	}
	if len(wanted) == 0 {
		return nil, fmt.Errorf("it has no image for %s, only for %s", PlatformNames(platforms...), PlatformNames(built...))
	}
	var keep []int
	for i, entry := range entries {
		if wanted[entry.Digest.String()] || wanted[entry.Annotations[attestedImage]] {
			keep = append(keep, i)
		}
	}
	return keep, nil
}
