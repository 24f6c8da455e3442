package ui

import (
	"fmt"

	"github.com/bundle/bundle/internal/cluster/channel"
)

// Promotion says what a promotion did, and what deserves a look.
func (p *Printer) Promotion(promoted *channel.Promoted) {
	p.PinnedImages(promoted.PinnedImages)
	p.Warnings(promoted.Warnings)
	p.WarnList(fmt.Sprintf("the release drops %s, whose objects may still have to move to a new owner. Once every cluster runs %s, run `bundle promote` again with --retire:",
		Count(len(promoted.Held), "object"), promoted.Version), Each(promoted.Held, "%s stays in the channel, suspended"))
	for _, moved := range promoted.MovedTags {
		p.Notef("Moved the tag of %s to %.19s.", moved.Image, moved.Want)
	}
	text := fmt.Sprintf("%s %s to %s", promoted.Name, promoted.Version, promoted.Channel)
	switch {
	case !promoted.Changed:
		p.Notef("Nothing to do: %s is at %s %s.", promoted.Channel, promoted.Name, promoted.Version)
	case promoted.Previous != "" && promoted.Previous != promoted.Version:
		p.Notef("Promoted %s, in place of %s. Clusters notice within a minute, or at `bundle notify %s`.", text, promoted.Previous, promoted.Name)
	default:
		p.Notef("Promoted %s.", text)
	}
}

// Promoted is the channel's reference, with the promotion's digest.
func Promoted(promoted *channel.Promoted) string { return "oci://" + promoted.Ref.String() }
