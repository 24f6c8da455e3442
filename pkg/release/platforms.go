package release

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ImagePlatforms is [oci.Artifact.Platforms] for the image at an index of the record's list.
func (r *Release) ImagePlatforms(ctx context.Context, index int) ([]ocispec.Platform, error) {
	return r.imagePart(index).Platforms(ctx)
}
