package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

const layerSize = 5 << 20

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// crossing is an image of one large layer, on its way from a registry to a site.
type crossing struct {
	upstream, site *lab.Registry
	artifact       Artifact
	layer          string
	// received counts the bytes that reached the site's proxy.
	received atomic.Int64
}

func newCrossing(t *testing.T, newSite func(testing.TB, lab.RegistryOptions) *lab.Registry) *crossing {
	t.Helper()
	t.Parallel()
	c := &crossing{upstream: lab.NewRegistry(t, lab.RegistryOptions{}), site: newSite(t, lab.RegistryOptions{})}
	image := c.upstream.PushImage(t, "app:1", lab.ImageOptions{LayerSize: layerSize})
	c.artifact, c.layer = must(resolve(t, clientVia(), image.Ref)), image.Layers[0]
	return c
}

// proxy stands before the site. It sees the requests that carry a large part of the layer.
func (c *crossing) proxy(fault func(w http.ResponseWriter, r *http.Request) bool) {
	intercept(c.site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		return (r.ContentLength > 4<<10 || r.Method == http.MethodPatch) && fault(w, r)
	})
}

// cutAt calls cut, and breaks the connection, when the site has received a share
// of the layer. A buffering proxy passes on whole requests only.
func (c *crossing) cutAt(percent int64, buffering bool, cut func()) {
	var once atomic.Bool
	c.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		body := r.Body
		r.Body = io.NopCloser(readerFunc(func(p []byte) (int, error) {
			if c.received.Load() > layerSize*percent/100 && once.CompareAndSwap(false, true) {
				cut()
				conn, _, err := http.NewResponseController(w).Hijack()
				return 0, errors.Join(io.ErrUnexpectedEOF, must(conn, err).Close())
			}
			n, err := body.Read(p[:min(len(p), 32<<10)])
			c.received.Add(int64(n))
			return n, err
		}))
		if !buffering {
			return false
		}
		whole, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(whole))
		return err != nil
	})
}

func (c *crossing) push(ctx context.Context, client *Client) error {
	to := Reference{Registry: c.site.Host, Repository: "app0", Tag: "1"}
	_, err := client.Push(ctx, must(Walk(ctx, []Item{{Artifact: c.artifact, Name: "app", To: to}})), PushOptions{})
	return err
}

func (c *crossing) wantReceived(t *testing.T, atMost int64) {
	t.Helper()
	if got := c.received.Load(); got < layerSize || got > atMost {
		t.Errorf("the site received %d bytes for a layer of %d, want at most %d", got, layerSize, atMost)
	}
}

const smallChunk = 512 << 10

func chunking(opts ClientOptions) *Client {
	client := must(NewClient(opts))
	client.firstChunkSize = smallChunk
	return client
}

func TestAnUploadGoesOnFromWhereTheLinkDropped(t *testing.T) {
	t.Run("in one request", func(t *testing.T) {
		c := newCrossing(t, lab.NewRegistry)
		c.cutAt(90, false, func() {})
		mirror(t, c.site, c.artifact)
		c.wantReceived(t, layerSize+64<<10)
	})
	for name, newSite := range map[string]func(testing.TB, lab.RegistryOptions) *lab.Registry{"3": lab.NewRegistry, "2.8": lab.NewDebianRegistry} {
		t.Run("in chunks, through a buffering proxy to distribution "+name, func(t *testing.T) {
			c := newCrossing(t, newSite)
			var ranges atomic.Int32
			intercept(c.upstream, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				if r.Header.Get("Range") == fmt.Sprintf("bytes=%d-", 9*smallChunk) {
					ranges.Add(1)
				}
				return false
			})
			c.cutAt(92, true, func() {})
			mirrorWith(t.Context(), t, chunking(ClientOptions{}), c.site, c.artifact)
			if c.wantReceived(t, layerSize+smallChunk); ranges.Load() != 1 {
				t.Errorf("the source was not read on from the broken chunk: %v", c.upstream.Requests())
			}
		})
	}
	t.Run("unless the registry forgets it", func(t *testing.T) {
		c := newCrossing(t, lab.NewDebianRegistry)
		c.cutAt(90, false, func() {})
		mirror(t, c.site, c.artifact)
	})
}

func TestAnotherProcessFinishesAnUpload(t *testing.T) {
	interrupted := func(t *testing.T) (*crossing, ClientOptions) {
		c, opts := newCrossing(t, lab.NewRegistry), ClientOptions{CacheDir: t.TempDir()}
		ctx, cancel := context.WithCancel(t.Context())
		c.cutAt(92, true, cancel)
		wantError(t, c.push(ctx, chunking(opts)), context.Canceled, "")
		return c, opts
	}
	t.Run("from its journal", func(t *testing.T) {
		c, opts := interrupted(t)
		if pushed := mirrorWith(t.Context(), t, chunking(opts), c.site, c.artifact); pushed.Bytes > 2*smallChunk {
			t.Errorf("it claims to have uploaded %d bytes", pushed.Bytes)
		}
		c.wantReceived(t, layerSize+smallChunk)
		if left := must(os.ReadDir(filepath.Join(opts.CacheDir, uploadsFolder))); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	t.Run("although the first had a damaged copy", func(t *testing.T) {
		c, opts := newCrossing(t, lab.NewRegistry), ClientOptions{CacheDir: t.TempDir()}
		good := must(os.ReadFile(c.upstream.BlobFile(c.layer)))
		must(0, os.WriteFile(c.upstream.BlobFile(c.layer), append([]byte("flip"), good[4:]...), 0o600))
		ctx, cancel := context.WithCancel(t.Context())
		c.cutAt(50, true, cancel)
		wantError(t, c.push(ctx, chunking(opts)), context.Canceled, "")
		must(0, os.WriteFile(c.upstream.BlobFile(c.layer), good, 0o600))
		mirrorWith(t.Context(), t, chunking(opts), c.site, c.artifact)
	})
	for name, entry := range map[string]string{"is garbled": `{"session":"://`, "names a dead server": `{"session":"http://` + lab.FreeAddress(t) + `/upload"}`} {
		t.Run("although the journal "+name, func(t *testing.T) {
			c, opts := interrupted(t)
			must(0, os.WriteFile(must(filepath.Glob(filepath.Join(opts.CacheDir, uploadsFolder, "*")))[0], []byte(entry), 0o600))
			mirrorWith(t.Context(), t, chunking(opts), c.site, c.artifact)
		})
	}
}

func TestABlobWhoseAnswerWasLostIsNotSentAgain(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	intercept(c.site, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if r.ContentLength > layerSize {
			next.ServeHTTP(w, r)
			panic(http.ErrAbortHandler)
		}
		return false
	})
	if mirror(t, c.site, c.artifact); count(c.site, "PUT", c.layer) != 1 {
		t.Errorf("the site saw %v", c.site.Writes())
	}
}

func TestACapOnBodiesLeadsToChunks(t *testing.T) {
	for name, newSite := range map[string]func(testing.TB, lab.RegistryOptions) *lab.Registry{
		"distribution 3": lab.NewRegistry, "distribution 2.8": lab.NewDebianRegistry, "go-containerregistry": lab.NewReferrersRegistry,
	} {
		t.Run(name, func(t *testing.T) {
			c := newCrossing(t, newSite)
			c.proxy(func(w http.ResponseWriter, r *http.Request) bool {
				if r.ContentLength > 1_000_000 {
					w.WriteHeader(http.StatusRequestEntityTooLarge)
				}
				return r.ContentLength > 1_000_000
			})
			if mirror(t, c.site, c.artifact); count(c.site, "PATCH", "") > 12 {
				t.Errorf("it took %d chunks: %v", count(c.site, "PATCH", ""), c.site.Writes())
			}
		})
	}
}

// A body that is sent regardless can break the connection before the refusal is read.
func TestAfterAFailureTheRegistryMayRefuseBeforeTheBody(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	c.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Expect") == "" {
			return refuse(w, r, http.StatusServiceUnavailable, "UNAVAILABLE", "")
		}
		conn, stream, err := http.NewResponseController(w).Hijack()
		defer must(conn, err).Close()
		must(0, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := stream.ReadByte(); err == nil {
			t.Error("the body was sent before the registry had answered")
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n")
		return true
	})
	wantError(t, c.push(t.Context(), clientVia()), ErrDenied, "")
}

func TestARegistryThatTakesNoChunks(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	var capped atomic.Bool
	c.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Method == http.MethodPatch && !strings.HasPrefix(r.Header.Get("Content-Range"), "0-"):
			w.WriteHeader(http.StatusMethodNotAllowed)
		case r.ContentLength > smallChunk && capped.Load():
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		default:
			return false
		}
		return true
	})
	capped.Store(true)
	wantError(t, c.push(t.Context(), chunking(ClientOptions{})), nil, "raise the limit on request bodies")
	capped.Store(false)
	mirrorWith(t.Context(), t, chunking(ClientOptions{}), c.site, c.artifact)
}
