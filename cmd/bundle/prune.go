package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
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
		about: "Besides the N highest versions, it keeps whatever a channel points at, the current cluster runs or --protect names, " +
			"and whatever has a tag that bundle did not write. Don't run it during an import into the same PREFIX.",
		example: "bundle prune oci://registry.internal/site/shop --keep 3 --dry-run\n" +
			"bundle prune oci://registry.internal/site/shop --keep 3 --protect 1.2.0 --yes",
		flags: withRegistryFlags(withKubeFlags(
			&cli.StringFlag{Name: "keep", Usage: "keep the `N` highest versions"},
			&cli.StringSliceFlag{Name: "protect", Usage: "also keep `RELEASE`, a version, a digest or a REF"},
			&cli.BoolFlag{Name: "dry-run", Usage: "say what would be deleted, and delete nothing"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "delete without asking; needed where there is no terminal"},
		)...),
		run: runPrune,
	}
}

func runPrune(ctx context.Context, c *call) error {
	ref, err := oci.ParseReference(c.arg(0))
	if err != nil {
		return err
	}
	if ref.Tag != "" || ref.Digest != "" {
		return badInputf("prune takes a blueprint, such as oci://%s, and not one release", ref.Name())
	}
	var opts release.PruneOptions
	if opts.Keep, err = strconv.Atoi(c.String("keep")); err != nil || opts.Keep < 0 {
		return badInputf("--keep takes a number of releases, and not %q", c.String("keep"))
	}
	for _, name := range c.list("protect") {
		if protected, err := oci.ParseReference(name); err == nil && protected.Name() == ref.Name() {
			name = cmp.Or(protected.Digest.String(), protected.Tag)
		}
		opts.Protect = append(opts.Protect, name)
	}
	dryRun := c.Bool("dry-run")
	if !dryRun && !c.Bool("yes") && !canPrompt() {
		return badInputf("prune deletes releases, and there is no terminal to ask; look with --dry-run, then add --yes")
	}
	client, err := c.client(ctx, ref.Registry)
	if err != nil {
		return err
	}
	name, unasked := release.LayoutOf(ref).Name, ""
	plan := func() (*release.Pruning, error) {
		if opts.Running, unasked, err = c.running(ctx, name); err != nil {
			return nil, err
		}
		return release.PlanPrune(ctx, client, ref, opts)
	}
	pruning, err := plan()
	if err != nil {
		return err
	}
	if unasked != "" && len(pruning.Manifests) > 0 {
		c.out.Warnf("%s, so what a cluster runs is unknown; name one with --kubeconfig, or keep its release with --protect", unasked)
	}
	table, extent := describePruning(pruning)
	if len(pruning.Manifests) > 0 && !dryRun && !c.Bool("yes") {
		c.out.Notef("%s", table)
		if err := c.confirm(ctx, name, extent); err != nil {
			return err
		}
		// A question can stand for hours.
		if now, err := plan(); err != nil || !slices.Equal(now.Manifests, pruning.Manifests) {
			return cmp.Or(err, errors.New("the site changed meanwhile, so nothing was deleted; run the command again"))
		}
		table = ""
	}
	outcome := "Deleted " + extent + ".\nThe space comes back when the registry collects its garbage, which `bundle serve` does by itself."
	switch {
	case len(pruning.Manifests) == 0:
		outcome = "There is nothing to delete."
	case dryRun:
		outcome = "This would delete " + extent + "."
	default:
		if err := pruning.Run(ctx); err != nil {
			return err
		}
	}
	return c.out.Result(struct {
		DryRun bool `json:"dryRun"`
		*release.Pruning
	}{dryRun, pruning}, table+outcome)
}

func describePruning(pruning *release.Pruning) (table, extent string) {
	rows, deleted := [][]string{{"VERSION", "DIGEST", "ACTION"}}, 0
	for _, r := range pruning.Releases {
		action := "keep: " + r.Reason
		if r.Delete {
			action, deleted = "delete", deleted+1
		}
		rows = append(rows, []string{r.Version, fmt.Sprintf("%.19s", r.Digest), action})
	}
	table = strings.TrimRight(ui.Table(rows), "\n") + "\n"
	for _, left := range pruning.Left {
		table += "The " + left + ".\n"
	}
	return table, ui.Count(deleted, "release") + " (" + ui.Count(len(pruning.Manifests), "manifest") + ")"
}

// running does without a cluster only if none was named and none answers, and then says why.
func (c *call) running(ctx context.Context, blueprint string) (running []digest.Digest, unasked string, err error) {
	named := c.has("kubeconfig") || c.has("context")
	target, err := c.connect()
	if errors.Is(err, cluster.ErrNoKubeconfig) && !named {
		return nil, "no cluster is configured", nil
	} else if err != nil {
		return nil, "", err
	}
	running, err = target.Running(ctx, blueprint)
	if _, unreachable := errors.AsType[*net.OpError](err); (unreachable || errors.Is(err, context.DeadlineExceeded)) && !named {
		return nil, "the cluster at " + target.Server() + " can't be reached", nil
	}
	return running, "", err
}
