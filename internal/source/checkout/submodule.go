package checkout

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// HasSubmodules reports whether the folder's repository has a .gitmodules.
func (f *Folder) HasSubmodules() bool {
	r := f.directoryAt(f.dir).repository
	return r != nil && r.hasSubmodules()
}

// Submodule reports whether a folder is the top of a submodule, and whether that has its files.
func (f *Folder) Submodule(name string) (isSubmodule, isCheckedOut bool) {
	dir := f.absolute(name)
	r := f.directoryAt(filepath.Dir(dir)).repository
	if r == nil || !r.submodules()[relativeTo(r.root, dir)] {
		return false, false
	}
	entries, _ := os.ReadDir(dir) // a folder that is missing has no files either
	onlyGit := len(entries) == 1 && entries[0].Name() == ".git"
	return true, len(entries) > 0 && !onlyGit
}

func (r *repository) hasGitmodules() bool {
	if _, err := os.Stat(filepath.Join(r.root, ".gitmodules")); err == nil {
		return true
	}
	off, _ := r.offDisk() // a build that needs those files reports the error
	return off != nil && !off.blobs[".gitmodules"].IsZero()
}

// readSubmodules gives the folders of the repository's submodules.
func (r *repository) readSubmodules() map[string]bool {
	submodules := map[string]bool{}
	if !r.hasSubmodules() {
		return submodules
	}
	if off, _ := r.offDisk(); off != nil {
		maps.Copy(submodules, off.submodules)
	}
	entries, _ := r.entries() // without an index, nothing tells a submodule from a folder
	for _, entry := range entries {
		if entry.Mode == filemode.Submodule {
			submodules[entry.Name] = true
		}
	}
	return submodules
}
