package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
)

func imagesCommand() command {
	return command{
		name:    "images",
		group:   connectedSide,
		usage:   "DIR",
		summary: "list every image that a repository would pull",
		about: "It covers all clusters unless one is picked. Charts, sources, OLM catalogs and operators' images are read, and no other image is asked for, " +
			"so the list may hold guesses that `bundle pack` will skip. If an operator starts images that can't be worked out, it prints the list and exits with 2.",
		example: "bundle images .\nbundle images . --why --cluster production\nbundle images . --operators\nbundle images . --compare-cluster --context staging",
		flags: withRegistryFlags(withKubeFlags(clusterFlag(), lockedFlag(),
			&cli.BoolFlag{Name: "why", Usage: "say where each was found, and mark guesses"},
			&cli.BoolFlag{Name: "operators", Usage: "list each custom kind, whether it starts pods, and where its images were found"},
			&cli.BoolFlag{Name: "compare-cluster", Usage: "list what a staging cluster runs and the release would lack, as lines for images.rules and images.include"})...),
		run: runImages,
	}
}

func runImages(ctx context.Context, c *call) error {
	if c.Bool("operators") && c.Bool("compare-cluster") {
		return badInputf("--operators and --compare-cluster print different lists; give one of them")
	}
	bp, opts, err := c.loadBlueprint(ctx, "")
	if err != nil {
		return err
	}
	paceCollector(ctx, heapBudget)
	list, err := pack.Images(ctx, bp, pack.ImagesOptions{Options: opts, Cluster: c.String("cluster"), Unmasked: c.Bool("compare-cluster")})
	if err != nil {
		return err
	}
	c.printReport(list.Report)
	switch {
	case c.Bool("compare-cluster"):
		return c.compareCluster(ctx, bp, list)
	case c.Bool("operators"):
		if len(list.Kinds) == 0 {
			c.out.Notef("%s has no custom resource.", bp.Name)
		}
		err = c.out.Result(list.Kinds, ui.CustomKinds(list.Kinds, c.Bool("why")))
	default:
		if len(list.Images) == 0 {
			c.out.Notef("Nothing in %s names an image.", bp.Name)
		}
		err = c.out.Result(list.Images, ui.Images(list.Images, c.Bool("why")))
	}
	if err := cmp.Or(err, list.Unanswered); err != nil {
		return err
	}
	c.out.Next("pack", c.arg(0), "--key", "KEY", "-o", bp.Name+".tar")
	return nil
}

// compareCluster prints the images that a cluster runs and the release would lack, as
// rules where an operator started them, and else as entries for images.include.
func (c *call) compareCluster(ctx context.Context, bp *blueprint.Blueprint, list *pack.ImageList) error {
	target, err := c.connect()
	if err != nil {
		return err
	}
	running, started, err := target.Images(ctx)
	if err != nil {
		return err
	}
	settings := bp.AllImages()
	lacks := func(image oci.Reference) bool {
		isCarried := slices.ContainsFunc(list.Images, func(own pack.Image) bool { return cluster.RunningImage{Ref: image}.ServedBy(own.Ref) })
		return !isCarried && !settings.Ignores(image.String())
	}
	lacking := slices.DeleteFunc(running, func(image cluster.RunningImage) bool { return !lacks(image.Ref) })
	rules, covered := list.ProposeRules(started, lacks)
	if len(lacking) == 0 {
		c.out.Notef("The release would have every image that the cluster at %s runs.", target.Server())
	}
	literals := slices.DeleteFunc(slices.Clone(lacking), func(image cluster.RunningImage) bool { return slices.Contains(covered, image.Ref) })
	return c.out.Result(lacking, ui.ImageSettings(literals, rules))
}
