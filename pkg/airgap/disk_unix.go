//go:build linux || darwin

package airgap

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// tryLock reports false only if another process has the lock. A file system
// without locks is no reason to refuse a write.
func tryLock(file *os.File) bool {
	return !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func diskOf(file *os.File) disk {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &stat) != nil || stat.Blocks == 0 {
		return disk{free: -1}
	}
	fat32, exFAT := fatKind(&stat)
	return disk{free: int64(stat.Bavail) * int64(stat.Bsize), fat32: fat32, noSparseFiles: fat32 || exFAT} //nolint:unconvert // the types vary by system
}
