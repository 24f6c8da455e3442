package ui

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/cluster/destroy"
	"github.com/bundle/bundle/internal/cluster/plan"
)

// DestroyPlan lists what a destroy would delete, and what it would leave.
func DestroyPlan(d *destroy.Result) string {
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
	for _, k := range d.Kustomizations {
		text.WriteString(deletions(fmt.Sprintf("Kustomization/%s/%s:", k.Namespace, k.Name), k.Changes))
	}
	if len(d.Direct) > 0 {
		text.WriteString(deletions("The blueprint's own objects:", d.Direct))
	}
	text.WriteString(leftBehind("It will leave", d.LeftBehind))
	for _, warning := range d.Warnings {
		text.WriteString("warning: " + warning + "\n")
	}
	if count := d.Count(plan.Delete); count > 0 {
		fmt.Fprintf(&text, "%s to delete.\n", Count(count, "object"))
	}
	return text.String()
}

func deletions(heading string, changes []plan.Change) string {
	if len(changes) == 0 {
		return heading + "\n  none of its objects\n"
	}
	var text strings.Builder
	text.WriteString(heading + "\n")
	for _, change := range changes {
		text.WriteString("  - " + change.Address)
		if change.HelmRelease != "" {
			text.WriteString(" (in " + change.HelmRelease + ")")
		}
		text.WriteString("\n")
	}
	return text.String()
}

// Destroyed is the result of a destroy that began to delete, whether or not it finished.
func Destroyed(d *destroy.Result, finished bool) string {
	text := leftBehind("It left", d.LeftBehind)
	for _, address := range d.Skipped {
		text += address + " is still running, as it has `destroy: false`.\n"
	}
	if finished {
		text += fmt.Sprintf("Destroyed %s of %s.", Count(len(d.Kustomizations), "Kustomization"), d.Name)
	}
	return text
}
