package ui

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/bundle/bundle/internal/cluster/plan"
)

const (
	added   colour = "\x1b[32m"
	removed colour = "\x1b[31m"
	changed colour = "\x1b[33m"
	bold    colour = "\x1b[1m"
)

var marks = map[plan.Action]line{plan.Create: {added, "+"}, plan.Update: {changed, "~"}, plan.Delete: {removed, "-"}}

// line is one line of a plan. Line breaks in it are escaped, so that text from a
// release or a cluster can't pass for a line that this program wrote.
type line struct {
	shade colour
	text  string
}

type lines []line

func (l *lines) addf(shade colour, format string, args ...any) {
	*l = append(*l, line{shade, strings.ReplaceAll(escape(fmt.Sprintf(format, args...)), "\n", `\n`)})
}

// addLabelled adds messages, each after the label, and with its further lines indented.
func (l *lines) addLabelled(shade colour, label string, messages ...string) {
	for _, message := range messages {
		lead := label
		for text := range strings.Lines(message) {
			l.addf(shade, "%s%s", lead, strings.TrimSuffix(text, "\n"))
			lead = strings.Repeat(" ", len(label))
		}
	}
}

// Plan prints a plan as a diff, or as a line for each Kustomization.
func (p *Printer) Plan(planned *plan.Plan, summary bool) error {
	if p.JSON {
		return p.Result(planned, "")
	}
	var l lines
	l.addf(bold, "%s", planTitle(planned))
	l.addf("", "")
	if summary {
		l.addLabelled("", "", Table(planRows(planned)))
		l.addf("", "")
	} else {
		for _, section := range planSections(planned, "    ") {
			l.addSection(section)
		}
	}
	if closing := planWarnings(planned, summary, p.shorten); len(closing) > 0 {
		l = append(append(l, closing...), line{})
	}
	l.addf(bold, "%s", planCount(planned))
	return p.printLines(l)
}

func (l *lines) addSection(one section) {
	l.addf(bold, "%s", one.title)
	*l = append(append(*l, one.body...), line{})
}

func (p *Printer) printLines(l lines) error {
	coloured := Width(p.stdout) > 0 && os.Getenv("NO_COLOR") == "" && cmp.Or(os.Getenv("TERM"), "dumb") != "dumb"
	var text strings.Builder
	for _, one := range l {
		if coloured && one.shade != "" {
			one.text = string(one.shade) + one.text + string(reset)
		}
		text.WriteString(one.text + "\n")
	}
	return p.print(text.String())
}

func planTitle(planned *plan.Plan) string {
	if planned.Installed == "" || planned.Installed == planned.Version {
		return planned.Name + " " + planned.Version
	}
	return fmt.Sprintf("%s %s → %s", planned.Name, planned.Installed, planned.Version)
}

func changeCounts(planned *plan.Plan) string {
	return fmt.Sprintf("%d to create, %d to update, %d to delete", planned.Count(plan.Create), planned.Count(plan.Update), planned.Count(plan.Delete))
}

func planCount(planned *plan.Plan) string {
	text := changeCounts(planned) + "."
	if !planned.HasChanges() {
		text = "No changes."
	}
	notComparable := 0
	for _, k := range planned.Kustomizations {
		notComparable += len(k.NotComparable)
	}
	if notComparable > 0 {
		text += " " + Count(notComparable, "object") + " could not be compared."
	}
	if failed := len(planned.Failed()); failed > 0 {
		text += " " + Count(failed, "Kustomization") + " failed."
	}
	return text
}

func stateOf(k plan.KustomizationPlan) string {
	switch {
	case k.Error != "":
		return "failed"
	case k.Dropped:
		return "dropped"
	case k.Suspended:
		return "suspended"
	case k.New:
		return "new"
	}
	return ""
}

const directTitle = "Top-level objects"

func planRows(planned *plan.Plan) [][]string {
	rows := [][]string{{"KUSTOMIZATION", "CREATE", "UPDATE", "DELETE", "STATE"}}
	add := func(name string, k plan.KustomizationPlan) {
		rows = append(rows, []string{name, fmt.Sprint(k.Count(plan.Create)), fmt.Sprint(k.Count(plan.Update)), fmt.Sprint(k.Count(plan.Delete)), stateOf(k)})
	}
	for _, k := range planned.Kustomizations {
		add(k.Namespace+"/"+k.Name, k)
	}
	if len(planned.Direct) > 0 {
		add("("+strings.ToLower(directTitle)+")", plan.KustomizationPlan{Changes: planned.Direct})
	}
	return rows
}

type section struct {
	title string
	body  lines
}

// planSections leaves out the Kustomizations of which there is nothing to say.
func planSections(planned *plan.Plan, indent string) (sections []section) {
	if len(planned.Direct) > 0 {
		sections = append(sections, section{directTitle, changeLines(planned.Direct, indent)})
	}
	for _, k := range planned.Kustomizations {
		title, body := "Kustomization "+k.Namespace+"/"+k.Name, changeLines(k.Changes, indent)
		for _, hook := range k.Hooks {
			body.addf(cyan, "  hook: %s (%s) runs at %s", hook.Address, hook.HelmRelease, strings.Join(hook.Events, ", "))
		}
		body.addLabelled("", "  not comparable: ", k.NotComparable...)
		body.addLabelled("", "  note: ", k.Notes...)
		body.addLabelled(red, "  error: ", k.Error)
		if state := stateOf(k); state != "" {
			sections = append(sections, section{title + " (" + state + ")", body})
		} else if len(body) > 0 {
			sections = append(sections, section{title, body})
		}
	}
	return sections
}

func changeLines(changes []plan.Change, indent string) (l lines) {
	for _, change := range changes {
		text := change.Address
		if change.HelmRelease != "" {
			text += " (" + change.HelmRelease + ")"
		}
		if change.Note != "" {
			text += ": " + change.Note
		}
		l.addf(marks[change.Action].shade, "%s %s", marks[change.Action].text, text)
		for text := range strings.Lines(change.Diff) {
			l.addf(map[byte]colour{'+': added, '-': removed}[text[0]], "%s%s", indent, strings.TrimSuffix(text, "\n"))
		}
	}
	return l
}

// planWarnings gathers the warnings at the end, where a long diff can't bury them.
// Each warning goes through shorten.
func planWarnings(planned *plan.Plan, withErrors bool, shorten func(string) string) (l lines) {
	l.addLabelled("", "note: ", planned.Notes...)
	for _, claim := range planned.Adopted {
		l.addLabelled("", "adopts: ", claim.String())
	}
	l.addLabelled("", "pinned image: ", Each(planned.PinnedImages, "%s")...)
	l.addLabelled(yellow, "unsigned site patch: ", planned.UnsignedPatches...)
	for _, k := range planned.Kustomizations {
		for _, warning := range k.Warnings {
			l.addLabelled(yellow, "warning: ", shorten(k.Name+": "+warning))
		}
	}
	for _, warning := range planned.Warnings {
		l.addLabelled(yellow, "warning: ", shorten(warning))
	}
	l.addLabelled(yellow, "missing image: ", planned.MissingImages...)
	for _, k := range planned.Kustomizations {
		if withErrors && k.Error != "" {
			l.addLabelled(red, "error: ", k.Name+": "+k.Error)
		}
	}
	return l
}
