package ui

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/pkg/oci"
)

// ApplyWarnings prints what deserves a look after an apply, whether it succeeded or not.
func (p *Printer) ApplyWarnings(result *apply.Result) {
	p.PinnedImages(result.PinnedImages)
	p.Warnings(result.Warnings)
	p.WarnList(fmt.Sprintf("apply did not wait for %s, where the earlier release still runs. To go on, run `flux resume` on each:",
		Count(len(result.Suspended), "object")), Each(result.Suspended, "%s is suspended"))
	p.WarnList(fmt.Sprintf("no signature covers %s. Each stays in effect until you apply with --drop-patch NAME:",
		Count(len(result.Patches), "unsigned site patch")), result.Patches)
}

// PinnedImages says which images have gained their digests.
func (p *Printer) PinnedImages(images []oci.Reference) {
	p.NoteList("These tags have meant more than one build at this site, so pod templates get the signed digest too:", Each(images, "%s"))
}

// Applied is the result of an apply that succeeded.
func Applied(o *apply.Result) string {
	var text strings.Builder
	for _, moved := range o.MovedTags {
		fmt.Fprintf(&text, "Moved the tag of %s to %.19s.\n", moved.Image, moved.Want)
	}
	if len(o.Adopted) > 0 {
		fmt.Fprintf(&text, "Adopted %s.\n", Count(len(o.Adopted), "object"))
	}
	text.WriteString(leftBehind("It left", o.LeftBehind))
	fmt.Fprintf(&text, "%s %s is ready", o.Name, o.Version)
	if o.Previous != "" && o.Previous != o.Version {
		text.WriteString(", in place of " + o.Previous)
	}
	if len(o.Suspended) > 0 {
		text.WriteString(", except for " + Count(len(o.Suspended), "suspended object"))
	}
	return text.String() + "."
}

// leftBehind lists objects that are not deleted, grouped by the reason.
func leftBehind(lead string, leftovers []cluster.Leftover) string {
	var reasons []string
	addresses := map[string]string{}
	for _, leftover := range leftovers {
		if addresses[leftover.Reason] == "" {
			reasons = append(reasons, leftover.Reason)
		}
		addresses[leftover.Reason] += "  " + leftover.Address + "\n"
	}
	var text strings.Builder
	for _, reason := range reasons {
		fmt.Fprintf(&text, "%s behind (%s):\n%s", lead, reason, addresses[reason])
	}
	return text.String()
}
