package ui

import (
	"strings"

	"github.com/bundle/bundle/internal/inspect"
)

var differenceMarks = map[string]string{"create": "+", "update": "~", "delete": "-"}

// Difference lays out what changed between two releases, as text or as Markdown
// in which all text from the releases is set as code, so that it can't be markup.
func Difference(from, to string, difference *inspect.Difference, markdown bool) string {
	text := ""
	for _, section := range []struct {
		heading      string
		changes      []inspect.Change
		withVersions bool
	}{
		{"Kustomizations", difference.Kustomizations, false}, {"Files", difference.Files, false},
		{"Charts", difference.Charts, true}, {"Images", difference.Images, true}, {"Carried files", difference.CarriedFiles, true},
	} {
		switch table := changeTable(section.changes, section.withVersions); {
		case table == "":
		case markdown:
			ticks := fence(table, "```")
			text += "\n### " + section.heading + "\n\n" + ticks + "diff\n" + table + ticks + "\n"
		default:
			text += "\n" + section.heading + "\n" + table
		}
	}
	if text == "" {
		text = "\nNo Kustomization, file, chart or image differs.\n"
	}
	if markdown {
		return "## " + codeSpan(from) + " → " + codeSpan(to) + "\n" + text
	}
	return from + " → " + to + "\n" + text
}

func changeTable(changes []inspect.Change, withVersions bool) string {
	var rows [][]string
	for _, change := range changes {
		row := []string{differenceMarks[change.Action] + " " + change.Name}
		if withVersions {
			row = append(row, shortDigests(strings.Trim(change.From+" → "+change.To, " →")))
		}
		rows = append(rows, row)
	}
	return Table(rows)
}
