package checkout

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/bundle/bundle/internal/source"
)

// This file finds the differences from the last commit that the content of no file shows.
// [Folder.Changes] reports a commit that can't be read, so here that gives no difference.

// Deleted lists what the last commit has and the disk lacks, among the names that were
// looked for, the entries of the folders that were listed, and alsoNames.
func (f *Folder) Deleted(alsoNames ...string) []string {
	f.mu.Lock()
	names := slices.AppendSeq(slices.Clone(alsoNames), maps.Keys(f.missed))
	listed := slices.Collect(maps.Keys(f.listed))
	f.mu.Unlock()

	committed := committedFolders{}
	for _, folder := range listed {
		for _, entry := range committed.entriesOf(f, f.absolute(folder)) {
			names = append(names, path.Join(folder, entry.Name))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		if _, err := f.ReadLinkFS.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
		// Flux drops a link, and an absent submodule is a [source.Omission].
		entry, found := committed.find(f, f.absolute(name))
		return !found || entry.Mode == filemode.Symlink || entry.Mode == filemode.Submodule
	})
}

// MovedSubmodules lists the repositories inside the folder from which a file was read, and
// that have another commit checked out than the repository around them records.
func (f *Folder) MovedSubmodules() []string {
	f.mu.Lock()
	opened := slices.Collect(maps.Keys(f.opened))
	f.mu.Unlock()

	own := f.directoryAt(f.dir).repository
	inner := map[*repository]bool{}
	for _, name := range opened {
		r := f.directoryAt(filepath.Dir(f.absolute(name))).repository
		for ; r != own && r != nil; r = f.directoryAt(filepath.Dir(r.root)).repository {
			inner[r] = true
		}
	}
	committed := committedFolders{}
	var moved []string
	for r := range inner {
		entry, _ := committed.find(f, r.root)
		name, inFolder := source.Below(filepath.ToSlash(f.dir), filepath.ToSlash(r.root))
		if head, err := r.head(); err == nil && inFolder && head.Hash != entry.Hash {
			moved = append(moved, name)
		}
	}
	slices.Sort(moved)
	return moved
}

// committedFolders keeps the entries that the last commit has in each directory, by its absolute path.
type committedFolders map[string][]object.TreeEntry

func (c committedFolders) find(f *Folder, file string) (object.TreeEntry, bool) {
	entries := c.entriesOf(f, filepath.Dir(file))
	i := slices.IndexFunc(entries, func(entry object.TreeEntry) bool { return entry.Name == filepath.Base(file) })
	if i < 0 {
		return object.TreeEntry{}, false
	}
	return entries[i], true
}

func (c committedFolders) entriesOf(f *Folder, dir string) []object.TreeEntry {
	if entries, known := c[dir]; known {
		return entries
	}
	c[dir] = nil
	r := f.directoryAt(dir).repository
	if r == nil {
		return nil
	}
	tree, err := r.committedTree()
	if err == nil && dir != r.root {
		tree, err = tree.Tree(relativeTo(r.root, dir))
	}
	if err == nil {
		c[dir] = tree.Entries
	}
	return c[dir]
}
