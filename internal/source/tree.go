package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/bundle/bundle/internal/memo"
)

// maxLinks is Linux's limit on the links that one path may pass through.
const maxLinks = 40

// Tree is a source's files as Flux's artifact would have them. Flux's ignore rules are
// applied, and nothing outside the tree can be reached. A link is in no folder's listing,
// and is resolved where a build names it. A Tree is an [fs.FS], and is safe for concurrent use.
type Tree struct {
	files fs.ReadLinkFS
	opts  TreeOptions
	// checkout is nil unless the files are a Git work tree. folder is where the tree begins in it.
	checkout Checkout
	folder   string
	// specRules come from the source's `ignore`, and patterns has those of the
	// .sourceignore files that apply in each folder.
	specRules []gitignore.Pattern
	patterns  memo.Map[string, []gitignore.Pattern]

	mu        sync.Mutex
	omissions map[Omission]bool
}

// TreeOptions are the parts of a source's spec that shape its artifact.
type TreeOptions struct {
	// Verbatim turns all ignore rules off. Flux applies none to a layer that it copies.
	Verbatim bool
	// FromGit refuses a file that is a pointer of Git LFS.
	FromGit bool
	// NoSubmodules leaves out those of a [Checkout].
	NoSubmodules bool
	// Ignore holds rules that follow those of the .sourceignore files.
	Ignore string
	// Only, if set, lists the folders of a sparse checkout.
	Only []string
	// Withheld has the files that no build may read, each with the reason for an [AbsentError].
	Withheld map[string]string
	// Includes has other trees that appear inside this one, by the folder where they appear.
	Includes map[string]fs.FS
}

// NewTree reads from files as it is asked, so a large folder costs nothing.
func NewTree(files fs.ReadLinkFS, opts TreeOptions) *Tree {
	t := &Tree{files: files, opts: opts, folder: ".", omissions: map[Omission]bool{}}
	t.specRules = sourceignore.ReadPatterns(strings.NewReader(opts.Ignore), nil)
	t.checkout, _ = files.(Checkout)
	return t
}

// With gives a tree of the same files under other options. What is withheld stays so.
func (t *Tree) With(opts TreeOptions) *Tree {
	opts.Withheld = t.opts.Withheld
	other := NewTree(t.files, opts)
	other.checkout, other.folder = t.checkout, t.folder
	return other
}

// Sub gives the tree of a source that begins at a folder of this one. No ignore rule and no
// link reaches across that folder's top.
func (t *Tree) Sub(folder string) (*Tree, error) {
	if folder == "." {
		return t, nil
	}
	target, info, err := t.resolve(folder)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is no folder", folder)
	}
	opts := t.opts
	opts.Withheld = map[string]string{}
	for name, reason := range t.opts.Withheld {
		if rest, inside := Below(target, name); inside {
			opts.Withheld[rest] = reason
		}
	}
	files, err := fs.Sub(t.files, target)
	if err != nil {
		return nil, err
	}
	sub := NewTree(files.(fs.ReadLinkFS), opts)
	sub.checkout, sub.folder = t.checkout, path.Join(t.folder, target)
	return sub, nil
}

// Open implements fs.FS. Folders are listed with ReadDir.
func (t *Tree) Open(name string) (fs.File, error) {
	files, target, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	if target != name {
		t.recordFollowedLink(name)
	}
	file, err := files.Open(target)
	if err != nil || !t.opts.FromGit {
		return file, err
	}
	if err := checkNoPointer(name, file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Stat describes what a name leads to.
func (t *Tree) Stat(name string) (fs.FileInfo, error) {
	files, target, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	info, err := fs.Stat(files, target)
	if err != nil {
		return nil, err
	}
	return renamedInfo{info, path.Base(name)}, nil
}

// ReadDir lists a folder as Flux's artifact would have it, which has no links. One that
// leaves the tree is an error all the same, since it shows that the tree is not whole.
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) {
	files, target, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	t.checkAbsentSubmodules(name)
	return t.list(name, files, target)
}

func (t *Tree) list(name string, files fs.FS, target string) ([]fs.DirEntry, error) {
	own, err := fs.ReadDir(files, target)
	if err != nil {
		return nil, err
	}
	names := t.includesBelow(name)
	isLink := map[string]bool{}
	for _, entry := range own {
		isLink[entry.Name()] = entry.Type()&fs.ModeSymlink != 0
		names = append(names, entry.Name())
	}
	slices.Sort(names)
	var entries []fs.DirEntry
	for _, base := range slices.Compact(names) {
		child := path.Join(name, base)
		info, err := t.Stat(child)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case !info.IsDir() && !info.Mode().IsRegular(): // a pipe or a device
		case t.isUnlisted(child, info.IsDir()):
		case isLink[base]:
			t.recordDroppedLink(child, info)
		default:
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
	}
	return entries, nil
}

// locate finds a name. It gives the file system that holds it, which may be that of
// an include, and its path there without links.
func (t *Tree) locate(name string) (fs.FS, string, error) {
	if !fs.ValidPath(name) {
		return nil, "", fmt.Errorf("%s leaves the tree", name)
	}
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(t.opts.Includes))) { // innermost first
		if rest, inside := Below(folder, name); inside {
			if _, err := fs.Stat(t.opts.Includes[folder], rest); !errors.Is(err, fs.ErrNotExist) {
				return t.opts.Includes[folder], rest, err
			}
		}
	}
	if reason, ok := t.opts.Withheld[name]; ok {
		return nil, "", AbsentError{name, reason}
	}
	target, info, err := t.resolve(name)
	if err != nil && len(t.includesBelow(name)) > 0 {
		return NewFiles(), ".", nil // an empty folder, on the way to an include
	}
	if err != nil {
		if t.isIgnored(name, false) {
			return nil, "", AbsentError{name, "is left out by an ignore rule"}
		}
		return nil, "", cmp.Or(t.checkSubmodule(name), err)
	}
	if reason := t.reasonToExclude(name, target, info.IsDir()); reason != "" {
		return nil, "", AbsentError{name, reason}
	}
	return t.files, target, t.checkSubmodule(target)
}

// includesBelow lists the entries that includes add to a folder: the next step toward
// an include further down, or the content of an include that the folder lies in.
func (t *Tree) includesBelow(name string) (entries []string) {
	for folder, files := range t.opts.Includes {
		if rest, inside := Below(name, folder); inside && rest != "." {
			first, _, _ := strings.Cut(rest, "/")
			entries = append(entries, first)
		} else if rest, inside := Below(folder, name); inside {
			included, _ := fs.ReadDir(files, rest) // the folder may be this tree's alone
			for _, entry := range included {
				entries = append(entries, entry.Name())
			}
		}
	}
	return entries
}

// resolve follows the links in a name one part at a time, so that none can lead
// out of the tree. It gives the name without links, and what stands there.
func (t *Tree) resolve(name string) (string, fs.FileInfo, error) {
	resolved := "."
	pending := strings.Split(name, "/")
	links, lastLink := 0, ""
	var info fs.FileInfo
	for len(pending) > 0 {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		if !fs.ValidPath(next) {
			return "", nil, leavesTree(lastLink)
		}
		var err error
		info, err = t.files.Lstat(next)
		if err != nil {
			return "", nil, explainLstat(name, err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		links++
		lastLink = next
		if links > maxLinks {
			return "", nil, fmt.Errorf("the link %s leads round in a circle: remove it", next)
		}
		target, err := t.files.ReadLink(next)
		if err != nil {
			return "", nil, err
		}
		target = strings.ReplaceAll(target, `\`, "/")
		if path.IsAbs(target) || strings.Contains(target, ":/") { // as in C:/
			return "", nil, leavesTree(next)
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return resolved, info, nil
}

// explainLstat keeps an error that says more than "there is no such file".
func explainLstat(name string, err error) error {
	hasReason := errors.As(err, new(AbsentError)) || errors.As(err, new(UnreadableError))
	if hasReason || errors.Is(err, fs.ErrPermission) {
		return err
	}
	return AbsentError{name, "does not exist"}
}

func leavesTree(link string) error {
	return fmt.Errorf("the link %s leaves the tree: copy its target in, or list the link in .sourceignore", link)
}

// Below reports whether name is folder or lies in it, and gives the rest.
func Below(folder, name string) (string, bool) {
	switch folder {
	case name:
		return ".", true
	case ".":
		return name, true
	}
	return strings.CutPrefix(name, folder+"/")
}

// Clean turns a path in a Flux spec into a name. As in Flux, the path is relative to the
// tree's root even with a leading slash, and a ".." at the root stays there.
func Clean(specPath string) string { return path.Join(".", path.Clean("/"+specPath)) }

// AbsentError says why a build does not get a file. It is an [fs.ErrNotExist], so
// the listing of a folder passes over the file, and a build that names it fails.
type AbsentError struct {
	Name string
	// Reason completes a sentence that starts with the name.
	Reason string
}

func (e AbsentError) Error() string { return e.Name + " " + e.Reason }

// Is implements the matching of [errors.Is].
func (e AbsentError) Is(target error) bool { return target == fs.ErrNotExist }

// UnreadableError is how the files under a [Tree] say that they can't tell whether a
// build may have a file. A build that comes across that file fails.
type UnreadableError struct{ Err error }

func (e UnreadableError) Error() string { return e.Err.Error() }

// renamedInfo describes a link's target under the link's name.
type renamedInfo struct {
	fs.FileInfo
	name string
}

func (n renamedInfo) Name() string { return n.name }
