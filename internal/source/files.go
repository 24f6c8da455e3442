package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/yamlfile"
)

// A source is held in memory, so an archive may unpack to no more than this.
const (
	MaxBytes   = 1 << 30
	MaxEntries = 500_000
)

var errNotRegular = errors.New("not a regular file")

// Files is a file system in memory. No method follows a link. Once it is filled, it
// is safe for concurrent use.
type Files struct{ root *node }

// NewFiles makes an empty tree.
func NewFiles() *Files { return &Files{root: newFolder(".")} }

// Add stores a file, makes its folders, and replaces whatever is in the way.
func (f *Files) Add(name string, data []byte) { f.put(name, &node{mode: 0o644, data: data}) }

// AddLink stores a symbolic link, as Add stores a file.
func (f *Files) AddLink(name, target string) {
	f.put(name, &node{mode: fs.ModeSymlink | 0o777, data: []byte(target)})
}

// AddDir makes a folder. One that exists keeps its content.
func (f *Files) AddDir(name string) { f.folder(name) }

func (f *Files) put(name string, n *node) {
	name = path.Clean(name)
	n.name = path.Base(name)
	f.folder(path.Dir(name)).children[n.name] = n
}

// folder gives the folder of a name. It makes it, and those above it, where need be.
func (f *Files) folder(name string) *node {
	at := f.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if part == "." || part == "" {
			continue
		}
		next := at.children[part]
		if next == nil || !next.IsDir() {
			next = newFolder(part)
			at.children[part] = next
		}
		at = next
	}
	return at
}

func (f *Files) find(op, name string) (*node, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	at := f.root
	if name == "." {
		return at, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		at = at.children[part]
		if at == nil {
			return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrNotExist}
		}
	}
	return at, nil
}

// Open implements fs.FS.
func (f *Files) Open(name string) (fs.File, error) {
	n, err := f.find("open", name)
	if err != nil {
		return nil, err
	}
	return &openFile{node: n, content: bytes.NewReader(n.data), unread: n.entries()}, nil
}

// ReadFile returns a copy of a regular file's content.
func (f *Files) ReadFile(name string) ([]byte, error) {
	n, err := f.find("read", name)
	if err != nil {
		return nil, err
	}
	if !n.mode.IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: errNotRegular}
	}
	if n.droppedSize > 0 {
		return nil, fmt.Errorf("%s: %w", name, yamlfile.ErrTooLarge)
	}
	return append([]byte{}, n.data...), nil
}

// ReadDir lists a folder by name.
func (f *Files) ReadDir(name string) ([]fs.DirEntry, error) {
	n, err := f.find("readdir", name)
	if err != nil {
		return nil, err
	}
	if !n.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: errors.New("not a folder")}
	}
	return n.entries(), nil
}

// Stat is the same as Lstat, since no method follows a link.
func (f *Files) Stat(name string) (fs.FileInfo, error) { return f.Lstat(name) }

// Lstat describes a file, a folder or a link.
func (f *Files) Lstat(name string) (fs.FileInfo, error) {
	n, err := f.find("stat", name)
	if err != nil {
		return nil, err
	}
	return n, nil
}

// ReadLink returns a link's target as it was written.
func (f *Files) ReadLink(name string) (string, error) {
	n, err := f.find("readlink", name)
	if err != nil {
		return "", err
	}
	if n.mode.Type() != fs.ModeSymlink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return string(n.data), nil
}

// node is a file, a folder or a link. It is its own [fs.FileInfo].
type node struct {
	name     string
	mode     fs.FileMode
	data     []byte // a file's content, or a link's target
	children map[string]*node
	// droppedSize is the size of a file that was too large to keep.
	droppedSize int64
}

func newFolder(name string) *node {
	return &node{name: name, mode: fs.ModeDir | 0o755, children: map[string]*node{}}
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return int64(len(n.data)) + n.droppedSize }
func (n *node) Mode() fs.FileMode  { return n.mode }
func (n *node) ModTime() time.Time { return time.Time{} }
func (n *node) IsDir() bool        { return n.mode.IsDir() }
func (n *node) Sys() any           { return nil }

func (n *node) entries() []fs.DirEntry {
	entries := make([]fs.DirEntry, 0, len(n.children))
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		entries = append(entries, fs.FileInfoToDirEntry(n.children[name]))
	}
	return entries
}

type openFile struct {
	node    *node
	content *bytes.Reader
	unread  []fs.DirEntry
}

func (o *openFile) Stat() (fs.FileInfo, error) { return o.node, nil }
func (o *openFile) Close() error               { return nil }

func (o *openFile) Read(p []byte) (int, error) {
	if !o.node.mode.IsRegular() {
		return 0, &fs.PathError{Op: "read", Path: o.node.name, Err: errNotRegular}
	}
	if o.node.droppedSize > 0 {
		return 0, fmt.Errorf("%s: %w", o.node.name, yamlfile.ErrTooLarge)
	}
	return o.content.Read(p)
}

func (o *openFile) ReadAt(p []byte, offset int64) (int, error) { return o.content.ReadAt(p, offset) }

func (o *openFile) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(o.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(o.unread) {
		count = len(o.unread)
	}
	entries := o.unread[:count]
	o.unread = o.unread[count:]
	return entries, nil
}

// Untar reads a gzipped tar. It keeps links as links, wherever they point,
// and refuses an entry whose own path leaves the tree.
//
// A file that is too large for any build to read is listed, and its content is not kept.
func Untar(tgz []byte) (*Files, error) {
	// Hold this much at most until the whole archive is known to be within the limits.
	const heldUnchecked = 64 << 20
	files := NewFiles()
	var size int64
	checked := false
	err := eachEntry(tgz, func(header *tar.Header, content io.Reader) error {
		size += max(header.Size, 0)
		if size > heldUnchecked && !checked {
			checked = true
			if err := eachEntry(tgz, func(*tar.Header, io.Reader) error { return nil }); err != nil {
				return err
			}
		}
		if err := files.extract(header, content); err != nil {
			return fmt.Errorf("tar entry %q: %w", header.Name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return files, nil
}

// eachEntry visits the entries of a gzipped tar, and stops at the limits for a source.
func eachEntry(tgz []byte, visit func(*tar.Header, io.Reader) error) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(tgz))
	if err != nil {
		return fmt.Errorf("not a gzipped tar: %w", err)
	}
	archive := tar.NewReader(unzipped)
	var size int64
	for count := 0; ; count++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read tar: %w", err)
		}
		if count >= MaxEntries || header.Size > MaxBytes-size {
			return yamlfile.Limitf("at %.200q the archive unpacks to more than %d MiB or %d entries, the limit for a source", header.Name, MaxBytes>>20, MaxEntries)
		}
		size += max(header.Size, 0)
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

func (f *Files) extract(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader:
	case !fs.ValidPath(name), name == "." && header.Typeflag != tar.TypeDir:
		return errors.New("its path leaves the tree")
	case header.Typeflag == tar.TypeDir:
		f.AddDir(name)
	case header.Typeflag == tar.TypeSymlink:
		f.AddLink(name, header.Linkname)
	case header.Typeflag == tar.TypeLink:
		original, err := f.find("link", path.Clean(header.Linkname))
		if err != nil || !original.mode.IsRegular() {
			return fmt.Errorf("it is a hard link to %q, which is no earlier file", header.Linkname)
		}
		f.put(name, &node{mode: original.mode, data: original.data, droppedSize: original.droppedSize})
	case header.FileInfo().Mode().IsRegular() && header.Size > yamlfile.MaxFileBytes:
		f.put(name, &node{mode: 0o644, droppedSize: header.Size})
	case header.FileInfo().Mode().IsRegular():
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
		f.Add(name, data)
	default:
		return errNotRegular
	}
	return nil
}
