package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/status"
	"github.com/bundle/bundle/internal/ui"
)

func statusCommand() command {
	return command{
		name:    "status",
		group:   onTheCluster,
		usage:   "BLUEPRINT [NAME...]",
		summary: "show how an installed blueprint stands",
		about: "It lists the sources, Kustomizations and HelmReleases, or those of the named Kustomizations, and the Pods that are down or don't run the signed images. " +
			"It exits 1 unless all is Ready and there is no such Pod.",
		example: "bundle status shop\nbundle status shop apps --wait\nbundle status shop --history",
		flags: withKubeFlags(
			&cli.BoolFlag{Name: "wait", Usage: "wait until all is Ready"},
			&cli.BoolFlag{Name: "history", Usage: "also list each apply: time, user, digest, key and patches"},
			timeoutFlag()),
		run: runStatus,
	}
}

type statusResult struct {
	*status.Status
	History []cluster.Attempt `json:"history,omitzero"`
}

func runStatus(ctx context.Context, c *call) error {
	target, err := c.connect()
	if err != nil {
		return err
	}
	wait, stopProgress := c.waitOptions()
	report, err := status.Read(ctx, target, c.arg(0), status.Options{WaitOptions: wait, Names: c.Args().Tail(), Wait: c.Bool("wait")})
	stopProgress()
	if err != nil {
		return err
	}
	c.out.Warnings(report.Warnings)
	result := statusResult{Status: report}
	text := ui.Status(report)
	if c.Bool("history") {
		result.History, err = target.History(ctx, c.arg(0))
		if err != nil {
			return err
		}
		text += "\n" + ui.History(result.History)
	}
	if err := c.out.Result(result, text); err != nil {
		return err
	}
	if !report.Ready {
		return fmt.Errorf("%s is %w", report.Name, cluster.ErrNotReady)
	}
	return nil
}
