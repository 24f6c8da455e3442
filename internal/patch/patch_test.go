package patch

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	_ "crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab/texts"
)

func reader(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func describe(blob []byte) ocispec.Descriptor {
	return ocispec.Descriptor{Digest: digest.FromBytes(blob), Size: int64(len(blob))}
}

// written returns what a writer makes of text. A writer into memory does not fail.
func written[W io.WriteCloser](newWriter func(io.Writer) W, text []byte) []byte {
	var out bytes.Buffer
	w := newWriter(&out)
	_, _ = w.Write(text)
	_ = w.Close()
	return out.Bytes()
}

func gzipped(text []byte) []byte { return written(gzip.NewWriter, text) }

// layer has a file for each content, under a name that begins with prefix.
func layer(prefix string, contents ...[]byte) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i, content := range contents {
		_ = w.WriteHeader(&tar.Header{Name: fmt.Sprint(prefix, i), Size: int64(len(content))})
		_, _ = w.Write(content)
	}
	_ = w.Close()
	return out.Bytes()
}

// compressedFiles has a program in a gzip file, in a jar, and as a debug section.
func compressedFiles(functions, version int) []byte {
	var jar bytes.Buffer
	w := zip.NewWriter(&jar)
	for i, content := range [][]byte{texts.Prose(1, 9000), texts.Program(2, functions, version), texts.Program(3, 20, version)} {
		member, _ := w.Create(fmt.Sprint("class", i))
		_, _ = member.Write(content)
	}
	_ = w.Close()
	debug := texts.Program(4, functions, version)
	section, _ := binary.Append(nil, binary.LittleEndian, []uint64{1, uint64(len(debug)), 1})
	return layer("", gzipped(texts.Program(5, functions, version)), jar.Bytes(), append(section, written(zlib.NewWriter, debug)...))
}

func makePatch(t testing.TB, base, target []byte) []byte {
	t.Helper()
	var patch bytes.Buffer
	if err := Make(t.Context(), &patch, reader(base), reader(target), Options{ScratchDir: t.TempDir()}); err != nil {
		t.Fatal(err)
	}
	return patch.Bytes()
}

func applyPatch(t testing.TB, base, patch []byte, want ocispec.Descriptor) ([]byte, error) {
	var target bytes.Buffer
	err := Apply(t.Context(), &target, reader(base), reader(patch), want, Options{})
	if int64(target.Len()) > want.Size {
		t.Errorf("Apply wrote %d bytes, and may write %d", target.Len(), want.Size)
	}
	return target.Bytes(), err
}

func TestAPatchCostsWhatChanged(t *testing.T) {
	old, rebuilt := texts.Program(1, 3000, 0), texts.Program(1, 3000, 1)
	prose, noise := texts.Prose(2, 300000), texts.Noise(3, 300000)
	// Together these are more than one piece of the target may be compared with.
	var large [][]byte
	for seed := range uint64(5) {
		large = append(large, texts.Noise(10+seed, 5<<20))
	}
	reordered := slices.Clone(large)
	slices.Reverse(reordered)

	for _, c := range []struct {
		name         string
		base, target []byte
		atMost       int
	}{
		{"a program whose addresses moved", gzipped(layer("", old, prose)), gzipped(layer("", rebuilt, prose)), 3000},
		{"files that were renamed and reordered", gzipped(layer("1.0/", noise, prose)), gzipped(layer("1.1/", prose, noise)), 400},
		{"content that moved far", layer("", large...), layer("", reordered...), 800},
		{"no gzip", layer("", old), layer("", rebuilt), 3000},
		{"no tar", old, rebuilt, 3000},
		{"a gzip that is new", layer("", old), gzipped(layer("", old)), 300},
		{"a gzip that has gone", gzipped(layer("", old)), layer("", old), 300},
		{"several members and a tail", gzipped(prose), slices.Concat(gzipped(prose[:70000]), gzipped(nil), gzipped(prose[70000:]), make([]byte, 99)), 400},
		{"compressed files", gzipped(compressedFiles(1000, 0)), gzipped(compressedFiles(1000, 1)), 6000},
		{"a new file", gzipped(layer("", prose)), gzipped(layer("", prose, noise)), len(noise) + 500},
		{"nothing in common", prose, noise, len(noise) + 200},
		{"an empty base", nil, prose, len(prose) / 2},
		{"an empty target", prose, nil, 100},
	} {
		t.Run(c.name, func(t *testing.T) {
			patch := makePatch(t, c.base, c.target)
			got, err := applyPatch(t, c.base, patch, describe(c.target))
			if err != nil || !bytes.Equal(got, c.target) {
				t.Fatalf("the target was not rebuilt: %v", err)
			}
			if len(patch) > c.atMost {
				t.Errorf("the patch has %d bytes, and should have at most %d", len(patch), c.atMost)
			}
		})
	}
}

func TestRandomEditsAreRebuilt(t *testing.T) {
	for seed := range uint64(40) {
		base := texts.Mixed(seed, 1<<(seed%18))
		target := slices.Clone(base)
		for edit := range slices.Chunk(texts.Noise(seed, 8*int(seed)), 8) {
			at := int(binary.LittleEndian.Uint32(edit)) % (len(target) + 1)
			removed := min(int(edit[4]%8), len(target)-at)
			target = slices.Replace(target, at, at+removed, edit[:edit[5]%8]...)
		}
		if got, err := applyPatch(t, base, makePatch(t, base, target), describe(target)); err != nil || !bytes.Equal(got, target) {
			t.Errorf("seed %d: the target was not rebuilt: %v", seed, err)
		}
	}
}

func TestAPatchIsTheSameOnAnyNumberOfCores(t *testing.T) {
	fastest := func(w io.Writer) *gzip.Writer {
		z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		return z
	}
	base, target := texts.Program(1, 15000, 0), written(fastest, texts.Program(1, 15000, 1))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onOne := makePatch(t, base, target)
	runtime.GOMAXPROCS(8)
	if !bytes.Equal(makePatch(t, base, target), onOne) {
		t.Error("the patches differ")
	}
}

func TestABrokenGzipIsUnsupported(t *testing.T) {
	whole := gzipped(texts.Prose(1, 50000))
	cut := whole[:len(whole)/2]
	for _, pair := range [][2][]byte{{whole, cut}, {cut, whole}} {
		if err := Make(t.Context(), io.Discard, reader(pair[0]), reader(pair[1]), Options{}); !errors.Is(err, ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDamageIsFound(t *testing.T) {
	base, target := gzipped(compressedFiles(30, 0)), gzipped(compressedFiles(30, 1))
	patch := makePatch(t, base, target)
	for at := 0; at < len(patch); at += 1 + at/20 {
		flipped := slices.Clone(patch)
		flipped[at] ^= 1 << (at % 8)
		for _, damaged := range [][]byte{flipped, patch[:at]} {
			got, err := applyPatch(t, base, damaged, describe(target))
			if isHarmless := err == nil && bytes.Equal(got, target); !isHarmless && !errors.Is(err, ErrInvalid) {
				t.Errorf("damage at byte %d gave %v", at, err)
			}
		}
	}
	if _, err := applyPatch(t, target, patch, describe(target)); !errors.Is(err, ErrInvalid) {
		t.Errorf("another base gave %v", err)
	}
}

func FuzzApply(f *testing.F) {
	base := gzipped(compressedFiles(10, 0))
	want := describe(gzipped(compressedFiles(10, 1)))
	f.Add(makePatch(f, base, gzipped(compressedFiles(10, 1))))
	f.Add(makePatch(f, base, gzipped(texts.Mixed(1, 30000))))
	f.Add(makePatch(f, base, texts.Noise(1, 5000)))
	f.Fuzz(func(t *testing.T, patch []byte) {
		got, err := applyPatch(t, base, patch, want)
		if err == nil && digest.FromBytes(got) != want.Digest || err != nil && !errors.Is(err, ErrInvalid) {
			t.Errorf("got %s and %v", digest.FromBytes(got), err)
		}
	})
}

// frozenText is the text of each frozen patch's base, and at version 1 that of its target. It needs no encoder.
func frozenText(version int) []byte {
	return slices.Concat(texts.Program(1, 1500, 4*version), make([]byte, 900000), texts.Mixed(2, 200000), texts.Prose(uint64(3+version), 5000))
}

// Sites hold patches that earlier builds made. If this fails, mend the code, and never the files.
func TestFrozenPatchesApply(t *testing.T) {
	names, _ := filepath.Glob("testdata/format-1/*.patch")
	if len(names) == 0 {
		t.Fatal("there are no frozen patches")
	}
	text := frozenText(0)
	for _, name := range names {
		patch, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		// A patch is named ENCODER.SIZE.SHA256.patch after its target. Its base is text, unless it lies beside it.
		parts := strings.Split(filepath.Base(name), ".")
		size, _ := strconv.ParseInt(parts[1], 10, 64)
		base, err := os.ReadFile(filepath.Join(filepath.Dir(name), parts[0]+".base"))
		if err != nil {
			base = text
		}
		if _, err := applyPatch(t, base, patch, ocispec.Descriptor{Digest: digest.Digest("sha256:" + parts[2]), Size: size}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
