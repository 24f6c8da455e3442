package upstream_test

import (
	"errors"
	"io/fs"
	"net/http"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

type ociRef = sourcev1.OCIRepositoryRef

func TestOCIReferences(t *testing.T) {
	registry := lab.NewRegistry(t, lab.RegistryOptions{TLS: true})
	digests := map[string]string{}
	for _, tag := range []string{"latest", "v1.0.0", "1.1.0", "1.2.0-rc.1", "1.3.0-beta.1"} {
		digests[tag] = registry.PushFluxArtifact(t, "ghcr.io/shop/config:"+tag, map[string]string{"is": tag}).Digest
	}
	f := fetcher(t, upstream.Options{}, registry.Via())
	spec := sourcev1.OCIRepositorySpec{URL: "oci://ghcr.io/shop/config"}
	for ref, want := range map[ociRef]string{
		{}:                             "latest",
		{Tag: "v1.0.0"}:                "v1.0.0",
		{SemVer: "1.x", Tag: "v1.0.0"}: "1.1.0",
		{SemVer: "~1.0"}:               "v1.0.0",
		{SemVer: ">=1.0.0-0", SemverFilter: "-rc"}: "1.2.0-rc.1",
		{SemVer: "1.x", Digest: digests["latest"]}: "latest",
	} {
		spec.Reference = &ref
		layer := must(f.OCI(t.Context(), "config", spec))
		if got := must(fs.ReadFile(must(source.Untar(layer.Data)), "is")); string(got) != want || layer.Artifact.Descriptor.Digest.String() != digests[want] {
			t.Errorf("%+v: got %s, want %s", ref, got, want)
		}
	}
	for _, ref := range []ociRef{{Tag: "1.1.1"}, {SemVer: "2.x"}, {SemVer: "*", SemverFilter: "alpha"}} {
		spec.Reference = &ref
		_, err := f.OCI(t.Context(), "config", spec)
		fails(t, err, source.ErrNoMatch, "1.1.0")
	}
	spec.Reference, spec.LayerSelector = nil, &sourcev1.OCILayerSelector{MediaType: chart.MediaTypeLayer}
	_, err := f.OCI(t.Context(), "config", spec)
	fails(t, err, source.ErrNoMatch, "flux.content")

	registry.PushChart(t, "ghcr.io/shop", app(t, "1.0.0+7"))
	spec.URL, spec.Reference = "oci://ghcr.io/shop/app", &ociRef{SemVer: "1.x"}
	if got := must(chart.FromLayer(must(f.OCI(t.Context(), "app", spec)))).Version; got != "1.0.0+7" {
		t.Errorf("got %s", got)
	}
	spec.URL += ":1.0.0"
	_, err = f.OCI(t.Context(), "app", spec)
	fails(t, err, oci.ErrInvalidReference, "must not have a tag")
}

func TestGuessedImages(t *testing.T) {
	answering := func(status int) string {
		return lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3600") // longer than the client waits
			w.WriteHeader(status)
			_, _ = w.Write([]byte("<html>"))
		}), lab.ServerOptions{}).Host
	}
	registry, stopped := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	private := lab.NewRegistry(t, lab.RegistryOptions{Username: "me", Password: password})
	stopped.Stop()
	outOfPulls := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "You have reached your pull rate limit.", http.StatusTooManyRequests)
	}), lab.ServerOptions{})
	for name, c := range map[string]struct {
		host    string
		skipped bool
	}{
		"absent":        {registry.Host, true},
		"refused":       {private.Host, true},
		"nothing there": {stopped.Host, true},
		"a web site":    {answering(http.StatusOK), true},
		"bad request":   {answering(http.StatusBadRequest), true},
		"no GET":        {answering(http.StatusMethodNotAllowed), true},
		"a JSON API":    {lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"ok":true}`)) }), lab.ServerOptions{}).Host, true},
		"busy":          {answering(http.StatusTooManyRequests), false},
		"out of pulls":  {outOfPulls.Host, false},
		"failing":       {answering(http.StatusBadGateway), false},
		"mirror down":   {"ghcr.io", false},
	} {
		t.Run(name, func(t *testing.T) {
			f, ref := fetcher(t, upstream.Options{}, "ghcr.io="+stopped.Host), must(oci.ParseImage(c.host+"/a/b:1"))
			_, err := f.Image(t.Context(), ref, true)
			fails(t, err, nil)
			pins, remembered := f.Lock().Pins, c.skipped && c.host != private.Host
			if errors.Is(err, upstream.ErrSkipped) != c.skipped || (len(pins) == 1 && pins[0].Skipped && pins[0].Absent) != remembered {
				t.Errorf("got %v, with pins %v", err, pins)
			}
			if err := f.Check(t.Context(), ref); errors.Is(err, upstream.ErrSkipped) != c.skipped {
				t.Errorf("Check gave %v", err)
			}
			if _, err := f.Image(t.Context(), ref, false); err == nil || errors.Is(err, upstream.ErrSkipped) {
				t.Errorf("a certain image: %v", err)
			}
		})
	}

	t.Run("a CA that is not trusted", func(t *testing.T) {
		f := upstream.New(must(oci.NewClient(oci.ClientOptions{})), upstream.Options{CacheDir: t.TempDir()})
		_, err := f.Image(t.Context(), must(oci.ParseImage(lab.NewRegistry(t, lab.RegistryOptions{TLS: true}).Host+"/a:1")), true)
		fails(t, err, nil, "--ca", "images.ignore")
	})

	t.Run("a skip holds until an update", func(t *testing.T) {
		f, ref := fetcher(t, upstream.Options{}), must(oci.ParseImage(registry.Host+"/late:1"))
		_, _ = f.Image(t.Context(), ref, true)
		pinned, _ := saved(t, f)
		pushed := registry.PushImage(t, "late:1", lab.ImageOptions{})
		f = fetcher(t, upstream.Options{Lock: pinned, Frozen: true})
		_, err := f.Image(t.Context(), ref, true)
		fails(t, err, upstream.ErrSkipped, "--update late")
		_, err = f.Image(t.Context(), ref, false)
		fails(t, err, upstream.ErrStale)
		f = fetcher(t, upstream.Options{Lock: pinned, Update: []string{"late"}})
		if got := must(f.Image(t.Context(), ref, true)).Descriptor.Digest; got.String() != pushed.Digest {
			t.Errorf("got %s", got)
		}
	})
}
