package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/release"
)

func planCommand() command {
	return command{
		name:    "plan",
		group:   onTheCluster,
		usage:   "REF [NAME...] --key PUB",
		summary: "show what apply would change in the cluster",
		about: "It renders the release with the site's ConfigMaps and Secrets, and compares by server-side dry run, inside HelmReleases too. " +
			"NAME picks Kustomizations at any depth. It changes nothing, and shows no secret value.",
		example: "bundle plan oci://registry.internal/site/shop:1.5.0 --key cosign.pub\n" +
			"bundle plan oci://registry.internal/site/shop:1.5.0 --key cosign.pub --markdown > ticket.md",
		flags: withSiteFlags(
			&cli.BoolFlag{Name: "summary", Usage: "print a line for each Kustomization, and no diff"},
			&cli.BoolFlag{Name: "markdown", Usage: "print Markdown, for a change ticket"},
			&cli.BoolFlag{Name: "exit-code", Usage: "exit with 4 if anything would change"},
			&cli.StringFlag{Name: "pull-secret", TakesFile: true, Usage: "test the login in the Docker config `FILE`, which apply will give to Flux, and use it if you have none"},
			&cli.BoolFlag{Name: "adopt", Usage: "preview the taking over of objects that something else owns"},
		),
		run: runPlan,
	}
}

func (c *call) checkOneForm() error {
	if c.out.JSON && c.Bool("markdown") {
		return badInputf("--json and --markdown are two forms of the %s: pick one", c.Command.Name)
	}
	return nil
}

func runPlan(ctx context.Context, c *call) error {
	paceCollector(ctx, heapBudget)
	if err := c.checkOneForm(); err != nil {
		return err
	}
	pullSecret, err := c.dockerConfig("pull-secret")
	if err != nil {
		return err
	}
	target, err := c.connect()
	if err != nil && !errors.Is(err, cluster.ErrNoKubeconfig) {
		return err
	}
	ref, err := c.siteReference()
	if err != nil {
		return err
	}
	var stored emit.Site
	if target != nil {
		c.out.Notef("Comparing with the cluster at %s.", target.Server())
		// Unlike apply, plan also serves a cluster that follows a channel, and takes the channel's settings.
		stored, err = target.Followed(ctx, release.LayoutOf(ref).Name)
		if err != nil {
			return err
		}
	}
	s, err := c.openWithSettings(ctx, ref, stored, target)
	if err != nil {
		return err
	}
	if pullSecret != nil {
		s.site.SecretRef, err = apply.CheckPullSecret(ctx, s.target(), pullSecret)
		if err != nil {
			return err
		}
	}
	planned, err := plan.Make(ctx, target, s.release, s.site, plan.Options{Names: c.Args().Tail(), Adopt: c.Bool("adopt"), Client: s.client, Prefix: s.prefix})
	if err != nil {
		return err
	}
	if c.Bool("markdown") {
		err = c.out.Result(nil, ui.PlanMarkdown(planned, c.Bool("summary")))
	} else {
		err = c.out.Plan(planned, c.Bool("summary"))
	}
	failed := planned.Failed()
	switch {
	case err != nil:
		return err
	case planned.Error != "":
		return fmt.Errorf("the cluster would refuse the release's top-level objects:\n%s", planned.Error)
	case len(failed) > 0:
		return fmt.Errorf("the plan has errors in %s", strings.Join(failed, ", "))
	case planned.HasChanges() && c.Bool("exit-code"):
		return errChanges
	}
	return nil
}
