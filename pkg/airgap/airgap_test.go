// Archives of real releases, whole and damaged, are tested with package release.
package airgap

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/text/encoding/unicode"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func tarOf(t *testing.T, names ...string) []byte {
	t.Helper()
	var data bytes.Buffer
	files := tar.NewWriter(&data)
	for _, name := range names {
		if err := files.WriteHeader(&tar.Header{Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	if err := files.Close(); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func TestOpenRefusesOtherFiles(t *testing.T) {
	dir := t.TempDir()
	for name, data := range map[string][]byte{"text": []byte("kind: Blueprint\n"), "noise": bytes.Repeat([]byte("noise"), 999), "tar": tarOf(t, "README")} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]error{"text": release.ErrInvalid, "noise": release.ErrInvalid, "tar": release.ErrInvalid, ".": release.ErrInvalid, "absent": fs.ErrNotExist} {
		if _, err := Open(filepath.Join(dir, name)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{dir: "not a regular file", filepath.Join(dir, "absent", "shop.tar"): "shop.tar: "} {
		if _, err := createOutput(newDestination(path, WriteOptions{}), []int64{1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestALayerPastTheLimitOfAPlainHeaderTakesOneBlock(t *testing.T) {
	p, desc := &plan{placed: map[digest.Digest]bool{}}, ocispec.Descriptor{Digest: digest.FromString("large"), Size: 9<<30 + 1}
	if err := p.addBlob(desc, nil); err != nil {
		t.Fatal(err)
	}
	header, err := tar.NewReader(bytes.NewReader(p.segments[0].data)).Next()
	if err != nil || header.Size != desc.Size || p.segments[0].blobOffset() != blockSize || p.size != desc.Size+blockSize {
		t.Errorf("header %+v (%v), at %d of %d", header, err, p.segments[0].blobOffset(), p.size)
	}
}

func TestEntriesWrittenSideBySideKeepTheirNeighbours(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{3, 2 * directChunkSize, 509, 2*directChunkSize + 3584, 3 * directChunkSize, 0, 5*directChunkSize - 1, directChunkSize, 4096}
	var want []byte
	for range 16 * directChunkSize / 4 {
		want = binary.LittleEndian.AppendUint32(want, random.Uint32())
	}
	path := filepath.Join(t.TempDir(), "out")
	var total int64
	for _, size := range sizes {
		total += int64(size)
	}
	out, err := createOutput(newDestination(path, WriteOptions{}), []int64{total})
	if err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	offset := 0
	for _, size := range sizes {
		to, data, step := out.files.writer(int64(offset), int64(size)), want[offset:offset+size], 1+random.IntN(directChunkSize*3/2)
		offset += size
		writers.Go(func() {
			for piece := range slices.Chunk(data, step) {
				if _, err := to.Write(piece); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	out.files.close()
	path += partialSuffix
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want[:offset]) {
		t.Errorf("the file differs (%d of %d bytes, %v)", len(got), offset, err)
	}

	// The last chunk ends short, at the file's end, and on no page's edge.
	direct := openDirect(path, os.O_RDONLY)
	defer direct.Close()
	reader := io.NewSectionReader(&directReader{direct: direct, cached: bytes.NewReader(want[:offset])}, 512, int64(offset))
	if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, want[512:offset]) {
		t.Errorf("a direct read differs (%d bytes, %v)", len(got), err)
	}
}

// A FAT file system writes zeros into any gap, so there no write may leave one.
func TestAStickIsWrittenFromFirstByteToLast(t *testing.T) {
	var layers []oci.Blob
	for i, size := range []int{3 << 20, 2 << 20, 700 << 10, 9000} {
		layers = append(layers, oci.Blob{Data: bytes.Repeat([]byte{byte(i + 1)}, size)})
	}
	artifact, _ := oci.NewArtifact(oci.Blob{Data: []byte("{}")}, layers, nil)
	graph, err := oci.Walk(t.Context(), []oci.Item{{Artifact: artifact}})
	if err != nil {
		t.Fatal(err)
	}
	p, _ := newPlan(&contents{graph: graph}, 0)
	var archives [2][]byte
	for i, noSparseFiles := range []bool{false, true} {
		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		out := &output{files: fileSet{{file: file, size: p.size}}, disk: disk{noSparseFiles: noSparseFiles}}
		watch := &gapWatch{file: file}
		if err := out.write(t.Context(), graph, p.segments, watch); err != nil || watch.gap.Load() == noSparseFiles {
			t.Errorf("in order: %t; left a gap: %t (%v)", noSparseFiles, watch.gap.Load(), err)
		}
		archives[i], _ = os.ReadFile(file.Name())
	}
	if int64(len(archives[0])) != p.size || !bytes.Equal(archives[0], archives[1]) {
		t.Error("the two orders give other bytes")
	}
}

// gapWatch notes when a file is longer than all that was fetched, and its headers.
type gapWatch struct {
	file    *os.File
	fetched atomic.Int64
	gap     atomic.Bool
}

func (*gapWatch) Expect(int64) {}

func (g *gapWatch) Advance(bytes int64) {
	if info, err := g.file.Stat(); err == nil && info.Size() > g.fetched.Add(bytes)+16<<10 {
		g.gap.Store(true)
	}
}

func FuzzReceipt(f *testing.F) {
	sum := digest.FromString("layer")
	holdings := release.RegistryContents{
		Releases: []release.ID{{Name: "shop", Version: "1.0.0+7", Digest: sum}},
		Parts: []release.PartBlobs{{Name: "image redis:8", Blobs: []ocispec.Descriptor{{Digest: sum, Size: 7}},
			URL: "https://example.test/a", Places: map[digest.Digest]oci.Place{sum: {Position: 2, Platform: "linux/arm64"}},
		}},
	}
	text := string(FormatReceipt(holdings))
	if got, err := ReadReceipt(strings.NewReader("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))); err != nil || !reflect.DeepEqual(got, holdings) {
		f.Errorf("as a Windows editor saves it: %+v, %v", got, err)
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		f.Fatal(err)
	}
	if got, err := ReadReceipt(strings.NewReader(wide)); err != nil || !reflect.DeepEqual(got, holdings) {
		f.Errorf("as PowerShell redirects it: %+v, %v", got, err)
	}
	for bad, want := range map[string]error{"": ErrNoReceipt, "bundle receipt 3\n": ErrInvalidReceipt, text[:len(text)-29]: ErrInvalidReceipt, text + "sha256:12 3": ErrInvalidReceipt} {
		if _, err := ReadReceipt(strings.NewReader(bad)); !errors.Is(err, want) {
			f.Errorf("%q: got %v, want %v", bad, err, want)
		}
		f.Add(bad)
	}
	f.Add(text)
	f.Fuzz(func(t *testing.T, text string) {
		if read, err := ReadReceipt(strings.NewReader(text)); err == nil {
			if again, err := ReadReceipt(bytes.NewReader(FormatReceipt(read))); err != nil || !reflect.DeepEqual(again, read) {
				t.Errorf("%+v came back as %+v (%v)", read, again, err)
			}
		}
	})
}
