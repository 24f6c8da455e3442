package olm

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/bundle/bundle/pkg/oci"
)

// ErrNoCatalog marks an image that could be fetched, but holds no catalog that we can read.
var ErrNoCatalog = errors.New("no file-based catalog")

const (
	configsLabel  = "operators.operatorframework.io.index.configs.v1"
	databaseLabel = "operators.operatorframework.io.index.database.v1"
	ignoreFile    = ".indexignore"
	maxZstdWindow = 512 << 20
)

// Read takes the catalog from an image. It streams the layers, and keeps none of them. dir is
// the catalog's folder in the image. If it is empty, the image's label gives it.
func Read(ctx context.Context, artifact oci.Artifact, dir string) (Catalog, error) {
	image, err := artifact.ReadImage(ctx) // platforms differ in the server's program, and not in the catalog
	if errors.Is(err, oci.ErrNotImage) {
		return nil, fmt.Errorf("%w: %w", ErrNoCatalog, err)
	}
	if err != nil {
		return nil, err
	}
	dir = cmp.Or(dir, image.Config.Labels[configsLabel])
	switch {
	case dir == "" && image.Config.Labels[databaseLabel] != "":
		return nil, fmt.Errorf("%w: it is an SQLite catalog, which `opm migrate` converts", ErrNoCatalog)
	case dir == "":
		return nil, fmt.Errorf("%w: it lacks the label %s", ErrNoCatalog, configsLabel)
	}
	tree := catalogFolder{dir: path.Join("/", dir), files: map[string]file{}, hidden: map[string]bool{}}
	for _, layer := range slices.Backward(image.Layers) {
		if err := oci.Stream(ctx, artifact.Store, layer, tree.addLayer); err != nil {
			return nil, err
		}
	}
	return tree.catalog()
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
	plain, err := oci.Decompress(layer, maxZstdWindow)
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
		hidden, isWhiteout := oci.Whiteout(name)
		unrelated := !under(name, o.dir) && !under(o.dir, path.Dir(name))
		switch {
		case unrelated, header.Typeflag == tar.TypeDir, o.isHidden(name):
		case isWhiteout:
			hides[hidden] = true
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
