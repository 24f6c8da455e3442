package main

import (
	"context"

	"github.com/bundle/bundle/pkg/oci"
)

func pushCommand() command {
	return command{
		name:    "push",
		group:   connectedSide,
		usage:   "DIR PREFIX --key KEY",
		summary: "pack a Flux repository straight into a registry",
		about:   "It is `bundle pack` and `bundle import` with no archive between. It prints the release's REF.",
		example: "bundle push . oci://ghcr.io/acme --key cosign.key\n" +
			"bundle push . oci://registry.internal/previews --key preview.key --name shop-pr-12 --set namespace=shop-pr-12",
		flags: withPublishFlags(privateKeyFlag(), versionFlag(), onlyClusterFlag(), nameFlag(), setFlag(), lockedFlag(), trustedRootFlag()),
		run:   runPush,
	}
}

func runPush(ctx context.Context, c *call) error {
	prefix, err := oci.ParsePrefix(c.arg(1))
	if err != nil {
		return err
	}
	bp, opts, err := c.loadBlueprint(ctx, prefix.Registry)
	if err != nil {
		return err
	}
	r, built, err := c.build(ctx, bp, opts)
	if err != nil {
		return err
	}
	return c.publish(ctx, r, opts.Client, prefix, built)
}
