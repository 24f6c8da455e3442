//go:build linux || darwin

package airgap

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/bundle/bundle/internal/outfile"
)

// tryLock reports false only if another process has the lock. A file system
// without locks is no reason to refuse a write.
func tryLock(file *os.File) bool {
	return !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func diskOf(file *os.File) disk {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &stat) != nil {
		return disk{free: -1}
	}
	fat32, exFAT := fatKind(&stat)
	return disk{free: outfile.FreeSpace(filepath.Dir(file.Name())), fat32: fat32, noSparseFiles: fat32 || exFAT}
}
