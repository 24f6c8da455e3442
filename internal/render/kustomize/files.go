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
	inputs    inputs
	limits    yamlfile.Group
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

func (b *buildFS) absolute(name string) string {
	return filepath.Join(b.root, filepath.FromSlash(name))
}

// name turns one of kustomize's absolute paths into a name in the tree.
func (b *buildFS) name(absolute string) (string, error) {
	relative, err := filepath.Rel(b.root, absolute)
	if err != nil || !fs.ValidPath(filepath.ToSlash(relative)) {
		return "", fmt.Errorf("%s leaves the tree", absolute)
	}
	return filepath.ToSlash(relative), nil
}

// mountOf gives the innermost remote base that holds a name, or ".".
func (b *buildFS) mountOf(name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if b.mounts[name] != nil {
			return name
		}
	}
	return "."
}

// locate gives the file system that holds a name, and the name within it.
func (b *buildFS) locate(name string) (fs.FS, string) {
	mount := b.mountOf(name)
	if mount == "." {
		return b.tree, name
	}
	rest, _ := source.Below(mount, name)
	return b.mounts[mount], rest
}

// stat reports whether a name is a folder.
func (b *buildFS) stat(name string) (bool, error) {
	if _, known := b.read.Files[name]; known || b.generated[name] != nil {
		return false, nil
	}
	info, err := fs.Stat(b.locate(name))
	b.inputs.add(question{askType, name}, typeOf(info, err))
	return err == nil && info.IsDir(), err
}

func (b *buildFS) kustomizationIn(folder string) (string, bool) {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		name := path.Join(folder, base)
		if isDir, err := b.stat(name); err == nil && !isDir {
			return name, true
		}
	}
	return "", false
}

func (b *buildFS) readFile(name string) ([]byte, error) {
	if data, ok := b.read.Files[name]; ok {
		return data, nil
	}
	data, err := yamlfile.ReadFileFS(b.locate(name))
	b.inputs.add(question{askContent, name}, hashOf(data, err))
	if err == nil {
		err = b.add(name, data)
	}
	if errors.Is(err, yamlfile.ErrLimit) {
		b.pastLimit = err
	}
	return data, err
}

// add stores a file that is within the limits. It checks files of every kind,
// since only kustomize knows which of them it will parse.
func (b *buildFS) add(name string, data []byte) error {
	if err := b.limits.Check(data); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	b.put(name, data)
	return nil
}

// put records a file as read. It is a file of the tree, a remote file, or a
// kustomization file that was rewritten to name local copies.
func (b *buildFS) put(name string, data []byte) {
	b.read.Files[name] = data
	b.readOrder = append(b.readOrder, name)
}

func (b *buildFS) ReadFile(absolute string) ([]byte, error) {
	name, err := b.name(absolute)
	if err != nil {
		return nil, err
	}
	if data, ok := b.generated[name]; ok {
		return data, nil
	}
	return b.readFile(name)
}

func (b *buildFS) CleanedAbs(absolute string) (filesys.ConfirmedDir, string, error) {
	name, err := b.name(absolute)
	if err != nil {
		return "", "", err
	}
	isDir, err := b.stat(name)
	switch {
	case err != nil:
		return "", "", err
	case isDir:
		return filesys.ConfirmedDir(b.absolute(name)), "", nil
	}
	return filesys.ConfirmedDir(b.absolute(path.Dir(name))), path.Base(name), nil
}

func (b *buildFS) Exists(absolute string) bool {
	_, _, err := b.CleanedAbs(absolute)
	return err == nil
}

func (b *buildFS) IsDir(absolute string) bool {
	_, file, err := b.CleanedAbs(absolute)
	return err == nil && file == ""
}
