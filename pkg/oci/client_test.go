package oci

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
)

// intercept answers the requests for which fault returns true, and passes on the rest.
func intercept(registry *lab.Registry, fault func(w http.ResponseWriter, r *http.Request, next http.Handler) bool) {
	registry.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !fault(w, r, next) {
				next.ServeHTTP(w, r)
			}
		})
	})
}

func resolve(t *testing.T, client *Client, ref string) (Artifact, error) {
	t.Helper()
	return client.Resolve(t.Context(), must(ParseReference(ref)))
}

func wantError(t *testing.T, err, kind error, mention string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v, want %v with %q", err, kind, mention)
	}
	t.Log(err)
}

type withoutDigest struct{ http.ResponseWriter }

func (w withoutDigest) WriteHeader(status int) {
	w.Header().Del("Docker-Content-Digest")
	w.ResponseWriter.WriteHeader(status)
}

func (w withoutDigest) Write(p []byte) (int, error) {
	w.Header().Del("Docker-Content-Digest")
	return w.ResponseWriter.Write(p)
}

func TestResolve(t *testing.T) {
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	one, two := upstream.PushImage(t, "a.test/app:1", lab.ImageOptions{Docker: true}), upstream.PushImage(t, "a.test/app:2", lab.ImageOptions{})
	intercept(upstream, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		next.ServeHTTP(withoutDigest{w}, r)
		return true
	})
	client := clientVia(upstream.Via())
	for ref, want := range map[string]string{"a.test/app:1": one.Digest, "a.test/app:1@" + two.Digest: two.Digest} {
		upstream.ResetRequests()
		artifact := must(resolve(t, client, ref))
		must(Walk(t.Context(), []Item{{Artifact: artifact}}))
		if requests := upstream.Requests(); artifact.Descriptor.Digest.String() != want || len(requests) != 1 {
			t.Errorf("%s is %s after %v, want %s after one request", ref, artifact.Descriptor.Digest, requests, want)
		}
	}
	_, err := resolve(t, client, "a.test/app:3")
	wantError(t, err, ErrNotFound, "a.test/app:3")
	_, err = resolve(t, client, "a.test/app")
	wantError(t, err, ErrInvalidReference, "add a tag")

	intercept(upstream, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		r.URL.Path = "/v2/a.test/app/manifests/1"
		return false
	})
	_, err = resolve(t, client, "a.test/app@"+two.Digest)
	wantError(t, err, ErrCorrupt, one.Digest)
}

func TestTagsFollowPages(t *testing.T) {
	registry := lab.NewRegistry(t, lab.RegistryOptions{})
	want := []string{"a", "b", "c"}
	for _, tag := range want {
		registry.PushImage(t, "app:"+tag, lab.ImageOptions{})
	}
	intercept(registry, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.URL.RawQuery == "" {
			r.URL.RawQuery = "n=2"
		}
		return false
	})
	if got := must(clientVia().Tags(t.Context(), Reference{Registry: registry.Host, Repository: "app"})); !slices.Equal(got, want) || len(registry.Requests()) != 2 {
		t.Errorf("got %v in %v", got, registry.Requests())
	}
}

func TestLogins(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	options := lab.RegistryOptions{TLS: true, Username: "robot", Password: "secret"}
	site, upstream := lab.NewRegistry(t, options), lab.NewRegistry(t, options)
	atSite, atUpstream := site.PushImage(t, "app:1", lab.ImageOptions{}).Ref, upstream.PushImage(t, "app:1", lab.ImageOptions{}).Ref

	_, err := resolve(t, clientVia(), atSite)
	wantError(t, err, nil, "--ca")
	client := must(NewClient(ClientOptions{CA: site.CAPEM, LoginHost: site.Host, Username: "robot", Password: "secret"}))
	must(resolve(t, client, atSite))
	_, err = resolve(t, client, atUpstream)
	wantError(t, err, ErrDenied, "docker login "+upstream.Host)
	_, err = resolve(t, must(NewClient(ClientOptions{CA: site.CAPEM, LoginHost: site.Host, Username: "robot", Password: "wrong"})), atSite)
	wantError(t, err, ErrDenied, "401")
	wantError(t, err, ErrDenied, "give --username")

	t.Setenv("DOCKER_CONFIG", lab.WriteFiles(t, map[string]string{"config.json": upstream.DockerConfig()}))
	must(resolve(t, must(NewClient(ClientOptions{CA: site.CAPEM})), atUpstream))
	_, err = NewClient(ClientOptions{CA: []byte("no certificate")})
	wantError(t, err, nil, "PEM")
}

func TestBusyAndDroppedRequestsAreRepeated(t *testing.T) {
	registry := lab.NewRegistry(t, lab.RegistryOptions{})
	image := registry.PushImage(t, "app:1", lab.ImageOptions{})
	var attempts atomic.Int32
	intercept(registry, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		switch attempts.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusTooManyRequests)
		case 3:
			w.WriteHeader(http.StatusBadGateway)
		default:
			return false
		}
		return true
	})
	if got := must(resolve(t, clientVia(), image.Ref)); got.Descriptor.Digest.String() != image.Digest {
		t.Errorf("got %s", got.Descriptor.Digest)
	}
}

func TestNarrow(t *testing.T) {
	registry := lab.NewRegistry(t, lab.RegistryOptions{})
	index := must(resolve(t, clientVia(), registry.PushImage(t, "app:1", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}, Attestations: true}).Ref))
	amd, arm := ocispec.Platform{OS: "linux", Architecture: "amd64"}, ocispec.Platform{OS: "linux", Architecture: "arm64", Variant: "v8"}
	narrow := func(platforms ...ocispec.Platform) (Artifact, error) { return Narrow(t.Context(), index, platforms) }

	narrowed := must(narrow(arm))
	kept := must(successors(narrowed.Descriptor, must(ReadAll(t.Context(), narrowed.Store, narrowed.Descriptor))))
	if len(kept) != 2 || kept[0].Platform.Architecture != "arm64" || digest.Digest(kept[1].Annotations[attestedImage]) != kept[0].Digest {
		t.Errorf("it keeps %v", kept)
	}
	if must(narrow(arm)).Descriptor.Digest != narrowed.Descriptor.Digest || must(narrow(amd, arm)).Descriptor.Digest != index.Descriptor.Digest {
		t.Error("a digest changed without cause")
	}
	must(Walk(t.Context(), []Item{{Artifact: narrowed}}))
	_, err := narrow(ocispec.Platform{OS: "windows", Architecture: "amd64"})
	wantError(t, err, nil, "no image for windows/amd64, only for linux/amd64, linux/arm64")
}
