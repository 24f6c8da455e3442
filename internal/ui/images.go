package ui

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/pack"
)

// Images lists images, a line each. With why, the places that name an image follow it.
func Images(images []pack.Image, why bool) string {
	var text strings.Builder
	for _, image := range images {
		text.WriteString(image.Ref.String())
		if why && image.Guess {
			text.WriteString(" (guess)")
		}
		if why {
			text.WriteString("\n  " + strings.Join(image.Why, "\n  "))
		}
		text.WriteString("\n")
	}
	return text.String()
}

// Includes is the YAML to paste into a blueprint so that it carries these images.
func Includes(images []cluster.RunningImage) string {
	if len(images) == 0 {
		return ""
	}
	text := "images:\n  include:\n"
	for _, image := range images {
		text += fmt.Sprintf("    - %s # %s\n", image.Ref, image.Address)
	}
	return text
}
