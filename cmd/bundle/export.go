package main

import (
	"context"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func exportCommand() command {
	return command{
		name:         "export",
		group:        connectedSide,
		usage:        "REF --key PUB -o FILE",
		summary:      "write a release in a registry to an archive",
		about:        "The signatures are checked first, and each byte as it is copied. " + archiveAbout,
		example:      "bundle export oci://ghcr.io/acme/shop:1.4.0 --key cosign.pub -o shop.tar",
		flags:        withArchiveFlags(publicKeyFlag(), dryRunFlag()),
		notForDryRun: []string{"-o"},
		run:          runExport,
	}
}

func runExport(ctx context.Context, c *call) error {
	ref, err := oci.ParseReference(c.arg(0))
	if err != nil {
		return err
	}
	client, err := c.client(ctx, ref.Registry)
	if err != nil {
		return err
	}
	archive, err := c.archiveOptions(ctx, client)
	if err != nil {
		return err
	}
	r, err := c.openVerified(ctx, release.InRegistry(client, ref))
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return c.measureArchive(ctx, r, nil, archive)
	}
	return c.writeArchive(ctx, r, nil, archive)
}
