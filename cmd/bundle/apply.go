package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/release"
)

func applyCommand() command {
	return command{
		name:    "apply",
		group:   onTheCluster,
		usage:   "REF --key PUB",
		summary: "install or upgrade a release, and wait until Flux runs it",
		about: "It applies what `bundle emit` prints, and after success removes the sources and Kustomizations of the previous version. " +
			"The site's settings are kept in the cluster, so the next upgrade needs only REF and the key; an empty value clears one. " +
			"Running it again finishes an apply that was interrupted.",
		example: "bundle apply oci://registry.internal/site/shop:1.4.0 --key cosign.pub --cluster plant-7 --ca ca.pem --pull-secret pull.json\n" +
			"bundle apply oci://registry.internal/site/shop:1.5.0 --key cosign.pub",
		flags: withSiteFlags(
			&cli.StringFlag{Name: "pull-secret", TakesFile: true, Usage: "test the registry login in the Docker config `FILE`, and give it to Flux"},
			&cli.BoolFlag{Name: "bootstrap", Usage: "on a cluster with no Flux, first install the Flux that the release has"},
			&cli.BoolFlag{Name: "adopt", Usage: "take over objects that something else owns, such as a sync from Git"},
			&cli.BoolFlag{Name: "allow-unchecked", Usage: "go on though a part of the release can't be rendered here, and so can't be checked for other owners"},
			&cli.BoolFlag{Name: "allow-downgrade", Usage: "allow a lower version than the installed one, as in a rollback"},
			&cli.BoolFlag{Name: "move-tags", Usage: "point image tags that lead to other content at this release's images"},
			timeoutFlag()),
		run: runApply,
	}
}

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Usage: "wait up to `DURATION`, such as 10m, through failures and an API server that is away; without it, up to 30m while Flux makes progress"}
}

// waiting reads [timeoutFlag]. Call stop before printing a result.
func (c *call) waiting() (opts cluster.WaitOptions, stop func()) {
	progress, stop := c.out.Steps()
	return cluster.WaitOptions{Timeout: c.Duration("timeout"), Progress: progress}, stop
}

func runApply(ctx context.Context, c *call) error {
	target, err := c.connect()
	if err != nil {
		return err
	}
	ref, err := c.siteReference()
	if err != nil {
		return err
	}
	opts := apply.Options{
		Adopt: c.Bool("adopt"), AllowUnchecked: c.Bool("allow-unchecked"), Bootstrap: c.Bool("bootstrap"),
		AllowDowngrade: c.Bool("allow-downgrade"), MoveTags: c.Bool("move-tags"),
	}
	if opts.PullSecret, err = c.pullSecret(); err != nil {
		return err
	}
	open := func(ctx context.Context) (apply.Target, error) {
		s, err := c.atSite(ctx, target)
		if err != nil {
			return apply.Target{}, err
		}
		c.out.Notef("Applying %s to the cluster at %s.", identify(s.release), target.Server())
		return apply.Target{Release: s.release, Site: s.site, Client: s.client, Prefix: s.prefix}, nil
	}
	var stop func()
	opts.WaitOptions, stop = c.waiting()
	outcome, err := apply.Run(ctx, target, release.LayoutOf(ref).Name, open, opts)
	if stop(); outcome != nil {
		c.out.Remarks(outcome)
	}
	if err != nil {
		return err
	}
	return c.out.Result(outcome, ui.Outcome(outcome))
}
