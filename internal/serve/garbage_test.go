package serve

import (
	"encoding/json"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// testFolder writes distribution's files with no server.
type testFolder struct {
	*storage
	// blobs has the digest of each layer and manifest, by the name that the test gave it.
	blobs  map[string]digest.Digest
	leased []string
}

func (f *testFolder) write(path, content string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	must(0, os.WriteFile(path, []byte(content), 0o600))
}

func (f *testFolder) store(name, content, links string) ocispec.Descriptor {
	blob := digest.FromString(content)
	f.blobs[name] = blob
	f.write(f.blobFile(blob), content)
	f.write(linkFile(links, blob), blob.String())
	return ocispec.Descriptor{Digest: blob}
}

func (f *testFolder) layer(repository, name string) ocispec.Descriptor {
	return f.store(name, name, f.repository(repository).layers())
}

func (f *testFolder) manifest(repository, name string, content map[string]any) ocispec.Descriptor {
	content["schemaVersion"], content["name"] = 2, name
	return f.store(name, string(must(json.Marshal(content))), f.repository(repository).revisions())
}

func (f *testFolder) image(repository, name string, layerNames ...string) ocispec.Descriptor {
	var layers []ocispec.Descriptor
	for _, layer := range layerNames {
		layers = append(layers, f.layer(repository, layer))
	}
	return f.manifest(repository, name, map[string]any{"layers": layers})
}

func (f *testFolder) unlink(repository, name string) {
	must(0, os.Remove(linkFile(f.repository(repository).revisions(), f.blobs[name])))
}

// age makes every file so far a month old.
func (f *testFolder) age() { f.ageBy(30 * 24 * time.Hour) }

func (f *testFolder) ageBy(passed time.Duration) {
	for _, file := range filesUnder(f.root) {
		then := must(os.Stat(file)).ModTime().Add(-passed)
		must(0, os.Chtimes(file, then, then))
	}
}

func TestWhatIsFreed(t *testing.T) {
	for name, tt := range map[string]struct {
		setUp func(f *testFolder)
		freed []string
		// unreadable counts the manifests that must be reported.
		unreadable int
		fails      bool
	}{
		"what only a deleted manifest names": {setUp: func(f *testFolder) {
			f.image("app", "old", "shared", "own")
			f.image("other", "kept", "shared")
			f.unlink("app", "old")
		}, freed: []string{"old", "own"}},
		"old layers that no manifest names, but not new or leased ones": {setUp: func(f *testFolder) {
			f.image("app", "image", "named")
			f.layer("app", "abandoned")
			f.layer("app", "asked for")
			f.age()
			f.layer("app", "just uploaded")
			f.leased = []string{"asked for"}
		}, freed: []string{"abandoned"}},
		"other repositories, beside a damaged manifest": {setUp: func(f *testFolder) {
			f.image("app", "damaged", "shared", "its own")
			f.image("other", "old", "shared", "unused")
			f.layer("other", "abandoned")
			f.write(f.blobFile(f.blobs["damaged"]), `{"schemaVersion":2}`)
			f.unlink("other", "old")
			f.age()
		}, freed: []string{"abandoned", "old", "unused"}, unreadable: 1},
		"nothing of a manifest whose file is lost": {setUp: func(f *testFolder) {
			f.image("app", "lost", "layer")
			must(0, os.RemoveAll(f.blobFolder(f.blobs["lost"])))
			f.age()
		}, freed: []string{"lost"}, unreadable: 1},
		"nothing of a manifest whose link is garbled": {setUp: func(f *testFolder) {
			image := f.image("app", "image", "layer")
			f.write(linkFile(f.repository("app").revisions(), image.Digest), "garbled")
			f.age()
		}},
		"nothing of a tagged index whose links are lost": {setUp: func(f *testFolder) {
			index := f.manifest("app", "index", map[string]any{"manifests": []ocispec.Descriptor{f.image("app", "child", "layer")}})
			f.write(filepath.Join(f.repository("app").tag("1"), "current", "link"), index.Digest.String())
			f.unlink("app", "index")
			f.unlink("app", "child")
			f.age()
		}},
		"a deleted manifest that is damaged": {setUp: func(f *testFolder) {
			f.image("app", "old", "layer")
			f.write(f.blobFile(f.blobs["old"]), "")
			f.unlink("app", "old")
			f.age()
		}, freed: []string{"layer", "old"}},
		"nothing while a repository's disk is not mounted": {setUp: func(f *testFolder) {
			f.image("app", "image", "layer")
			f.age()
			must(0, os.RemoveAll(string(f.repository("app"))))
			must(0, os.Symlink("unmounted", string(f.repository("app"))))
		}, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := &testFolder{storage: newStorage(t.TempDir(), false, log.New(io.Discard, "", 0)), blobs: map[string]digest.Digest{}}
			tt.setUp(f)
			leased := func(blob digest.Digest) bool {
				return slices.ContainsFunc(f.leased, func(name string) bool { return f.blobs[name] == blob })
			}
			result, err := f.collectGarbage(leased, time.Now().Add(-abandonedAfter))
			var freed []string
			for name, blob := range f.blobs {
				if isGone(f.blobFile(blob)) {
					freed = append(freed, name)
				}
			}
			slices.Sort(freed)
			if (err != nil) != tt.fails || !slices.Equal(freed, tt.freed) || len(result.unreadable) != tt.unreadable {
				t.Errorf("freed %q, want %q; unreadable: %v; error: %v", freed, tt.freed, result.unreadable, err)
			}
		})
	}
}

func TestAStartFreesWhatAnAbandonedImportLeft(t *testing.T) {
	folder := t.TempDir()
	f := &testFolder{storage: newStorage(folder, false, nil), blobs: map[string]digest.Digest{}}
	stale, running := filepath.Join(f.repository("app").uploads(), "stale"), filepath.Join(f.repository("app").uploads(), "running")
	f.write(filepath.Join(stale, "data"), "half a layer")
	layer := f.layer("app", "abandoned")
	f.age()
	f.write(filepath.Join(running, "data"), "half a layer")

	_, stop := start(t, folder, Options{})
	eventually(t, "the layer and the upload were freed", func() bool { return isGone(stale) && isGone(f.blobFolder(layer.Digest)) })
	stop()
	if isGone(running) {
		t.Error("an upload that may go on was removed")
	}
}

func TestAFullDiskFreesAnAbandonedImportAfterAnHour(t *testing.T) {
	folder := t.TempDir()
	f := &testFolder{storage: newStorage(folder, false, nil), blobs: map[string]digest.Digest{}}
	c := newCollector(f.storage, spaceReserve(filepath.Join(folder, ".reserve")))
	wantFreed := func(when string, want ...string) {
		t.Helper()
		if c.isDue() {
			c.collect()
		}
		for name, blob := range f.blobs {
			if freed := isGone(f.blobFile(blob)); freed != slices.Contains(want, name) {
				t.Errorf("%s, %q is freed: %t", when, name, freed)
			}
		}
	}
	f.image("app", "image", "in use")
	f.layer("app", "earlier")
	f.ageBy(2 * time.Hour)
	f.layer("app", "just now")
	wantFreed("with room on the disk")

	c.noteFullDisk()
	wantFreed("on a full disk", "earlier")

	f.ageBy(61 * time.Minute)
	c.fullAt = c.fullAt.Add(-61 * time.Minute)
	wantFreed("an hour later", "earlier", "just now")
	if c.isDue() {
		t.Error("the collections go on")
	}
}
