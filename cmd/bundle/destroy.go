package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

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
			"waiting for each. What Flux would not prune is left behind, and listed.",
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
	} else if err != nil {
		return err
	}
	waiting, stop := c.waiting()
	confirmed := false
	confirm := func(planned *destroy.Result) error {
		c.out.Notef("%s", ui.Doomed(planned))
		err := c.confirmDestroy(ctx, planned.Name, target.Server())
		confirmed = err == nil
		return err
	}
	result, err := destroy.Run(ctx, target, c.arg(0), destroy.Options{WaitOptions: waiting, Names: c.Args().Tail(), DryRun: c.Bool("dry-run"), Confirm: confirm})
	switch stop(); {
	case confirmed:
		return errors.Join(err, c.out.Result(result, ui.Destroyed(result, err == nil)))
	case err != nil:
		return err
	}
	return c.out.Result(result, ui.Doomed(result))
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

// confirm has the user type a blueprint's name before something of it is deleted.
func (c *call) confirm(ctx context.Context, name, what string) error {
	c.out.Prompt(fmt.Sprintf("Type %s to delete %s: ", name, what))
	answer, err := await(ctx, func() ([]byte, error) { return bufio.NewReader(os.Stdin).ReadBytes('\n') })
	if err != nil || strings.TrimSpace(string(answer)) != name {
		return errors.New("nothing was deleted")
	}
	return nil
}
