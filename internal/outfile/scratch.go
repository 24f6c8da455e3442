package outfile

import (
	"crypto/rand"
	"os"
	"path/filepath"
)

// ScratchFolder returns the folder for large temporary files. It prefers the cache's, since the system's temporary
// one may be in memory.
func ScratchFolder(cacheDir string) string {
	folder := filepath.Join(cacheDir, "scratch")
	if cacheDir == "" || !MakeWritable(folder) {
		return os.TempDir()
	}
	return folder
}

// MakeWritable makes a folder if need be, and reports whether it takes a new file. One that is there
// already may be another user's, or on a read-only disk.
func MakeWritable(folder string) bool {
	if os.MkdirAll(folder, 0o700) != nil {
		return false
	}
	file, err := Nameless(folder)
	return err == nil && file.Close() == nil
}

// Nameless makes a temporary file with no name, so its space is freed however the program ends.
func Nameless(folder string) (*os.File, error) {
	// On Windows, only a file that was opened through a root can lose its name while it is open.
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name := ".bundle-" + rand.Text()
	file, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return file, root.Remove(name)
}
