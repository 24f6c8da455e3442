package ui

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/cluster/doctor"
)

// These keep the first finding on the screen. --verbose and a report have all.
const (
	maxFindings = 8
	maxDetails  = 4
	maxRemarks  = 12
)

const cureWidth = 100

// Diagnosis has the findings, each with its evidence and its cure, and then what else was checked and what was not.
func Diagnosis(report *doctor.Report, whole bool) string {
	var text strings.Builder
	switch count := len(report.Findings); {
	case count == 0 && len(report.Unchecked) > 0:
		text.WriteString("Found no problem in what could be checked.\n")
	case count == 0:
		text.WriteString("Found no problem.\n")
	case count == 1:
		text.WriteString("Found 1 problem.\n")
	default:
		fmt.Fprintf(&text, "Found %d problems. Mend the first and run this again: others may follow from it.\n", count)
	}
	findings, more := firstOf(report.Findings, maxFindings, whole)
	for i, f := range findings {
		fmt.Fprintf(&text, "\n%d. %s\n", i+1, f.Cause)
		writeItems(&text, "     - ", f.Details, maxDetails, whole)
		text.WriteString(wrapAroundCommands("   Cure: ", f.Cure))
	}
	if more > 0 {
		fmt.Fprintf(&text, "\n... and %d more; --verbose shows all\n", more)
	}
	for _, section := range []struct {
		heading string
		items   []string
	}{{"Take note", report.Warnings}, {"Not checked", report.Unchecked}, {"In order", report.Checked}} {
		if len(section.items) > 0 {
			text.WriteString("\n" + section.heading + ":\n")
			writeItems(&text, "  - ", section.items, maxRemarks, whole)
		}
	}
	return text.String()
}

func firstOf[T any](items []T, limit int, whole bool) (shown []T, more int) {
	if whole || len(items) <= limit {
		return items, 0
	}
	return items[:limit], len(items) - limit
}

// writeItems leaves long lines whole, so that a server's message can be searched for.
func writeItems(text *strings.Builder, lead string, items []string, limit int, whole bool) {
	shown, more := firstOf(items, limit, whole)
	indent := strings.Repeat(" ", len(lead))
	for _, item := range shown {
		text.WriteString(lead + strings.ReplaceAll(item, "\n", "\n"+indent) + "\n")
	}
	if more > 0 {
		fmt.Fprintf(text, "%s... and %d more; --verbose shows all\n", indent, more)
	}
}

// wrapAroundCommands is [Wrap], but breaks no line inside backquotes, so that a command can be pasted.
func wrapAroundCommands(lead, text string) string {
	const joiner = "\x00"
	pieces := strings.Split(text, "`")
	for i := 1; i < len(pieces); i += 2 {
		pieces[i] = strings.ReplaceAll(pieces[i], " ", joiner)
	}
	return strings.ReplaceAll(Wrap(lead, strings.Join(pieces, "`"), cureWidth), joiner, " ")
}
