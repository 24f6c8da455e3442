package imagescan

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// layerOf makes a tar from paths, each followed by its content.
func layerOf(t testing.TB, pathsAndContents ...string) []byte {
	t.Helper()
	var layer bytes.Buffer
	entries := tar.NewWriter(&layer)
	for file := range slices.Chunk(pathsAndContents, 2) {
		err := entries.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))})
		_, writeErr := io.WriteString(entries, file[1])
		if err := errors.Join(err, writeErr, entries.Flush()); err != nil {
			t.Fatal(err)
		}
	}
	return layer.Bytes()
}

// watchedStore counts the layers that are fetched, and can damage them.
type watchedStore struct {
	oci.Store
	fetched int
	damage  bool
}

func (s *watchedStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	content, err := s.Store.Fetch(ctx, desc)
	if err != nil || desc.MediaType != ocispec.MediaTypeImageLayer {
		return content, err
	}
	s.fetched++
	data, err := io.ReadAll(content)
	if s.damage {
		data = bytes.ReplaceAll(data, []byte("shop"), []byte("evil"))
	}
	return io.NopCloser(bytes.NewReader(data)), err
}

func imageOf(t testing.TB, layers ...[]byte) (oci.Artifact, *watchedStore) {
	t.Helper()
	var blobs []oci.Blob
	for _, layer := range layers {
		blobs = append(blobs, oci.Blob{MediaType: ocispec.MediaTypeImageLayer, Data: layer})
	}
	config := `{"config": {"Env": ["A=b=c"], "Entrypoint": ["/manager"], "Cmd": ["run"]}}`
	image, err := oci.NewArtifact(oci.Blob{MediaType: ocispec.MediaTypeImageConfig, Data: []byte(config)}, blobs, nil)
	if err != nil {
		t.Fatal(err)
	}
	store := &watchedStore{Store: image.Store}
	image.Store = store
	return image, store
}

func read(t *testing.T, layers ...[]byte) *Contents {
	t.Helper()
	image, _ := imageOf(t, layers...)
	contents, err := New("").Read(t.Context(), image)
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

func TestRead(t *testing.T) {
	program := string(tinyProgram(nil, "v1", "ghcr.io/shop/db:1.0"))
	plain := layerOf(t, "manager", program, "cut", program[:100], "./etc/a.yaml", "image: shop/a:1\n", "README.md", "image: shop/b:1\n", "b.txt", "\x00")
	var gzipped bytes.Buffer
	writer := gzip.NewWriter(&gzipped)
	_, err := writer.Write(plain)
	encoder, zstdErr := zstd.NewWriter(nil)
	if err := errors.Join(err, writer.Close(), zstdErr); err != nil {
		t.Fatal(err)
	}
	want := &Contents{
		Env: map[string]string{"A": "b=c"}, Command: []string{"/manager", "run"},
		Programs: []Program{{Path: "/manager", Strings: []string{"ghcr.io/shop/db:1.0", "v1"}, Images: []string{"ghcr.io/shop/db:1.0"}}},
		Files:    []File{{Path: "/etc/a.yaml", Text: "image: shop/a:1\n", Images: []string{"docker.io/shop/a:1"}}},
		Unread:   []string{"/cut: " + errMalformed.Error()},
	}
	for name, layer := range map[string][]byte{"plain": plain, "gzip": gzipped.Bytes(), "zstd": encoder.EncodeAll(plain, nil)} {
		if got := read(t, layer); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestLaterLayers(t *testing.T) {
	lower := layerOf(t, "a/1.txt", "old", "a/2.txt", "old", "ab/3.txt", "old")
	for name, tt := range map[string]struct {
		upper []string
		want  string
	}{
		"a replaced file":            {[]string{"a/1.txt", "new"}, "/a/1.txt=new /a/2.txt=old /ab/3.txt=old"},
		"a file twice in one layer":  {[]string{"a/1.txt", "first", "a/1.txt", "\x00"}, "/a/2.txt=old /ab/3.txt=old"},
		"a removed file":             {[]string{"a/.wh.1.txt", ""}, "/a/2.txt=old /ab/3.txt=old"},
		"a removed folder":           {[]string{".wh.a", ""}, "/ab/3.txt=old"},
		"an opaque folder":           {[]string{"a/4.txt", "new", "a/.wh..wh..opq", "", "a/5.txt", "new"}, "/a/4.txt=new /a/5.txt=new /ab/3.txt=old"},
		"a file in a folder's place": {[]string{"a", ""}, "/ab/3.txt=old"},
	} {
		var got []string
		for _, file := range read(t, lower, layerOf(t, tt.upper...)).Files {
			got = append(got, file.Path+"="+file.Text)
		}
		if strings.Join(got, " ") != tt.want {
			t.Errorf("%s: got %q, want %s", name, got, tt.want)
		}
	}
}

func TestLongFiles(t *testing.T) {
	filler := strings.Repeat("  some: filler that takes room\n", 20_000)
	manifests := "kind: CustomResourceDefinition\n" + filler + "  description: such as ghcr.io/shop/example:1.0\n" +
		"---\nkind: ConfigMap\n" + filler + "  image: ghcr.io/shop/late:1.0\n" +
		strings.Repeat("---\nimage: {repository: ghcr.io/shop/split, tag: '2.0'}\n", 5000)
	file := read(t, layerOf(t, "all.yaml", manifests)).Files[0]
	if want := []string{"ghcr.io/shop/late:1.0", "ghcr.io/shop/split:2.0"}; !slices.Equal(file.Images, want) {
		t.Errorf("got %q, want %q", file.Images, want)
	}
	if file.Text != manifests[:maxTextLength] {
		t.Errorf("got %d bytes of the text", len(file.Text))
	}
}

func TestLimits(t *testing.T) {
	claiming := func(size int64) []byte {
		var layer bytes.Buffer
		if err := tar.NewWriter(&layer).WriteHeader(&tar.Header{Name: "manager", Size: size}); err != nil {
			t.Fatal(err)
		}
		return append(layer.Bytes(), tinyProgram(nil, "ghcr.io/shop/db:1.0")...)
	}
	var manyNames strings.Builder
	for i := range maxImages + 1 {
		fmt.Fprintf(&manyNames, "- a/b:1.%d\n", i)
	}
	var muchText []string
	for i := range maxContentBytes / maxTextLength {
		muchText = append(muchText, fmt.Sprintf("%d.txt", i), strings.Repeat("x", maxTextLength))
	}
	for want, layer := range map[string][]byte{
		"/manager: it is larger than 1 GiB":    claiming(2 << 30),
		"it unpacks to more than 8 GiB":        claiming(1 << 40),
		"/manager: unexpected EOF":             claiming(1 << 20),
		"invalid tar header":                   bytes.Repeat([]byte("x"), 1024),
		"gzip: invalid header":                 []byte("\x1f\x8bxxxxxxxxxxxx"),
		"window size exceeded":                 []byte("\x28\xb5\x2f\xfd\x00\x98\x01\x00\x00"),
		"it names more than 10000 images":      layerOf(t, "names.yaml", manyNames.String()),
		"more than 24 MiB of strings and text": layerOf(t, muchText...),
	} {
		got := read(t, layer, layerOf(t, "own.yaml", "a: b"))
		if !strings.Contains(strings.Join(got.Unread, "\n"), want) || got.Programs != nil {
			t.Errorf("got %q and %d programs, want %s", got.Unread, len(got.Programs), want)
		}
		if !slices.ContainsFunc(got.Files, func(file File) bool { return file.Path == "/own.yaml" }) {
			t.Errorf("%s: the top layer's file is lost", want)
		}
	}
}

func TestCache(t *testing.T) {
	dir := t.TempDir()
	image, store := imageOf(t, layerOf(t, "a.yaml", "image: ghcr.io/shop/a:1\n"))
	expectFetches := func(when string, want int) {
		t.Helper()
		store.fetched = 0
		contents, err := New(dir).Read(t.Context(), image)
		if err != nil || store.fetched != want || !slices.Equal(contents.Files[0].Images, []string{"ghcr.io/shop/a:1"}) {
			t.Fatalf("%s: got %+v, %v after %d fetches; want %d", when, contents, err, store.fetched, want)
		}
	}
	store.damage = true
	if _, err := New(dir).Read(t.Context(), image); !errors.Is(err, oci.ErrCorrupt) {
		t.Fatalf("a damaged layer gave %v", err)
	}
	store.damage = false
	expectFetches("after a damaged layer", 1)
	expectFetches("the second time", 0)

	cached, _ := filepath.Glob(filepath.Join(dir, cacheFolder, "*"))
	if len(cached) != 1 {
		t.Fatalf("the cache has %q", cached)
	}
	for _, size := range []int64{100, 0} {
		if err := os.Truncate(cached[0], size); err != nil {
			t.Fatal(err)
		}
		expectFetches("after a crash", 1)
	}
	dir = cached[0]
	expectFetches("with a cache that can't be written", 1)
}
