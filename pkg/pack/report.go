package pack

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/shortlist"
)

// Report is what a user should know about a run that succeeded.
type Report struct {
	// Warnings are about what may not work at the site, or may be unsafe. One that
	// is about several objects has its advice and their count on the first line,
	// and then one object a line. Notes only inform.
	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Lists are the notes that are about many things.
	Lists []List `json:"lists,omitempty"`
	// Skipped lists the names that looked like an image and are not carried.
	Skipped []Image `json:"skipped,omitempty"`
}

// List is a note with the things that it is about.
type List struct {
	Heading string   `json:"heading"`
	Items   []string `json:"items"`
	// Detail marks a list that only spells out what a warning has in short.
	Detail bool `json:"detail,omitempty"`
}

// reporter builds a [Report]. It says each thing once, however many clusters have it.
type reporter struct {
	Report
	warnings, notes remarks
}

// remarks groups what was said by its text. Each text has the items that it is about.
type remarks struct {
	order []remark
	items map[remark]map[string]bool
}

type remark struct {
	text string
	// isHeading says that the text introduces a list of its items. Otherwise it is
	// a sentence about each item, or about nothing in particular.
	isHeading bool
}

func (r *remarks) add(said remark, item string) {
	if r.items == nil {
		r.items = map[remark]map[string]bool{}
	}
	if r.items[said] == nil {
		r.order = append(r.order, said)
		r.items[said] = map[string]bool{}
	}
	r.items[said][item] = true
}

// maxRepeats is how often one sentence is told for different items before they become a list.
const maxRepeats = 3

func (r *remarks) texts() []string {
	var texts []string
	for _, said := range r.order {
		var items []string
		for item := range r.items[said] {
			items = append(items, item)
		}
		slices.Sort(items)
		list := "\n  " + strings.Join(items, "\n  ")
		switch {
		case said.isHeading:
			texts = append(texts, fmt.Sprintf("%s (%d):%s", said.text, len(items), list))
		case len(items) > maxRepeats:
			texts = append(texts, fmt.Sprintf("for each of %d objects: %s%s", len(items), said.text, list))
		default:
			for _, item := range items {
				texts = append(texts, strings.TrimPrefix(item+": "+said.text, ": "))
			}
		}
	}
	return texts
}

func (r *reporter) notef(format string, args ...any) {
	r.notes.add(remark{text: fmt.Sprintf(format, args...)}, "")
}

// noteList says nothing if there are no items.
func (r *reporter) noteList(heading string, items []string) {
	if len(items) > 0 {
		r.Lists = append(r.Lists, List{Heading: heading, Items: items})
	}
}

// warnWithDetails adds an object to a warning's list, with the start of its details. The rest go in a [List].
func (r *reporter) warnWithDetails(heading, item string, details []string) {
	short := shortlist.Join(details, 3)
	r.warnInList(heading, item+" ("+short+")")
	if short != strings.Join(details, ", ") {
		r.Lists = append(r.Lists, List{Heading: item, Items: details, Detail: true})
	}
}

// noteAbout and warnAbout say a sentence about one item, as "ITEM: TEXT".
func (r *reporter) noteAbout(item, text string) { r.notes.add(remark{text: text}, item) }
func (r *reporter) warnAbout(item, text string) { r.warnings.add(remark{text: text}, item) }

// warnInList adds an item to the one warning that has this heading.
func (r *reporter) warnInList(heading, item string) {
	r.warnings.add(remark{text: heading, isHeading: true}, item)
}

const upgradeHeading = "these charts could not be rendered as an upgrade, so the release may lack an image that only an upgrade runs; " +
	"give each the values that it asks for, with `standIns` if they are secret, or list such images under images.include"

// addRemarksOf takes over what the renderer said about each Flux object.
func (r *reporter) addRemarksOf(result *render.Result) {
	for n := range result.All() {
		for _, text := range n.Warnings {
			r.warnAbout(result.Secrets().Hide(n.Chain()), result.Redact(text))
		}
		if n.UpgradeErr != nil {
			cause := strings.Join(strings.Fields(result.Redact(n.UpgradeErr.Error())), " ")
			r.warnInList(upgradeHeading, fmt.Sprintf("%s: %.200s", result.Secrets().Hide(n.Chain()), cause))
		}
		for _, text := range n.Notes {
			r.noteAbout(result.Secrets().Hide(n.Chain()), result.Redact(text))
		}
	}
}

func (r *reporter) finish() Report {
	return Report{
		Warnings: slices.Concat(r.Warnings, r.warnings.texts()),
		Notes:    slices.Concat(r.Notes, r.notes.texts()),
		Lists:    r.Lists,
		Skipped:  r.Skipped,
	}
}
