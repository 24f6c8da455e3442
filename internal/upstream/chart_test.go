package upstream_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

func helmSpec(url string) sourcev1.HelmRepositorySpec { return sourcev1.HelmRepositorySpec{URL: url} }

func TestChartRanges(t *testing.T) {
	repository, registry := lab.NewHelmRepository(t), lab.NewRegistry(t, lab.RegistryOptions{})
	charts := map[string]lab.Chart{}
	for _, version := range []string{"1.2.0", "1.10.0", "1.9.0", "2.0.0+build.5", "2.1.0-rc.1", "v0.5.0"} {
		charts[version] = app(t, version)
		repository.Add(t, charts[version])
		registry.PushChart(t, "charts", charts[version])
	}
	byHelm := lab.WriteFiles(t, lab.ReadFiles(t, repository.Dir))
	lab.Run(t, "helm", "repo", "index", byHelm, "--url", "https://charts.example.test/yaml")
	asJSON := lab.WriteFiles(t, lab.ReadFiles(t, repository.Dir))
	lab.Run(t, "helm", "repo", "index", asJSON, "--json")
	f := fetcher(t, upstream.Options{}, "https://charts.example.test/yaml="+byHelm, "https://charts.example.test/json="+asJSON)

	for _, url := range []string{repository.URL + "/", "https://charts.example.test/yaml", "https://charts.example.test/json", "oci://" + registry.Host + "/charts"} {
		for versions, want := range map[string]string{
			"": "2.0.0+build.5", "1.x": "1.10.0", "~1.2": "1.2.0", "1.9.0": "1.9.0", ">=2.0.0-0": "2.1.0-rc.1", "2.0.0+build.5": "2.0.0+build.5", "v0.5.0": "v0.5.0",
		} {
			c := must(f.Chart(t.Context(), "shop", helmSpec(url), "app", versions))
			if c.Version != want || !bytes.Equal(c.Data, charts[want].Archive) {
				t.Errorf("%s %q: got %s, want %s", url, versions, c.Version, want)
			}
			if sum := c.Artifact.Descriptor.Digest.String(); url[0] == 'o' && sum != registry.Digest(t, "charts/app:"+strings.ReplaceAll(want, "+", "_")) {
				t.Errorf("%s is not the upstream's manifest", sum)
			}
		}
		for _, versions := range []string{"1.9.1", ">=3"} {
			_, err := f.Chart(t.Context(), "shop", helmSpec(url), "app", versions)
			fails(t, err, source.ErrNoMatch, "1.9.0")
		}
		_, err := f.Chart(t.Context(), "shop", helmSpec(url), "ap", "")
		fails(t, err, source.ErrNoMatch)
	}
	_, err := f.Chart(t.Context(), "shop", helmSpec("oci://"+registry.Host+"/charts"), "app", "0.x")
	fails(t, err, source.ErrNoMatch, "v0.5.0 only when it is asked for exactly")
}

func TestEqualRequestsAreFetchedOnce(t *testing.T) {
	repository := lab.NewHelmRepository(t)
	repository.Add(t, app(t, "1.0.0"), app(t, "2.0.0"))
	f := fetcher(t, upstream.Options{})
	var all sync.WaitGroup
	for i := range 60 {
		all.Go(func() {
			if _, err := f.Chart(t.Context(), fmt.Sprint("release", i), helmSpec(repository.URL), "app", []string{"1.x", "1.0.0", "*"}[i%3]); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if requests := repository.Requests(); len(requests) != 3 {
		t.Errorf("one index and two charts took %v", requests)
	}
}

func TestAStaleDigestInTheIndex(t *testing.T) {
	repository := lab.NewHelmRepository(t)
	repository.Add(t, app(t, "1.0.0"))
	serve := func(version string) []byte {
		archive := app(t, version).Archive
		must(0, os.WriteFile(filepath.Join(repository.Dir, "app-1.0.0.tgz"), archive, 0o600))
		return archive
	}
	served := serve("1.0.0+rebuilt")
	f := fetcher(t, upstream.Options{})
	got := must(f.Chart(t.Context(), "shop", helmSpec(repository.URL), "app", ""))
	if !bytes.Equal(got.Data, served) || !slices.Equal(f.StaleDigests(), []string{"app 1.0.0 from " + repository.URL}) {
		t.Errorf("got version %s, and the stale digests %v", got.Version, f.StaleDigests())
	}

	serve("6.6.6")
	_, err := fetcher(t, upstream.Options{Lock: f.Lock()}).Chart(t.Context(), "shop", helmSpec(repository.URL), "app", "")
	fails(t, err, upstream.ErrMismatch, "bundle lock --update")
}

func TestAnIndexThatLinksToARegistry(t *testing.T) {
	registry, repository := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewHelmRepository(t)
	published := app(t, "1.0.0+a")
	pushed := registry.PushChart(t, "charts.test/shop", published)
	for _, end := range []string{"", ":1.0.0+a", "@" + pushed.Digest} {
		index := "apiVersion: v1\nentries: {app: [{version: 1.0.0+a, urls: ['oci://charts.test/shop/app" + end + "']}]}"
		must(0, os.WriteFile(filepath.Join(repository.Dir, "index.yaml"), []byte(index), 0o600))
		var opts upstream.Options
		for range 2 { // without a lock, and then with it
			f := fetcher(t, opts, registry.Via())
			got := must(f.Chart(t.Context(), "shop", helmSpec(repository.URL), "app", ""))
			if !bytes.Equal(got.Data, published.Archive) {
				t.Errorf("%q gives another archive", end)
			}
			_, err := f.Provenance(t.Context(), got.Pin)
			fails(t, err, upstream.ErrNoEvidence, "no provenance layer")
			opts = upstream.Options{Lock: f.Lock(), Frozen: true}
		}
	}
}

func TestHelmLoginGoesOnlyToItsRepository(t *testing.T) {
	storage := lab.NewHelmRepository(t, lab.ServerOptions{TLS: true, Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				t.Errorf("%s got a login", r.URL)
			}
			next.ServeHTTP(w, r)
		})
	}})
	repository := lab.NewHelmRepository(t, lab.ServerOptions{TLS: true, Username: "me", Password: password, Wrap: func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/app-2.0.0.tgz", http.RedirectHandler(storage.URL+"/app-2.0.0.tgz", http.StatusFound))
		mux.Handle("/", next)
		return mux
	}})
	storage.Add(t, app(t, "2.0.0"), app(t, "3.0.0"))
	repository.Add(t, app(t, "1.0.0"), app(t, "2.0.0"))
	repository.ChartPrefix = storage.URL + "/"
	repository.Add(t, app(t, "3.0.0"))

	_, err := fetcher(t, upstream.Options{}).Chart(t.Context(), "shop", helmSpec(repository.URL+"?token="+password), "app", "")
	fails(t, err, oci.ErrDenied, "helm repo add")
	get := func(url string) {
		f := fetcher(t, upstream.Options{})
		for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
			must(f.Chart(t.Context(), "shop", helmSpec(url), "app", version))
		}
		if _, text := saved(t, f); strings.Contains(text, password) {
			t.Errorf("the lock is:\n%s", text)
		}
	}
	get("https://me:" + password + "@" + repository.Host + "?sig=" + password)
	setFile(t, "HELM_REPOSITORY_CONFIG", "repositories:\n- {name: x, url: '"+repository.URL+"/', username: me, password: "+password+"}\n")
	get(repository.URL)
	if len(storage.Requests()) != 4 {
		t.Errorf("the storage saw %v", storage.Requests())
	}
}

func TestMirrorLeavesNoTrace(t *testing.T) {
	const url = "https://charts.example.test/stable"
	mirror, moved := lab.NewHelmRepository(t), lab.NewHelmRepository(t)
	mirror.Add(t, app(t, "1.0.0"))
	mirror.ChartPrefix = mirror.URL + "/" // as proxies rewrite an index
	mirror.Add(t, app(t, "2.0.0"))
	f := fetcher(t, upstream.Options{}, url+"="+mirror.URL)
	must(f.Chart(t.Context(), "shop", helmSpec(url), "app", "1.x"))
	must(f.Chart(t.Context(), "shop", helmSpec(url), "app", "2.x"))
	pinned, text := saved(t, f)
	if strings.Contains(text, mirror.Host) || strings.Count(text, "archive: "+url+"/app-") != 2 {
		t.Errorf("the lock is:\n%s", text)
	}

	// Another mirror keeps the same archive elsewhere, beside a newer one.
	moved.ChartPrefix = mirror.URL + "/"
	moved.Add(t, app(t, "2.0.0"), app(t, "2.1.0"))
	if err := os.Remove(filepath.Join(moved.Dir, "app-2.0.0.tgz")); err != nil {
		t.Fatal(err)
	}
	f = fetcher(t, upstream.Options{Lock: pinned, Frozen: true}, url+"="+moved.URL)
	if got := must(f.Chart(t.Context(), "shop", helmSpec(url), "app", "2.x")).Version; got != "2.0.0" {
		t.Errorf("got %s", got)
	}
}
