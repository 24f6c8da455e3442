//go:build unix

// Command bench times bundle's pack and import beside other tools that do the
// same job, against distribution on loopback. It finds those tools on the PATH. It also
// times pack and extract of one large file, beside cp and sha256sum, and a delta of real
// programs' patch releases, beside binary differs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	roundTrip = 40 * time.Millisecond
	// smallShare makes the workloads for the far link and for scale 2% of the size.
	smallShare = 50
	scale      = 10
)

// bench is what every measurement shares.
type bench struct {
	size, hugeSize string
	fileSize       string
	packages       string
	images, runs   int
	parallel       int
	only, tools    string
	dir, binary    string
}

func main() {
	log.SetFlags(0)
	var b bench
	flag.StringVar(&b.only, "only", "file,local,scale,far,patch", "run these `PARTS`, of file, local, scale, huge, far and patch")
	flag.StringVar(&b.packages, "packages", tunedPackages+" "+otherPackages, "`SETS` of conda-forge's PACKAGE:OLD:NEW,... for the part patch, with a space between sets")
	flag.StringVar(&b.tools, "tools", "curl,bundle,oras,skopeo,zarf,hauler", "run these `TOOLS`, where they are on the PATH")
	flag.StringVar(&b.size, "size", "1GiB", "total `SIZE` of the distinct layers")
	flag.StringVar(&b.hugeSize, "huge-size", "10GiB", "the same for the part huge, which runs bundle once, for its memory")
	flag.StringVar(&b.fileSize, "file-size", "5GiB", "`SIZE` of the one file that the part file packs and extracts; it needs 3 times that on the disk")
	flag.IntVar(&b.images, "images", 30, "number of images")
	flag.IntVar(&b.runs, "runs", 3, "number of runs, of which the median is shown")
	flag.IntVar(&b.parallel, "parallel", 4, "processes at a time, for tools that copy one image each")
	flag.StringVar(&b.dir, "dir", "", "work in `FOLDER`, on the disk to measure; it needs 5 times SIZE (default: the temporary folder)")
	flag.StringVar(&b.binary, "bundle", os.Getenv("BUNDLE_BINARY"), "time this `PROGRAM` (default: $BUNDLE_BINARY, or a fresh build)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) run(ctx context.Context) error {
	size, sizeErr := humanize.ParseBytes(b.size)
	fileSize, fileSizeErr := humanize.ParseBytes(b.fileSize)
	hugeSize, err := humanize.ParseBytes(b.hugeSize)
	if err = errors.Join(sizeErr, fileSizeErr, err); err != nil {
		return fmt.Errorf("read a size: %w", err)
	}
	if min(b.images, b.runs, b.parallel) < 1 {
		return errors.New("-images, -runs and -parallel must be at least 1")
	}
	tools, err := installed(strings.Split(b.tools, ","))
	if err != nil {
		return err
	}
	alone, small := []string{"bundle"}, int64(size/smallShare)
	parts := map[string][]scenario{
		"local": {{size: int64(size), images: b.images, runs: b.runs, tools: tools}},
		"far":   {{size: small, images: b.images, runs: b.runs, tools: tools, delay: roundTrip}},
		"scale": {{size: small, images: b.images, runs: b.runs, tools: alone}, {size: small * scale, images: b.images * scale, runs: b.runs, tools: alone}},
		"huge":  {{size: int64(hugeSize), images: b.images, runs: 1, tools: alone}},
	}
	only := strings.Split(b.only, ",")
	if slices.ContainsFunc(only, func(part string) bool { return parts[part] == nil && part != "file" && part != "patch" }) {
		return fmt.Errorf("-only takes file, local, far, scale, huge and patch, and not %q", b.only)
	}

	if b.dir, err = os.MkdirTemp(b.dir, "bundle-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.dir, err = filepath.Abs(b.dir); err != nil {
		return err
	}
	if b.binary == "" {
		b.binary = filepath.Join(b.dir, "bundle")
		if output, err := exec.CommandContext(ctx, "go", "build", "-o", b.binary, "github.com/bundle/bundle/cmd/bundle").CombinedOutput(); err != nil {
			return fmt.Errorf("build bundle: %w\n%s", err, output)
		}
	}
	if b.binary, err = exec.LookPath(b.binary); err == nil {
		b.binary, err = filepath.Abs(b.binary)
	}
	if err != nil {
		return err
	}

	fmt.Printf("%s/%s with %d cores\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if slices.Contains(only, "file") {
		if err := b.measureFile(ctx, int64(fileSize)); err != nil {
			return err
		}
	}
	var targets []target
	// The relay makes this process large, which spoils the memory figures of all that follows.
	for _, part := range []string{"local", "scale", "huge", "far"} {
		if !slices.Contains(only, part) {
			continue
		}
		var outcomes []outcome
		for _, s := range parts[part] {
			s.bench = b
			measured, err := s.measure(ctx)
			if err != nil {
				return err
			}
			measured.print()
			outcomes = append(outcomes, measured)
		}
		targets = append(targets, targetsOf(part, outcomes)...)
	}
	printTargets(targets, "import")
	if !slices.Contains(only, "patch") {
		return nil
	}
	for packages := range strings.FieldsSeq(b.packages) {
		if err := b.measurePatches(ctx, packages); err != nil {
			return err
		}
	}
	return nil
}
