package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/bundle/bundle/internal/memo"
)

// maxLinks is Linux's limit on the links that one path may pass through.
const maxLinks = 40

// Tree is a source's files as a build sees them: links resolved, ignore rules
// applied, and nothing outside reachable. It is safe for concurrent use.
type Tree struct {
	files     fs.ReadLinkFS
	opts      TreeOptions
	specRules []gitignore.Pattern
	patterns  memo.Map[string, []gitignore.Pattern]
}

// TreeOptions are the parts of a source's spec that shape its artifact.
type TreeOptions struct {
	// Verbatim turns ignore rules off, as a layer that Flux copies has none.
	Verbatim bool
	// Ignore holds rules that follow those of the .sourceignore files.
	Ignore string
	// Only, if set, lists the folders of a sparse checkout.
	Only []string
	// Withheld maps files that no build may read to the reason.
	Withheld map[string]string
	// Includes lays other trees into this one, by folder.
	Includes map[string]fs.FS
}

// NewTree reads from files as it is asked, so a large folder costs nothing.
func NewTree(files fs.ReadLinkFS, opts TreeOptions) *Tree {
	return &Tree{files: files, opts: opts, specRules: sourceignore.ReadPatterns(strings.NewReader(opts.Ignore), nil)}
}

// With is a tree of the same files, with the same ones withheld, under other options.
func (t *Tree) With(opts TreeOptions) *Tree {
	opts.Withheld = t.opts.Withheld
	return NewTree(t.files, opts)
}

// Open implements fs.FS. Folders are listed with ReadDir.
func (t *Tree) Open(name string) (fs.File, error) {
	files, name, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	return files.Open(name)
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
	return named{info, path.Base(name)}, nil
}

// ReadDir lists a folder as Flux's artifact would have it. A link that leaves
// the tree is an error, because the folder would arrive without it.
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) {
	files, target, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	return t.list(name, files, target)
}

func (t *Tree) list(name string, files fs.FS, target string) ([]fs.DirEntry, error) {
	own, err := fs.ReadDir(files, target)
	if err != nil {
		return nil, err
	}
	names := t.includesBelow(name)
	for _, entry := range own {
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
		case (info.IsDir() || info.Mode().IsRegular()) && !t.unlisted(child, info.IsDir()):
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
	}
	return entries, nil
}

// locate gives the file system and the link-free path that hold a name.
func (t *Tree) locate(name string) (fs.FS, string, error) {
	if !fs.ValidPath(name) {
		return nil, "", fmt.Errorf("%s leaves the tree", name)
	}
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(t.opts.Includes))) {
		if rest, inside := Below(folder, name); inside {
			if _, err := fs.Stat(t.opts.Includes[folder], rest); !errors.Is(err, fs.ErrNotExist) {
				return t.opts.Includes[folder], rest, err
			}
		}
	}
	target, info, err := t.resolve(name)
	if err != nil && len(t.includesBelow(name)) > 0 {
		return NewFiles(), ".", nil
	}
	if err != nil {
		if t.ignored(name, false) {
			return nil, "", absent{name, "is left out by an ignore rule"}
		}
		return nil, "", err
	}
	if reason := t.excluded(name, target, info.IsDir()); reason != "" {
		return nil, "", absent{name, reason}
	}
	return t.files, target, nil
}

// includesBelow lists the entries of a folder that lead to an include.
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

func (t *Tree) resolve(name string) (string, fs.FileInfo, error) {
	resolved, pending, links, last := ".", strings.Split(name, "/"), 0, ""
	var info fs.FileInfo
	for len(pending) > 0 {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		if !fs.ValidPath(next) {
			return "", nil, leaves(last)
		}
		var err error
		if info, err = t.files.Lstat(next); errors.Is(err, fs.ErrPermission) {
			return "", nil, err
		} else if err != nil {
			return "", nil, absent{name, "does not exist"}
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		if links, last = links+1, next; links > maxLinks {
			return "", nil, fmt.Errorf("the link %s leads round in a circle: remove it", next)
		}
		target, err := t.files.ReadLink(next)
		if err != nil {
			return "", nil, err
		}
		if target = strings.ReplaceAll(target, `\`, "/"); path.IsAbs(target) || strings.Contains(target, ":/") {
			return "", nil, leaves(next)
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return resolved, info, nil
}

func leaves(link string) error {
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

// Clean turns a path in a Flux spec, which is relative to the tree's root even
// with a leading slash, into a name.
func Clean(specPath string) (string, error) {
	name := path.Clean(strings.TrimLeft(specPath, "/"))
	if !fs.ValidPath(name) {
		return "", fmt.Errorf("the path %s leaves the tree: a source holds only what is below its root", specPath)
	}
	return name, nil
}

// absent is fs.ErrNotExist with a reason.
type absent struct{ name, reason string }

func (a absent) Error() string        { return a.name + " " + a.reason }
func (a absent) Is(target error) bool { return target == fs.ErrNotExist }

// named gives a link's target the link's name.
type named struct {
	fs.FileInfo
	name string
}

func (n named) Name() string { return n.name }
