package release_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/release"
)

func TestExportGivesThePackedBytes(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	packed, exported := w.pack(), filepath.Join(t.TempDir(), "exported.tar")
	w.upstream.Stop()
	opened := must(release.Open(t.Context(), w.client, must(w.importArchive(packed, site, keysOf(vendor()))).Ref, keysOf(vendor())))
	if _, err := airgap.Write(t.Context(), opened, exported, airgap.WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(must(os.ReadFile(packed)), must(os.ReadFile(exported))) {
		t.Error("the archives differ")
	}
	if !bytes.Equal(must(opened.Layer(t.Context(), "")), w.draft.Tree) || !bytes.Equal(must(opened.Layer(t.Context(), opened.Record().Charts[0].Digest)), w.chart.Archive) {
		t.Error("the tree or the chart came back changed")
	}
}

// layerOffset is where an archive has the middle of one of an image's layers.
func (w *world) layerOffset(archive []byte, image string, layer int) int {
	data := must(os.ReadFile(w.upstream.BlobFile(w.images[image].Layers[layer])))
	return bytes.Index(archive, data) + len(data)/2
}

// repack writes the archive anew, as another tar would, with index.json edited.
func repack(t *testing.T, path string, edit func(*ocispec.Index)) string {
	t.Helper()
	var out bytes.Buffer
	from, to := tar.NewReader(bytes.NewReader(must(os.ReadFile(path)))), tar.NewWriter(&out)
	for header, err := from.Next(); err == nil; header, err = from.Next() {
		data := must(io.ReadAll(from))
		if header.Name == "index.json" {
			var index ocispec.Index
			must(0, json.Unmarshal(data, &index))
			edit(&index)
			data = must(json.Marshal(index))
		}
		must(0, to.WriteHeader(&tar.Header{Name: "./" + header.Name, Size: int64(len(data))}))
		must(to.Write(data))
	}
	must(0, to.Close())
	return writeFile(t, out.Bytes())
}

func TestAnUntrustedArchiveWritesNothing(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	path := w.pack()
	_, err := w.importArchive(path, site, keysOf(stranger()))
	wantError(t, err, release.ErrUnverified, "--key")

	isSignature := func(entry ocispec.Descriptor) bool {
		return entry.ArtifactType != "" || strings.HasSuffix(entry.Annotations[ocispec.AnnotationRefName], ".sig")
	}
	_, err = w.importArchive(repack(t, path, func(index *ocispec.Index) {
		index.Manifests = slices.DeleteFunc(index.Manifests, isSignature)
	}), site, keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, "not signed")

	_, err = w.importArchive(repack(t, path, func(index *ocispec.Index) {
		// The chart's signatures take the place of the release's.
		index.Manifests[4].Annotations = index.Manifests[1].Annotations
		index.Manifests = slices.Delete(index.Manifests, 1, 3)
	}), site, keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, "not signed")
	wantNoWrites(t, site)

	if _, err := w.importArchive(repack(t, path, func(*ocispec.Index) {}), site, keysOf(vendor())); err != nil {
		t.Errorf("an archive that was only repacked: %v", err)
	}
}

func TestAFlippedBitNamesItsImage(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	path := w.pack()
	data := must(os.ReadFile(path))
	data[w.layerOffset(data, shopImage, 2)] ^= 1
	_, err := w.importArchive(writeFile(t, data), site, keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, "image "+shopImage, w.images[shopImage].Layers[2])
	w.wantUntagged(site)

	data[w.layerOffset(data, redis, 1)] ^= 1
	archive := must(airgap.Open(writeFile(t, data)))
	defer archive.Close()
	report, err := archive.Origin().Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{})
	if wantError(t, err, release.ErrUnverified, redis, shopImage); len(report.Findings) != 2 {
		t.Errorf("findings: %v", report.Findings)
	}
	if _, err := w.importArchive(path, site, keysOf(vendor())); err != nil {
		t.Errorf("a good copy after the bad one: %v", err)
	}
}

func TestAnArchiveCutShort(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	data := must(os.ReadFile(w.pack()))
	_, err := w.importArchive(writeFile(t, data[:len(data)-50<<10]), site, keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, "cut short", "image "+shopImage)

	cuts := []int{len(data) - 1, len(data) - 512, len(data) - 1024, 20}
	for size := 0; size < len(data); size += max(512, size/4/512*512) {
		cuts = append(cuts, size)
	}
	for _, size := range cuts {
		if _, err := w.importArchive(writeFile(t, data[:size]), site, keysOf(vendor())); !errors.Is(err, release.ErrUnverified) || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("cut at %d of %d bytes: %v", size, len(data), err)
		}
	}
	wantNoWrites(t, site)
}

// A flip may land in padding. What comes out of the archive must then be the same.
func TestAnyFlippedBitIsCaughtOrHarmless(t *testing.T) {
	w := newWorld(t)
	w.setImage(shopImage, lab.ImageOptions{})
	clean := must(os.ReadFile(w.pack()))
	random, copied := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "copy.tar")
	for range 150 {
		data, offset := slices.Clone(clean), random.IntN(len(clean))
		data[offset] ^= 1 << random.IntN(8)
		archive, err := airgap.Open(writeFile(t, data))
		if err == nil {
			var r *release.Release
			if r, err = archive.Origin().Open(t.Context(), keysOf(vendor())); err == nil {
				_, err = airgap.Write(t.Context(), r, copied, airgap.WriteOptions{})
			}
			archive.Close()
		}
		if err == nil && !bytes.Equal(must(os.ReadFile(copied)), clean) || err != nil && !errors.Is(err, release.ErrUnverified) {
			t.Errorf("a flip at byte %d gave: %v", offset, err)
		}
	}
}

func TestAFailedWriteLeavesTheOlderFile(t *testing.T) {
	w := newWorld(t)
	older := string(must(os.ReadFile(w.pack()))[:2048]) + "older"
	path := writeFile(t, []byte(older))
	write := func(ctx context.Context) error {
		_, err := airgap.Write(ctx, w.seal(), path, airgap.WriteOptions{})
		if files := lab.ReadFiles(t, filepath.Dir(path)); len(files) != 1 || files["file"] != older {
			t.Errorf("the folder has %d files, or the older one changed", len(files))
		}
		return err
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, write(cancelled), context.Canceled)

	flipFile(t, w.upstream.BlobFile(w.images[shopImage].Layers[1]))
	wantError(t, write(t.Context()), release.ErrUnverified, shopImage)
}
