package pack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// This file looks up the images of two folders, and their evidence. One that can't be had
// is no fault, since a pull request often names an image that is still to be built.

const (
	unpinnedHeading = "these images could not be looked up, so the size of the delta leaves them out"
	unreadHeading   = "these unchanged images could not be looked up, so the size of the delta only estimates their manifests and signatures"
)

// sharedImagesTimeout keeps a registry that is silent, or that throttles, from holding up a change that is not about its images.
const sharedImagesTimeout = 15 * time.Second

// pinsOf has the pins of a lock, with their attachments, as texts to compare.
func pinsOf(locked *lock.Lock) map[lock.Request]string {
	pins := map[lock.Request]string{}
	if locked != nil {
		for _, pin := range locked.Pins {
			pins[pin.Request] = object.Key(pin.Digest, pin.Attachments)
		}
	}
	return pins
}

// splitImages tells the images that the other side has just so from those that may differ.
func (f *folderSide) splitImages(other *folderSide) (shared, differing []*foundImage) {
	inOther := map[oci.Reference]bool{}
	for _, image := range other.images {
		inOther[image.ref] = true
	}
	ownPins, otherPins := pinsOf(f.lock), pinsOf(other.lock)
	hasSamePlatforms := object.Key(f.blueprint.Platforms) == object.Key(other.blueprint.Platforms)
	for _, image := range f.images {
		request := imageRequest(image.ref)
		if inOther[image.ref] && ownPins[request] == otherPins[request] && hasSamePlatforms {
			shared = append(shared, image)
		} else {
			differing = append(differing, image)
		}
	}
	return shared, differing
}

// pinImagesBeyond looks up the images that may differ from the other side's.
func (f *folderSide) pinImagesBeyond(ctx context.Context, other *folderSide) {
	_, differing := f.splitImages(other)
	f.found.images, f.unpinned = f.tryPinning(ctx, differing, unpinnedHeading)
}

// pinImagesSharedWith looks up, for both sides, the images that they have alike. A delta holds their manifests too.
func (f *folderSide) pinImagesSharedWith(ctx context.Context, other *folderSide) {
	ctx, cancel := context.WithTimeout(ctx, sharedImagesTimeout)
	defer cancel()
	shared, _ := f.splitImages(other)
	pinned, failed := f.tryPinning(ctx, shared, unreadHeading)
	f.found.images = append(f.found.images, pinned...)
	other.found.images = append(other.found.images, pinned...)
	f.side.unlisted += int64(len(failed)) * unreadImageAllowance
}

// tryPinning is [packer.pinImages], with a warning under heading in place of faults.
func (f *folderSide) tryPinning(ctx context.Context, images []*foundImage, heading string) (pinned []pinnedImage, failed []*foundImage) {
	results := make([]pinnedImage, len(images))
	errs := make([]error, len(images))
	inParallel(images, func(i int) { results[i], errs[i] = f.pinImage(ctx, images[i]) })
	for i, image := range images {
		switch err := errs[i]; {
		case err == nil:
			pinned = append(pinned, results[i])
		case errors.Is(err, upstream.ErrSkipped):
		case image.fromSecret: // the error would spell out its name
			failed = append(failed, image)
			f.report.warnInList(heading, image.maskedRef.String())
		default:
			failed = append(failed, image)
			f.report.warnInList(heading, withImageName(image.ref, err).Error())
		}
	}
	return pinned, failed
}

// loadEvidence adds the evidence of the side's images and charts to its artifacts, and returns those subjects.
func (f *folderSide) loadEvidence(ctx context.Context) []*subject {
	subjects := slices.DeleteFunc(f.subjectsOf(f.found), func(s *subject) bool { return s.carried.Store == nil })
	checkSubjects(ctx, subjects)
	for _, s := range subjects {
		if s.err != nil {
			cause := f.hideSecrets(fmt.Sprint(s.err), f.found)
			f.report.warnInList("some upstream evidence could not be read, so the size of the delta leaves it out", cause)
		}
		f.side.addAttachmentsOf(s)
	}
	return subjects
}

// shareEvidence gives the other side the evidence of what both have alike.
func (f *folderSide) shareEvidence(subjects []*subject, other *folderSide) {
	ownPins, otherPins := pinsOf(f.lock), pinsOf(other.lock)
	for _, s := range subjects {
		_, isInBoth := other.side.artifacts[s.carried.Descriptor.Digest]
		if isInBoth && ownPins[s.request] == otherPins[s.request] {
			other.side.addAttachmentsOf(s)
		}
	}
}

func (s *Side) addAttachmentsOf(subject *subject) {
	for _, attached := range subject.attachments {
		s.artifacts[attached.Digest] = attached.content
	}
}
