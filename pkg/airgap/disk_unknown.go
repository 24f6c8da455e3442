//go:build !linux && !darwin && !windows

package airgap

import "os"

func tryLock(*os.File) bool { return true }

func diskOf(*os.File) disk { return disk{free: -1} }
