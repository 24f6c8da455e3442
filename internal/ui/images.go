package ui

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/operators"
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

// Skipped is the headline and the list of the guesses that are not carried. The refused
// come first, since they may exist. Masked names have a warning of their own.
func Skipped(images []pack.Image) (headline string, items []string) {
	var refused, absent []string
	for _, image := range images {
		switch {
		case image.Masked:
		case image.Refused:
			refused = append(refused, image.Ref.String()+", refused ("+image.Why[0]+")")
		default:
			absent = append(absent, image.Ref.String()+" ("+image.Why[0]+")")
		}
	}
	headline = "Skipped " + Count(len(refused)+len(absent), "name") + " that looked like an image, and that no registry has"
	if len(refused) > 0 {
		headline += " or shows; if a refused one is an image, log in to its registry"
	}
	return headline + ":", append(refused, absent...)
}

// CustomKinds is a table of custom kinds. With why, each kind's images are listed, and not only counted.
func CustomKinds(kinds []pack.CustomKind, why bool) string {
	if len(kinds) == 0 {
		return ""
	}
	rows := [][]string{{"KIND", "CONTROLLER", "STARTS PODS", "ANSWERED BY", "IMAGES"}}
	for _, kind := range kinds {
		row := []string{kind.Kind + "." + kind.Group, cmp.Or(kind.Controller, "-"), "no", cmp.Or(kind.AnsweredBy, "-"), "-"}
		if kind.StartsPods {
			row[2], row[3], row[4] = "yes", cmp.Or(kind.AnsweredBy, "NOTHING"), strconv.Itoa(len(kind.Images))
		}
		rows = append(rows, row)
		if why && len(kind.Images) > 0 {
			row[4] = kind.Images[0]
			for _, image := range kind.Images[1:] {
				rows = append(rows, []string{"", "", "", "", image})
			}
		}
	}
	return Table(rows)
}

// ImageSettings is the YAML to paste into a blueprint so that it carries some images, and has some rules.
func ImageSettings(images []cluster.RunningImage, rules []operators.Rule) string {
	if len(images)+len(rules) == 0 {
		return ""
	}
	text := "images:\n"
	if len(images) > 0 {
		text += "  include:\n"
	}
	for _, image := range images {
		text += fmt.Sprintf("    - %s # %s\n", image.Ref, image.Address)
	}
	if len(rules) > 0 {
		text += operators.FormatRules(rules)
	}
	return text
}
