package checkout

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/bundle/bundle/internal/source"
)

// Commit is the commit that the folder has checked out, or "" if there is none.
func (f *Folder) Commit() string {
	repository := f.directoryAt(f.dir).repository
	if repository == nil {
		return ""
	}
	head, err := repository.head()
	if err != nil {
		return ""
	}
	return head.Hash.String()
}

// Change is a file that differs from the last commit.
type Change struct {
	Name    string
	Content []byte
	// Committed is the last commit's version, or nil if that has no such file.
	Committed []byte
}

// Changes lists, by name, the files that differ from the last commit, among those
// that were read and those that are named. A file outside Git has nothing to
// differ from, and is not listed.
//
// An error says that some repository's last commit can't be read. The list then
// lacks the files of that repository.
func (f *Folder) Changes(alsoNames ...string) ([]Change, error) {
	f.mu.Lock()
	names := slices.AppendSeq(slices.Clone(alsoNames), maps.Keys(f.opened))
	f.mu.Unlock()
	slices.Sort(names)

	trees := map[*repository]*object.Tree{}
	var changes []Change
	var unreadable error
	for _, name := range slices.Compact(names) {
		file := f.absolute(name)
		repository := f.directoryAt(filepath.Dir(file)).repository
		if repository == nil {
			continue
		}
		if _, known := trees[repository]; !known {
			tree, err := repository.committedTree()
			if err != nil {
				unreadable = fmt.Errorf("read the last commit of %s: %w", repository.root, err)
			}
			trees[repository] = tree
		}
		content, err := os.ReadFile(file)
		if err != nil || trees[repository] == nil {
			continue
		}
		if committed, same := compare(trees[repository], relativeTo(repository.root, file), content); !same {
			changes = append(changes, Change{Name: name, Content: content, Committed: committed})
		}
	}
	return changes, unreadable
}

// committedTree is empty before the first commit.
func (r *repository) committedTree() (*object.Tree, error) {
	head, err := r.head()
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return &object.Tree{}, nil
	}
	if err != nil {
		return nil, err
	}
	return head.Tree()
}

// compare reports whether a file is as committed, allowing for the CRLF of a
// Windows checkout and for Git LFS. If it is not, compare gives the committed version, or nil.
func compare(tree *object.Tree, name string, content []byte) (committed []byte, same bool) {
	entry, err := tree.FindEntry(name)
	if err != nil {
		return nil, false
	}
	hashOf := func(data []byte) plumbing.Hash { return plumbing.ComputeHash(plumbing.BlobObject, data) }
	if entry.Hash == hashOf(content) || entry.Hash == hashOf(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))) {
		return nil, true
	}
	file, err := tree.TreeEntryFile(entry)
	if err != nil {
		return nil, false
	}
	text, _ := file.Contents()
	if strings.HasPrefix(text, source.LFSPointerStart) && strings.Contains(text, fmt.Sprintf("\noid sha256:%x\n", sha256.Sum256(content))) {
		return nil, true
	}
	return []byte(text), false
}
