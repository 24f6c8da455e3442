package checkout

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The checksum of each index is damaged, so the test fails if go-git loads one whole.
func TestTheLastCommitIsReadWithoutLoadingTheHistory(t *testing.T) {
	inHome(t, nil)
	content := func(version int) string { return strings.Repeat("a line that stays\n", 50-version) }
	for name, test := range map[string]struct{ repack, indexVersion string }{
		"deltas by offset":   {"repack.useDeltaBaseOffset=true", "2"},
		"deltas by hash":     {"repack.useDeltaBaseOffset=false", "2"},
		"offsets past 2 GiB": {"repack.useDeltaBaseOffset=true", "2,64"}, // as if that were 64 bytes
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			runGit(t, dir, "init")
			for version := range 6 {
				write(t, dir, fmt.Sprintf("apps/%d/same.yaml", version), "same")
				write(t, dir, "apps/web.yaml", content(version)) // Git stores the smaller version as a delta
				runGit(t, dir, "add", "-A")
				runGit(t, dir, "commit", "-m", "next")
				if version%3 == 2 {
					runGit(t, dir, "-c", test.repack, "repack", "-d")
				}
			}
			packs, _ := filepath.Glob(filepath.Join(dir, ".git/objects/pack/*.pack"))
			if len(packs) != 2 {
				t.Fatalf("git made the packs %v, want two", packs)
			}
			head := strings.TrimSpace(runGit(t, dir, "rev-parse", "HEAD"))
			for _, pack := range packs {
				made := filepath.Join(t.TempDir(), "new.idx")
				runGit(t, dir, "index-pack", "--index-version="+test.indexVersion, "-o", made, pack)
				index, err := os.ReadFile(made)
				if err != nil {
					t.Fatal(err)
				}
				index[len(index)-1]++
				name := strings.TrimSuffix(pack, "pack") + "idx"
				if err := os.Remove(name); err != nil {
					t.Fatal(err)
				}
				write(t, "", name, string(index))
			}
			write(t, dir, "apps/web.yaml", "edited")

			folder := Open(dir)
			changes, err := folder.Changes("apps/0/same.yaml", "apps/5/same.yaml", "apps/web.yaml")
			if err != nil || len(changes) != 1 || string(changes[0].Committed) != content(5) {
				t.Errorf("got the changes %q and the error %v, want web.yaml with its last version", changes, err)
			}
			if folder.Commit() != head {
				t.Errorf("got the commit %q, want %s", folder.Commit(), head)
			}
		})
	}
}
