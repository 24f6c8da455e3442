package main

import "context"

func packCommand() command {
	return command{
		name:    "pack",
		group:   connectedSide,
		usage:   "DIR --key KEY -o FILE",
		summary: "pack a Flux repository, its charts and its images into a signed archive",
		about: "DIR holds blueprint.yaml. The repository is rendered as Flux would render it, and all that it would pull is carried. " +
			"With a blueprint.lock, exactly what that pins is taken. " + archiveAbout,
		example: "bundle pack . --key cosign.key -o shop.tar\n" +
			"bundle pack . --key cosign.key --since site.receipt --split fat32 -o shop.tar\n" +
			"bundle pack . --cluster plant-7 --dry-run\n" +
			"bundle pack . --key env://SIGNING_KEY --version 1.4.1 --locked -o shop.tar",
		flags:        withArchiveFlags(privateKeyFlag(), versionFlag(), onlyClusterFlag(), nameFlag(), setFlag(), lockedFlag(), trustedRootFlag(), dryRunFlag()),
		notForDryRun: []string{"--key", "-o"},
		run:          runPack,
	}
}

func runPack(ctx context.Context, c *call) error {
	// The output is checked first, so that a mistake in -o shows before the slow render.
	writeOpts, err := c.archiveOptions(ctx, nil)
	if err != nil {
		return err
	}
	const noLoginHost = "" // pack's arguments name no registry
	bp, packOpts, err := c.loadBlueprint(ctx, noLoginHost)
	if err != nil {
		return err
	}
	r, built, err := c.build(ctx, bp, packOpts)
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return c.measureArchive(ctx, r, built, writeOpts)
	}
	return c.writeArchive(ctx, r, built, writeOpts)
}
