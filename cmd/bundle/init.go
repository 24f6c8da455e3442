package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/scaffold"
	"github.com/bundle/bundle/internal/ui"
)

func initCommand() command {
	return command{
		name:    "init",
		group:   connectedSide,
		usage:   "[DIR]",
		summary: "write a blueprint for a Flux repository, or a starter",
		about: "Each Kustomization that applies itself, and each FluxInstance's sync, becomes a cluster. " +
			"Where there is none, each folder under clusters/ does. Where init can't tell, it lists the candidates and writes nothing. " +
			"No file is overwritten.",
		example: "bundle init\nbundle init ./fleet --name plants\nbundle init --path ./envs/north --path ./envs/south",
		flags: []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "call the blueprint `NAME`, and not after its folder"},
			&cli.StringSliceFlag{Name: "path", KeepSpace: true, TakesFile: true, Usage: "start from `FOLDER`, given from DIR, and look for no other"},
		},
		run: runInit,
	}
}

func runInit(ctx context.Context, c *call) error {
	dir := cmp.Or(c.arg(0), ".")
	paceCollector(ctx, heapBudget)
	made, err := scaffold.Init(ctx, dir, scaffold.Options{Name: c.String("name"), Paths: c.list("path")})
	if undecided, ok := errors.AsType[*scaffold.ChoiceError](err); ok {
		return fmt.Errorf("%w\n%s", err, initCommands(undecided.Choices, c.String("name")))
	}
	if err != nil {
		return err
	}
	text := "Wrote " + strings.Join(append([]string{made.File}, made.Added...), ", ") + ", as a starter."
	if len(made.Clusters) > 0 {
		text = "Wrote " + made.File + ", with the clusters: " + strings.Join(made.Clusters, ", ") + "."
		text += "\n  " + strings.Join(findingLines(made.Roots), "\n  ")
	}
	if made.MultiTenant {
		text += "\nFlux runs with --no-cross-namespace-refs here, so multiTenant is on."
	}
	if err := c.out.Result(made, text); err != nil {
		return err
	}
	c.out.NoteList("left out; add to the blueprint any that should run:", findingLines(made.LeftOut))
	for _, note := range made.Notes {
		c.out.Notef("%s", note)
	}
	c.out.Notef("No pod starts without the pause image, which no manifest names. To carry it, uncomment `images` in %s.", made.File)
	c.out.Next("images", dir, "--why")
	return nil
}

func findingLines(findings []scaffold.Finding) (lines []string) {
	for _, finding := range findings {
		lines = append(lines, finding.Path+": "+finding.Reason)
	}
	return lines
}

// initCommands spells each choice as a command, with its reason as a comment.
func initCommands(choices []scaffold.Choice, name string) string {
	var lines []string
	for _, choice := range choices {
		words := []string{"init", choice.Dir}
		if choice.Path != "" {
			words = append(words, "--path", choice.Path)
		}
		if name != "" {
			words = append(words, "--name", name)
		}
		line := "  " + ui.Command(words...)
		if choice.Reason != "" {
			line += "    # " + choice.Reason
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
