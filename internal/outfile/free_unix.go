//go:build linux || darwin

package outfile

import "golang.org/x/sys/unix"

// FreeSpace returns the bytes that are left on a folder's disk, or -1 if that is not known.
func FreeSpace(folder string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(folder, &stat) != nil || stat.Blocks == 0 {
		return -1
	}
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // the types vary by system
}
