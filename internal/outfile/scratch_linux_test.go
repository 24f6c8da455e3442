package outfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAReadOnlyCacheGivesWayToTheTemporaryFolder(t *testing.T) {
	cache := t.TempDir()
	own := filepath.Join(cache, "scratch")
	if got := ScratchFolder(cache); got != own {
		t.Fatalf("the folder is %s, and not %s", got, own)
	}
	// Not even root can add a file to /proc.
	if err := errors.Join(os.Remove(own), os.Symlink("/proc", own)); err != nil {
		t.Fatal(err)
	}
	if got := ScratchFolder(cache); got != os.TempDir() {
		t.Errorf("the folder is %s, which takes no file", got)
	}
}
