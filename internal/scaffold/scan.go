package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
)

// lockdownFlag matches the flag as an argument, and not in a comment or in prose.
var lockdownFlag = regexp.MustCompile(`(?m)^[^#\n]*(- |value: |["'])--no-cross-namespace-refs(=true)?\\?["']?[ \t\r]*([,}\]#]|$)`)

// scannedTree is the YAML in a folder.
type scannedTree struct {
	fs    fs.FS
	files []scannedFile
}

type scannedFile struct {
	path string
	// documents is empty where the file is not YAML at all, such as a template.
	documents       []*yamlfile.Node
	unreadable      bool
	hasLockdownFlag bool
}

func scanTree(root fs.FS) (scannedTree, error) {
	tree := scannedTree{fs: root}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name != "." && errors.Is(err, fs.ErrPermission):
			return nil
		case err != nil:
			return err
		case name == ".":
		case entry.IsDir() && (hidden(name) || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.IsDir() && (path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"):
			file, err := scanFile(root, name)
			tree.files = append(tree.files, file)
			return err
		}
		return nil
	})
	return tree, err
}

// scanFile fails only for a file that is past a limit, since a blueprint written
// without it could lack a cluster. Any other file that can't be read is no manifest.
func scanFile(root fs.FS, name string) (scannedFile, error) {
	data, err := yamlfile.ReadFileFS(root, name)
	if errors.Is(err, yamlfile.ErrLimit) {
		return scannedFile{}, err
	}
	if err != nil {
		return scannedFile{path: name, unreadable: true}, nil
	}
	documents, err := yamlfile.ParseAll(data)
	if errors.Is(err, yamlfile.ErrLimit) {
		return scannedFile{}, fmt.Errorf("%s: %w", name, err)
	}
	return scannedFile{
		path: name, documents: documents, unreadable: err != nil,
		hasLockdownFlag: slices.ContainsFunc(documents, holdsLockdownFlag),
	}, nil
}

// holdsLockdownFlag looks for the flag in an argument, or in a patch that adds one.
func holdsLockdownFlag(n *yamlfile.Node) bool {
	if strings.Contains(n.Text, "--no-cross-namespace-refs") {
		return lockdownFlag.MatchString("- " + n.Text)
	}
	return slices.ContainsFunc(n.Children, holdsLockdownFlag)
}

func hidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }

func (t scannedTree) isDir(name string) bool {
	info, err := fs.Stat(t.fs, name)
	return err == nil && info.IsDir()
}

// folders returns the paths of the folders in dir, which need not exist.
func (t scannedTree) folders(dir string) (folders []string) {
	entries, _ := fs.ReadDir(t.fs, dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); !hidden(name) && t.isDir(name) {
			folders = append(folders, name)
		}
	}
	return folders
}

// within reports whether name is dir or lies below it.
func within(dir, name string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }

func withinAny(dirs []string, name string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(dir, name) })
}
