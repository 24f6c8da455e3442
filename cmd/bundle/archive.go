package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
)

// standardStream, in place of a file's name, is stdin or stdout.
const standardStream = "-"

const archiveAbout = "FILE appears only once it is whole, and after an interruption the same command fetches only what is left."

// withArchiveFlags adds to a command's own flags those that [call.archiveOptions] and [call.client] read.
func withArchiveFlags(own ...cli.Flag) []cli.Flag {
	return withRegistryFlags(append(own,
		&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write the archive to `FILE`, or to stdout for -"},
		&cli.StringFlag{Name: "split", Usage: "write parts FILE.001, FILE.002, ... of `SIZE`, such as 4GB, 700MiB or fat32"},
		&cli.StringSliceFlag{
			Name: "since", KeepSpace: true, TakesFile: true,
			Usage: "leave out the layers that the site has, and patch those that changed, going by `BASE`: its receipt, or the REF or FILE of a release that it holds",
		},
		&cli.BoolFlag{Name: "no-patches", Usage: "with --since, send each changed layer whole, which is quicker to make and larger"},
	)...)
}

// archiveOptions reads the flags of [withArchiveFlags], and checks that the
// output may be written. Call it before any slow work, so that a mistake shows
// at once. client reads a --since that is a REF; if it is nil, one is made for that.
func (c *call) archiveOptions(ctx context.Context, client *oci.Client) (airgap.WriteOptions, error) {
	partSize, err := c.partSize()
	if err != nil {
		return airgap.WriteOptions{}, err
	}
	// The output must not replace a file that the command reads. For sign, the first argument is one.
	inputs := append(c.list("since"), c.arg(0))
	opts := airgap.WriteOptions{Split: partSize, Inputs: inputs}
	opts.Patches = airgap.PatchOptions{Off: c.Bool("no-patches"), CacheDir: upstream.DefaultCacheDir()}
	if err := c.checkArchiveOutput(opts); err != nil {
		return airgap.WriteOptions{}, err
	}
	for _, base := range c.list("since") {
		atSite, err := c.readBase(ctx, client, base)
		if err != nil {
			return airgap.WriteOptions{}, fmt.Errorf("--since %s: %w", base, err)
		}
		if atSite.NoPatches && !opts.Patches.Off {
			c.out.Notef("%s is from a bundle that takes no patches, so changed layers travel whole. A receipt from this version gets them.", base)
		}
		opts.Since = append(opts.Since, atSite)
	}
	return opts, nil
}

// partSize reads --split. It is zero without that flag.
func (c *call) partSize() (int64, error) {
	text := c.String("split")
	if text == "" {
		return 0, nil
	}
	if strings.EqualFold(text, "fat32") {
		return airgap.FAT32, nil
	}
	size, err := humanize.ParseBytes(text)
	inRange := size > 0 && size <= math.MaxInt64
	if err != nil || !inRange {
		return 0, badInputf("--split takes a size, such as 4GB, 700MiB or fat32, and not %q", text)
	}
	return int64(size), nil
}

func (c *call) checkArchiveOutput(opts airgap.WriteOptions) error {
	switch {
	case c.Bool("dry-run"):
		return nil
	case c.String("output") != standardStream:
		return cmp.Or(checkOutputFolder(c.String("output")), airgap.CheckOutput(c.String("output"), opts))
	case c.has("split") || c.Bool("json"):
		return badInputf("-o - puts one archive on stdout and nothing else, so it goes with neither --split nor --json")
	case ui.Width(os.Stdout) > 0:
		return badInputf("stdout is a terminal; pipe the archive somewhere, or give -o a file's name")
	}
	return nil
}

// checkOutputFolder refuses an output in a folder that does not exist, such as a stick that is not mounted.
func checkOutputFolder(file string) error {
	folder, _ := filepath.Split(file)
	if _, err := os.Stat(cmp.Or(folder, ".")); errors.Is(err, fs.ErrNotExist) {
		return badInputf("%s can't be written, since the folder %s does not exist; create it, or give -o another name", file, folder)
	}
	return nil
}

// readBase reads what one --since says the site has. base is a receipt, or the
// FILE or REF of a release. No signature is checked: a wrong or forged base can
// only leave out layers that the site lacks, and import then refuses the archive.
func (c *call) readBase(ctx context.Context, client *oci.Client, base string) (release.RegistryContents, error) {
	atSite, err := readReceiptFile(base)
	if !errors.Is(err, airgap.ErrNoReceipt) {
		return atSite, err
	}
	origin, done, err := c.baseOrigin(ctx, client, base)
	if err != nil {
		return release.RegistryContents{}, err
	}
	c.closers = append(c.closers, done) // the bases of patches are read from it
	unverified, err := origin.Inspect(ctx)
	if err != nil {
		return release.RegistryContents{}, err
	}
	return unverified.RegistryContents(ctx)
}

// readReceiptFile returns [airgap.ErrNoReceipt] also if name can't be opened, since it may be a REF.
func readReceiptFile(name string) (release.RegistryContents, error) {
	file, err := os.Open(name)
	if err != nil {
		return release.RegistryContents{}, airgap.ErrNoReceipt
	}
	defer file.Close()
	info, err := file.Stat()
	isEmpty := err == nil && info.Mode().IsRegular() && info.Size() == 0
	if isEmpty {
		return release.RegistryContents{}, badInputf("the file is empty; write it again with `bundle receipt`")
	}
	return airgap.ReadReceipt(file)
}

// baseOrigin is [call.origin], but reuses the command's client if it has one.
func (c *call) baseOrigin(ctx context.Context, client *oci.Client, base string) (origin release.Origin, done func(), err error) {
	if client != nil && isReference(base) {
		ref, err := oci.ParseReference(base)
		return release.InRegistry(client, ref), func() {}, err
	}
	origin, done, err = c.origin(ctx, base)
	if errors.Is(err, airgap.ErrNotAnArchive) {
		err = badInputf("it is neither a receipt nor an uncompressed archive")
	}
	return origin, done, err
}

type archiveResult struct {
	releaseID
	// File is the archive, or its first part.
	File string `json:"file"`
	airgap.Written
	*pack.Result
}

// writeArchive writes a release to where -o says, and prints what it wrote.
// built is nil unless this run made the release.
func (c *call) writeArchive(ctx context.Context, r *release.Release, built *pack.Result, opts airgap.WriteOptions) (err error) {
	progress := c.out.Progress("Writing")
	opts.Progress = progress
	patching := c.out.Progress("Patching")
	defer patching.Stop()
	opts.Patches.Progress, opts.Patches.Done = patching, patching.Stop
	if len(opts.Since) > 0 {
		paceCollector(ctx, heapBudget)
	}
	toStdout := c.String("output") == standardStream
	var written airgap.Written
	if toStdout {
		written, err = airgap.WriteStream(ctx, r, os.Stdout, opts)
	} else {
		written, err = airgap.Write(ctx, r, c.String("output"), opts)
	}
	progress.Stop()
	if err != nil {
		return err
	}
	if written.Resumed > 0 {
		c.out.Notef("Went on from an earlier run, which had fetched %s.", ui.Size(written.Resumed))
	}
	if len(opts.Since) > 0 && written.Omitted+len(written.Patched) == 0 {
		c.out.Warnf("--since names none of this release's layers, so the archive is no delta. Check that it gives this site's receipt, or a release that the site has")
	}
	if toStdout {
		c.out.Notef("%s", describeArchive(r, written))
		return nil
	}
	result := archiveResult{idOf(r), written.Files[0], written, built}
	if err := c.out.Result(result, describeArchive(r, written)); err != nil {
		return err
	}
	c.out.Next(append([]string{"import", result.File, "oci://HOST/PATH"}, c.publicKeyArgs()...)...)
	return nil
}

func describeArchive(r *release.Release, written airgap.Written) string {
	var where string
	switch files := written.Files; len(files) {
	case 0:
		where = "stdout"
	case 1:
		where = files[0]
	default:
		where = fmt.Sprintf("%d parts, %s to %s", len(files), files[0], files[len(files)-1])
	}
	record := r.Record()
	carried := describeContents(len(record.Images), len(record.Charts), len(record.Sources), len(record.Files))
	text := fmt.Sprintf("Wrote %s to %s (%s; %s).\n", idOf(r), where, carried, ui.Size(written.Size))
	return text + describeDelta(written.Omitted, written.OmittedSize) + ui.ChangedLayers(written.ChangedLayers) + "Digest: " + r.Digest().String()
}

// describeDelta is a line about what an archive leaves out, or "" if it is whole.
func describeDelta(blobs int, size int64) string {
	if blobs == 0 {
		return ""
	}
	return fmt.Sprintf("It is a delta, and leaves out %s (%s) that the site has.\n", ui.Count(blobs, "blob"), ui.Size(size))
}
