package pack

import (
	"context"
	"errors"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// pinnedImage is an image that the release will carry.
type pinnedImage struct {
	*foundImage
	// artifact is the image's top manifest. Its layers are still in the upstream registry.
	artifact oci.Artifact
	// narrowed says that the blueprint's `platforms` took entries out of the image's index.
	narrowed bool
	// lacks lists those of the blueprint's `platforms` that it is not built for.
	lacks []ocispec.Platform
}

func imageRequest(ref oci.Reference) lock.Request {
	return lock.Request{Kind: lock.Image, From: ref.String()}
}

// pinImages asks the registries side by side, and then reports in order. A guess
// that turns out to be no image is skipped, and any other failure is a fault.
func (p *packer) pinImages(ctx context.Context, found []*foundImage) []pinnedImage {
	results := make([]pinnedImage, len(found))
	errs := make([]error, len(found))
	inParallel(found, func(i int) { results[i], errs[i] = p.pinImage(ctx, found[i]) })

	exists := map[oci.Reference]bool{}
	for i, image := range found {
		exists[image.ref] = errs[i] == nil
	}
	var pinned []pinnedImage
	var narrowed []string
	for i, image := range found {
		isRefusedGuess := errors.Is(errs[i], upstream.ErrSkipped) && errors.Is(errs[i], oci.ErrDenied)
		switch err := errs[i]; {
		case isRefusedGuess && image.underImageKey && !exists[image.asWritten]:
			image.reportFault(upstreamError{fmt.Errorf("%w.\nA refusal does not show that there is no such image. "+
				"If the site does not need it, list it under images.ignore", withImageName(image.ref, err))})
		case errors.Is(err, upstream.ErrSkipped):
			skipped := image.forDisplay()
			skipped.Refused = isRefusedGuess
			p.report.Skipped = append(p.report.Skipped, skipped)
		case errors.Is(err, oci.ErrNotFound):
			image.reportFault(fmt.Errorf("%w.\nCorrect the name, or list it under images.ignore if the site gets it another way", withImageName(image.ref, err)))
		case err != nil:
			image.reportFault(withImageName(image.ref, err))
		default:
			pinned = append(pinned, results[i])
			if lacks := results[i].lacks; len(lacks) > 0 {
				p.report.warnInList(missingPlatformHeading, fmt.Sprintf("%s (no %s)", image.forDisplay().Ref, oci.PlatformNames(lacks...)))
			}
			if results[i].narrowed {
				narrowed = append(narrowed, image.forDisplay().Ref.String())
			}
		}
	}
	p.report.noteList("`platforms` changed the digest of these images, so an upstream's signature no longer covers the index", narrowed)
	return pinned
}

func (p *packer) pinImage(ctx context.Context, image *foundImage) (pinnedImage, error) {
	whole, err := p.upstream.Image(ctx, image.ref, image.guess)
	if err != nil {
		return pinnedImage{}, classify(err)
	}
	return p.forPlatforms(ctx, image, whole)
}

// withImageName makes sure that an error says which image it is about.
func withImageName(ref oci.Reference, err error) error {
	if strings.Contains(err.Error(), ref.String()) {
		return err
	}
	return fmt.Errorf("image %s: %w", ref, err)
}
