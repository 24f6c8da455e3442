package main

import (
	"context"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func mirrorCommand() command {
	return command{
		name:    "mirror",
		group:   atTheSite,
		usage:   "REF PREFIX --key PUB",
		summary: "verify a release in one registry and copy it to another",
		about:   "It does what export and import do, with no file in between, and prints the copy's REF.",
		example: "bundle mirror oci://ghcr.io/acme/shop:1.4.0 oci://registry.internal/site \\\n  --key cosign.pub",
		flags:   withPublishFlags(publicKeyFlag()),
		run:     runMirror,
	}
}

func runMirror(ctx context.Context, c *call) error {
	ref, err := oci.ParseReference(c.arg(0))
	if err != nil {
		return err
	}
	prefix, err := oci.ParsePrefix(c.arg(1))
	if err != nil {
		return err
	}
	client, err := c.client(ctx, prefix.Registry)
	if err != nil {
		return err
	}
	r, err := c.openVerified(ctx, release.InRegistry(client, ref))
	if err != nil {
		return err
	}
	return c.publish(ctx, r, client, prefix, nil)
}
