package source

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Omission is a part of a source that builds came across, and that Flux's artifact or the
// checkout lacks. A scan of a folder passes over such a part without a word, so it is recorded.
type Omission struct {
	Name string
	Kind OmissionKind
}

// OmissionKind says what an [Omission] is, and what the tree did with it.
type OmissionKind int

// The kinds of omission.
const (
	// DroppedLink is a link that was left out of its folder's listing, as Flux leaves it out.
	DroppedLink OmissionKind = iota
	// FollowedLink is a link that a build named. Flux would not have found it.
	FollowedLink
	// DroppedSubmodule is a submodule that was left out, under [TreeOptions.NoSubmodules].
	DroppedSubmodule
	// EmptySubmodule is a submodule that Flux would read, and that is not checked out.
	EmptySubmodule
)

// Checkout is the files of a Git work tree. It can tell a submodule from a plain folder.
type Checkout interface {
	fs.ReadLinkFS
	// Submodules has their folders, at any depth. One is true if it is checked out.
	Submodules() map[string]bool
}

// HasSubmodules reports whether [TreeOptions.NoSubmodules] could make a difference to the tree.
func (t *Tree) HasSubmodules() bool { return t.checkout != nil && len(t.checkout.Submodules()) > 0 }

// Omissions lists what builds have come across so far. Names begin at the top of the checkout,
// also in a tree from [Tree.Sub].
func (t *Tree) Omissions() []Omission {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Keys(t.omissions), func(a, b Omission) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
}

func (t *Tree) record(omission Omission) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.omissions[omission] = true
}

// recordDroppedLink passes over a link that no build would read, such as one to a README.
func (t *Tree) recordDroppedLink(name string, target fs.FileInfo) {
	if target.IsDir() || slices.Contains([]string{".yaml", ".yml", ".json", ".tpl", ".tgz"}, path.Ext(name)) {
		t.record(Omission{path.Join(t.folder, name), DroppedLink})
	}
}

// recordFollowedLink records the first link on the way to a name, if there is one.
func (t *Tree) recordFollowedLink(name string) {
	at := "."
	for part := range strings.SplitSeq(name, "/") {
		at = path.Join(at, part)
		if info, err := t.files.Lstat(at); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			t.record(Omission{path.Join(t.folder, at), FollowedLink})
			return
		}
	}
}

// submoduleAround finds the innermost submodule that a name is, or lies in. It gives an
// omission if that is left out or is not checked out.
func (t *Tree) submoduleAround(name string) (Omission, bool) {
	if !t.HasSubmodules() {
		return Omission{}, false
	}
	for at := path.Join(t.folder, name); at != "."; at = path.Dir(at) {
		isCheckedOut, isSubmodule := t.checkout.Submodules()[at]
		_, holdsTheTree := Below(at, t.folder)
		switch {
		case !isSubmodule:
		case t.opts.NoSubmodules && !holdsTheTree:
			return Omission{at, DroppedSubmodule}, true
		default:
			return Omission{at, EmptySubmodule}, !isCheckedOut
		}
	}
	return Omission{}, false
}

// checkSubmodule fails for a name in a submodule that is left out. One that is not checked out is
// only recorded, since the build may be the one that shows whether Flux reads submodules.
func (t *Tree) checkSubmodule(name string) error {
	omission, found := t.submoduleAround(name)
	if !found {
		return nil
	}
	t.record(omission)
	if omission.Kind == EmptySubmodule {
		return nil
	}
	return AbsentError{name, "is in a submodule, and the GitRepository does not set recurseSubmodules"}
}

// checkAbsentSubmodules looks for the submodules below a folder that its listing can't lead
// to, because not even their empty folders are on disk.
func (t *Tree) checkAbsentSubmodules(folder string) {
	if !t.HasSubmodules() {
		return
	}
	for submodule := range t.checkout.Submodules() {
		rest, inside := Below(path.Join(t.folder, folder), submodule)
		if !inside {
			continue
		}
		first, _, _ := strings.Cut(rest, "/")
		if _, err := t.files.Lstat(path.Join(folder, first)); err != nil {
			_, _, _ = t.locate(path.Join(folder, rest)) // this records it, unless it is ignored
		}
	}
}

// LFSPointerStart is the first line of a pointer of Git LFS.
const LFSPointerStart = "version https://git-lfs.github.com/spec/v1"

// checkNoPointer fails if a file is the few lines that Git LFS commits in place of its content.
func checkNoPointer(name string, file fs.File) error {
	start := make([]byte, len(LFSPointerStart))
	if content, ok := file.(io.ReaderAt); ok {
		_, _ = content.ReadAt(start, 0) // a file that is shorter, or can't be read, is no pointer
	}
	if string(start) != LFSPointerStart {
		return nil
	}
	return fmt.Errorf("%s is a Git LFS pointer, and not the file itself: in your own checkout, run `git lfs pull`; "+
		"in another repository, commit the file without LFS, which Flux does not fetch either", name)
}
