package outfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const (
	day = 24 * time.Hour
	// maxUnused is how long a cache keeps a file that nothing reads. It outlasts the pause between monthly releases.
	maxUnused = 60 * day
	// trimMark is an empty file whose time says when the cache was last trimmed.
	trimMark = ".bundle-trimmed"
)

// A Cache is a folder of files that only save work. Each kind of file has a folder in it, and each file is named
// by a hash. A file's time is that of its last use, to within a day. Readers must verify what they read, since a
// crash may cut a file short.
type Cache struct {
	// Dir is empty for a cache that keeps nothing.
	Dir string
}

// Open opens a file of the cache, and marks it as used.
func (c Cache) Open(kind, name string) (*os.File, error) {
	if c.Dir == "" {
		return nil, fs.ErrNotExist
	}
	path := filepath.Join(c.Dir, kind, name)
	if isOlder(path, day) {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // a read-only cache is not trimmed either
	}
	return os.Open(path)
}

// Read is [Cache.Open] for a small file. One that can't be read counts as absent.
func (c Cache) Read(kind, name string) (data []byte, found bool) {
	file, err := c.Open(kind, name)
	if err != nil {
		return nil, false
	}
	_ = file.Close()
	data, err = os.ReadFile(file.Name())
	return data, err == nil
}

// Write adds a file whole or not at all, for its owner alone to read. It reports no error, since a later run just does
// the work again. Only Write trims the cache, so one that is only read, as with no network, loses nothing.
func (c Cache) Write(kind, name string, content io.Reader) {
	folder := filepath.Join(c.Dir, kind)
	if c.Dir == "" || os.MkdirAll(folder, 0o700) != nil {
		return
	}
	c.trimDaily()
	_ = writeByRename(filepath.Join(folder, name), 0o600, func(file *os.File) error {
		_, err := io.Copy(file, content)
		return err
	})
}

// trimDaily removes the files that have long been unused, unless that was done within the last day.
func (c Cache) trimDaily() {
	mark := filepath.Join(c.Dir, trimMark)
	_, err := os.Stat(mark)
	isDue := errors.Is(err, fs.ErrNotExist) || isOlder(mark, day)
	if !isDue || Replace(mark, nil, 0o600) != nil {
		return
	}
	// The user chooses the folder, and may keep other things in it. So only the cache's own names are removed:
	// hashes, and the temporary files of a run that was killed. A new kind of file must be added here.
	ownKind := regexp.MustCompile(`^(sha\d+|repositories|git|catalogs-\d+|layers-\d+|patches|uploads)$`)
	ownFile := regexp.MustCompile(`^([0-9a-f]{40,}(\.lock|\.new)?|\.bundle-[A-Z2-7]+|\.partial-\d+)$`)
	for _, folder := range pathsIn(c.Dir, ownKind) {
		for _, path := range pathsIn(folder, ownFile) {
			if isOlder(path, maxUnused) {
				_ = os.Remove(path)
			}
		}
	}
}

// pathsIn lists the entries of a folder whose names match.
func pathsIn(folder string, names *regexp.Regexp) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if names.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// isOlder is false for a file that is not there.
func isOlder(path string, age time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) > age
}
