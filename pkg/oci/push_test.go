package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
)

type tally struct{ expected, done atomic.Int64 }

func (p *tally) Expect(bytes int64)  { p.expected.Add(bytes) }
func (p *tally) Advance(bytes int64) { p.done.Add(bytes) }

// mirror pushes artifacts to site as app0:1, app1:1 and so on, and checks every byte there.
func mirror(t *testing.T, site *lab.Registry, artifacts ...Artifact) Pushed {
	t.Helper()
	return mirrorWith(t.Context(), t, clientVia(), site, artifacts...)
}

func mirrorWith(ctx context.Context, t *testing.T, client *Client, site *lab.Registry, artifacts ...Artifact) Pushed {
	t.Helper()
	var items, copies []Item
	for i, artifact := range artifacts {
		to := Reference{Registry: site.Host, Repository: fmt.Sprint("app", i), Tag: "1"}
		items = append(items, Item{Artifact: artifact, Name: to.Repository, To: to})
	}
	graph := must(Walk(t.Context(), items))
	var progress tally
	pushed, err := client.Push(ctx, graph, PushOptions{Progress: &progress})
	if err != nil {
		t.Fatal(err)
	}
	if progress.expected.Load() != graph.size() || progress.done.Load() != graph.size() {
		t.Errorf("progress is %d of %d, for %d bytes", progress.done.Load(), progress.expected.Load(), graph.size())
	}
	for _, item := range items {
		copied := must(client.Resolve(t.Context(), item.To))
		if copied.Descriptor.Digest != item.Descriptor.Digest {
			t.Errorf("%s arrived as %s", item.Descriptor.Digest, copied.Descriptor.Digest)
		}
		copies = append(copies, Item{Artifact: copied, Name: item.Name})
	}
	if checked := must(Check(ctx, copies, CheckOptions{})); len(checked.Faults) > 0 || checked.Bytes != graph.size() {
		t.Errorf("the copies check as %+v", checked)
	}
	return pushed
}

func count(registry *lab.Registry, method, part string) int {
	return len(slices.DeleteFunc(registry.Requests(), func(r lab.Request) bool {
		return r.Method != method || !strings.Contains(strings.ReplaceAll(r.Path+r.Query, "%3A", ":"), part)
	}))
}

func sharingABase(t *testing.T, upstream *lab.Registry) (images []Artifact, base string) {
	t.Helper()
	for i := range 3 {
		pushed := upstream.PushImage(t, fmt.Sprint("app:", i), lab.ImageOptions{Base: "debian", Docker: i == 1})
		images, base = append(images, must(resolve(t, clientVia(), pushed.Ref))), pushed.Layers[0]
	}
	return images, base
}

func TestASharedLayerTravelsOnce(t *testing.T) {
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	images, base := sharingABase(t, upstream)
	mirror(t, site, images...)
	if got := []int{count(upstream, "GET", base), count(site, "PUT", base), count(site, "POST", base)}; !slices.Equal(got, []int{1, 1, 2}) {
		t.Errorf("downloads, uploads and mounts of the base: %v", got)
	}
	site.ResetRequests()
	if pushed := mirror(t, site, images...); pushed != (Pushed{}) || len(site.Writes()) > 0 {
		t.Errorf("the second push wrote %+v: %v", pushed, site.Writes())
	}
}

func TestARefusedMountBecomesAnUpload(t *testing.T) {
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	images, base := sharingABase(t, upstream)
	intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if !r.URL.Query().Has("mount") {
			return false
		}
		if strings.Contains(r.URL.Path, "app1") {
			w.WriteHeader(http.StatusUnauthorized)
			return true
		}
		r.URL.RawQuery = ""
		return false
	})
	if mirror(t, site, images...); count(site, "PUT", base) != 3 {
		t.Errorf("the base was uploaded %d times", count(site, "PUT", base))
	}
}

// dropping ends the connection after some bytes of a response.
type dropping struct {
	http.ResponseWriter
	left int
}

func (w *dropping) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(p)
}

func TestDroppedTransfersGoOn(t *testing.T) {
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	image := upstream.PushImage(t, "app:1", lab.ImageOptions{LayerSize: 4 << 20})
	artifact := must(resolve(t, clientVia(), image.Ref))
	// No response gets through whole, so only ranges can finish the download.
	intercept(upstream, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		next.ServeHTTP(&dropping{w, 3 << 20}, r)
		return true
	})
	var uploads atomic.Int32
	intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method != http.MethodPut || r.URL.Query().Get("digest") != image.Layers[0] {
			return false
		}
		switch uploads.Add(1) {
		case 1:
			_, _ = io.CopyN(io.Discard, r.Body, 1<<20)
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		}
		return false
	})
	if mirror(t, site, artifact); uploads.Load() != 3 {
		t.Errorf("the layer was sent %d times", uploads.Load())
	}
}

func TestTokensAreFetchedAndRenewed(t *testing.T) {
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	images, base := sharingABase(t, upstream)
	var generation atomic.Int32
	intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == http.MethodPut && r.URL.Query().Get("digest") == base {
			generation.CompareAndSwap(0, 1)
		}
		// Only the base's repository sees its token expire.
		token := "lasting"
		if strings.Contains(r.URL.Path+r.URL.Query().Get("scope"), "app0") {
			token = fmt.Sprint("generation", generation.Load())
		}
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"token":%q}`, token)
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="lab"`, site.URL))
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	if mirror(t, site, images[0]); generation.Load() != 1 {
		t.Error("the token never expired")
	}
}

func TestEmptyAndRepeatedLayers(t *testing.T) {
	config, layer := Blob{ocispec.MediaTypeEmptyJSON, []byte("{}")}, Blob{ocispec.MediaTypeImageLayer, []byte("twice")}
	artifact := must(NewArtifact(config, []Blob{layer, {MediaType: ocispec.MediaTypeImageLayer}, layer}, nil))
	for _, site := range []*lab.Registry{lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewDebianRegistry(t, lab.RegistryOptions{})} {
		if pushed := mirror(t, site, artifact); pushed != (Pushed{Bytes: 7, Writes: 4}) {
			t.Errorf("pushed %+v", pushed)
		}
	}
}

func TestAForeignLayerComesFromItsAddress(t *testing.T) {
	config, layer := Blob{ocispec.MediaTypeEmptyJSON, []byte("{}")}, Blob{"application/vnd.docker.image.rootfs.foreign.diff.tar.gzip", []byte("windows")}
	vendor := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(layer.Data) }), lab.ServerOptions{})
	foreign := layer.Descriptor()
	foreign.URLs = []string{vendor.URL + "/layer"}
	artifact := must(Assemble(ocispec.Manifest{Config: config.Descriptor(), Layers: []ocispec.Descriptor{foreign}}, nil))

	upstream, site := lab.NewReferrersRegistry(t, lab.RegistryOptions{}), lab.NewReferrersRegistry(t, lab.RegistryOptions{})
	mirror(t, upstream, must(NewArtifact(config, nil, nil)))
	ref := Reference{Registry: upstream.Host, Repository: "app0", Tag: "foreign"}
	must(0, clientVia().Put(t.Context(), ref, artifact))
	if mirror(t, site, must(resolve(t, clientVia(), ref.String()))); len(vendor.Requests()) != 1 {
		t.Errorf("the layer's own server saw %v", vendor.Requests())
	}
}

func TestADamagedLayerNeverArrives(t *testing.T) {
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	images, base := sharingABase(t, upstream)
	good := must(os.ReadFile(upstream.BlobFile(base)))
	var items []Item
	for i, image := range images {
		items = append(items, Item{Artifact: image, Name: fmt.Sprint("image ", i), To: Reference{Registry: site.Host, Repository: "app", Tag: fmt.Sprint(i)}})
	}
	for mention, data := range map[string][]byte{"hash to": bytes.Repeat([]byte("x"), len(good)), "ends after": good[:9], "longer than": append(slices.Clone(good), 0)} {
		must(0, os.WriteFile(upstream.BlobFile(base), data, 0o600))
		graph := must(Walk(t.Context(), items))
		_, err := clientVia().Push(t.Context(), graph, PushOptions{})
		wantError(t, err, ErrCorrupt, mention)
		err = graph.Copy(t.Context(), func(ocispec.Descriptor) io.Writer { return io.Discard }, nil)
		wantError(t, err, ErrCorrupt, "image 0, image 1, image 2: blob "+base)
	}
	if _, err := os.Stat(site.BlobFile(base)); err == nil || count(site, "PUT", "/manifests/") > 0 {
		t.Error("the layer or a manifest arrived")
	}
}

func TestWalkNamesEveryItemThatItCannotRead(t *testing.T) {
	config := Blob{ocispec.MediaTypeEmptyJSON, []byte("{}")}
	lost := must(NewArtifact(config, nil, nil))
	lost.Store = memoryStore{}
	escaping := must(Assemble(ocispec.Manifest{Config: ocispec.Descriptor{Digest: "sha256:../../x"}}, nil))
	deep := must(NewArtifact(config, nil, nil))
	for range maxNesting {
		deep = withRoot(Blob{ocispec.MediaTypeImageIndex, fmt.Appendf(nil, `{"manifests":[{"mediaType":%q,"digest":%q,"size":%d}]}`,
			deep.Descriptor.MediaType, deep.Descriptor.Digest, deep.Descriptor.Size)}, deep.Store)
	}
	_, err := Walk(t.Context(), []Item{{Artifact: lost, Name: "lost"}, {Artifact: escaping, Name: "escaping"}, {Artifact: deep, Name: "deep"}})
	wantError(t, err, ErrNotFound, "lost: manifest")
	wantError(t, err, ErrCorrupt, "escaping: manifest")
	wantError(t, err, nil, "deep: it has more than")
}

func TestWalkRefusesAnImagePastItsLimits(t *testing.T) {
	store := memoryStore{}
	index := func(children ...ocispec.Descriptor) ocispec.Descriptor {
		return store.add(Blob{MediaType: ocispec.MediaTypeImageIndex, Data: must(json.Marshal(ocispec.Index{Manifests: children}))})
	}
	deep, large, many := index(), index(), make([]ocispec.Descriptor, maxManifests)
	for range maxNesting {
		deep = index(deep)
	}
	large.Size = maxManifestSize + 1
	for i := range many {
		many[i] = Blob{MediaType: ocispec.MediaTypeImageManifest, Data: fmt.Append(nil, i)}.Descriptor()
	}
	for want, root := range map[string]ocispec.Descriptor{"8 levels": deep, "limit of 4 MiB": large, "more than 2048 manifests": index(many...)} {
		if _, err := Walk(t.Context(), []Item{{Artifact: Artifact{root, store}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}
