package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
)

func diffCommand() command {
	return command{
		name:    "diff",
		group:   anywhere,
		usage:   "A B",
		summary: "show what changes between two folders or releases",
		about: "Each of A and B is a DIR, a FILE or a REF. It shows the objects that change in each cluster, inside charts too, " +
			"what would be deleted, the images, charts and files that differ, and the most that a delta would weigh. " +
			"It needs no cluster and no key, and shows no secret value.",
		example: "bundle diff ../main . --markdown > comment.md\nbundle diff oci://registry.internal/site/shop:1.4.0 shop-1.5.0.tar",
		flags: withRegistryFlags(publicKeyFlag(), lockedFlag(),
			&cli.BoolFlag{Name: "markdown", Usage: "print Markdown that fits a pull request's comment"},
			&cli.BoolFlag{Name: "exit-code", Usage: "exit with 4 if anything would change"},
		),
		run: runDiff,
	}
}

type diffResult struct {
	From releaseID `json:"from"`
	To   releaseID `json:"to"`
	ui.Difference
}

func runDiff(ctx context.Context, c *call) error {
	if err := c.checkOneForm(); err != nil {
		return err
	}
	releases := slices.DeleteFunc(c.Args().Slice(), isBlueprint)
	if len(releases) == 0 {
		paceCollector(ctx, heapBudget)
		return c.diff(ctx)
	}
	return c.withMemoryCap(strings.Join(releases, " or "), func() error { return c.diff(ctx) })
}

// diffSide is what one argument of diff names.
type diffSide struct {
	pack.Compared
	// id has no digest for a folder.
	id    releaseID
	title string
	close func()
	notes []string
}

func (c *call) openDiffSide(ctx context.Context, text string) (diffSide, error) {
	if isBlueprint(text) {
		bp, err := blueprint.Load(text, blueprint.LoadOptions{VersionOptional: true})
		if err != nil {
			return diffSide{}, err
		}
		id := releaseID{Name: bp.Name, Version: bp.Version}
		return diffSide{Compared: pack.Compared{Blueprint: bp}, id: id, title: fmt.Sprintf("%s (%s)", id, text), close: func() {}}, nil
	}
	r, done, err := c.readClaims(ctx, text)
	id := releaseID{r.Record.Name, r.Record.Version, r.Digest}
	return diffSide{Compared: pack.Compared{Release: r}, id: id, title: id.String(), close: done}, err
}

// openDiffBase opens the side A. That may be a folder with no blueprint, as the base of the pull request that adds one is.
func (c *call) openDiffBase(ctx context.Context, text string) (diffSide, error) {
	file := filepath.Join(text, blueprint.FileName)
	info, dirErr := os.Stat(text)
	_, fileErr := os.Stat(file)
	lacksBlueprint := dirErr == nil && info.IsDir() && errors.Is(fileErr, fs.ErrNotExist)
	if !lacksBlueprint {
		return c.openDiffSide(ctx, text)
	}
	dir, err := filepath.Abs(text)
	return diffSide{
		Compared: pack.Compared{Blueprint: &blueprint.Blueprint{Dir: dir, File: file}},
		title:    fmt.Sprintf("nothing (%s)", text), close: func() {},
		notes: []string{fmt.Sprintf("%s has no %s, so everything is new", text, blueprint.FileName)},
	}, err
}

func (c *call) diff(ctx context.Context) error {
	from, err := c.openDiffBase(ctx, c.arg(0))
	if err != nil {
		return err
	}
	defer from.close()
	to, err := c.openDiffSide(ctx, c.arg(1))
	if err != nil {
		return err
	}
	defer to.close()
	found, err := c.compare(ctx, from.Compared, to.Compared)
	if err != nil {
		return err
	}
	found.Notes = append(from.notes, found.Notes...)
	if from.Blueprint == nil || to.Blueprint == nil {
		defer c.warnIfUnverified()
	}

	switch {
	case c.out.JSON:
		err = c.out.Result(diffResult{from.id, to.id, found}, "")
	case c.Bool("markdown"):
		err = c.out.Result(nil, ui.DifferenceMarkdown(from.title, to.title, found))
	default:
		err = c.out.Difference(from.title, to.title, found)
	}
	total := found.Total()
	failed := slices.Compact(slices.Sorted(slices.Values(total.Failed())))
	switch {
	case err != nil:
		return err
	case len(failed) > 0:
		return fmt.Errorf("%s has errors in %s", c.arg(1), strings.Join(failed, ", "))
	case c.Bool("exit-code") && (total.HasChanges() || found.ChangesSite()):
		return errChanges
	}
	return nil
}

func (c *call) compare(ctx context.Context, from, to pack.Compared) (found ui.Difference, err error) {
	opts := pack.Options{Locked: c.Bool("locked")}
	if from.Blueprint != nil || to.Blueprint != nil {
		opts.Client, err = c.client(ctx, c.hostOfReferences())
		if err != nil {
			return found, err
		}
	}
	sides, err := pack.OpenSides(ctx, from, to, opts)
	if err != nil {
		return found, err
	}
	c.out.Warnings(sides.Warnings)
	found.Difference, err = inspect.Diff(ctx, sides.From.Contents, sides.To.Contents)
	if err != nil {
		return found, err
	}
	// Weighing waits on the network, while rendering keeps the CPU busy.
	var weighing sync.WaitGroup
	var sizeErr error
	weighing.Go(func() { found.DeltaSize, sizeErr = sides.DeltaSize(ctx) })
	found.Fleet, err = plan.Between(ctx, sides.From, sides.To)
	weighing.Wait()
	if err != nil {
		return found, err
	}
	found.Unweighed = sides.To.Unweighed
	if sizeErr != nil && ctx.Err() == nil {
		c.out.Warnf("the size of a delta is not known: %v", sizeErr)
	}
	return found, ctx.Err()
}

// hostOfReferences is the registry of the argument that is a REF, or "".
func (c *call) hostOfReferences() string {
	for _, text := range c.Args().Slice() {
		if ref, err := oci.ParseReference(text); err == nil && isReference(text) {
			return ref.Registry
		}
	}
	return ""
}
