package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/prune"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func pruneCommand() command {
	return command{
		name:    "prune",
		group:   atTheSite,
		usage:   "PREFIX/NAME --keep N",
		summary: "delete a blueprint's old releases, and what only they use",
		about: "It keeps the N highest versions. It also keeps a release that a channel points at, that --protect names, or that has a tag which bundle did not write. " +
			"It asks the current cluster, and keeps what Flux or any Pod there uses; if that cluster does not answer, nothing is deleted. It is safe to run beside an import.",
		example: "bundle prune oci://registry.internal/site/shop --keep 3 --dry-run\n" +
			"bundle prune oci://registry.internal/site/shop --keep 3 --protect 1.2.0 --yes\n" +
			"bundle prune oci://registry.internal/previews/shop-pr-12 --keep 0 --yes",
		flags: withRegistryFlags(withKubeFlags(
			&cli.StringFlag{Name: "keep", Usage: "keep the `N` highest versions"},
			&cli.StringSliceFlag{Name: "protect", Usage: "also keep `RELEASE`, a version, a digest or a REF"},
			&cli.BoolFlag{Name: "drop-unfinished", Usage: "also delete what an unfinished import of a high version has uploaded"},
			&cli.BoolFlag{Name: "drop-channels", Usage: "with --keep 0, also delete the blueprint's channels, and the releases that they point at"},
			&cli.BoolFlag{Name: "ignore-cluster-errors", Usage: "go on if the cluster does not answer, or does not let you list what it runs"},
			&cli.BoolFlag{Name: "dry-run", Usage: "say what would be deleted, and delete nothing"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "delete without asking; needed where there is no terminal"},
		)...),
		run: runPrune,
	}
}

type pruneResult struct {
	DryRun bool `json:"dryRun"`
	*release.PrunePlan
}

func runPrune(ctx context.Context, c *call) error {
	blueprint, opts, err := c.pruneOptions()
	if err != nil {
		return err
	}
	dryRun := c.Bool("dry-run")
	mustAsk := !dryRun && !c.Bool("yes")
	if mustAsk && !canPrompt() {
		return badInputf("prune deletes releases, and there is no terminal to ask; look with --dry-run, then add --yes")
	}
	client, err := c.client(ctx, blueprint.Registry)
	if err != nil {
		return err
	}
	plan, err := prune.MakePlan(ctx, client, blueprint, opts)
	if err != nil {
		return err
	}
	c.out.Warnings(plan.Warnings)

	var shownTable string
	if mustAsk && len(plan.Manifests) > 0 {
		shownTable = pruneTable(plan)
		c.out.Notef("%s", shownTable)
		if err := c.confirm(ctx, release.LayoutOf(blueprint).Name, describeDeletions(plan)); err != nil {
			return err
		}
		if err := plan.CheckCurrent(ctx); err != nil {
			return err
		}
	}
	if !dryRun {
		if err := plan.Run(ctx); err != nil {
			return err
		}
	}

	// Run may have kept more than the user was shown. The table is printed unless they have seen this very one.
	text := pruneOutcome(plan, dryRun)
	if table := pruneTable(plan); table != shownTable {
		text = table + text
	}
	return c.out.Result(pruneResult{dryRun, plan.PrunePlan}, text)
}

// pruneOptions reads the argument and the flags.
func (c *call) pruneOptions() (blueprint oci.Reference, opts prune.Options, err error) {
	blueprint, err = oci.ParseReference(c.arg(0))
	if err != nil {
		return blueprint, opts, err
	}
	if blueprint.Tag != "" || blueprint.Digest != "" {
		return blueprint, opts, badInputf("prune takes a blueprint, such as oci://%s, and not one release", blueprint.Name())
	}
	opts.Keep, err = strconv.Atoi(c.String("keep"))
	if err != nil || opts.Keep < 0 {
		return blueprint, opts, badInputf("--keep takes a number of releases, and not %q", c.String("keep"))
	}
	for _, name := range c.list("protect") {
		// A REF of this blueprint is shortened to its digest or version.
		ref, err := oci.ParseReference(name)
		if err == nil && ref.Name() == blueprint.Name() {
			name = cmp.Or(ref.Digest.String(), ref.Tag)
		}
		opts.Protect = append(opts.Protect, name)
	}
	opts.DropUnfinished = c.Bool("drop-unfinished")
	opts.DropChannels = c.Bool("drop-channels")
	if opts.DropChannels && opts.Keep > 0 {
		return blueprint, opts, badInputf("--drop-channels removes a whole blueprint, so it needs --keep 0")
	}
	opts.IgnoreClusterErrors = c.Bool("ignore-cluster-errors")

	opts.Cluster, err = c.connect()
	// A machine with no kubeconfig may prune, with a warning. A cluster that a flag names must exist.
	if errors.Is(err, cluster.ErrNoKubeconfig) && !c.namesCluster() {
		return blueprint, opts, nil
	}
	return blueprint, opts, err
}

// pruneTable has a row for each release, and then a line for each part that stays for another reason.
func pruneTable(plan *prune.Plan) string {
	if len(plan.Releases) == 0 {
		return ""
	}
	rows := [][]string{{"VERSION", "DIGEST", "ACTION"}}
	for _, r := range plan.Releases {
		action := "keep: " + r.Reason
		if r.Delete {
			action = "delete"
		}
		rows = append(rows, []string{r.Version, fmt.Sprintf("%.19s", r.Digest), action})
	}
	table := strings.TrimRight(ui.Table(rows), "\n") + "\n"
	for _, left := range plan.Left {
		table += "The " + left + ".\n"
	}
	return table
}

// describeDeletions says how much the plan deletes, such as "2 releases (14 manifests)".
func describeDeletions(plan *prune.Plan) string {
	deleted := 0
	for _, r := range plan.Releases {
		if r.Delete {
			deleted++
		}
	}
	return fmt.Sprintf("%s (%s)", ui.Count(deleted, "release"), ui.Count(len(plan.Manifests), "manifest"))
}

func pruneOutcome(plan *prune.Plan, dryRun bool) string {
	switch {
	case len(plan.Manifests) == 0:
		return "There is nothing to delete."
	case dryRun:
		return "This would delete " + describeDeletions(plan) + "."
	}
	return "Deleted " + describeDeletions(plan) + ".\nThe space comes back when the registry collects its garbage, which `bundle serve` does by itself."
}
