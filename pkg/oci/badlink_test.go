package oci

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/transport"
)

func impatient() *Client {
	client := clientVia()
	client.transport = must(transport.New(transport.Options{StallTimeout: 500 * time.Millisecond}))
	return client
}

// freezing stops in the middle of a response, and keeps the connection.
type freezing struct {
	http.ResponseWriter
	left  int
	until context.Context
}

func (w *freezing) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		<-w.until.Done()
	}
	return w.ResponseWriter.Write(p)
}

func TestAStalledDownloadIsDroppedAndGoesOn(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	var requests, ranged atomic.Int32
	intercept(c.upstream, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		switch {
		case !strings.HasSuffix(r.URL.Path, c.layer):
			return false
		case requests.Add(1) == 1:
			<-r.Context().Done()
		case r.Header.Get("Range") == "":
			next.ServeHTTP(&freezing{w, layerSize * 9 / 10, r.Context()}, r)
		default:
			ranged.Add(1)
			return false
		}
		return true
	})
	image := must(resolve(t, impatient(), c.upstream.Host+"/app:1"))
	if checked := must(Check(t.Context(), []Item{{Artifact: image}}, CheckOptions{})); len(checked.Faults) > 0 || ranged.Load() == 0 {
		t.Errorf("%v after %d requests for a range", checked.Faults, ranged.Load())
	}
}

func TestAStalledUploadIsDroppedAndGoesOn(t *testing.T) {
	t.Parallel()
	// The larger layer outgrows the system's buffers, so that the sending itself stalls.
	for _, size := range []int{64 << 10, 24 << 20} {
		site := lab.NewRegistry(t, lab.RegistryOptions{})
		var stalled atomic.Bool
		intercept(site, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if r.ContentLength == int64(size) && stalled.CompareAndSwap(false, true) {
				<-t.Context().Done()
				return true
			}
			return false
		})
		image := must(NewArtifact(Blob{ocispec.MediaTypeEmptyJSON, []byte("{}")}, []Blob{{ocispec.MediaTypeImageLayer, make([]byte, size)}}, nil))
		if mirrorWith(t.Context(), t, impatient(), site, image); !stalled.Load() {
			t.Error("nothing stalled")
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for name, header := range map[string]func() string{
		"seconds": func() string { return "1" },
		"a date":  func() string { return time.Now().Add(2 * time.Second).UTC().Format(http.TimeFormat) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCrossing(t, lab.NewRegistry)
			var refused atomic.Pointer[time.Time]
			c.proxy(func(w http.ResponseWriter, r *http.Request) bool {
				if now := time.Now(); refused.CompareAndSwap(nil, &now) {
					_, _ = io.Copy(io.Discard, r.Body)
					w.Header().Set("Retry-After", header())
					w.WriteHeader(http.StatusTooManyRequests)
					return true
				}
				if waited := time.Since(*refused.Load()); waited < time.Second {
					t.Errorf("it came back after %s", waited)
				}
				return false
			})
			mirror(t, c.site, c.artifact)
		})
	}
	t.Run("or reported, if it is long", func(t *testing.T) {
		c := newCrossing(t, lab.NewRegistry)
		intercept(c.site, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			w.Header().Set("Retry-After", "7200")
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		wantError(t, c.push(t.Context(), clientVia()), nil, "a wait of 2h0m0s")
	})
}

// demandTokens takes only the current generation's token.
func demandTokens(registry *lab.Registry, generation *atomic.Int32, then func(http.ResponseWriter, *http.Request, http.Handler) bool) {
	intercept(registry, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		token := fmt.Sprint("generation", generation.Load())
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"token":%q}`, token)
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="lab"`, registry.URL))
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return then(w, r, next)
		}
		return true
	})
}

func TestTokensThatExpireInTheMiddleOfABlob(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	var downloads, uploads, chunks atomic.Int32
	demandTokens(c.upstream, &downloads, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if !strings.HasSuffix(r.URL.Path, c.layer) || !downloads.CompareAndSwap(0, 1) {
			return false
		}
		next.ServeHTTP(&dropping{w, layerSize * 9 / 10}, r)
		return true
	})
	demandTokens(c.site, &uploads, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == http.MethodPatch && chunks.Add(1) == 5 {
			uploads.Add(1)
		}
		return false
	})
	mirrorWith(t.Context(), t, chunking(ClientOptions{}), c.site, c.artifact)
	if downloads.Load() != 1 || chunks.Load() != layerSize/smallChunk+1 {
		t.Errorf("%d chunks arrived, and the upstream's token expired %d times", chunks.Load(), downloads.Load())
	}
}

func TestARedirectToStorageIsFollowedWithoutCredentials(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	var requests atomic.Int32
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the storage got the registry's token")
		}
		if requests.Add(1) == 1 {
			w = &dropping{w, layerSize * 9 / 10}
		} else if r.Header.Get("Range") == "" {
			t.Error("the download started over")
		}
		file := must(os.Open(c.upstream.BlobFile(c.layer)))
		defer file.Close()
		http.ServeContent(w, r, "", time.Time{}, file)
	}))
	defer storage.Close()
	demandTokens(c.upstream, new(atomic.Int32), func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if strings.HasSuffix(r.URL.Path, c.layer) {
			http.Redirect(w, r, storage.URL+"/blob?signature=secret", http.StatusTemporaryRedirect)
		}
		return strings.HasSuffix(r.URL.Path, c.layer)
	})
	if mirror(t, c.site, c.artifact); requests.Load() != 2 {
		t.Errorf("the storage saw %d requests", requests.Load())
	}
}

func TestJobsBoundTheBlobsUnderWay(t *testing.T) {
	t.Parallel()
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	image := must(resolve(t, clientVia(), upstream.PushImage(t, "app:1", lab.ImageOptions{Layers: 12}).Ref))
	var mu sync.Mutex
	var open, most int
	intercept(site, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodPost {
			open++
		} else if r.URL.Query().Has("digest") {
			open--
		}
		most = max(most, open)
		return false
	})
	if mirrorWith(WithJobs(t.Context(), 2), t, clientVia(), site, image); most > 2 {
		t.Errorf("%d uploads were open at once", most)
	}
}

func TestTheRateLimitHoldsBothWays(t *testing.T) {
	const limit = 2 * layerSize
	c := newCrossing(t, lab.NewRegistry)
	client := must(NewClient(ClientOptions{RateLimit: limit}))
	for way, transfer := range map[string]func() error{
		"up": func() error { return c.push(t.Context(), client) },
		"down": func() error {
			graph := must(Walk(t.Context(), []Item{{Artifact: must(resolve(t, client, c.upstream.Host+"/app:1"))}}))
			return graph.Copy(t.Context(), func(ocispec.Descriptor) io.Writer { return io.Discard }, nil)
		},
	} {
		// A busy machine can only make it slower.
		began := time.Now()
		if err := transfer(); err != nil || time.Since(began) < 450*time.Millisecond {
			t.Errorf("half a second's worth went %s in %s: %v", way, time.Since(began), err)
		}
	}
}
