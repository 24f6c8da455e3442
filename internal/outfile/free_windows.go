package outfile

import "golang.org/x/sys/windows"

// FreeSpace returns the bytes that are left on a folder's disk, or -1 if that is not known.
func FreeSpace(folder string) int64 {
	var free uint64
	name, err := windows.UTF16PtrFromString(folder)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, nil, nil) != nil {
		return -1
	}
	return int64(free)
}
