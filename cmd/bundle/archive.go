package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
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
			Usage: "leave out the layers that the site has, going by `BASE`: its receipt, or the REF or FILE of a release that it holds",
		},
	)...)
}

// archiveOptions comes before the slow work, so that a mistake shows at once.
// client may be nil.
func (c *call) archiveOptions(ctx context.Context, client *oci.Client) (opts airgap.WriteOptions, err error) {
	if c.String("output") == standardStream {
		switch {
		case c.has("split") || c.Bool("json"):
			return opts, badInputf("-o - puts one archive on stdout and nothing else, so it goes with neither --split nor --json")
		case ui.Width(os.Stdout) > 0:
			return opts, badInputf("stdout is a terminal; pipe the archive somewhere, or give -o a file's name")
		}
	}
	if text := c.String("split"); strings.EqualFold(text, "fat32") {
		opts.Split = airgap.FAT32
	} else if text != "" {
		size, err := humanize.ParseBytes(text)
		if err != nil || size == 0 || size > math.MaxInt64 {
			return opts, badInputf("--split takes a size, such as 4GB, 700MiB or fat32, and not %q", text)
		}
		opts.Split = int64(size)
	}
	for _, base := range c.list("since") {
		holdings, err := c.holdings(ctx, client, base)
		if err != nil {
			return opts, fmt.Errorf("--since %s: %w", base, err)
		}
		opts.Since = append(opts.Since, holdings)
	}
	return opts, nil
}

// holdings needs no key: a false base can only make a delta that the site refuses.
func (c *call) holdings(ctx context.Context, client *oci.Client, base string) (release.RegistryContents, error) {
	if file, err := os.Open(base); err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			return release.RegistryContents{}, badInputf("the file is empty; write it again with `bundle receipt`")
		}
		if holdings, err := airgap.ReadReceipt(file); !errors.Is(err, airgap.ErrNoReceipt) {
			return holdings, err
		}
	}
	var origin release.Origin
	if ref, err := oci.ParseReference(base); err == nil && client != nil && isReference(base) {
		origin = release.InRegistry(client, ref)
	} else {
		var done func()
		if origin, done, err = c.origin(ctx, base); errors.Is(err, release.ErrInvalid) {
			return release.RegistryContents{}, badInputf("it is neither a receipt nor an uncompressed archive")
		} else if err != nil {
			return release.RegistryContents{}, err
		}
		defer done()
	}
	claims, err := origin.Inspect(ctx)
	if err != nil {
		return release.RegistryContents{}, err
	}
	return claims.RegistryContents(ctx)
}

// writeArchive writes a release where -o says, and says what it holds.
func (c *call) writeArchive(ctx context.Context, r *release.Release, built *pack.Result, opts airgap.WriteOptions) (err error) {
	file, progress := c.String("output"), c.out.Progress("Writing")
	opts.Progress = progress
	var written airgap.Written
	if file == standardStream {
		written, err = airgap.WriteStream(ctx, r, os.Stdout, opts)
	} else {
		written, err = airgap.Write(ctx, r, file, opts)
	}
	progress.Stop()
	if err != nil {
		return err
	}
	if written.Resumed > 0 {
		c.out.Notef("Went on from an earlier run, which had fetched %s.", ui.Size(written.Resumed))
	}
	if len(opts.Since) > 0 && written.Omitted == 0 {
		c.out.Warnf("the site has none of this release's layers, going by --since, so the archive is whole")
	}
	where := "stdout"
	if count := len(written.Files); count > 0 {
		if file, where = written.Files[0], written.Files[0]; count > 1 {
			where = fmt.Sprintf("%d parts, %s to %s", count, file, written.Files[count-1])
		}
	}
	record := r.Record()
	text := fmt.Sprintf("Wrote %s to %s (%s; %s).\n", identify(r), where, contents(len(record.Images), len(record.Charts), len(record.Sources)), ui.Size(written.Size))
	if written.Omitted > 0 {
		text += fmt.Sprintf("It is a delta, and leaves out %s (%s) that the site has.\n", ui.Count(written.Omitted, "blob"), ui.Size(written.OmittedSize))
	}
	text += "Digest: " + r.Digest().String()
	if len(written.Files) == 0 {
		c.out.Notef("%s", text)
		return nil
	}
	result := struct {
		identity
		File string `json:"file"`
		airgap.Written
		*pack.Result
	}{identify(r), file, written, built}
	if err := c.out.Result(result, text); err != nil {
		return err
	}
	c.out.Next(append([]string{"import", file, "oci://HOST/PATH"}, c.trustWords()...)...)
	return nil
}
