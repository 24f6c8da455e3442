package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/cluster/destroy"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/cluster/status"
)

// brief shortens digests, and puts text on one line.
func brief(text string) string {
	return strings.Join(strings.Fields(shortDigests(text)), " ")
}

// Steps prints a line for each step in a cluster. What is being waited for stands
// on a line that is redrawn, or off a terminal is said whenever it changes.
func (p *Printer) Steps() (tell func(cluster.Event), stop func()) {
	began, said := time.Now(), map[string]bool{}
	var since time.Time
	return func(event cluster.Event) {
		if event.Step == cluster.Queued {
			if !said[event.Message] {
				said[event.Message] = true
				p.Notef("%-8s %s: %s", event.Step, event.Address, event.Message)
			}
			return
		}
		if event.Step != cluster.Waiting {
			p.Notef("%-8s %s", event.Step, event.Address)
			since = time.Time{}
			return
		}
		text := fmt.Sprintf("%-8s %s: %s", event.Step, event.Address, brief(event.Message))
		if since.IsZero() {
			since = time.Now()
		}
		if p.live {
			line := []rune(escape(fmt.Sprintf("%d/%d %s ", event.Done, event.Total, time.Since(began).Round(time.Second)) + text))
			p.redraw(string(line[:min(len(line), Width(p.stderr)-1)]))
		} else if !said[text] && time.Since(since) > 2*time.Second {
			said[text] = true
			p.Notef("%s", text)
		}
	}, func() { p.redraw("") }
}

// Remarks says what deserves a look after an apply, whether it succeeded or not.
func (p *Printer) Remarks(outcome *apply.Result) {
	for _, warning := range outcome.Warnings {
		p.Warnf("%s", warning)
	}
	for _, address := range outcome.Suspended {
		p.Warnf("%s is suspended: it was not waited for, and runs what it ran before until it is resumed", address)
	}
	for _, patch := range outcome.Patches {
		p.Warnf("the site patch %s is unsigned, and stays until --drop-patch drops it", patch)
	}
}

// Outcome closes an apply that succeeded.
func Outcome(o *apply.Result) string {
	var text strings.Builder
	for _, moved := range o.MovedTags {
		fmt.Fprintf(&text, "Moved the tag of %s to %.19s.\n", moved.Image, moved.Want)
	}
	if len(o.Adopted) > 0 {
		fmt.Fprintf(&text, "Adopted %s.\n", Count(len(o.Adopted), "object"))
	}
	text.WriteString(Leftovers("It left", o.LeftBehind))
	fmt.Fprintf(&text, "%s %s is ready", o.Name, o.Version)
	if o.Previous != "" && o.Previous != o.Version {
		text.WriteString(", in place of " + o.Previous)
	}
	if len(o.Suspended) > 0 {
		text.WriteString(", but for " + Count(len(o.Suspended), "suspended object"))
	}
	return text.String() + "."
}

// Leftovers lists objects under the reason for which they stay.
func Leftovers(lead string, leftovers []cluster.Leftover) string {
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

// Status is a table of the tree. A failure's message, which may be long, follows it.
func Status(s *status.Status) string {
	rows := [][]string{{"OBJECT", "STATE", "REVISION", "MESSAGE"}}
	indents := map[string]string{}
	var details strings.Builder
	for _, o := range s.Objects {
		if o.Parent != "" {
			indents[o.Address] = indents[o.Parent] + "  "
		}
		state, message := "Ready", brief(o.Message)
		if !o.Ready {
			state = "Not ready"
		}
		if o.Suspended {
			state += ", suspended"
		}
		if short := []rune(message); len(short) > 60 {
			if message = string(short[:59]) + "…"; !o.Ready {
				fmt.Fprintf(&details, "\n%s:\n  %s\n", o.Address, strings.ReplaceAll(strings.TrimSpace(o.Message), "\n", "\n  "))
			}
		}
		rows = append(rows, []string{indents[o.Address] + o.Address, state, cmp.Or(brief(o.Revision), "-"), message})
	}
	for _, pod := range s.Pods {
		fmt.Fprintf(&details, "\n%s\n", pod)
	}
	head := fmt.Sprintf("%s %s (%s)\n", s.Name, s.Version, s.Digest)
	if s.Version == "" {
		head = s.Name + " has not arrived yet\n"
	}
	if s.Channel != "" {
		head += "It follows the channel " + s.Channel + "\n"
	}
	for _, patch := range s.Patches {
		head += "Unsigned site patch: " + patch + "\n"
	}
	return head + "\n" + Table(rows) + details.String()
}

// History is a table of applies.
func History(attempts []cluster.Attempt) string {
	if len(attempts) == 0 {
		return "`bundle apply` has not been run for it on this cluster.\n"
	}
	rows := [][]string{{"TIME", "USER", "VERSION", "OUTCOME", "DIGEST", "KEY", "UNSIGNED PATCHES"}}
	for _, a := range attempts {
		rows = append(rows, []string{
			a.Time.Format(time.RFC3339), a.User, a.Version, a.Outcome, brief(a.Digest.String()),
			brief(strings.Join(a.Keys, ", ")), cmp.Or(strings.Join(a.Patches, ", "), "-"),
		})
	}
	return Table(rows)
}

// Doomed lists what a destroy would delete.
func Doomed(d *destroy.Result) string {
	var text strings.Builder
	for _, name := range d.NotDeployed {
		fmt.Fprintf(&text, "%s is not deployed.\n", name)
	}
	for _, address := range d.Skipped {
		fmt.Fprintf(&text, "Skip %s, which has `destroy: false`.\n", address)
	}
	for _, address := range d.RunFirst {
		fmt.Fprintf(&text, "First run %s, and then delete it.\n", address)
	}
	list := func(heading string, changes []plan.Change) {
		if text.WriteString(heading + "\n"); len(changes) == 0 {
			text.WriteString("  none of its objects\n")
		}
		for _, change := range changes {
			if text.WriteString("  - " + change.Address); change.HelmRelease != "" {
				text.WriteString(" (in " + change.HelmRelease + ")")
			}
			text.WriteString("\n")
		}
	}
	for _, k := range d.Kustomizations {
		list(fmt.Sprintf("Kustomization/%s/%s:", k.Namespace, k.Name), k.Changes)
	}
	if len(d.Direct) > 0 {
		list("The blueprint's own objects:", d.Direct)
	}
	text.WriteString(Leftovers("It will leave", d.LeftBehind))
	for _, warning := range d.Warnings {
		text.WriteString("Mind that " + warning + ".\n")
	}
	if count := d.Count(plan.Delete); count > 0 {
		fmt.Fprintf(&text, "%s to delete.\n", Count(count, "object"))
	}
	return text.String()
}

// Destroyed closes a destroy that was begun.
func Destroyed(d *destroy.Result, finished bool) string {
	text := Leftovers("It left", d.LeftBehind)
	for _, address := range d.Skipped {
		text += address + " is still running, as it has `destroy: false`.\n"
	}
	if finished {
		text += fmt.Sprintf("Destroyed %s of %s.", Count(len(d.Kustomizations), "Kustomization"), d.Name)
	}
	return text
}

// Includes is the part of a blueprint that would carry some images.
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
