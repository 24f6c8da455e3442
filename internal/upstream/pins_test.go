package upstream_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// world has one upstream of each kind.
type world struct {
	*testing.T
	git      *lab.GitServer
	helm     *lab.HelmRepository
	registry *lab.Registry
	images   map[string]string // digest → version
}

const fileURL = "https://charts.example.test/install.yaml"

func newWorld(t *testing.T) *world {
	w := &world{t, lab.NewGitServer(t), lab.NewHelmRepository(t), lab.NewRegistry(t, lab.RegistryOptions{}), map[string]string{}}
	w.publish("1.0.0")
	return w
}

func (w *world) publish(version string) {
	files := map[string]string{"is": version}
	w.git.Commit(w, "fleet", "master", files)
	w.helm.Add(w, app(w.T, version))
	w.registry.PushChart(w, "ghcr.io/charts", lab.NewChart(w, lab.ChartFiles(w, "podinfo", version)))
	w.registry.PushFluxArtifact(w, "ghcr.io/shop/config:latest", files)
	w.images[w.registry.PushImage(w, "docker.io/library/redis:8", lab.ImageOptions{Seed: version}).Digest] = version
}

func (w *world) writeFile(content string) {
	if err := os.WriteFile(filepath.Join(w.helm.Dir, "install.yaml"), []byte(content), 0o600); err != nil {
		w.Fatal(err)
	}
}

func (w *world) fetcher(opts upstream.Options) *upstream.Fetcher {
	return fetcher(w.T, opts, w.registry.Via(), "https://git.example.test="+w.git.URL, "https://charts.example.test="+w.helm.URL)
}

// sources returns the versions that it gets from Git, both kinds of Helm repository, and OCI.
func (w *world) sources(f *upstream.Fetcher) string {
	ctx := w.Context()
	layer := must(f.OCI(ctx, "settings", sourcev1.OCIRepositorySpec{URL: "oci://ghcr.io/shop/config"}))
	var manifest ocispec.Manifest
	if err := json.Unmarshal(must(oci.ReadAll(ctx, layer.Artifact.Store, layer.Artifact.Descriptor)), &manifest); err != nil {
		w.Fatal(err)
	}
	must(oci.ReadAll(ctx, layer.Artifact.Store, manifest.Config))
	must(f.Chart(ctx, "first", helmSpec("https://charts.example.test"), "app", "1.x"))
	return strings.Join([]string{
		string(must(fs.ReadFile(must(f.Git(ctx, "root", gitSpec("https://git.example.test/fleet.git", gitRef{}))).Files, "is"))),
		must(f.Chart(ctx, "second", helmSpec("https://charts.example.test"), "app", "1.x")).Version,
		must(f.Chart(ctx, "web", helmSpec("oci://ghcr.io/charts"), "podinfo", "1.x")).Version,
		string(must(fs.ReadFile(must(source.Untar(must(oci.ReadAll(ctx, layer.Artifact.Store, manifest.Layers[0])))), "is"))),
	}, " ")
}

func (w *world) image(f *upstream.Fetcher) string {
	return w.images[must(f.Image(w.Context(), must(oci.ParseImage("redis:8")), false)).Descriptor.Digest.String()]
}

const allOld = "1.0.0 1.0.0 1.0.0 1.0.0"

func TestPinsHoldUntilUpdated(t *testing.T) {
	w := newWorld(t)
	f := w.fetcher(upstream.Options{})
	_, _ = w.sources(f), w.image(f)
	pinned, text := saved(t, f)
	if strings.Contains(text, "127.0.0.1") {
		t.Errorf("the lock names a mirror:\n%s", text)
	}
	w.publish("1.1.0")
	w.helm.Add(t, app(t, "2.0.0"))

	const git, chart, ociChart, artifact, image = 0, 1, 2, 3, 4
	for _, c := range []struct {
		opts  upstream.Options
		moved []int
	}{
		{upstream.Options{}, nil},
		{upstream.Options{Frozen: true}, nil},
		{upstream.Options{UpdateAll: true}, []int{git, chart, ociChart, artifact, image}},
		{upstream.Options{Update: []string{"second"}}, []int{chart}}, // though "first" asks first
		{upstream.Options{Update: []string{"podinfo", "redis"}}, []int{ociChart, image}},
		{upstream.Options{Update: []string{"settings", "docker.io/library/redis"}}, []int{artifact, image}},
		{upstream.Options{Update: []string{"https://git.example.test/fleet"}}, []int{git}},
	} {
		c.opts.Lock = pinned
		f := w.fetcher(c.opts)
		want := slices.Repeat([]string{"1.0.0"}, 5)
		for _, i := range c.moved {
			want[i] = "1.1.0"
		}
		if got := w.sources(f) + " " + w.image(f); got != strings.Join(want, " ") {
			t.Errorf("%+v: got %s, want %s", c.opts, got, want)
		}
		after, textAfter := saved(t, f)
		if changes := lock.Compare(pinned, after); len(changes) != len(c.moved) || c.moved == nil && textAfter != text {
			t.Errorf("%+v: changes %v, and the lock is:\n%s", c.opts, changes, textAfter)
		}
		if f.CheckUnused() != nil || f.CheckUpdate() != nil {
			t.Errorf("%+v: %v, %v", c.opts, f.CheckUnused(), f.CheckUpdate())
		}
	}

	fails(t, w.fetcher(upstream.Options{Lock: pinned, Update: []string{"app", "reddis"}}).CheckUpdate(), blueprint.ErrInvalid, "named reddis;", "redis, root")
	f = w.fetcher(upstream.Options{Lock: pinned, Frozen: true})
	w.sources(f)
	fails(t, f.CheckUnused(), upstream.ErrStale, "docker.io/library/redis:8")
	_, err := f.Chart(t.Context(), "first", helmSpec("https://charts.example.test"), "app", "2.x")
	fails(t, err, upstream.ErrStale, "chart app 2.x", "bundle lock")
}

func TestCache(t *testing.T) {
	w := newWorld(t)
	w.writeFile("old")
	opts := upstream.Options{CacheDir: t.TempDir()}
	run := func() (requests int) {
		t.Helper()
		servers := []*lab.Server{w.git.Server, w.helm.Server, w.registry.Server}
		for _, server := range servers {
			server.ResetRequests()
		}
		f := w.fetcher(opts)
		if got := w.sources(f) + " " + string(must(f.File(t.Context(), fileURL))); got != allOld+" old" {
			t.Errorf("got %s", got)
		}
		opts.Lock, _ = saved(t, f)
		opts.Frozen = true
		for _, server := range servers {
			requests += len(server.Requests())
		}
		return requests
	}
	run()
	if requests := run(); requests != 0 {
		t.Errorf("a warm cache made %d requests", requests)
	}
	for _, damage := range []func(string) string{
		func(data string) string { return data[:len(data)/2] },
		func(data string) string { return strings.ReplaceAll(data, "1.0.0", "6.6.6") },
	} {
		for name, data := range lab.ReadFiles(t, opts.CacheDir) {
			if err := os.WriteFile(filepath.Join(opts.CacheDir, name), []byte(damage(data)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if mending, mended := run(), run(); mending == 0 || mended != 0 {
			t.Errorf("a damaged cache made %d requests, and then %d", mending, mended)
		}
	}
	opts.CacheDir = filepath.Join(w.helm.Dir, "index.yaml", "not-a-folder")
	run()

	w.writeFile("new")
	_, err := w.fetcher(opts).File(t.Context(), fileURL)
	fails(t, err, upstream.ErrMismatch, "bundle lock --update install.yaml")
	if err := os.WriteFile(filepath.Join(w.helm.Dir, "app-1.0.0.tgz"), app(t, "6.6.6").Archive, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = w.fetcher(opts).Chart(t.Context(), "first", helmSpec("https://charts.example.test"), "app", "1.x")
	fails(t, err, upstream.ErrMismatch, "bundle lock --update app")
}
