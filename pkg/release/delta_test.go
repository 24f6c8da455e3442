package release_test

import (
	"archive/tar"
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/release"
)

// receipt goes through the text, as one that is carried back does.
func (w *world) receipt(site *lab.Registry) airgap.WriteOptions {
	text := airgap.FormatReceipt(must(release.ReadRegistryContents(w.t.Context(), w.client, prefixOf(site))))
	if bytes.Contains(text, []byte(site.Host)) {
		w.t.Errorf("the receipt names the site:\n%s", text)
	}
	return airgap.WriteOptions{Since: []release.RegistryContents{must(airgap.ReadReceipt(bytes.NewReader(text)))}}
}

func isCatalog(r *http.Request) bool { return strings.Contains(r.URL.Path, "_catalog") }

func TestADeltaBorrowsLayersFromOtherRepositories(t *testing.T) {
	for name, c := range map[string]struct{ flat, refuseMounts, stream bool }{
		"mounted": {}, "copied": {refuseMounts: true}, "flat": {flat: true}, "streamed": {refuseMounts: true, stream: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
			site.Wrap(answering(http.StatusUnauthorized, func(r *http.Request) bool { return isCatalog(r) || c.refuseMounts && isMount(r) }))
			w.publish(w.seal(), site, release.PublishOptions{Flat: c.flat})

			// Another blueprint has the app's layers under a new name, and one new image.
			w.draft.Record.Name, w.draft.Record.Images = "till", nil
			w.setImage("ghcr.io/till/app:2", lab.ImageOptions{Seed: "registry.example.test_5000/shop/app:1.0", Base: "debian", Docker: true, Layers: 2, LayerSize: 1100 << 10})
			w.setImage("ghcr.io/till/new:2", lab.ImageOptions{LayerSize: 100 << 10})
			written := w.write(w.receipt(site))
			if written.Size > 200<<10 || written.OmittedSize < 2200<<10 {
				t.Fatalf("the delta is %+v", written)
			}
			archive := must(airgap.Open(written.Files[0]))
			defer archive.Close()
			if report := must(archive.Origin().Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{})); report.Omitted != written.Omitted || report.Bytes > written.Size {
				t.Errorf("verify says %+v", report)
			}

			var published release.Published
			if c.stream {
				published = must(w.importStream(bytes.NewReader(joined(written.Files)), site))
			} else {
				published = must(w.importArchive(written.Files[0], site, keysOf(vendor())))
			}
			if copied := published.Uploaded > 2200<<10; copied != c.refuseMounts {
				t.Errorf("%d bytes were uploaded", published.Uploaded)
			}
			w.wantWhole(published.Ref)
			if must(w.importArchive(written.Files[0], site, keysOf(vendor()))).Changed {
				t.Error("a second import wrote something")
			}
		})
	}
}

func TestADeltaWithoutItsBaseWritesNothing(t *testing.T) {
	w, site, empty := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	w.publish(w.seal(), site, release.PublishOptions{})
	w.draft.Record.Version = "1.5.0"
	delta, layer := w.write(w.receipt(site)).Files[0], w.images[shopImage].Layers[1]

	_, err := w.importArchive(delta, empty, keysOf(vendor()))
	wantError(t, err, release.ErrNoBase, "image "+shopImage, layer, "Import shop 1.4.0+build.7 first", "bundle receipt")
	_, err = w.importStream(bytes.NewReader(must(os.ReadFile(delta))), empty)
	wantError(t, err, release.ErrNoBase, layer)
	wantNoWrites(t, empty)

	// The site loses a layer, and its cache goes on answering HEAD for it.
	must(0, os.Remove(site.BlobFile(layer)))
	site.Wrap(answering(http.StatusOK, func(r *http.Request) bool { return r.Method == http.MethodHead && strings.HasSuffix(r.URL.Path, layer) }))
	site.ResetRequests()
	_, err = w.importArchive(delta, site, keysOf(vendor()))
	wantError(t, err, release.ErrNoBase, layer)
	wantNoWrites(t, site)

	site.Wrap(nil)
	must(0, os.Truncate(site.BlobFile(w.images[redis].Layers[1]), 10))
	if gaps := must(release.ReadRegistryContents(t.Context(), w.client, prefixOf(site))).Gaps; len(gaps) != 2 || !strings.Contains(gaps[1], layer) {
		t.Errorf("the gaps are %q", gaps)
	}
	if data := joined(w.write(w.receipt(site)).Files); !bytes.Contains(data, must(os.ReadFile(w.upstream.BlobFile(layer)))) || len(data) > 1500<<10 {
		t.Errorf("the next delta has %d bytes, or lacks the lost layer", len(data))
	}
}

func TestADeltaCannotPassForWhole(t *testing.T) {
	w := newWorld(t)
	since := airgap.WriteOptions{Since: []release.RegistryContents{must(w.seal().Claims().RegistryContents(t.Context()))}}
	delta := w.write(since).Files[0]
	archive := must(airgap.Open(delta))
	defer archive.Close()
	again := must(airgap.Write(t.Context(), must(archive.Origin().Open(t.Context(), keysOf(vendor()))), filepath.Join(t.TempDir(), "again.tar"), airgap.WriteOptions{}))
	if again.Omitted == 0 || !bytes.Equal(joined(again.Files), must(os.ReadFile(delta))) {
		t.Errorf("written anew, it is not the same delta: %+v", again)
	}

	data := rewritten(must(os.ReadFile(delta)), func(h *tar.Header, data []byte, add func(tar.Header, []byte)) {
		if h.Name == "delta.json" {
			h.PAXRecords, data = nil, bytes.Replace(data, []byte(`"omitted":[`), []byte(`"omitted":["`+w.images[redis].Digest+`",`), 1)
		}
		add(*h, data)
	})
	_, err := w.importArchive(writeFile(t, data), lab.NewRegistry(t, lab.RegistryOptions{}), keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, redis, "only layers")
}

func TestVerifyListsEveryFindingOfADelta(t *testing.T) {
	w := newWorld(t)
	since := airgap.WriteOptions{Since: []release.RegistryContents{must(w.seal().Claims().RegistryContents(t.Context()))}}
	w.setImage(shopImage, lab.ImageOptions{Seed: "rebuilt"})
	data := must(os.ReadFile(w.write(since).Files[0]))
	data[w.layerOffset(data, shopImage, 0)] ^= 1
	data[bytes.Index(data, must(os.ReadFile(w.upstream.BlobFile(w.images[redis].Digest))))] ^= 1
	archive := must(airgap.Open(writeFile(t, data)))
	defer archive.Close()
	report, err := archive.Origin().Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{})
	if wantError(t, err, release.ErrUnverified, redis, shopImage); len(report.Findings) != 2 {
		t.Errorf("the findings are %+v", report.Findings)
	}
}
