package airgap

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/bundle/bundle/internal/outfile"
)

// tryLock reports false only if another process has the lock. It locks a byte
// far past the end of any archive, since Windows bars reads of what is locked.
func tryLock(file *os.File) bool {
	const exclusiveNow = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), exclusiveNow, 0, 1, 0, &windows.Overlapped{OffsetHigh: 1 << 30})
	return !errors.Is(err, windows.ERROR_LOCK_VIOLATION)
}

func diskOf(file *os.File) disk {
	var name [windows.MAX_PATH + 1]uint16
	_ = windows.GetVolumeInformationByHandle(windows.Handle(file.Fd()), nil, 0, nil, nil, nil, &name[0], uint32(len(name)))
	kind := windows.UTF16ToString(name[:])
	return disk{free: outfile.FreeSpace(filepath.Dir(file.Name())), fat32: kind == "FAT32", noSparseFiles: strings.Contains(kind, "FAT")}
}
