package olm

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore/gitignore"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// ErrNoCatalog marks an image that could be fetched, but holds no catalog that we can read.
var ErrNoCatalog = errors.New("no file-based catalog")

const (
	configsLabel   = "operators.operatorframework.io.index.configs.v1"
	databaseLabel  = "operators.operatorframework.io.index.database.v1"
	ignoreFile     = ".indexignore"
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// Read takes the catalog from an image. It streams the layers, and keeps none of them. dir is
// the catalog's folder in the image. If it is empty, the image's label gives it.
func Read(ctx context.Context, image oci.Artifact, dir string) (Catalog, error) {
	manifest, err := pickManifest(ctx, image.Store, image.Descriptor)
	if err != nil {
		return nil, err
	}
	var config struct{ Config ocispec.ImageConfig }
	if err := readJSON(ctx, image.Store, manifest.Config, &config); err != nil {
		return nil, err
	}
	dir = cmp.Or(dir, config.Config.Labels[configsLabel])
	switch {
	case dir == "" && config.Config.Labels[databaseLabel] != "":
		return nil, fmt.Errorf("%w: it is an SQLite catalog, which `opm migrate` converts", ErrNoCatalog)
	case dir == "":
		return nil, fmt.Errorf("%w: it lacks the label %s", ErrNoCatalog, configsLabel)
	}
	tree := catalogFolder{dir: path.Join("/", dir), files: map[string]file{}, hidden: map[string]bool{}}
	for _, layer := range slices.Backward(manifest.Layers) {
		if err := oci.Stream(ctx, image.Store, layer, tree.addLayer); err != nil {
			return nil, err
		}
	}
	return tree.catalog()
}

// pickManifest returns the manifest of an image, or one of those in an index. Any platform
// will do, since they differ in the server's program and not in the catalog.
func pickManifest(ctx context.Context, store oci.Store, desc ocispec.Descriptor) (ocispec.Manifest, error) {
	var either struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor
	}
	if err := readJSON(ctx, store, desc, &either); err != nil || len(either.Manifests) == 0 {
		return either.Manifest, err
	}
	i := slices.IndexFunc(either.Manifests, func(d ocispec.Descriptor) bool { return d.Platform != nil && d.Platform.Architecture == "amd64" })
	if i < 0 {
		i = slices.IndexFunc(either.Manifests, func(d ocispec.Descriptor) bool { return d.Platform == nil || d.Platform.OS != "unknown" })
	}
	return pickManifest(ctx, store, either.Manifests[max(i, 0)])
}

func readJSON(ctx context.Context, store oci.Store, desc ocispec.Descriptor, into any) error {
	data, err := oci.ReadAll(ctx, store, desc)
	if err == nil && json.Unmarshal(data, into) != nil {
		return fmt.Errorf("%w: it is not a container image", ErrNoCatalog)
	}
	return err
}

// catalogFolder is the catalog's folder as a container would see it. Layers are added from
// the top down, so that no file is parsed only to be replaced by a later layer.
type catalogFolder struct {
	dir   string
	files map[string]file
	// hidden has the paths that an upper layer has replaced or deleted, with all below them.
	hidden map[string]bool
}

// file is a catalog file or an .indexignore. Its error counts only if the file turns out
// not to be ignored.
type file struct {
	additions []addition
	patterns  []gitignore.Pattern
	err       error
}

// addLayer adds the files of the next lower layer.
func (o catalogFolder) addLayer(layer io.Reader) error {
	plain, err := decompress(bufio.NewReaderSize(layer, 64<<10))
	if err != nil {
		return fmt.Errorf("%w: a layer is unreadable: %w", ErrNoCatalog, err)
	}
	defer plain.Close()
	// A whiteout hides only the layers below its own, so these take effect at the end.
	hides := map[string]bool{}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			maps.Copy(o.hidden, hides)
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: a layer is unreadable: %w", ErrNoCatalog, err)
		}
		name := path.Join("/", header.Name)
		folder, base := path.Dir(name), path.Base(name)
		unrelated := !under(name, o.dir) && !under(o.dir, folder)
		switch {
		case unrelated, header.Typeflag == tar.TypeDir, o.isHidden(name):
		case base == opaqueWhiteout:
			hides[folder] = true
		case strings.HasPrefix(base, whiteoutPrefix):
			hides[path.Join(folder, strings.TrimPrefix(base, whiteoutPrefix))] = true
		default:
			hides[name] = true
			if under(name, o.dir) {
				o.files[name] = readFile(name, header, entries)
			}
		}
	}
}

func under(name, dir string) bool { return dir == "/" || strings.HasPrefix(name+"/", dir+"/") }

func (o catalogFolder) isHidden(name string) bool {
	return o.hidden[name] || name != "/" && o.isHidden(path.Dir(name))
}

// decompress tells gzip and zstd by their first bytes, as container runtimes do.
func decompress(layer *bufio.Reader) (io.ReadCloser, error) {
	switch start, _ := layer.Peek(4); {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzip.NewReader(layer)
	case bytes.Equal(start, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(layer, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(layer), nil
}

func readFile(name string, header *tar.Header, content io.Reader) (f file) {
	switch {
	case header.Typeflag != tar.TypeReg:
		f.err = errors.New("it is a link or a device, and only plain files are read")
	case path.Base(name) != ignoreFile:
		f.additions, f.err = readDocuments(content)
	default:
		folder := strings.FieldsFunc(path.Dir(name), isSlash)
		lines := bufio.NewScanner(content)
		for lines.Scan() {
			if line := strings.TrimSpace(lines.Text()); line != "" && line[0] != '#' {
				f.patterns = append(f.patterns, gitignore.ParsePattern(line, folder))
			}
		}
		f.err = lines.Err()
	}
	return f
}

func isSlash(r rune) bool { return r == '/' }

func (o catalogFolder) catalog() (Catalog, error) {
	// A deeper folder's patterns come later, and win.
	names := slices.SortedFunc(maps.Keys(o.files), func(a, b string) int {
		return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), strings.Compare(a, b))
	})
	var patterns []gitignore.Pattern
	for _, name := range names {
		patterns = append(patterns, o.files[name].patterns...)
	}
	ignored, catalog := gitignore.NewMatcher(patterns), Catalog{}
	for _, name := range names {
		if ignored.Match(strings.FieldsFunc(name, isSlash), false) {
			continue
		}
		if err := o.files[name].err; err != nil {
			return nil, fmt.Errorf("%w: %s: %.300s", ErrNoCatalog, name, err.Error())
		}
		for _, add := range o.files[name].additions {
			add(catalog)
		}
	}
	if len(catalog) == 0 {
		return nil, fmt.Errorf("%w: %s holds no package", ErrNoCatalog, o.dir)
	}
	return catalog, nil
}
