package upstream_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

func TestAWrongDigestHeaderPicksNoOtherManifest(t *testing.T) {
	t.Parallel()
	registry, cache := lab.NewRegistry(t, lab.RegistryOptions{}), t.TempDir()
	first := registry.PushImage(t, "app:1", lab.ImageOptions{})
	second := registry.PushImage(t, "app:2", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}})
	want := func(name string, want lab.Artifact) {
		t.Helper()
		image, err := fetcher(t, upstream.Options{CacheDir: cache}).Image(t.Context(), must(oci.ParseImage(registry.Host+"/"+name)), false)
		if err != nil || image.Descriptor.Digest.String() != want.Digest {
			t.Errorf("%s is %s (%v), want %s", name, image.Descriptor.Digest, err, want.Digest)
		}
	}
	want("app:1", first)
	registry.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodHead || !strings.Contains(r.URL.Path, "/manifests/") {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Docker-Content-Digest", first.Digest)
			w.Header().Set("Content-Length", "99")
		})
	})
	want("app:2", second)
	want("app@"+second.Digest, second)
}

func TestAKnownManifestCostsNoPull(t *testing.T) {
	t.Parallel()
	hub, cache := lab.NewFront(t, "Docker Hub", "allowance"), t.TempDir()
	client := must(oci.NewClient(oci.ClientOptions{LoginHost: hub.Host, Username: hub.Username, Password: hub.Password}))
	// Each call is a run of its own.
	read := func(name string) (string, error) {
		image, err := upstream.New(client, upstream.Options{CacheDir: cache}).Image(t.Context(), must(oci.ParseImage(hub.Host+"/library/"+name)), false)
		if err == nil {
			_, err = oci.Walk(t.Context(), []oci.Item{{Artifact: image}})
		}
		return image.Descriptor.Digest.String(), err
	}
	want := func(name string, image lab.Artifact, pulls int) {
		t.Helper()
		if got, err := read(name); got != image.Digest || err != nil || hub.Pulls() != pulls {
			t.Errorf("%s is %s after %d pulls in all, want %s after %d (%v)", name, got, hub.Pulls(), image.Digest, pulls, err)
		}
	}
	index := hub.PushImage(t, "library/redis:8", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64", "linux/s390x"}})
	want("redis:8", index, 3)
	want("redis:8", index, 3)

	single := hub.PushImage(t, "library/app:1", lab.ImageOptions{Seed: "one"})
	hub.PushImage(t, "library/app:1.0", lab.ImageOptions{Seed: "one"})
	for _, name := range []string{"app:1", "app:1", "app:1.0", "app@" + single.Digest} {
		want(name, single, 4)
	}
	want("app:1", hub.PushImage(t, "library/app:1", lab.ImageOptions{Seed: "rebuilt"}), 5)

	var platforms []string
	for n := range 6 {
		platforms = append(platforms, fmt.Sprint("linux/arch", n))
	}
	hub.PushImage(t, "library/wide:1", lab.ImageOptions{Platforms: platforms})
	_, err := read("wide:1")
	fails(t, err, nil, "pull rate limit", "docker login", "--via")
	want("redis:8", index, 10)
}
