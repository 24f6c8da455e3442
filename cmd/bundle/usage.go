package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
)

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

func isHelp(word string) bool { return word == "help" || word == "-h" || word == "--help" }

func wantsHelp(words []string) bool {
	if end := slices.Index(words, "--"); end >= 0 {
		words = words[:end]
	}
	return slices.ContainsFunc(words, func(word string) bool { return isFlag(word) && isHelp(word) })
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// splitFlags picks the flags out from among the arguments, because urfave/cli
// stops parsing at the first argument.
func splitFlags(known []cli.Flag, words []string) (flags, args []string, err error) {
	seen := map[string]bool{}
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "--" {
			return flags, append(args, words[i+1:]...), nil
		}
		if !isFlag(word) {
			args = append(args, word)
			continue
		}
		typed, value, hasValue := strings.Cut(word, "=")
		flag, err := findFlag(known, typed)
		if err != nil {
			return nil, nil, err
		}
		name := dashed(flag.Names()[0])
		if !flag.TakesValue() && !hasValue {
			flags = append(flags, name)
			continue
		}
		valueFollows := i+1 < len(words) && !strings.HasPrefix(words[i+1], "--")
		if !hasValue && valueFollows {
			i++
			value = words[i]
			hasValue = true
		}
		// Few flags may be empty: an unset shell variable must not quietly turn off one such as --htpasswd.
		clears := hasValue && slices.Contains(clearableFlags, name)
		if value == "" && !clears {
			return nil, nil, fmt.Errorf("%s needs a value", typed)
		}
		// A line break parts a list's values, so what follows one would set another variable.
		if name == "--set" && strings.ContainsAny(value, "\r\n") {
			return nil, nil, fmt.Errorf("%s takes one line, since Flux drops a variable's line breaks", typed)
		}
		if seen[name] && !repeats(flag) {
			return nil, nil, fmt.Errorf("%s is given twice, and takes one value", typed)
		}
		seen[name] = true
		flags = append(flags, name+"="+value)
	}
	return flags, args, nil
}

func findFlag(known []cli.Flag, typed string) (cli.DocGenerationFlag, error) {
	var names []string
	for _, flag := range known {
		if described, ok := flag.(cli.DocGenerationFlag); ok && slices.Contains(flag.Names(), strings.TrimLeft(typed, "-")) {
			return described, nil
		}
		names = append(names, dashed(flag.Names()[0]))
	}
	return nil, fmt.Errorf("unknown flag %.40s%s", typed, suggest(typed, names))
}

func repeats(flag cli.Flag) bool {
	slice, ok := flag.(cli.DocGenerationSliceFlag)
	return ok && slice.IsSliceFlag()
}

// suggest names the nearest choice, if one is near enough to be meant.
func suggest(typed string, choices []string) string {
	suggestion, best := "", 0.8
	for _, choice := range choices {
		score := smetrics.JaroWinkler(strings.TrimLeft(typed, "-"), strings.TrimLeft(choice, "-"), 0.7, 4)
		if score > best {
			suggestion = "; did you mean " + choice + "?"
			best = score
		}
	}
	return suggestion
}

// checkUsage checks that a call has the arguments and flags that [command.usage] demands, and no further argument.
func (cmd command) checkUsage(c *call) error {
	var missing []string
	args := c.Args().Slice()
	for words := strings.Fields(cmd.usage); len(words) > 0; words = words[1:] {
		word := words[0]
		switch {
		case isFlag(word):
			isExcused := c.Bool("dry-run") && slices.Contains(cmd.notForDryRun, word)
			if !isExcused && !c.has(strings.TrimLeft(word, "-")) {
				missing = append(missing, word+" "+words[1])
			}
			words = words[1:]
		case len(args) == 0:
			if !strings.HasPrefix(word, "[") {
				missing = append(missing, word)
			}
		case args[0] == "":
			return fmt.Errorf("%s is empty", strings.Trim(word, "[.]"))
		case strings.Contains(word, "..."):
			args = nil
		default:
			args = args[1:]
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing %s", strings.Join(missing, " and "))
	}
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}

// has says whether a flag has a value. A variable that is set but empty gives none.
func (c *call) has(name string) bool {
	if _, isList := c.Value(name).(cli.StringSlice); isList {
		return len(c.list(name)) > 0
	}
	return c.String(name) != ""
}
