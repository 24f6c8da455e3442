//go:build !linux && !darwin && !windows

package outfile

// FreeSpace returns -1, since the bytes that are left on a disk are not known here.
func FreeSpace(string) int64 { return -1 }
