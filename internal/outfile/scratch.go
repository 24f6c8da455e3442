package outfile

import (
	"crypto/rand"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// ScratchFolder returns the folder for large temporary files. It prefers the cache's, since the system's temporary
// one may be in memory.
func ScratchFolder(cacheDir string) string {
	folder := filepath.Join(cacheDir, "scratch")
	if cacheDir == "" || !makeWritable(folder) {
		return os.TempDir()
	}
	return folder
}

// makeWritable makes a folder if need be, and reports whether it takes a new file. One that is there
// already may be another user's, or on a read-only disk.
func makeWritable(folder string) bool {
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

// Room returns the bytes that a folder has for scratch files: none if it can't be written, and no limit if that is not known.
func Room(folder string) int64 {
	if !makeWritable(folder) {
		return 0
	}
	if free := FreeSpace(folder); free >= 0 {
		return free
	}
	return math.MaxInt64
}

// IsAmple reports whether there is room to keep bytes that could also be fetched again. They may take only a small
// share of it, since the command's other work and its output may need the same disk.
func IsAmple(room, size int64) bool { return size <= room/10 }

// IsDiskFull reports whether a write failed because the disk, or the user's quota on it, is full.
func IsDiskFull(err error) bool {
	if runtime.GOOS == "windows" {
		const errorDiskFull = syscall.Errno(112)
		return errors.Is(err, errorDiskFull)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
