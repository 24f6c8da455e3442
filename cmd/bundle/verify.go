package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func verifyCommand() command {
	return command{
		name:    "verify",
		group:   anywhere,
		usage:   "FILE|REF --key PUB",
		summary: "check a release's signatures and every byte of its content",
		about:   "In a registry it checks every tag too. It lists all that it finds. The exit code is 3 if something is wrong, and 1 if something could not be read.",
		example: "bundle verify shop.tar --key cosign.pub\n" +
			"bundle verify oci://registry.internal/site/shop:1.4.0 --key cosign.pub",
		flags: withRegistryFlags(publicKeyFlag(), &cli.BoolFlag{Name: "quick", Usage: "check signatures, manifests and tags, and read no layer"}),
		run:   runVerify,
	}
}

type verifyResult struct {
	Verified bool `json:"verified"`
	release.Report
}

func runVerify(ctx context.Context, c *call) error {
	keys, err := c.publicKeys(ctx, "key")
	if err != nil {
		return err
	}
	origin, done, err := c.origin(ctx, c.arg(0))
	if err != nil {
		return err
	}
	defer done()
	progress := c.out.Progress("Verifying")
	report, err := origin.Verify(ctx, keys, release.VerifyOptions{Quick: c.Bool("quick"), Progress: progress})
	progress.Stop()

	c.warnOfTagConflicts(report.TagConflicts)
	result := verifyResult{Verified: err == nil, Report: report}
	if err != nil && len(report.Findings) == 0 {
		return err
	}
	if errors.Is(err, oci.ErrCorrupt) && isReference(c.arg(0)) {
		err = fmt.Errorf("%w\n`bundle import --repair` mends a registry from the release's archive", err)
	}
	if err != nil {
		// The error lists the findings, so only JSON needs them again.
		return errors.Join(err, c.out.Result(result, ""))
	}
	text := fmt.Sprintf("Verified %s %s (%s; %s).\nDigest: %s", report.Name, report.Version,
		describeContents(report.Images, report.Charts, report.Sources, report.Files), ui.Size(report.Bytes), report.Digest)
	if report.Omitted > 0 {
		text += fmt.Sprintf("\nIt is a delta, and leaves out %s, which import looks for at the site or rebuilds from patches.", ui.Count(report.Omitted, "blob"))
	}
	if c.Bool("quick") {
		text = fmt.Sprintf("Verified the signatures, manifests and tags of %s %s; no layer was read.\nDigest: %s", report.Name, report.Version, report.Digest)
	}
	if err := c.out.Result(result, text); err != nil {
		return err
	}
	if isReference(c.arg(0)) {
		c.out.Next(slices.Concat([]string{"plan", c.arg(0)}, c.publicKeyArgs(), c.registryArgs())...)
	} else {
		c.out.Next(append([]string{"import", c.arg(0), "oci://HOST/PATH"}, c.publicKeyArgs()...)...)
	}
	return nil
}
