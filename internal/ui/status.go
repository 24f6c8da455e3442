package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/cluster/status"
)

// maxMessageCell is the width at which a message is cut in the table of [Status].
const maxMessageCell = 60

// Status is a table of a blueprint's Flux objects, indented as a tree. Where a
// failure's message is too long for the table, it follows in full.
func Status(s *status.Status) string {
	rows := [][]string{{"OBJECT", "STATE", "REVISION", "MESSAGE"}}
	indents := map[string]string{}
	var details strings.Builder
	for _, o := range s.Objects {
		if o.Parent != "" {
			indents[o.Address] = indents[o.Parent] + "  "
		}
		state := readiness(o.Ready)
		if o.Suspended {
			state += ", suspended"
		}
		message := oneLine(o.Message)
		if runes := []rune(message); len(runes) > maxMessageCell {
			message = string(runes[:maxMessageCell-1]) + "…"
			if !o.Ready {
				fmt.Fprintf(&details, "\n%s:\n  %s\n", o.Address, strings.ReplaceAll(strings.TrimSpace(o.Message), "\n", "\n  "))
			}
		}
		rows = append(rows, []string{indents[o.Address] + o.Address, state, cmp.Or(oneLine(o.Revision), "-"), message})
	}
	details.WriteString(podFindings(s.Pods))
	head := fmt.Sprintf("%s %s (%s)\n", s.Name, s.Version, s.Digest)
	if s.Version == "" {
		head = s.Name + " has no release in the cluster yet\n"
	}
	if s.Channel != "" {
		head += "It follows the channel " + s.Channel + "\n"
	}
	for _, patch := range s.Patches {
		head += "Unsigned site patch: " + patch + "\n"
	}
	return head + "\n" + Table(rows) + details.String()
}

// Statuses has a row for each blueprint. It is empty if there are none.
func Statuses(all []*status.Status) string {
	if len(all) == 0 {
		return ""
	}
	rows := [][]string{{"BLUEPRINT", "VERSION", "STATE", "DIGEST", "CHANNEL", "UNSIGNED PATCHES"}}
	for _, s := range all {
		rows = append(rows, []string{
			s.Name, cmp.Or(s.Version, "-"), readiness(s.Ready), cmp.Or(oneLine(s.Digest.String()), "-"),
			cmp.Or(s.Channel, "-"), cmp.Or(strings.Join(s.Patches, ", "), "-"),
		})
	}
	return Table(rows)
}

func readiness(ready bool) string {
	if ready {
		return "Ready"
	}
	return "Not ready"
}

// podFindings has a paragraph for each workload and problem, however many replicas have it.
func podFindings(findings []pods.Finding) string {
	var text strings.Builder
	for _, alike := range pods.Group(findings) {
		fmt.Fprintf(&text, "\n%s\n", strings.ReplaceAll(alike[0].String(), "\n", "\n  "))
		if len(alike) > 1 {
			fmt.Fprintf(&text, "  The same goes for %s of %s.\n", Count(len(alike)-1, "more Pod"), alike[0].Owner.Workload)
		}
	}
	return text.String()
}

// History is a table of applies.
func History(attempts []cluster.Attempt) string {
	if len(attempts) == 0 {
		return "`bundle apply` has not been run for it on this cluster.\n"
	}
	rows := [][]string{{"TIME", "USER", "VERSION", "OUTCOME", "DIGEST", "KEY", "UNSIGNED PATCHES"}}
	for _, a := range attempts {
		outcome := a.Outcome
		if a.Rollback {
			outcome += " (rollback)"
		}
		rows = append(rows, []string{
			a.Time.Format(time.RFC3339), a.User, a.Version, outcome, oneLine(a.Digest.String()),
			oneLine(strings.Join(a.Keys, ", ")), cmp.Or(strings.Join(a.Patches, ", "), "-"),
		})
	}
	return Table(rows)
}
