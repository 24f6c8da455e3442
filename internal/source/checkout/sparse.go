package checkout

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// A sparse checkout leaves files of the commit off the disk. A release without them would
// have the site delete their objects, so they are read from Git's own store instead.

// offDisk is the files that a sparse checkout leaves out, by their names in the repository.
type offDisk struct {
	// outline has their folders and links, and an empty file for each of the others.
	outline *source.Files
	blobs   map[string]plumbing.Hash
	// submodules has those that lie in a folder which the index does not list in full.
	submodules map[string]bool
}

// readOffDisk gives nil unless the checkout is sparse.
func (r *repository) readOffDisk() (*offDisk, error) {
	if _, err := os.Stat(filepath.Join(r.gitDir, "info", "sparse-checkout")); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entries, err := r.entries()
	if err != nil {
		return nil, sparseError(r.root, err)
	}
	off := &offDisk{outline: source.NewFiles(), blobs: map[string]plumbing.Hash{}, submodules: map[string]bool{}}
	for _, entry := range entries {
		if !entry.SkipWorktree {
			continue
		}
		if err := r.addOffDisk(off, path.Clean(entry.Name), entry.Mode, entry.Hash); err != nil {
			return nil, sparseError(entry.Name, err)
		}
	}
	return off, nil
}

func (r *repository) addOffDisk(off *offDisk, name string, mode filemode.FileMode, hash plumbing.Hash) error {
	switch mode {
	case filemode.Dir: // with index.sparse, one entry stands for a whole folder
		r.mu.Lock()
		tree, err := object.GetTree(r.storage(), hash)
		r.mu.Unlock()
		if err != nil {
			return err
		}
		for _, entry := range tree.Entries {
			if err := r.addOffDisk(off, path.Join(name, entry.Name), entry.Mode, entry.Hash); err != nil {
				return err
			}
		}
	case filemode.Submodule:
		off.outline.AddDir(name)
		off.submodules[name] = true
	case filemode.Symlink:
		// A partial clone may lack even this. The link then leads nowhere, and Flux drops it anyway.
		if target, err := r.readBlob(hash); err == nil {
			off.outline.AddLink(name, string(target))
		}
	default:
		off.outline.Add(name, nil)
		off.blobs[name] = hash
	}
	return nil
}

func (r *repository) readBlob(hash plumbing.Hash) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	blob, err := object.GetBlob(r.storage(), hash)
	if err != nil {
		return nil, err
	}
	if blob.Size > yamlfile.MaxFileBytes {
		return nil, yamlfile.ErrTooLarge
	}
	content, err := blob.Reader()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func sparseError(name string, err error) error {
	return source.UnreadableError{Err: fmt.Errorf("%s is outside the sparse checkout, and can't be read from Git (%w): run `git sparse-checkout disable`", name, err)}
}

// wholeCommit is a folder on disk, with what a sparse checkout leaves out laid under it.
type wholeCommit struct {
	disk   fs.ReadLinkFS
	folder *Folder
}

// leftOut finds the files that are off the disk in the repository which holds a folder,
// and spells a name as that repository does. off is nil if the checkout is not sparse.
func (w wholeCommit) leftOut(folder, name string) (r *repository, off *offDisk, inRepository string, err error) {
	r = w.folder.directoryAt(w.folder.absolute(folder)).repository
	if r == nil {
		return nil, nil, "", nil
	}
	off, err = r.offDisk()
	return r, off, path.Clean(relativeTo(r.root, w.folder.absolute(name))), err
}

// onDiskOrOff asks the disk about a name, and then the outline of what is left out.
func onDiskOrOff[T any](w wholeCommit, name string, ask func(fs.FS, string) (T, error)) (T, error) {
	found, err := ask(w.disk, name)
	if !errors.Is(err, fs.ErrNotExist) {
		return found, err
	}
	_, off, inRepository, offErr := w.leftOut(path.Dir(name), name)
	if offErr != nil {
		return found, offErr
	}
	if off == nil {
		return found, err
	}
	return ask(off.outline, inRepository)
}

func (w wholeCommit) Lstat(name string) (fs.FileInfo, error) { return onDiskOrOff(w, name, fs.Lstat) }
func (w wholeCommit) Stat(name string) (fs.FileInfo, error)  { return onDiskOrOff(w, name, fs.Stat) }
func (w wholeCommit) ReadLink(name string) (string, error)   { return onDiskOrOff(w, name, fs.ReadLink) }

func (w wholeCommit) Open(name string) (fs.File, error) {
	file, err := w.disk.Open(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	r, off, inRepository, offErr := w.leftOut(path.Dir(name), name)
	if off == nil || off.blobs[inRepository].IsZero() {
		return nil, errors.Join(offErr, err)
	}
	data, err := r.readBlob(off.blobs[inRepository])
	if err != nil {
		return nil, sparseError(name, err)
	}
	one := source.NewFiles()
	one.Add(name, data)
	return one.Open(name)
}

func (w wholeCommit) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := onDiskOrOff(w, name, fs.ReadDir)
	if err != nil {
		return nil, err
	}
	_, off, inRepository, err := w.leftOut(name, name)
	if off == nil {
		return entries, err
	}
	more, _ := off.outline.ReadDir(inRepository) // all of the folder may be on disk
	entries = append(entries, more...)
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(entries, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() }), nil
}
