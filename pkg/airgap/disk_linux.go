package airgap

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// allocate sets the file's size and claims its space. On a file system that
// can't claim space, it only sets the size.
func allocate(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, 0, size)
	noRoom := errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EFBIG)
	if err == nil || noRoom {
		return err
	}
	return file.Truncate(size)
}

// openDirect opens a file for direct I/O, or returns nil where that can't be done.
func openDirect(path string, flag int) *os.File {
	file, _ := os.OpenFile(path, flag|unix.O_DIRECT, 0)
	return file
}

func fatKind(stat *unix.Statfs_t) (fat32, exFAT bool) {
	return stat.Type == unix.MSDOS_SUPER_MAGIC, stat.Type == unix.EXFAT_SUPER_MAGIC
}
