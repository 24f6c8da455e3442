//go:build !linux

package airgap

import "os"

func allocate(file *os.File, size int64) error { return file.Truncate(size) }

func openDirect(string, int) *os.File { return nil }
