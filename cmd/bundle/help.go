package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
)

const (
	purpose = "bundle packs a Flux repository, with its charts and images, into one signed release, " +
		"carries it across an air gap, and has stock Flux run it from the site's registry."
	firstSteps    = "A first release takes keygen, init and pack, and then import, nodes and apply."
	exitCodesHelp = "0 done, 1 failed, 2 bad usage or input, 3 verification failed, 4 changes found by plan or diff with --exit-code."
)

// terms explain the words of a usage line that no single command defines.
var terms = []struct{ word, meaning string }{
	{"PREFIX", "PREFIX is a place in a registry: oci://HOST/PATH."},
	{"REF", "REF is a release in a registry: oci://HOST/PATH/NAME:VERSION, or oci://HOST/PATH/NAME@DIGEST as `bundle import` prints it."},
	{"BLUEPRINT", "BLUEPRINT is a name that `bundle status` lists."},
}

func helpWidth() int { return min(cmp.Or(ui.Width(os.Stdout), 80), 100) }

func overview(all []command, width int) string {
	var text strings.Builder
	text.WriteString(ui.Wrap("", purpose, width) + "\nUsage: bundle COMMAND [ARGUMENTS] [FLAGS]\n")
	for _, where := range []group{connectedSide, atTheSite, onTheCluster, anywhere} {
		heading := "\n" + string(where) + ":\n"
		for _, cmd := range all {
			if cmd.group == where {
				text.WriteString(heading + ui.Wrap(fmt.Sprintf("  %-12s", cmd.name), cmd.summary, width))
				heading = ""
			}
		}
	}
	text.WriteString("\n" + ui.Wrap("", firstSteps, width))
	text.WriteString(ui.Wrap("Exit codes: ", exitCodesHelp, width))
	text.WriteString(ui.Wrap("", "Run `bundle COMMAND --help` for a command's flags and an example.", width))
	return text.String()
}

func (cmd command) description() string {
	return strings.ToUpper(cmd.summary[:1]) + cmd.summary[1:] + ". " + cmd.about
}

func (cmd command) help(width int) string {
	var text strings.Builder
	text.WriteString("Usage: " + cmd.synopsis() + " [FLAGS]\n\n")
	text.WriteString(ui.Wrap("", cmd.description(), width))
	for _, term := range terms {
		if strings.Contains(cmd.usage, term.word) {
			text.WriteString("\n" + ui.Wrap("", term.meaning, width))
		}
	}
	text.WriteString("\nExample:\n  " + strings.ReplaceAll(cmd.example, "\n", "\n  ") + "\n\nFlags:\n")

	var names, meanings []string
	column := 0
	for _, flag := range cmd.flags {
		if described, ok := flag.(cli.DocGenerationFlag); ok {
			name, meaning := describeFlag(described)
			names = append(names, name)
			meanings = append(meanings, meaning)
			column = max(column, len(name))
		}
	}
	for i, name := range names {
		lead := fmt.Sprintf("  %-*s  ", column, name)
		if len(lead) > width/2 {
			text.WriteString("  " + name + "\n")
			lead = "      "
		}
		text.WriteString(ui.Wrap(lead, meanings[i], width))
	}
	return text.String()
}

// describeFlag gives the two columns of a flag's help. As in package flag, the
// word between backquotes in its usage names its value.
func describeFlag(flag cli.DocGenerationFlag) (name, meaning string) {
	var spellings, notes []string
	for _, spelling := range slices.Backward(flag.Names()) {
		spellings = append(spellings, dashed(spelling))
	}
	name = strings.Join(spellings, ", ")
	meaning = flag.GetUsage()
	parts := strings.SplitN(meaning, "`", 3)
	if len(parts) == 3 && flag.TakesValue() {
		name += " " + parts[1]
		meaning = strings.Join(parts, "")
	}
	if value := flag.GetValue(); !slices.Contains([]string{"", "0", "0s"}, value) {
		notes = append(notes, "default "+value)
	}
	if repeats(flag) {
		notes = append(notes, "repeats")
	}
	for _, variable := range flag.GetEnvVars() {
		notes = append(notes, "$"+variable)
	}
	if len(notes) > 0 {
		meaning += " (" + strings.Join(notes, "; ") + ")"
	}
	return name, meaning
}
