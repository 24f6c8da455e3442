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
		about: "It asks for the channel, if the cluster follows one, then the sources, then all or the named Kustomizations, then their HelmReleases, within 10 seconds. " +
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
	waiting, stop := c.waiting()
	requests, err := status.Notify(ctx, target, c.arg(0), status.NotifyOptions{WaitOptions: waiting, Names: c.Args().Tail(), Force: c.Bool("force"), Wait: c.Bool("wait")})
	if stop(); len(requests) == 0 {
		return err
	}
	asked, verb := 0, "Asked Flux to reconcile"
	if c.Bool("wait") && err == nil {
		verb = "Flux has handled the request for"
	}
	for _, request := range requests {
		switch {
		case request.Suspended:
			c.out.Warnf("%s is suspended, so it was not asked", request.Address)
		case request.Error != "":
			err = errors.Join(err, errors.New(request.Error))
		default:
			asked++
		}
	}
	return errors.Join(err, c.out.Result(requests, fmt.Sprintf("%s %s.", verb, ui.Count(asked, "object"))))
}
