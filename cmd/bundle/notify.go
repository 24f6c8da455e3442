package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster/status"
	"github.com/bundle/bundle/internal/ui"
)

func notifyCommand() command {
	return command{
		name:    "notify",
		group:   onTheCluster,
		usage:   "BLUEPRINT [NAME...]",
		summary: "ask Flux to reconcile now",
		about: "It asks for the channel, if the cluster follows one, then the sources, then all or the named Kustomizations with their ResourceSets, then their HelmReleases, within 10 seconds. " +
			"A request that fails is reported, and the rest are still made.",
		example: "bundle notify shop\nbundle notify shop apps --force --wait",
		flags: withKubeFlags(
			&cli.BoolFlag{Name: "force", Usage: "have Helm upgrade each release even if nothing changed"},
			&cli.BoolFlag{Name: "wait", Usage: "wait until Flux has handled each request"},
			timeoutFlag()),
		run: runNotify,
	}
}

func runNotify(ctx context.Context, c *call) error {
	target, err := c.connect()
	if err != nil {
		return err
	}
	wait, stopProgress := c.waitOptions()
	requests, err := status.Notify(ctx, target, c.arg(0), status.NotifyOptions{WaitOptions: wait, Names: c.Args().Tail(), Force: c.Bool("force"), Wait: c.Bool("wait")})
	stopProgress()
	if len(requests) == 0 {
		return err
	}
	verb := "Asked Flux to reconcile"
	if c.Bool("wait") && err == nil {
		verb = "Flux has handled the request for"
	}
	asked := 0
	var suspended []string
	for _, request := range requests {
		switch {
		case request.Suspended:
			suspended = append(suspended, request.Address+" is suspended")
		case request.Error != "":
			err = errors.Join(err, errors.New(request.Error))
		default:
			asked++
		}
	}
	c.out.WarnList(fmt.Sprintf("Flux was not asked to reconcile %s. To go on, run `flux resume` on each:", ui.Count(len(suspended), "object")), suspended)
	return errors.Join(err, c.out.Result(requests, fmt.Sprintf("%s %s.", verb, ui.Count(asked, "object"))))
}
