package main

import (
	"context"
	"errors"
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
		usage:   "[BLUEPRINT] [NAME...]",
		summary: "show how the installed blueprints stand",
		about: "With no name it lists each blueprint that the cluster runs. For a BLUEPRINT it lists the sources, Kustomizations, HelmReleases, ResourceSets and FluxInstance, or those of the named Kustomizations, and the Pods that are down or don't run the signed images. " +
			"It exits 1 unless all is Ready and there is no such Pod.",
		example: "bundle status\nbundle status shop\nbundle status shop apps --wait\nbundle status shop --history",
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
	if c.arg(0) == "" {
		return statusOfAll(ctx, c, target)
	}
	wait, stopProgress := c.waitOptions()
	report, err := status.Read(ctx, target, c.arg(0), status.Options{WaitOptions: wait, Names: c.Args().Tail(), Wait: c.Bool("wait")})
	stopProgress()
	if err != nil {
		return err
	}
	result, err := c.completeStatus(ctx, target, report)
	if err != nil {
		return err
	}
	text := ui.Status(report)
	if c.Bool("history") {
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

func statusOfAll(ctx context.Context, c *call, target *cluster.Cluster) error {
	wait, stopProgress := c.waitOptions()
	reports, err := status.ReadAll(ctx, target, status.Options{WaitOptions: wait, Wait: c.Bool("wait")})
	stopProgress()
	if err != nil {
		return err
	}
	results := []statusResult{} // [] in JSON, and not null
	text := ui.Statuses(reports)
	var failures []error
	for _, report := range reports {
		result, err := c.completeStatus(ctx, target, report)
		if err != nil {
			return err
		}
		results = append(results, result)
		if c.Bool("history") {
			text += "\n" + report.Name + ":\n" + ui.History(result.History)
		}
		if !report.Ready {
			failures = append(failures, fmt.Errorf("%s is %w; `bundle status %[1]s` says why", report.Name, cluster.ErrNotReady))
		}
	}
	if len(reports) == 0 {
		c.out.Notef("The cluster at %s runs no blueprint. `bundle apply` installs one.", target.Server())
	}
	if err := c.out.Result(results, text); err != nil {
		return err
	}
	return errors.Join(failures...)
}

// completeStatus prints a report's warnings, and adds the history if that was asked for.
func (c *call) completeStatus(ctx context.Context, target *cluster.Cluster, report *status.Status) (result statusResult, err error) {
	c.out.Warnings(report.Warnings)
	result.Status = report
	if c.Bool("history") {
		result.History, err = target.History(ctx, report.Name)
	}
	return result, err
}
