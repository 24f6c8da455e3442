package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completeWord is the hidden command that the shells' scripts call with the
// words so far. Where it prints nothing, they complete file names.
const completeWord = "__complete"

var completionScripts = map[string]string{
	"bash": `_bundle() { COMPREPLY=($(bundle __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)); }
complete -o default -o bashdefault -F _bundle bundle
`,
	"zsh": `#compdef bundle
_bundle() {
  local -a offers
  offers=(${(f)"$(bundle __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _bundle ]]; then _bundle "$@"; else compdef _bundle bundle; fi
`,
	"fish": `function __bundle_offers
    set -l current (commandline -ct)
    set -l offers (bundle __complete (commandline -opc)[2..] "$current" 2>/dev/null)
    test -n "$offers"; and printf '%s\n' $offers; or __fish_complete_path "$current"
end
complete -c bundle -f -a '(__bundle_offers)'
`,
}

type completionResult struct {
	Script string `json:"script"`
}

func completionCommand() command {
	return command{
		name:    "completion",
		group:   anywhere,
		usage:   "SHELL",
		summary: "print the completion script for bash, zsh or fish",
		about:   "The .deb and .rpm packages install them.",
		example: "bundle completion bash > ~/.local/share/bash-completion/completions/bundle",
		run: func(_ context.Context, c *call) error {
			script, known := completionScripts[c.arg(0)]
			if !known {
				return badInputf("there is no completion for %q; there is for bash, zsh and fish", c.arg(0))
			}
			return c.out.Result(completionResult{script}, script)
		},
	}
}

// completions offers commands and flags for the last of the words.
func completions(words []string) []string {
	if len(words) == 0 {
		return nil
	}
	var offers []string
	typed := words[len(words)-1]
	afterHelp := len(words) == 2 && isHelp(words[0])
	for _, cmd := range commands() {
		switch {
		case len(words) == 1 || afterHelp:
			offers = append(offers, cmd.name)
		case cmd.name == words[0] && strings.HasPrefix(typed, "-"):
			for _, flag := range append(cmd.allFlags(), cli.HelpFlag) {
				offers = append(offers, dashed(flag.Names()[0]))
			}
		}
	}
	return slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) })
}
