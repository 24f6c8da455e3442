package main

import (
	"context"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func importCommand() command {
	return command{
		name:    "import",
		group:   atTheSite,
		usage:   "FILE PREFIX --key PUB",
		summary: "verify an archive and put its release in a registry",
		about: "FILE is an archive, the first of its parts, or - for stdin. Only what the signed record names and the registry lacks is written, " +
			"and the version's tag comes last, so running it again finishes an interrupted import. It prints the release's REF.",
		example: "bundle import shop.tar oci://registry.internal/site --key cosign.pub\n" +
			"ssh gateway cat shop.tar | bundle import - oci://registry.internal/site \\\n  --key cosign.pub",
		flags: withPublishFlags(publicKeyFlag()),
		run:   runImport,
	}
}

func runImport(ctx context.Context, c *call) error {
	if isReference(c.arg(0)) {
		return badInputf("%s is not a file; import takes FILE and then PREFIX, and `bundle mirror` copies between registries", c.arg(0))
	}
	prefix, err := oci.ParsePrefix(c.arg(1))
	if err != nil {
		return err
	}
	return c.withOriginOrStdin(ctx, func(origin release.Origin) error {
		r, err := c.openVerified(ctx, origin)
		if err != nil {
			return err
		}
		client, err := c.client(ctx, prefix.Registry)
		if err != nil {
			return err
		}
		return c.publish(ctx, r, client, prefix, nil)
	})
}
