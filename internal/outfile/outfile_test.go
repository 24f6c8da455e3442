//go:build unix

package outfile

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
)

// inFolder runs the test in a folder with a key, a note, an empty file, and links to the first two.
func inFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	err := errors.Join(
		os.WriteFile("key", []byte("private"), 0o600),
		os.WriteFile("note", []byte("note: old"), 0o600),
		os.WriteFile("empty", nil, 0o600),
		os.Symlink("key", "link-to-key"),
		os.Symlink("note", "link-to-note"),
		os.Link("note", "hard-link-to-note"),
	)
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheSameKindMayBeReplaced(t *testing.T) {
	inFolder(t)
	note := Kind{Name: "a note", Matches: func(content io.Reader) bool {
		data, _ := io.ReadAll(content)
		return strings.HasPrefix(string(data), "note:")
	}}
	for path, refused := range map[string]bool{
		"absent": false, "empty": false, "note": false, "link-to-note": false,
		"key": true, "link-to-key": true, ".": true, os.DevNull: true,
	} {
		if err := Check(path, note); errors.Is(err, ErrRefused) != refused || !refused && err != nil {
			t.Errorf("%s: got %v, want refused: %t", path, err, refused)
		}
	}
}

func TestAnInputIsKnownUnderAnyName(t *testing.T) {
	inFolder(t)
	for output, refused := range map[string]bool{"./note": true, "link-to-note": true, "hard-link-to-note": true, "key": false, "absent": false} {
		if err := CheckNotInput([]string{output}, []string{"absent", "note"}); errors.Is(err, ErrRefused) != refused {
			t.Errorf("%s: got %v, want refused: %t", output, err, refused)
		}
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	inFolder(t)
	before, _ := os.ReadDir(".")

	// A limit on the size of files makes the write fail halfway, as a full disk does.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	signal.Ignore(syscall.SIGXFSZ)
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	writeErr := Replace("note", make([]byte, 2<<20), 0o666)
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}

	data, _ := os.ReadFile("note")
	after, _ := os.ReadDir(".")
	if writeErr == nil || string(data) != "note: old" || len(after) != len(before) {
		t.Errorf("the write gave %v, and left %d bytes among %v", writeErr, len(data), after)
	}
	if err := Replace(FollowLink("link-to-note"), []byte("note: new"), 0o666); err != nil {
		t.Fatal(err)
	}
	if data, _ := os.ReadFile("note"); string(data) != "note: new" {
		t.Errorf("a write through a link left %q", data)
	}
}
