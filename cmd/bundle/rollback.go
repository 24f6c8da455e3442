package main

import (
	"context"

	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
)

func rollbackCommand() command {
	return command{
		name:    "rollback",
		group:   onTheCluster,
		usage:   "BLUEPRINT --key PUB",
		summary: "return to the last release that was Ready",
		about: "It finds that release in the cluster's history, verifies it in the site's registry, and applies it with the site patches that it had. " +
			"It does not wait for the failed release's health checks to time out, and it works when that release has broken Flux itself. " +
			"Running it again finishes the same rollback, and goes no further back.",
		example: "bundle rollback shop --key cosign.pub",
		flags:   withRolloutFlags(),
		run:     runRollback,
	}
}

func runRollback(ctx context.Context, c *call) error {
	paceCollector(ctx, heapBudget)
	target, err := c.connect()
	if err != nil {
		return err
	}
	reopen := func(ctx context.Context, ref oci.Reference, stored emit.Site) (apply.Target, error) {
		s, err := c.openWithSettings(ctx, ref, stored, target)
		if err != nil {
			return apply.Target{}, err
		}
		c.out.Notef("Rolling back to %s on the cluster at %s.", idOf(s.release), target.Server())
		return s.target(), nil
	}
	return c.rollOut(func(opts apply.Options) (*apply.Result, error) {
		return apply.Rollback(ctx, target, c.arg(0), reopen, opts)
	})
}
