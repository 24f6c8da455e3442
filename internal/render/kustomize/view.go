package kustomize

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/bundle/bundle/internal/source"
)

// view shows a tree to kustomize under an absolute root, and notes what it reads.
type view struct {
	// A build calls only the methods below. The rest find an empty file system.
	filesys.FileSystem

	tree fs.FS
	root string
	// mounts holds remote Git bases by folder.
	mounts map[string]fs.FS
	// generated holds what Flux writes anew at the site, so it is not carried.
	generated map[string][]byte

	read  source.Selection
	order []string
}

func newView(tree fs.FS, root string) *view {
	return &view{
		FileSystem: filesys.MakeFsInMemory(),
		tree:       tree,
		root:       root,
		mounts:     map[string]fs.FS{},
		read:       source.Selection{Files: map[string][]byte{}},
	}
}

func (v *view) absolute(name string) string { return filepath.Join(v.root, filepath.FromSlash(name)) }

func (v *view) name(absolute string) (string, error) {
	relative, err := filepath.Rel(v.root, absolute)
	if err != nil || !fs.ValidPath(filepath.ToSlash(relative)) {
		return "", fmt.Errorf("%s leaves the tree", absolute)
	}
	return filepath.ToSlash(relative), nil
}

// mountOf gives the innermost remote base that holds a name, or ".".
func (v *view) mountOf(name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if v.mounts[name] != nil {
			return name
		}
	}
	return "."
}

func (v *view) locate(name string) (fs.FS, string) {
	mount := v.mountOf(name)
	if mount == "." {
		return v.tree, name
	}
	rest, _ := source.Below(mount, name)
	return v.mounts[mount], rest
}

// stat reports whether a name is a folder.
func (v *view) stat(name string) (bool, error) {
	if _, known := v.read.Files[name]; known || v.generated[name] != nil {
		return false, nil
	}
	info, err := fs.Stat(v.locate(name))
	return err == nil && info.IsDir(), err
}

func (v *view) kustomizationIn(folder string) (string, bool) {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		name := path.Join(folder, base)
		if isDir, err := v.stat(name); err == nil && !isDir {
			return name, true
		}
	}
	return "", false
}

func (v *view) readFile(name string) ([]byte, error) {
	if data, ok := v.read.Files[name]; ok {
		return data, nil
	}
	data, err := fs.ReadFile(v.locate(name))
	if err != nil {
		return nil, err
	}
	v.put(name, data)
	return data, nil
}

// put stores a file of the tree, a remote one, or one rewritten to name that.
func (v *view) put(name string, data []byte) {
	v.read.Files[name] = data
	v.order = append(v.order, name)
}

func (v *view) ReadFile(absolute string) ([]byte, error) {
	name, err := v.name(absolute)
	if err != nil {
		return nil, err
	}
	if data, ok := v.generated[name]; ok {
		return data, nil
	}
	return v.readFile(name)
}

func (v *view) CleanedAbs(absolute string) (filesys.ConfirmedDir, string, error) {
	name, err := v.name(absolute)
	if err != nil {
		return "", "", err
	}
	isDir, err := v.stat(name)
	switch {
	case err != nil:
		return "", "", err
	case isDir:
		return filesys.ConfirmedDir(v.absolute(name)), "", nil
	}
	return filesys.ConfirmedDir(v.absolute(path.Dir(name))), path.Base(name), nil
}

func (v *view) Exists(absolute string) bool {
	_, _, err := v.CleanedAbs(absolute)
	return err == nil
}

func (v *view) IsDir(absolute string) bool {
	_, file, err := v.CleanedAbs(absolute)
	return err == nil && file == ""
}
