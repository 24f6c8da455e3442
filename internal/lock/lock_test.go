package lock_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/pkg/blueprint"
)

func lockDigest(digit string) digest.Digest {
	return digest.Digest("sha256:" + strings.Repeat(digit, 64))
}

func samplePins() []lock.Pin {
	return []lock.Pin{
		{
			Request: lock.Request{Kind: lock.Chart, From: "https://charts.test", Chart: "app", Ref: "*"},
			Version: "1.0", Digest: lockDigest("a"), Archive: "https://charts.test/app.tgz", UsedBy: []string{"shop", "true"},
		},
		{Request: lock.Request{Kind: lock.Git, From: "ssh://git@git.test/a", Ref: "branch main"}, Commit: strings.Repeat("1", 40)},
		{Request: lock.Request{Kind: lock.Image, From: "a.test:5000/guess:1"}, Skipped: true},
		{Request: lock.Request{Kind: lock.Image, From: "a.test:5000/redis:8"}, Digest: lockDigest("b")},
	}
}

var sampleLock = "# Written by `bundle lock`. Commit it, and move its pins with `bundle lock --update [NAME]`." + `
apiVersion: bundle/v1
kind: Lock
pins:
  - kind: chart
    from: https://charts.test
    chart: app
    ref: '*'
    version: "1.0"
    digest: ` + lockDigest("a").String() + `
    archive: https://charts.test/app.tgz
    usedBy: [shop, "true"]
  - kind: git
    from: ssh://git@git.test/a
    ref: branch main
    commit: "1111111111111111111111111111111111111111"
  - kind: image
    from: a.test:5000/guess:1
    skipped: true
  - kind: image
    from: a.test:5000/redis:8
    digest: ` + lockDigest("b").String() + "\n"

func TestLockIsSortedAndReadsBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), lock.FileName)
	if _, err := lock.Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("no lock: %v", err)
	}
	backwards := samplePins()
	slices.Reverse(backwards)
	for _, c := range []struct{ write, want []lock.Pin }{{}, {backwards, samplePins()}} {
		if err := (&lock.Lock{Pins: c.write}).Write(path); err != nil {
			t.Fatal(err)
		}
		read, err := lock.Read(path)
		if err != nil || len(read.Pins)+len(c.want) > 0 && !reflect.DeepEqual(read.Pins, c.want) {
			t.Errorf("read back %+v, %v", read, err)
		}
	}
	if err := (&lock.Lock{Pins: []lock.Pin{{}}}).Write(path); err == nil {
		t.Error("wrote a lock that can't be read")
	}
	if text, _ := os.ReadFile(path); string(text) != sampleLock {
		t.Errorf("wrote:\n%s", text)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 {
		t.Errorf("left %v", left)
	}
}

func TestLockFaultsAreNamed(t *testing.T) {
	for want, edit := range map[string][2]string{
		"upgrade bundle":       {"bundle/v1\n", "bundle/v2\nnovelty: 1\n"},
		"kind Lock":            {"kind: Lock", "kind: Blueprint"},
		`:16: pins[1].comit`:   {"commit:", "comit:"},
		"is not a digest":      {"sha256:b", "sha256:../"},
		"is not 40 hex digits": {`"1111`, `"`},
		"pinned twice":         {"guess:1", "redis:8"},
		"run `bundle lock`":    {"pins:", "<<<<<<< HEAD\npins:"},
	} {
		path := filepath.Join(t.TempDir(), lock.FileName)
		if err := os.WriteFile(path, []byte(strings.Replace(sampleLock, edit[0], edit[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := lock.Read(path); !errors.Is(err, blueprint.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCompareLocks(t *testing.T) {
	before, after := &lock.Lock{Pins: samplePins()}, &lock.Lock{Pins: samplePins()}
	after.Pins[0].UsedBy, after.Pins[0].Archive = nil, ""
	if changes := lock.Compare(before, after); len(changes) != 0 {
		t.Errorf("the same content changed: %v", changes)
	}
	after.Pins[0].Version, after.Pins[0].Digest = "1.1", lockDigest("c")
	after.Pins[1].From = "ssh://git@git.test/b"
	after.Pins[2].Skipped, after.Pins[2].Digest = false, lockDigest("d")
	after.Pins[3].From, after.Pins[3].Digest = "a.test:5000/redis:9", lockDigest("e")
	var got strings.Builder
	for _, change := range lock.Compare(before, after) {
		fmt.Fprintln(&got, change)
	}
	want := `moved chart app * from https://charts.test: 1.0 (sha256:aaaaaaaaaaaa) → 1.1 (sha256:cccccccccccc)
removed ssh://git@git.test/a (branch main): 111111111111
added ssh://git@git.test/b (branch main): 111111111111
moved image a.test:5000/guess:1: skipped → sha256:dddddddddddd
moved image a.test:5000/redis:9: a.test:5000/redis:8, sha256:bbbbbbbbbbbb → sha256:eeeeeeeeeeee
`
	if got.String() != want {
		t.Errorf("got:\n%s", &got)
	}
	if changes := lock.Compare(nil, after); len(changes) != len(after.Pins) {
		t.Errorf("from no lock: %v", changes)
	}
}
