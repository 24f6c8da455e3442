package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/ui"
)

func inspectCommand() command {
	return command{
		name:    "inspect",
		group:   anywhere,
		usage:   "FILE|REF",
		summary: "show what a release holds",
		about:   "With --key it checks the signatures first. It reads no image layer: `bundle verify` does that.",
		example: "bundle inspect shop.tar\n" +
			"bundle inspect oci://registry.internal/site/shop:1.4.0 --key cosign.pub --graph\n" +
			"bundle inspect shop.tar --key cosign.pub --sbom > shop.cdx.json",
		flags: withRegistryFlags(publicKeyFlag(), clusterFlag(),
			&cli.BoolFlag{Name: "graph", Usage: "print what makes what, and what waits for what, as Mermaid"},
			&cli.BoolFlag{Name: "sbom", Usage: "print a bill of materials, as CycloneDX JSON"}),
		run: runInspect,
	}
}

func runInspect(ctx context.Context, c *call) error {
	return c.withMemoryCap(c.arg(0), func() error { return c.inspect(ctx) })
}

func (c *call) inspect(ctx context.Context) error {
	if c.Bool("sbom") && c.Bool("graph") {
		return badInputf("--sbom and --graph print different documents; give one of them")
	}
	claimed, done, err := c.readClaims(ctx, c.arg(0))
	if err != nil {
		return err
	}
	defer done()
	defer c.out.Next(slices.Concat([]string{"verify", c.arg(0)}, c.publicKeyArgs(), c.registryArgs())...)
	defer c.warnIfUnverified()
	if c.Bool("sbom") {
		c.out.JSON = true
		return c.out.Result(inspect.SBOM(claimed), "")
	}
	if c.Bool("graph") {
		nodes, err := inspect.Graph(ctx, claimed, c.String("cluster"))
		if err != nil {
			return err
		}
		return c.out.Result(nodes, ui.Mermaid(nodes))
	}
	sizes, err := claimed.Sizes(ctx)
	if err != nil {
		c.out.Warnf("sizes are left out, because a manifest could not be read: %v\n`bundle verify` lists all that is wrong", err)
	}
	result := inspect.Summarize(claimed, sizes, c.has("key"))
	result.Revision = claimed.Revision(ctx)
	if err == nil {
		if result.ChangedLayers, err = claimed.ChangedLayers(ctx); err != nil {
			return err
		}
	}
	return c.out.Result(result, ui.Inspection(result))
}
