package source

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/bundle/bundle/internal/patch/deflate"
)

// Selection is the part of a tree that builds read.
type Selection struct {
	Files map[string][]byte
	// Folders are kept even if they are empty, since a Kustomization's path must exist.
	Folders []string
}

// Add takes in what another build read.
func (s *Selection) Add(other Selection) {
	if s.Files == nil {
		s.Files = map[string][]byte{}
	}
	maps.Copy(s.Files, other.Files)
	s.Folders = append(s.Folders, other.Folders...)
}

// Layer is the selection as a gzipped tar. It has no times, owners or modes from the
// disk, so equal files give equal bytes on any machine.
func (s Selection) Layer() ([]byte, error) {
	headers := map[string]*tar.Header{}
	addFolder := func(name string) {
		for ; name != "."; name = path.Dir(name) {
			headers[name] = &tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}
		}
	}
	for _, name := range s.Folders {
		addFolder(name)
	}
	for name, data := range s.Files {
		addFolder(path.Dir(name))
		headers[name] = &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(data))}
	}

	var layer bytes.Buffer
	compressed := deflate.NewGzip(&layer)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := archive.WriteHeader(headers[name]); err != nil {
			return nil, fmt.Errorf("archive %s: %w", name, err)
		}
		if _, err := archive.Write(s.Files[name]); err != nil {
			return nil, fmt.Errorf("archive %s: %w", name, err)
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	if err := compressed.Close(); err != nil {
		return nil, err
	}
	return layer.Bytes(), nil
}
