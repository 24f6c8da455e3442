//go:build unix

// Command render times bundle's rendering of a generated Flux repository beside
// a loop of flux and helm, which it finds on the PATH, and then shows how render
// and pack grow with the repository, the number of clusters, and one large input.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
)

type bench struct {
	runs, scale, clusters   int
	dir, keep, binary, only string
	// registry is the host that has the images.
	registry string
}

// suite is a group of rows that share their input.
type suite struct {
	name    string
	prepare func(*bench, context.Context) ([]*timing, error)
}

var suites = []suite{
	{"repository", (*bench).prepareRepository},
	{"diff", (*bench).prepareDiff},
	{"overlays", (*bench).prepareOverlays},
	{"crds", (*bench).prepareCRDs},
	{"manifests", (*bench).prepareManifests},
	{"index", (*bench).prepareIndex},
}

func suiteNames() string {
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

func main() {
	log.SetFlags(0)
	var b bench
	flag.IntVar(&b.runs, "runs", 3, "number of runs, of which the median is shown")
	flag.IntVar(&b.scale, "scale", 10, "size of the large repository, as a multiple of the small one")
	flag.IntVar(&b.clusters, "clusters", 200, "number of clusters to pack at once")
	flag.StringVar(&b.keep, "keep", "", "work in the new `FOLDER`, and leave the repositories there")
	flag.StringVar(&b.binary, "bundle", cmp.Or(os.Getenv("BUNDLE_BINARY"), "bundle"), "time this `PROGRAM`")
	flag.StringVar(&b.only, "only", suiteNames(), "run only these `GROUPS` of rows")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	if b.runs < 1 || b.clusters < 1 || b.scale < 2 {
		return errors.New("-runs and -clusters must be at least 1, and -scale at least 2")
	}
	if b.dir = b.keep; b.keep != "" {
		err = os.Mkdir(b.dir, 0o700)
	} else if b.dir, err = os.MkdirTemp("", "bundle-bench-"); err == nil {
		defer os.RemoveAll(b.dir)
	}
	if err != nil {
		return err
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	b.registry = server.Listener.Addr().String()

	if _, err := b.measure(ctx, []string{b.binary, "keygen", "-o", filepath.Join(b.dir, "bench")}); err != nil {
		return err
	}
	var cases []*timing
	for name := range strings.SplitSeq(b.only, ",") {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("-only takes some of %s, and not %q", suiteNames(), name)
		}
		log.Printf("Generating: %s", name)
		more, err := suites[i].prepare(b, ctx)
		if err != nil {
			return err
		}
		cases = append(cases, more...)
	}
	// Cases take turns, so that a slow spell of the machine falls on all of them.
	for run := range b.runs {
		for _, c := range cases {
			log.Printf("Run %d of %d: %s", run+1, b.runs, c.name)
			if err := b.sample(ctx, c); err != nil {
				return err
			}
		}
	}
	fmt.Printf("Median of %d, %s/%s with %d cores\n\n", b.runs, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	printTable(cases)
	return nil
}

// prepareRepository writes a repository of 80 Kustomizations and 70 HelmReleases, and a larger
// one. It locks them, which also fills the cache.
func (b *bench) prepareRepository(ctx context.Context) ([]*timing, error) {
	small, large := newRepository(b.dir, 1), newRepository(b.dir, b.scale)
	loop, err := small.write(b.clusters)
	if err != nil {
		return nil, err
	}
	if _, err := large.write(b.clusters); err != nil {
		return nil, err
	}
	if err := b.pushImages(ctx, large); err != nil {
		return nil, err
	}

	key := filepath.Join(b.dir, "bench")
	if _, err := b.measure(ctx, b.command("lock", small, "."), b.command("lock", large, ".")); err != nil {
		return nil, err
	}
	render := func(r repository) [][]string { return [][]string{b.command("render", r, ".", "--locked", "--helm")} }
	pack := func(r repository, blueprint string) [][]string {
		return [][]string{b.command("pack", r, blueprint, "--locked", "--key", key+".key", "-o", r.path(blueprint+".tar"))}
	}
	rendered := &timing{name: "bundle render --helm", commands: render(small)}
	packed := &timing{name: "bundle pack", commands: pack(small, "blueprint.yaml")}
	return []*timing{
		rendered,
		{name: "loop of flux build and helm template", commands: loop, against: rendered, sameObjects: true},
		{name: fmt.Sprintf("bundle render --helm, %d times the size", b.scale), commands: render(large), against: rendered},
		packed,
		{name: fmt.Sprintf("bundle pack, %d times the size", b.scale), commands: pack(large, "blueprint.yaml"), against: packed},
		{name: fmt.Sprintf("bundle pack, %d clusters", b.clusters), commands: pack(small, "fleet.yaml"), against: packed},
	}, nil
}

// command runs bundle on a blueprint of a repository.
func (b *bench) command(name string, r repository, blueprint string, more ...string) []string {
	return append([]string{
		b.binary, name, r.path("tree", blueprint),
		"--via", "registry.example.test=" + b.registry, "--via", chartsURL + "=" + r.path("charts"),
	}, more...)
}

// prepareDiff writes the small repository, and a copy in which one HelmRelease has one other value.
func (b *bench) prepareDiff(ctx context.Context) ([]*timing, error) {
	r := newRepository(filepath.Join(b.dir, "diff"), 1)
	if _, err := r.write(1); err != nil {
		return nil, err
	}
	if err := b.pushImages(ctx, r); err != nil {
		return nil, err
	}
	if _, err := b.measure(ctx, b.command("lock", r, ".")); err != nil {
		return nil, err
	}
	if err := os.CopyFS(r.path("changed"), os.DirFS(r.path("tree"))); err != nil {
		return nil, err
	}
	release := fmt.Sprintf(helmRelease, "app1", chartName(0), "{host: 'app1.${domain}', part0: {replicas: 3}}")
	if err := writeFiles(r.path("changed"), map[string]string{"apps/app1/release.yaml": release}); err != nil {
		return nil, err
	}
	rendered := &timing{name: "bundle render --helm, of one tree", commands: [][]string{b.command("render", r, ".", "--locked", "--helm")}}
	return []*timing{rendered, {
		name: "bundle diff, of two trees that differ in a value", against: rendered, prints: "0 to create, 2 to update, 0 to delete.",
		commands: [][]string{b.command("diff", r, ".", r.path("changed"), "--locked")},
	}}, nil
}

// pushImages publishes the image of each of a repository's charts.
func (b *bench) pushImages(ctx context.Context, r repository) error {
	for i := range r.charts() {
		image, err := crane.Image(map[string][]byte{"name": []byte(chartName(i))})
		if err != nil {
			return err
		}
		if err := crane.Push(image, b.registry+"/apps/"+chartName(i)+":1.0.0", crane.WithContext(ctx)); err != nil {
			return err
		}
	}
	return nil
}
