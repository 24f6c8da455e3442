package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	symlinkMark   = "\x00symlink:"
	submoduleMark = "\x00submodule:"
	programMark   = "\x00program:"
)

// Symlink is the content that makes an entry in a map of files a symbolic link.
func Symlink(target string) string { return symlinkMark + target }

// Submodule is the content that makes an entry of GitServer.Commit a submodule
// at a commit. The map needs a .gitmodules file too.
func Submodule(commit string) string { return submoduleMark + commit }

// Program is the content that makes a file of an image a copy of a Tool, which
// must be linked statically.
func Program(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(Tool(t, name))
	check(t, err)
	return programMark + string(content)
}

// WriteFiles writes files, keyed by slash-separated path, to a new folder.
func WriteFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		file := filepath.Join(dir, filepath.FromSlash(name))
		check(t, os.MkdirAll(filepath.Dir(file), 0o755))
		if target, ok := strings.CutPrefix(content, symlinkMark); ok {
			check(t, os.Symlink(target, file))
		} else {
			check(t, os.WriteFile(file, []byte(content), 0o644))
		}
	}
	return dir
}

// ReadFiles is the reverse of WriteFiles. It follows links to files.
func ReadFiles(t testing.TB, dir string) map[string]string {
	t.Helper()
	files, tree := map[string]string{}, os.DirFS(dir)
	check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		files[name] = string(content)
		return err
	}))
	return files
}

// Corpus returns the folder of a real Flux repository that is kept beside the
// project, and skips the test where it is absent. Don't write to it: edit a
// copy, made with ReadFiles and WriteFiles.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(root, "..", "shared", "corpus", name)
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the corpus has no %s: see docs/testing.md for how to get it", dir)
	}
	return dir
}

// tarball packs files under prefix, to the same bytes on every run.
func tarball(t testing.TB, prefix string, files map[string]string, level int) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, level)
	check(t, err)
	archive := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := files[name]
		header := &tar.Header{Name: path.Join(prefix, name), Mode: 0o644}
		if target, ok := strings.CutPrefix(content, symlinkMark); ok {
			header.Typeflag, header.Linkname, content = tar.TypeSymlink, target, ""
		}
		if program, ok := strings.CutPrefix(content, programMark); ok {
			header.Mode, content = 0o755, program
		}
		header.Size = int64(len(content))
		check(t, archive.WriteHeader(header))
		_, err := archive.Write([]byte(content))
		check(t, err)
	}
	check(t, archive.Close())
	check(t, zipper.Close())
	return packed.Bytes()
}
