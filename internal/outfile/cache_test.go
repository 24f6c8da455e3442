package outfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestACacheDropsOnlyItsOwnUnusedFiles(t *testing.T) {
	cache := Cache{Dir: t.TempDir()}
	hash := func(digit string) string { return strings.Repeat(digit, 64) }
	plant := func(name string, age time.Duration) {
		path := filepath.Join(cache.Dir, name)
		then := time.Now().Add(-age)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("x"), 0o600), os.Chtimes(path, then, then)); err != nil {
			t.Fatal(err)
		}
	}
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(cache.Dir, name))
		return err == nil
	}
	unused := "patches/" + hash("1")
	stays := map[string]bool{
		unused: false, "sha256/" + hash("1"): false, "git/" + hash("1")[:40]: false, "repositories/" + hash("1"): false,
		"layers-1/" + hash("1"): false, "catalogs-2/" + hash("1"): false, "uploads/" + hash("1") + ".lock": false,
		"patches/.bundle-ABC234": false, "sha256/.partial-123": false,
		"sha256/" + hash("2"): true, "patches/fix.patch": true, "gems/" + hash("1"): true, hash("1"): true,
	}
	for name := range stays {
		plant(name, 61*day)
	}
	plant("patches/"+hash("3"), 59*day)
	stays["patches/"+hash("3")] = true

	if data, found := cache.Read("sha256", hash("2")); !found || string(data) != "x" || !exists(unused) {
		t.Fatalf("reading gave %q, %v, or it trimmed", data, found)
	}
	cache.Write("git", hash("4"), strings.NewReader("new"))
	for name, want := range stays {
		if exists(name) != want {
			t.Errorf("%s: stays is %v, want %v", name, !want, want)
		}
	}

	plant(unused, 61*day)
	cache.Write("git", hash("4"), strings.NewReader("new"))
	if !exists(unused) {
		t.Error("it trimmed twice in a day")
	}
	plant(trimMark, 2*day)
	cache.Write("git", hash("4"), strings.NewReader("new"))
	if exists(unused) {
		t.Error("it did not trim again on a later day")
	}
}

func TestACacheTakesAFileWholeOrNotAtAll(t *testing.T) {
	cache := Cache{Dir: t.TempDir()}
	cache.Write("git", "a", strings.NewReader("first"))
	cache.Write("git", "a", io.MultiReader(strings.NewReader("second"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	data, _ := cache.Read("git", "a")
	entries, _ := os.ReadDir(filepath.Join(cache.Dir, "git"))
	if string(data) != "first" || len(entries) != 1 {
		t.Errorf("it has %q in %v", data, entries)
	}
}
