package airgap

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
)

// folder is where an extraction writes. Its new files have partial names until all
// of them are whole, verified and on the disk. No link can lead a write out of it.
type folder struct {
	root *os.Root
	// locked is the folder itself, open with a lock that keeps out a second extraction.
	locked *os.File
	files  []*newFile
	// made lists the folders that were made for the files, parents first.
	made []string
}

// newFile is a file of a [folder]. It is opened only when its first bytes come, since there may be thousands.
type newFile struct {
	part
	root *os.Root
	// final and partial are its names within the folder.
	final, partial string
	perm           fs.FileMode
	content        io.Writer
	written        int64
	finished       bool
}

func openFolder(dir string) (*folder, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%w %s: it is not a folder; give -o the name of one", outfile.ErrRefused, dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil { //nolint:gosec // the umask decides, as it does for mkdir
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	locked, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	f := &folder{root: root, locked: locked}
	if !tryLock(locked) {
		f.close()
		return nil, fmt.Errorf("another command is writing to %s; wait for that one, or give -o another folder", dir)
	}
	return f, nil
}

// path is a name within the folder, as the user would type it.
func (f *folder) path(name string) string { return filepath.Join(f.root.Name(), name) }

// add plans a file. The folders above it must exist.
func (f *folder) add(name string, size int64, perm fs.FileMode) *newFile {
	// The partial name is the same in every run, so what a killed run has left is found and removed.
	partial := filepath.Join(filepath.Dir(name), ".bundle-"+digest.FromString(name).Encoded()[:16]+partialSuffix)
	_ = f.root.Remove(partial)
	file := &newFile{part: part{name: f.path(name), size: size}, root: f.root, final: name, partial: partial, perm: perm}
	f.files = append(f.files, file)
	return file
}

func (f *folder) makeFolders(name string) error {
	if name == "." {
		return nil
	}
	if err := f.makeFolders(filepath.Dir(name)); err != nil {
		return err
	}
	err := f.root.Mkdir(name, 0o777)
	if err == nil {
		f.made = append(f.made, name)
		return nil
	}
	if !errors.Is(err, fs.ErrExist) {
		return writeError{name: f.path(name), err: outfile.Cause(err)}
	}
	if info, err := f.root.Stat(name); err != nil || !info.IsDir() {
		return fmt.Errorf("%w %s: it is no folder, or is a link that leads out of %s; move it away, or give -o another folder",
			outfile.ErrRefused, f.path(name), f.root.Name())
	}
	return nil
}

// checkRoom lets a disk that is too small show before the first byte is read.
func (f *folder) checkRoom() error {
	target := diskOf(f.locked)
	var needed int64
	for _, file := range f.files {
		if target.fat32 && file.size >= 4<<30 {
			return file.writeFailed(errors.New("FAT32 takes no file of 4 GiB or more; give -o a folder on another disk"))
		}
		needed += file.size
	}
	if target.free >= 0 && needed > target.free {
		return fmt.Errorf("no space in %s: it needs %d MiB, and %d MiB are free; make room, or give -o another folder",
			f.root.Name(), mebibytes(needed), target.free>>20)
	}
	return nil
}

// commit gives each file its final name.
func (f *folder) commit() error {
	for _, file := range f.files {
		if !file.finished {
			return fmt.Errorf("the release is %w: it lacks the content of %s", oci.ErrCorrupt, file.final)
		}
	}
	for _, file := range f.files {
		if err := f.root.Rename(file.partial, file.final); err != nil {
			return file.writeFailed(err)
		}
	}
	f.files = nil
	f.made = nil
	_ = f.locked.Sync() // not every system can sync a folder, and the content is safe either way
	return nil
}

// close removes all that was not committed.
func (f *folder) close() {
	for _, file := range f.files {
		file.close()
		_ = f.root.Remove(file.partial)
	}
	for _, name := range slices.Backward(f.made) {
		_ = f.root.Remove(name)
	}
	_ = f.locked.Close()
	_ = f.root.Close()
}

func (f *newFile) create() error {
	var err error
	f.file, err = f.root.OpenFile(f.partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.perm)
	if err == nil && f.size >= minDirectSize && !diskOf(f.file).noSparseFiles {
		f.direct = openDirect(filepath.Join(f.root.Name(), f.partial), os.O_WRONLY)
		err = allocate(f.file, f.size)
	}
	if err != nil {
		return f.writeFailed(err)
	}
	return nil
}

// finish puts the file on the disk, and closes it.
func (f *newFile) finish() error {
	defer f.close()
	if err := f.file.Sync(); err != nil {
		return f.writeFailed(err)
	}
	f.finished = true
	return nil
}

// Write takes the file's content in order. It creates the file for the first bytes, and finishes it after the last.
func (f *newFile) Write(data []byte) (int, error) {
	if f.content == nil {
		if err := f.create(); err != nil {
			return 0, err
		}
		f.content = fileSet{&f.part}.writer(0, f.size)
	}
	n, err := f.content.Write(data)
	f.written += int64(n)
	if err == nil && f.written == f.size {
		err = f.finish()
	}
	return n, err
}
