package pack

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

const missingPlatformHeading = "these images are not built for all of the blueprint's `platforms`; keep their Pods off such nodes"

// forPlatforms takes out of an image what the blueprint's platforms don't need. It fails if
// none of them can run the image, unless that is only a guess.
func (p *packer) forPlatforms(ctx context.Context, image *foundImage, whole oci.Artifact) (pinnedImage, error) {
	pinned := pinnedImage{foundImage: image, artifact: whole}
	wanted := p.blueprint.Platforms
	if len(wanted) == 0 {
		return pinned, nil
	}
	built, err := whole.Platforms(ctx)
	if err != nil {
		return pinned, err
	}
	runsSomewhere := len(built) == 0
	for _, platform := range wanted {
		pulled := oci.PulledBy(platform, built)
		runsSomewhere = runsSomewhere || len(pulled) > 0
		isNative := slices.ContainsFunc(pulled, func(other ocispec.Platform) bool { return oci.SameArchitecture(other, platform) })
		if len(built) > 0 && !isNative {
			pinned.lacks = append(pinned.lacks, platform)
		}
	}
	if !runsSomewhere && !image.guess {
		return pinned, inputError{fmt.Errorf("it has no image for %s, only for %s.\nUse another image, add a platform to `platforms`, or list it under images.ignore",
			oci.PlatformNames(wanted...), oci.PlatformNames(built...))}
	}
	// A Pod that asks for a digest needs the index as it is.
	if runsSomewhere && image.ref.Digest == "" {
		pinned.artifact, err = oci.Narrow(ctx, whole, wanted)
		pinned.narrowed = pinned.artifact.Descriptor.Digest != whole.Descriptor.Digest
	}
	return pinned, err
}
