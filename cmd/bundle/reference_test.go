package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/lab"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md, and add to testdata/api.txt")

// reference is docs/commands.md. Flags that most commands share stand once.
func reference() string {
	shared := withRegistryFlags()
	text := "# Commands\n\n<!-- Generated: go test ./cmd/bundle -run Reference -update -->\n\n" +
		"`DIR` holds `blueprint.yaml`. `PREFIX` is `oci://host/path`. `REF` is `PREFIX/name:version` or `PREFIX/name@digest`.\n" +
		"`FILE` is an archive, or the first of its parts. `BLUEPRINT` is a blueprint's name.\n\n" +
		"A variable that is named beside a flag counts where the flag is not given. For a flag that repeats, it holds one value a line.\n" +
		"`$BUNDLE_CACHE` names [the cache's folder](rendering.md#fetching).\n\n" +
		"Flags go before or after arguments. Results go to stdout, and `--json` makes them JSON; all else goes to stderr.\n" +
		"A warning takes ten lines at most, and `--verbose` prints it whole.\n" +
		"Exit codes: " + exitCodesHelp + "\n\n## Registry flags\n\n" + flagTable(shared)
	for _, where := range []group{connectedSide, atTheSite, onTheCluster, anywhere} {
		text += "\n## " + string(where) + "\n"
		for _, cmd := range commands() {
			if cmd.group != where {
				continue
			}
			own := slices.DeleteFunc(slices.Clone(cmd.flags), func(flag cli.Flag) bool {
				return slices.ContainsFunc(shared, func(other cli.Flag) bool { return other.String() == flag.String() })
			})
			text += fmt.Sprintf("\n### %s\n\n`%s`\n\n%s\n\n```sh\n%s\n```\n", cmd.name, cmd.synopsis(), strings.TrimSpace(cmd.description()), cmd.example)
			if len(own) > 0 {
				text += "\n" + flagTable(own)
			}
			if len(own) < len(cmd.flags) {
				text += "\nIt takes the [registry flags](#registry-flags).\n"
			}
		}
	}
	return text
}

func flagTable(flags []cli.Flag) string {
	table := "| Flag | Meaning |\n| --- | --- |\n"
	for _, flag := range flags {
		name, meaning := describeFlag(flag.(cli.DocGenerationFlag))
		inCell := strings.NewReplacer("|", `\|`)
		table += "| `" + inCell.Replace(name) + "` | " + strings.NewReplacer("|", `\|`, "$", `\$`, "*", `\*`, "<", `\<`).Replace(meaning) + " |\n"
	}
	return table
}

func TestReferenceIsCurrent(t *testing.T) {
	file := filepath.Join(lab.Root(), "docs", "commands.md")
	if *update {
		if err := os.WriteFile(file, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if committed, err := os.ReadFile(file); err != nil || string(committed) != reference() {
		t.Errorf("docs/commands.md is out of date (%v); run: go test ./cmd/bundle -run Reference -update", err)
	}
}

func TestShellsComplete(t *testing.T) {
	path := "PATH=" + filepath.Dir(lab.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	for shell, script := range map[string]string{
		"bash": `source <(bundle completion bash); try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _bundle; echo "${COMPREPLY[*]}"; }
			try bundle ins; try bundle pack . --lock`,
		"zsh": `compdef() { :; }; compadd() { echo ${(P)2}; }; source <(bundle completion zsh); try() { words=("$@"); CURRENT=$#; _bundle; }
			try bundle ins; try bundle pack . --lock`,
		"fish": `set fish_complete_path; bundle completion fish | source; complete -C 'bundle ins'; complete -C 'bundle pack . --lock'`,
	} {
		t.Run(shell, func(t *testing.T) {
			cmd := lab.Command(t, shell, "-c", script)
			cmd.Env = append(cmd.Env, path)
			if got, err := lab.Output(cmd); err != nil || got != "inspect\n--locked\n" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
