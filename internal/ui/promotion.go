package ui

import (
	"fmt"

	"github.com/bundle/bundle/internal/cluster/channel"
)

// Promotion says what a promotion did, and what deserves a look.
func (p *Printer) Promotion(promoted *channel.Promoted) {
	for _, warning := range promoted.Warnings {
		p.Warnf("%s", warning)
	}
	for _, address := range promoted.Held {
		p.Warnf("%s stays in the channel, so that nothing is deleted before its new owner has it; once every cluster runs %s, promote again with --retire", address, promoted.Version)
	}
	for _, moved := range promoted.MovedTags {
		p.Notef("Moved the tag of %s to %.19s.", moved.Image, moved.Want)
	}
	switch text := fmt.Sprintf("%s %s to %s", promoted.Name, promoted.Version, promoted.Channel); {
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
