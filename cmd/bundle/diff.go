package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/ui"
)

func diffCommand() command {
	return command{
		name:    "diff",
		group:   anywhere,
		usage:   "A B",
		summary: "show what changed between two releases",
		about:   "Each of A and B is a FILE or a REF. It compares Kustomizations, files, charts and images; `bundle render` shows the objects.",
		example: "bundle diff oci://registry.internal/site/shop:1.4.0 shop-1.5.0.tar",
		flags:   withRegistryFlags(publicKeyFlag(), &cli.BoolFlag{Name: "markdown", Usage: "print Markdown, for a change ticket"}),
		run:     runDiff,
	}
}

type diffResult struct {
	From releaseID `json:"from"`
	To   releaseID `json:"to"`
	*inspect.Difference
}

func runDiff(ctx context.Context, c *call) error {
	return c.withMemoryCap(c.arg(0)+" or "+c.arg(1), func() error { return c.diff(ctx) })
}

func (c *call) diff(ctx context.Context) error {
	from, doneWithFrom, err := c.readClaims(ctx, c.arg(0))
	if err != nil {
		return err
	}
	defer doneWithFrom()
	to, doneWithTo, err := c.readClaims(ctx, c.arg(1))
	if err != nil {
		return err
	}
	defer doneWithTo()
	difference, err := inspect.Diff(ctx, from, to)
	if err != nil {
		return err
	}
	result := diffResult{
		From:       releaseID{from.Record.Name, from.Record.Version, from.Digest},
		To:         releaseID{to.Record.Name, to.Record.Version, to.Digest},
		Difference: difference,
	}
	defer c.warnIfUnverified()
	return c.out.Result(result, ui.Difference(result.From.String(), result.To.String(), difference, c.Bool("markdown")))
}
