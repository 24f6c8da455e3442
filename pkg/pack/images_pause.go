package pack

import (
	"slices"

	"github.com/bundle/bundle/internal/images"
)

// offerPauseImage says how to carry the pause image, unless the release starts no pod or the
// blueprint has decided. It is not added unasked: most nodes have theirs, and the tag is theirs to name.
func (p *packer) offerPauseImage(found resolved) {
	isCarried := slices.ContainsFunc(found.images, func(image pinnedImage) bool { return images.IsPause(image.ref.Repository) })
	if isCarried || len(found.images) == 0 || p.blueprint.AllImages().Ignores(images.ExamplePause) {
		return
	}
	p.report.notef("The release has no pause image, without which no pod starts. If the site's nodes lack theirs, add it to %s, "+
		"under the name that `containerd config dump | grep pause` prints there:\n  images: {include: [%s]}", p.blueprint.File, images.ExamplePause)
}
