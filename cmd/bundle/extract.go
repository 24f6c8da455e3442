package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/release"
)

func extractCommand() command {
	return command{
		name:    "extract",
		group:   atTheSite,
		usage:   "FILE|REF [NAME...] --key PUB -o DIR",
		summary: "write out the files that a release carries, or its images as a tar",
		about: "Each entry of the blueprint's `files` goes to DIR/NAME, and replaces what was there. None gets its name before all are verified. " +
			"NAME picks a file or a folder. FILE may be - for stdin.",
		example: "bundle extract shop.tar --key cosign.pub -o files\n" +
			"bundle extract oci://registry.internal/site/shop:1.4.0 bin/k3s --key cosign.pub \\\n  -o /usr/local\n" +
			"bundle extract shop.tar --key cosign.pub --images \\\n  -o /var/lib/rancher/k3s/agent/images",
		flags: withRegistryFlags(publicKeyFlag(),
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write to the folder `DIR`; with --images, it may also be a file that ends in .tar"},
			&cli.BoolFlag{Name: "images", Usage: "write no files, but DIR/BLUEPRINT-images.tar, which containerd and k3s load with no registry"}),
		run: runExtract,
	}
}

type extractResult struct {
	releaseID
	Files  []airgap.ExtractedFile  `json:"files,omitempty"`
	Images *airgap.ExtractedImages `json:"images,omitempty"`
}

func runExtract(ctx context.Context, c *call) error {
	if c.String("output") == standardStream {
		return badInputf("extract verifies all that it writes before anything can use it, so it can't write to a pipe; give -o a folder")
	}
	if c.Bool("images") && c.NArg() > 1 {
		return badInputf("a NAME picks a file, and --images writes no files; leave out one of the two")
	}
	return c.withOriginOrStdin(ctx, func(origin release.Origin) error {
		r, err := c.openVerified(ctx, origin)
		if err != nil {
			return err
		}
		if c.Bool("images") {
			return c.extractImages(ctx, r)
		}
		return c.extractFiles(ctx, r)
	})
}

func (c *call) extractFiles(ctx context.Context, r *release.Release) error {
	if patching, _ := r.Patching(); len(patching.Patches) > 0 {
		paceCollector(ctx, heapBudget)
	}
	progress := c.out.Progress("Extracting")
	opts := airgap.ExtractOptions{Names: c.Args().Tail(), Inputs: append(c.list("key"), c.arg(0)), Progress: progress, CacheDir: upstream.DefaultCacheDir()}
	files, err := airgap.ExtractFiles(ctx, r, c.String("output"), opts)
	progress.Stop()
	if err != nil {
		return err
	}
	var rows [][]string
	var size int64
	for _, file := range files {
		rows = append(rows, []string{string(file.Action), file.Path, ui.Size(file.Size)})
		size += file.Size
	}
	text := ui.Table(rows) + fmt.Sprintf("Verified and extracted %s of %s (%s).", ui.Count(len(files), "file"), idOf(r), ui.Size(size))
	return c.out.Result(extractResult{releaseID: idOf(r), Files: files}, text)
}

func (c *call) extractImages(ctx context.Context, r *release.Release) error {
	path := c.String("output")
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir()
	if isFolder || filepath.Ext(path) != ".tar" {
		// The name has no version, so that the next release's tar replaces this one.
		path = filepath.Join(path, r.Record().Name+"-images.tar")
	}
	progress := c.out.Progress("Extracting")
	images, err := airgap.ExtractImages(ctx, r, path, progress)
	progress.Stop()
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Wrote %s of %s to %s (%s).", ui.Count(len(r.Record().Images), "image"), idOf(r), path, ui.Size(images.Size))
	if err := c.out.Result(extractResult{releaseID: idOf(r), Images: &images}, text); err != nil {
		return err
	}
	if !c.out.JSON {
		// Like k3s, this leaves unpacking to a Pod's start. ctr's own would fail on an image for another platform.
		load := ui.Shell("ctr", "-n", "k8s.io", "images", "import", "--no-unpack", path)
		c.out.Notef("On each node, put it in /var/lib/rancher/k3s/agent/images for k3s, or else run:\n  %s", load)
	}
	return nil
}
