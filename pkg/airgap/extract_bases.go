package airgap

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// findEarlier looks in the folder for what a delta leaves to the site: the bases of patches, and files that have
// only been renamed. wanted has them by the name of the file to be made of each. Those that are not under
// that name are sought in the folders above it, and in the folders whose names differ only in a version.
func (e *extraction) findEarlier(ctx context.Context, wanted map[string]ocispec.Descriptor) map[digest.Digest]oci.Store {
	found := map[digest.Digest]oci.Store{}
	sizes := map[int64]bool{}
	look := func(name string) {
		name = filepath.FromSlash(name)
		if info, err := e.out.root.Lstat(name); err == nil && info.Mode().IsRegular() && sizes[info.Size()] {
			found[e.digestOf(ctx, name, digest.Canonical)] = folderFile{e.out.root, name}
		}
	}
	folders := map[string]bool{}
	for name, blob := range wanted {
		sizes[blob.Size] = true
		look(name)
		for folder := name; folder != "." && found[blob.Digest] == nil; {
			folder = path.Dir(folder)
			folders[seriesOf(folder)] = true
		}
	}
	_ = fs.WalkDir(e.out.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && !folders[seriesOf(name)] {
			return fs.SkipDir
		}
		look(name)
		return nil
	})
	delete(found, "") // a file that could not be read
	return found
}

// folderFile is an [oci.Store] that has one file of a folder.
type folderFile struct {
	root *os.Root
	name string
}

func (f folderFile) Fetch(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	return f.root.Open(f.name)
}
