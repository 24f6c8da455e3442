package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
)

func dryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "print the archive's size and its ten largest items, and write nothing; it needs no -o and no private key"}
}

type dryRunResult struct {
	releaseID
	airgap.Measured
	*pack.Result
}

// measureArchive is [call.writeArchive] for --dry-run.
func (c *call) measureArchive(ctx context.Context, r *release.Release, built *pack.Result, opts airgap.WriteOptions) error {
	measured, err := airgap.Measure(ctx, r, opts)
	if err != nil {
		return err
	}
	return c.out.Result(dryRunResult{idOf(r), measured, built}, describeMeasured(r, measured))
}

func describeMeasured(r *release.Release, measured airgap.Measured) string {
	text := fmt.Sprintf("%s would take %s", idOf(r), ui.Size(measured.Size))
	if measured.AtMost {
		text += " at most, and less by what patches save"
	}
	if measured.Parts > 1 {
		text += ", in " + ui.Count(measured.Parts, "part")
	}
	text += ". Nothing was written.\n" + describeDelta(measured.Omitted, measured.OmittedSize)

	rows := [][]string{{"SIZE", "LARGEST ITEMS"}}
	for _, item := range measured.Largest {
		rows = append(rows, []string{ui.Size(item.Size), item.Name})
	}
	text += "\n" + ui.Table(rows)

	if len(measured.Savings) > 0 {
		text += "\nMost of it is for platforms that the site's nodes may not have. In the blueprint:\n"
	}
	for _, saving := range measured.Savings {
		text += fmt.Sprintf("  platforms: [%s]    # would save %s, and leave %s\n", saving.Platform, ui.Size(saving.Size), ui.Size(measured.Size-saving.Size))
	}
	return text
}
