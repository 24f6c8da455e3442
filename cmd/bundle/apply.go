package main

import (
	"context"

	"github.com/urfave/cli/v2"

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
			"The site's settings are stored in the cluster, so the next upgrade needs only REF and the key; an empty value clears one. " +
			"Running it again finishes an apply that was interrupted.",
		example: "bundle apply oci://registry.internal/site/shop:1.4.0 --key cosign.pub --cluster plant-7 --ca ca.pem --pull-secret pull.json\n" +
			"bundle apply oci://registry.internal/site/shop:1.5.0 --key cosign.pub",
		flags: withRolloutFlags(
			&cli.BoolFlag{Name: "bootstrap", Usage: "on a cluster with no Flux, or one that is down, first install the Flux that the release has"},
			&cli.BoolFlag{Name: "allow-downgrade", Usage: "allow a lower version than the installed one"}),
		run: runApply,
	}
}

// withRolloutFlags adds to a command's own flags those that [call.rollOut] reads.
func withRolloutFlags(own ...cli.Flag) []cli.Flag {
	return withSiteFlags(append(own,
		&cli.StringFlag{Name: "pull-secret", TakesFile: true, Usage: "test the registry login in the Docker config `FILE`, give it to Flux, and use it if you have none"},
		&cli.BoolFlag{Name: "adopt", Usage: "take over objects that something else owns, such as a sync from Git"},
		&cli.BoolFlag{Name: "allow-unchecked", Usage: "go on though a part of the release can't be rendered here, and so can't be checked for other owners"},
		&cli.BoolFlag{Name: "move-tags", Usage: "point image tags that lead to other content at this release's images, as is needed where no digest can be added"},
		timeoutFlag())...)
}

func runApply(ctx context.Context, c *call) error {
	paceCollector(ctx, heapBudget)
	target, err := c.connect()
	if err != nil {
		return err
	}
	ref, err := c.siteReference()
	if err != nil {
		return err
	}
	// The release is opened with the site's stored settings, which another apply
	// may be changing. So apply.Run calls this once it holds the blueprint's Lease.
	open := func(ctx context.Context) (apply.Target, error) {
		s, err := c.openAtSite(ctx, target)
		if err != nil {
			return apply.Target{}, err
		}
		c.out.Notef("Applying %s to the cluster at %s.", idOf(s.release), target.Server())
		return s.target(), nil
	}
	return c.rollOut(func(opts apply.Options) (*apply.Result, error) {
		opts.AllowDowngrade = c.Bool("allow-downgrade")
		opts.Bootstrap = c.Bool("bootstrap")
		return apply.Run(ctx, target, release.LayoutOf(ref).Name, open, opts)
	})
}

func (s siteRelease) target() apply.Target {
	return apply.Target{Release: s.release, Site: s.site, Client: s.client, Prefix: s.prefix}
}

// rollOut runs an apply or a rollback with the options that both have, and prints its progress and result.
func (c *call) rollOut(run func(apply.Options) (*apply.Result, error)) error {
	pullSecret, err := c.dockerConfig("pull-secret")
	if err != nil {
		return err
	}
	wait, stopProgress := c.waitOptions()
	result, err := run(apply.Options{
		WaitOptions:    wait,
		PullSecret:     pullSecret,
		Adopt:          c.Bool("adopt"),
		AllowUnchecked: c.Bool("allow-unchecked"),
		MoveTags:       c.Bool("move-tags"),
	})
	stopProgress()
	if result != nil {
		c.out.ApplyWarnings(result)
	}
	if err != nil {
		return err
	}
	return c.out.Result(result, ui.Applied(result))
}
