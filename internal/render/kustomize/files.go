package kustomize

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// buildFS is the file system that kustomize builds from. It shows a tree under an
// absolute root, checks each file against the limits, and records what was read.
type buildFS struct {
	// FileSystem is empty, and only fills in the methods that a build never calls.
	filesys.FileSystem

	tree fs.FS
	root string
	// mounts holds remote Git bases by folder.
	mounts map[string]fs.FS
	// generated holds the top kustomization file. Flux generates that again at the
	// site, so it does not count as read.
	generated map[string][]byte

	read      source.Selection
	readOrder []string
	// pastLimit is the error of a file that was refused. kustomize would bury it in
	// its own words, or take the file for absent.
	pastLimit error
}

func newBuildFS(tree fs.FS, root string) *buildFS {
	return &buildFS{
		FileSystem: filesys.MakeFsInMemory(),
		tree:       tree,
		root:       root,
		mounts:     map[string]fs.FS{},
		read:       source.Selection{Files: map[string][]byte{}},
	}
}

func (v *buildFS) absolute(name string) string {
	return filepath.Join(v.root, filepath.FromSlash(name))
}

// name turns one of kustomize's absolute paths into a name in the tree.
func (v *buildFS) name(absolute string) (string, error) {
	relative, err := filepath.Rel(v.root, absolute)
	if err != nil || !fs.ValidPath(filepath.ToSlash(relative)) {
		return "", fmt.Errorf("%s leaves the tree", absolute)
	}
	return filepath.ToSlash(relative), nil
}

// mountOf gives the innermost remote base that holds a name, or ".".
func (v *buildFS) mountOf(name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if v.mounts[name] != nil {
			return name
		}
	}
	return "."
}

// locate gives the file system that holds a name, and the name within it.
func (v *buildFS) locate(name string) (fs.FS, string) {
	mount := v.mountOf(name)
	if mount == "." {
		return v.tree, name
	}
	rest, _ := source.Below(mount, name)
	return v.mounts[mount], rest
}

// stat reports whether a name is a folder.
func (v *buildFS) stat(name string) (bool, error) {
	if _, known := v.read.Files[name]; known || v.generated[name] != nil {
		return false, nil
	}
	info, err := fs.Stat(v.locate(name))
	return err == nil && info.IsDir(), err
}

func (v *buildFS) kustomizationIn(folder string) (string, bool) {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		name := path.Join(folder, base)
		if isDir, err := v.stat(name); err == nil && !isDir {
			return name, true
		}
	}
	return "", false
}

func (v *buildFS) readFile(name string) ([]byte, error) {
	if data, ok := v.read.Files[name]; ok {
		return data, nil
	}
	data, err := yamlfile.ReadFileFS(v.locate(name))
	if err == nil {
		err = v.add(name, data)
	}
	if errors.Is(err, yamlfile.ErrLimit) {
		v.pastLimit = err
	}
	return data, err
}

// add stores a file that is within the limits. It checks files of every kind,
// since only kustomize knows which of them it will parse.
func (v *buildFS) add(name string, data []byte) error {
	if err := yamlfile.Check(data); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	v.put(name, data)
	return nil
}

// put records a file as read. It is a file of the tree, a remote file, or a
// kustomization file that was rewritten to name local copies.
func (v *buildFS) put(name string, data []byte) {
	v.read.Files[name] = data
	v.readOrder = append(v.readOrder, name)
}

func (v *buildFS) ReadFile(absolute string) ([]byte, error) {
	name, err := v.name(absolute)
	if err != nil {
		return nil, err
	}
	if data, ok := v.generated[name]; ok {
		return data, nil
	}
	return v.readFile(name)
}

func (v *buildFS) CleanedAbs(absolute string) (filesys.ConfirmedDir, string, error) {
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

func (v *buildFS) Exists(absolute string) bool {
	_, _, err := v.CleanedAbs(absolute)
	return err == nil
}

func (v *buildFS) IsDir(absolute string) bool {
	_, file, err := v.CleanedAbs(absolute)
	return err == nil && file == ""
}
