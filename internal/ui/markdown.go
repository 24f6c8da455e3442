package ui

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/cluster/plan"
)

// PlanMarkdown is a plan for a change ticket. All text from a release or
// a cluster is set as code, where it can't become a link, an image or a mention.
func PlanMarkdown(planned *plan.Plan, summary bool) string {
	var text strings.Builder
	fmt.Fprintf(&text, "## Plan for %s\n\n%s\n\n", codeSpan(planTitle(planned)), planCount(planned))
	whole := func(warning string) string { return warning }
	if warnings := planWarnings(planned, summary, whole); len(warnings) > 0 {
		text.WriteString(codeBlock("text", warnings) + "\n")
	}
	text.WriteString("| Kustomization | Create | Update | Delete | State |\n| --- | ---: | ---: | ---: | --- |\n")
	for _, row := range planRows(planned)[1:] {
		// Markdown splits a row at each | before it looks for code, so code is no protection here.
		row[0] = codeSpan(strings.NewReplacer(`\`, `\\`, "|", `\|`).Replace(row[0]))
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	if !summary {
		for _, section := range planSections(planned, "") {
			fmt.Fprintf(&text, "\n### %s\n", codeSpan(section.title))
			if len(section.body) > 0 {
				text.WriteString("\n" + codeBlock("diff", section.body))
			}
		}
	}
	return text.String()
}

// fence is a run of backticks that is longer than any in text.
func fence(text, shortest string) string {
	for strings.Contains(text, shortest) {
		shortest += "`"
	}
	return shortest
}

func codeSpan(text string) string {
	text = strings.ReplaceAll(escape(text), "\n", `\n`)
	ticks := fence(text, "`")
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func codeBlock(language string, body lines) string {
	var text strings.Builder
	for _, one := range body {
		text.WriteString(one.text + "\n")
	}
	ticks := fence(text.String(), "```")
	return ticks + language + "\n" + text.String() + ticks + "\n"
}
