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

// ErrNoCatalog marks an image that was fetched whole, and is of no use.
var ErrNoCatalog = errors.New("no file-based catalog")

const (
	configsLabel  = "operators.operatorframework.io.index.configs.v1"
	databaseLabel = "operators.operatorframework.io.index.database.v1"
	ignoreFile    = ".indexignore"
	whiteout      = ".wh."
	opaque        = ".wh..wh..opq"
)

// Read streams a catalog image's layers, and keeps none of them. The catalog is
// in dir, or for "" where the image's label says.
func Read(ctx context.Context, image oci.Artifact, dir string) (Catalog, error) {
	manifest, err := oneManifest(ctx, image.Store, image.Descriptor)
	if err != nil {
		return nil, err
	}
	var config struct{ Config ocispec.ImageConfig }
	if err := readJSON(ctx, image.Store, manifest.Config, &config); err != nil {
		return nil, err
	}
	switch dir = cmp.Or(dir, config.Config.Labels[configsLabel]); {
	case dir == "" && config.Config.Labels[databaseLabel] != "":
		return nil, fmt.Errorf("%w: it is an SQLite catalog, which `opm migrate` converts", ErrNoCatalog)
	case dir == "":
		return nil, fmt.Errorf("%w: it lacks the label %s", ErrNoCatalog, configsLabel)
	}
	tree := overlay{dir: path.Join("/", dir), files: map[string]file{}, hidden: map[string]bool{}}
	for _, layer := range slices.Backward(manifest.Layers) {
		if err := oci.Stream(ctx, image.Store, layer, tree.addBelow); err != nil {
			return nil, err
		}
	}
	return tree.catalog()
}

// oneManifest picks from an index, whose platforms differ in the server and not in the catalog.
func oneManifest(ctx context.Context, store oci.Store, desc ocispec.Descriptor) (ocispec.Manifest, error) {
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
	return oneManifest(ctx, store, either.Manifests[max(i, 0)])
}

func readJSON(ctx context.Context, store oci.Store, desc ocispec.Descriptor, into any) error {
	data, err := oci.ReadAll(ctx, store, desc)
	if err == nil && json.Unmarshal(data, into) != nil {
		return fmt.Errorf("%w: it is not a container image", ErrNoCatalog)
	}
	return err
}

// overlay is the catalog's folder as a container sees it. Layers come from the
// top down, so that no file is parsed only to be replaced.
type overlay struct {
	dir   string
	files map[string]file
	// hidden has the paths at and under which upper layers leave nothing to see.
	hidden map[string]bool
}

// file keeps its fault for later, when it is known whether a pattern ignores it.
type file struct {
	additions []addition
	patterns  []gitignore.Pattern
	err       error
}

func (o overlay) addBelow(layer io.Reader) error {
	plain, err := decompress(bufio.NewReaderSize(layer, 64<<10))
	if err != nil {
		return fmt.Errorf("%w: a layer is unreadable: %w", ErrNoCatalog, err)
	}
	defer plain.Close()
	// A whiteout spares its own layer.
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
		switch {
		case !under(name, o.dir) && !under(o.dir, folder), header.Typeflag == tar.TypeDir, o.isHidden(name):
		case base == opaque:
			hides[folder] = true
		case strings.HasPrefix(base, whiteout):
			hides[path.Join(folder, strings.TrimPrefix(base, whiteout))] = true
		default:
			if hides[name] = true; under(name, o.dir) {
				o.files[name] = readFile(name, header, entries)
			}
		}
	}
}

func under(name, dir string) bool { return dir == "/" || strings.HasPrefix(name+"/", dir+"/") }

func (o overlay) isHidden(name string) bool {
	return o.hidden[name] || name != "/" && o.isHidden(path.Dir(name))
}

// decompress goes by the first bytes, as runtimes do.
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

func (o overlay) catalog() (Catalog, error) {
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
