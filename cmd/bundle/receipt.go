package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/release"
)

func receiptCommand() command {
	return command{
		name:    "receipt",
		group:   atTheSite,
		usage:   "PREFIX -o FILE",
		summary: "list what a site holds, so that the next archive can leave it out",
		about: "The registry is asked for each blob of each release there. " +
			"FILE is plain text with names, digests and sizes, and does not name the site. Carry it back, and give it to --since.",
		example: "bundle receipt oci://registry.internal/site -o site.receipt",
		flags:   withRegistryFlags(&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write the receipt to `FILE`, or to stdout for -"}),
		run:     runReceipt,
	}
}

// receiptResult is what `receipt --json` prints.
type receiptResult struct {
	File     string       `json:"file"`
	Releases []release.ID `json:"releases"`
	Blobs    int          `json:"blobs"`
	Bytes    int64        `json:"bytes"`
	Gaps     []string     `json:"gaps"`
}

func runReceipt(ctx context.Context, c *call) error {
	prefix, client, err := c.prefixAndClient(ctx)
	if err != nil {
		return err
	}
	site, err := release.ReadRegistryContents(ctx, client, prefix)
	if err != nil {
		return err
	}
	c.out.WarnList(fmt.Sprintf("the registry could not serve %s. The receipt leaves those out, so the next archive carries them again:",
		ui.Count(len(site.Gaps), "item")), site.Gaps)
	if len(site.Releases) == 0 {
		c.out.Warnf("no release is under %s; PREFIX is the one that import was given, without a blueprint's name", prefix)
	}

	result := summarizeReceipt(c.String("output"), site)
	if result.File == standardStream {
		return c.out.Document(result, airgap.FormatReceipt(site))
	}
	if err := airgap.WriteReceipt(result.File, site); err != nil {
		return err
	}
	text := fmt.Sprintf("Wrote %s: the site holds %s, with %s (%s).",
		result.File, ui.Count(len(site.Releases), "release"), ui.Count(result.Blobs, "blob"), ui.Size(result.Bytes))
	if err := c.out.Result(result, text); err != nil {
		return err
	}
	c.out.Next("pack", "DIR", "--key", "KEY", "--since", result.File, "-o", "FILE")
	return nil
}

func summarizeReceipt(file string, site release.RegistryContents) receiptResult {
	// The lists are never nil, so that JSON shows an empty one as [] and not as null.
	result := receiptResult{
		File:     file,
		Releases: append([]release.ID{}, site.Releases...),
		Gaps:     append([]string{}, site.Gaps...),
	}
	for _, part := range site.Parts {
		for _, desc := range part.Blobs {
			result.Blobs++
			result.Bytes += desc.Size
		}
	}
	return result
}
