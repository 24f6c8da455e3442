package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/pack"
)

func imagesCommand() command {
	return command{
		name:    "images",
		group:   connectedSide,
		usage:   "DIR",
		summary: "list every image that a repository would pull",
		about: "It covers all clusters unless one is picked. Charts, sources and OLM catalogs are fetched, and no other image is asked for, " +
			"so the list may hold guesses that `bundle pack` will skip.",
		example: "bundle images .\nbundle images . --why --cluster production\nbundle images . --compare-cluster --context staging",
		flags: withRegistryFlags(withKubeFlags(clusterFlag(), lockedFlag(),
			&cli.BoolFlag{Name: "why", Usage: "say where each was found, and mark guesses"},
			&cli.BoolFlag{Name: "compare-cluster", Usage: "list what a staging cluster runs and the release would lack, as lines for images.include"})...),
		run: runImages,
	}
}

func runImages(ctx context.Context, c *call) error {
	bp, opts, err := c.loadBlueprint(ctx, "")
	if err != nil {
		return err
	}
	images, report, err := pack.Images(ctx, bp, pack.ImagesOptions{Options: opts, Cluster: c.String("cluster"), Unmasked: c.Bool("compare-cluster")})
	if err != nil {
		return err
	}
	c.printReport(report)
	if c.Bool("compare-cluster") {
		return c.compareCluster(ctx, bp, images)
	}
	if len(images) == 0 {
		c.out.Notef("Nothing in %s names an image.", bp.Name)
	}
	defer c.out.Next("pack", c.arg(0), "--key", "KEY", "-o", bp.Name+".tar")
	return c.out.Result(images, ui.Images(images, c.Bool("why")))
}

// compareCluster prints the images that a cluster runs and the release would lack.
func (c *call) compareCluster(ctx context.Context, bp *blueprint.Blueprint, carried []pack.Image) error {
	target, err := c.connect()
	if err != nil {
		return err
	}
	running, err := target.Images(ctx)
	if err != nil {
		return err
	}
	lacking := slices.DeleteFunc(running, func(image cluster.RunningImage) bool {
		isCarried := slices.ContainsFunc(carried, func(own pack.Image) bool { return image.ServedBy(own.Ref) })
		return isCarried || bp.Images.Ignores(image.Ref.String())
	})
	if len(lacking) == 0 {
		c.out.Notef("The release would have every image that the cluster at %s runs.", target.Server())
	}
	return c.out.Result(lacking, ui.Includes(lacking))
}
