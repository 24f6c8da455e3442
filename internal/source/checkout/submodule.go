package checkout

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/bundle/bundle/internal/source"
)

// Submodules has the submodules in the folder, at any depth. One is true if it has its files.
func (f *Folder) Submodules() map[string]bool { return f.submodules() }

func (f *Folder) findSubmodules() map[string]bool {
	found := map[string]bool{}
	if r := f.directoryAt(f.dir).repository; r != nil {
		f.addSubmodules(found, r)
		return found
	}
	// An archive of a commit has no index, and an empty folder for each submodule.
	for _, module := range readConfig(f.absolute(".gitmodules")).Section("submodule").Subsections {
		name := path.Clean(module.Option("path"))
		if entries, err := fs.ReadDir(f.ReadLinkFS, name); err == nil && len(entries) == 0 {
			found[name] = false
		}
	}
	return found
}

// addSubmodules adds those of a repository that lie in the folder, and then theirs.
func (f *Folder) addSubmodules(found map[string]bool, r *repository) {
	for _, inRepository := range r.submodules() {
		dir := filepath.Join(r.root, filepath.FromSlash(inRepository))
		name, inFolder := source.Below(filepath.ToSlash(f.dir), filepath.ToSlash(dir))
		if !inFolder {
			continue
		}
		entries, _ := os.ReadDir(dir) // a folder that is missing has no files either
		found[name] = slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != ".git" })
		if inner := f.directoryAt(dir).repository; inner != r {
			f.addSubmodules(found, inner)
		}
	}
}

// submodules lists the folders of the repository's submodules. It reads the index only if there may be some.
func (r *repository) submodules() []string {
	var folders []string
	off, _ := r.offDisk() // a build that needs those files reports the error
	if off != nil {
		folders = slices.Collect(maps.Keys(off.submodules))
	} else if _, err := os.Stat(filepath.Join(r.root, ".gitmodules")); err != nil {
		return nil
	}
	entries, _ := r.entries() // without an index, nothing tells a submodule from a folder
	for _, entry := range entries {
		if entry.Mode == filemode.Submodule && entry.Name != "" {
			folders = append(folders, entry.Name)
		}
	}
	return folders
}
