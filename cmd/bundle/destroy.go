package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/destroy"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/ui"
)

func destroyCommand() command {
	return command{
		name:    "destroy",
		group:   onTheCluster,
		usage:   "BLUEPRINT [NAME...]",
		summary: "delete an installed blueprint, or the named Kustomizations of it",
		about: "It runs the destroyOnly entries first, skips those with `destroy: false`, and deletes the rest in reverse dependency order, " +
			"waiting for each. It leaves, and lists, what Flux would not prune, Flux itself, and a Namespace or CRD that holds other objects.",
		example: "bundle destroy shop --dry-run\nbundle destroy shop apps --yes",
		flags: withKubeFlags(
			&cli.BoolFlag{Name: "dry-run", Usage: "only list what would be deleted"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "don't ask; needed off a terminal"},
			timeoutFlag()),
		run: runDestroy,
	}
}

func runDestroy(ctx context.Context, c *call) error {
	target, err := c.connect()
	if errors.Is(err, cluster.ErrNoKubeconfig) {
		nothing := plan.Plan{Name: c.arg(0), Kustomizations: []plan.KustomizationPlan{}, MissingImages: []string{}}
		return c.out.Result(destroy.Result{Plan: nothing, NotDeployed: []string{c.arg(0)}}, c.arg(0)+" is not deployed: no kubeconfig names a cluster.")
	}
	if err != nil {
		return err
	}
	confirmed := false
	confirm := func(planned *destroy.Result) error {
		c.out.Notef("%s", ui.DestroyPlan(planned))
		err := c.confirmDestroy(ctx, planned.Name, target.Server())
		confirmed = err == nil
		return err
	}
	paceCollector(ctx, heapBudget)
	wait, stopProgress := c.waitOptions()
	result, err := destroy.Run(ctx, target, c.arg(0), destroy.Options{WaitOptions: wait, Names: c.Args().Tail(), DryRun: c.Bool("dry-run"), Confirm: confirm})
	stopProgress()
	if confirmed {
		// Deleting has begun, so say what is left even after an error.
		return errors.Join(err, c.out.Result(result, ui.Destroyed(result, err == nil)))
	}
	if err != nil {
		return err
	}
	return c.out.Result(result, ui.DestroyPlan(result))
}

func (c *call) confirmDestroy(ctx context.Context, name, server string) error {
	if c.Bool("yes") {
		return nil
	}
	if !canPrompt() {
		return badInputf("nothing was deleted: add --yes, as there is no terminal to ask on")
	}
	return c.confirm(ctx, name, "these from the cluster at "+server)
}
