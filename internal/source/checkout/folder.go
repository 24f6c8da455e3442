// Package checkout reads the blueprint's folder from disk, as Flux would see it in
// Git. A working copy often holds files that were never meant to leave the
// machine, such as a decrypted Secret or a signing key. So this package withholds
// what Git ignores and every signing key, and it tells which of the files that
// were read differ from the last commit. What a sparse checkout leaves off the disk is
// read from Git's store. It runs no git program.
package checkout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/source"
)

// Folder is a folder on disk, which may or may not lie in a Git repository. It is
// meant to back a [source.Tree], which calls Lstat on each part of a path before
// it opens anything. It is safe for concurrent use.
type Folder struct {
	fs.ReadLinkFS
	// dir is absolute, and has no links in it.
	dir string

	submodules  func() map[string]bool
	directories memo.Map[string, *directory]
	// reasons says, for each name that was looked at, why it is withheld, or "".
	reasons memo.Map[string, string]

	mu sync.Mutex
	// opened has the files that were read, listed the folders, and missed the names that were not found.
	opened, listed, missed map[string]bool
	withheld               []string
}

// Open reads nothing yet, so a large folder costs nothing.
func Open(dir string) *Folder {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	f := &Folder{dir: dir, opened: map[string]bool{}, listed: map[string]bool{}, missed: map[string]bool{}}
	f.ReadLinkFS = wholeCommit{disk: os.DirFS(dir).(fs.ReadLinkFS), folder: f}
	f.submodules = sync.OnceValue(f.findSubmodules)
	return f
}

// Open implements fs.FS, and notes that the file was read.
func (f *Folder) Open(name string) (fs.File, error) {
	f.note(f.opened, name)
	return f.ReadLinkFS.Open(name)
}

func (f *Folder) note(names map[string]bool, name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	names[name] = true
}

// Stat implements fs.StatFS, so that a look at a file does not count as reading it.
func (f *Folder) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.ReadLinkFS, name) }

// ReadDir implements fs.ReadDirFS.
func (f *Folder) ReadDir(name string) ([]fs.DirEntry, error) {
	f.note(f.listed, name)
	return fs.ReadDir(f.ReadLinkFS, name)
}

// Lstat fails with a [source.AbsentError] for what must not be shipped.
func (f *Folder) Lstat(name string) (fs.FileInfo, error) {
	info, err := f.ReadLinkFS.Lstat(name)
	if err != nil {
		f.note(f.missed, name)
		return nil, err
	}
	reason, err := f.reasons.Get(name, func() (string, error) {
		reason, err := f.reasonToWithhold(name, info)
		if reason != "" {
			f.mu.Lock()
			f.withheld = append(f.withheld, name)
			f.mu.Unlock()
		}
		return reason, err
	})
	switch {
	case err != nil:
		return nil, source.UnreadableError{Err: err}
	case reason != "":
		return nil, source.AbsentError{Name: name, Reason: reason}
	}
	return info, nil
}

// Withheld lists the files and folders that a build came across and did not get.
func (f *Folder) Withheld() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(slices.Values(f.withheld))
}

func (f *Folder) reasonToWithhold(name string, info fs.FileInfo) (string, error) {
	if f.isSigningKey(name, info) {
		return "is a private signing key, and is never shipped", nil
	}
	ignored, err := f.isIgnored(f.absolute(name), info.IsDir())
	if err != nil || !ignored {
		return "", err
	}
	return fmt.Sprintf("is ignored by Git, and so is not shipped (to allow it, run `git add -f %s`)", name), nil
}

// maxKeyFileSize is well above an RSA key of 4,096 bits in UTF-16.
const maxKeyFileSize = 32 << 10

// isSigningKey spares manifests a second read. A key in one of those is found
// when the release's files are checked with [HoldsSigningKey].
func (f *Folder) isSigningKey(name string, info fs.FileInfo) bool {
	isManifest := path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
	if isManifest || !info.Mode().IsRegular() || info.Size() > maxKeyFileSize {
		return false
	}
	data, err := os.ReadFile(f.absolute(name))
	return err == nil && HoldsSigningKey(data)
}

func (f *Folder) absolute(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }
