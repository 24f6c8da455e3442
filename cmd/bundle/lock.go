package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/pack"
)

func lockCommand() command {
	return command{
		name:    "lock",
		group:   connectedSide,
		usage:   "DIR [NAME...]",
		summary: "pin every range, branch and tag in blueprint.lock",
		about: "Pins that are there stay, unless --update moves them within their ranges. " +
			"NAME limits that to an object's, a chart's, an image's or a file's. Commit the file: the same tree and lock give the same release.",
		example: "bundle lock .\nbundle lock . --update podinfo redis",
		flags:   withRegistryFlags(&cli.BoolFlag{Name: "update", Usage: "move pins to the newest that their ranges allow"}),
		run:     runLock,
	}
}

func runLock(ctx context.Context, c *call) error {
	if c.NArg() > 1 && !c.Bool("update") {
		return badInputf("a NAME says which pins to move, so it needs --update")
	}
	bp, opts, err := c.loadBlueprint(ctx, "")
	if err != nil {
		return err
	}
	paceCollector(ctx, heapBudget)
	progress := c.out.Progress("Reading files")
	opts.Progress = progress
	locked, err := pack.Lock(ctx, bp, pack.LockOptions{Options: opts, Update: c.Bool("update"), Names: c.Args().Tail()})
	progress.Stop()
	if err != nil {
		return err
	}
	c.printReport(locked.Report)
	text := ""
	for _, change := range locked.Changes {
		text += change.String() + "\n"
	}
	text += fmt.Sprintf("%s has %s; %s.", locked.File, ui.Count(locked.Pins, "pin"), ui.Count(len(locked.Changes), "change"))
	defer c.out.Next("pack", c.arg(0), "--key", "KEY", "-o", bp.Name+".tar")
	return c.out.Result(locked, text)
}
