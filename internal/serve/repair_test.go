package serve

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

var damages = map[string]func(good []byte) []byte{
	"empty": func([]byte) []byte { return nil },
	"cut":   func(good []byte) []byte { return good[:len(good)/2] },
	// One changed digit leaves a link a valid digest, and a manifest valid JSON.
	"garbled": func(good []byte) []byte {
		garbled := slices.Clone(good)
		at := bytes.LastIndex(good, []byte("sha256:")) + len("sha256:")
		if at >= len(good) {
			at = 0
		}
		garbled[at] = '0'
		if good[at] == '0' {
			garbled[at] = '1'
		}
		return garbled
	},
}

// wantWhole verifies the release, and reads every tag of its repository as prune does.
func wantWhole(t *testing.T, ref oci.Reference, r *release.Release, after string) {
	t.Helper()
	if _, err := release.InRegistry(client, ref.WithTag(ref.Tag)).Verify(t.Context(), r.Keys(), release.VerifyOptions{}); err != nil {
		t.Fatalf("after %s: %v", after, err)
	}
	for _, tag := range must(client.Tags(t.Context(), ref)) {
		if _, err := client.Resolve(t.Context(), ref.WithTag(tag)); err != nil {
			t.Fatalf("after %s: %v", after, err)
		}
	}
}

func TestRepairMendsAnyOneFile(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	host, _ := start(t, folder, Options{})
	r := releaseOf(t, "1.0.0", layerOf("web", 3000))
	ref := must(publish(t, host, r, release.PublishOptions{})).Ref
	for _, file := range filesUnder(filepath.Join(folder, "docker")) {
		good, err := os.ReadFile(file)
		if err != nil || len(good) == 0 {
			continue // a lock's tag may be gone by now
		}
		for name, damage := range damages {
			must(0, os.WriteFile(file, damage(good), 0o600))
			if _, err := publish(t, host, r, release.PublishOptions{Repair: true}); err != nil {
				t.Fatalf("%s is %s: %v", file, name, err)
			}
			wantWhole(t, ref, r, file+" was "+name)
			must(0, os.WriteFile(file, good, 0o600))
		}
	}
}

func TestRepairMendsAllFilesAtOnce(t *testing.T) {
	t.Parallel()
	// This release has a chart, an index of several platforms, and layers that images share.
	frozen := filepath.Join(lab.Root(), "testdata", "registry", "format-1")
	archive := must(airgap.Open(filepath.Join(frozen, "shop-1.0.0.tar")))
	defer archive.Close()
	key := must(sign.ParsePublicKey(must(os.ReadFile(filepath.Join(frozen, "vendor.pub")))))
	r := must(archive.Origin().Open(t.Context(), sign.PublicKeys{key}))

	for name, damage := range damages {
		folder := t.TempDir()
		host, _ := start(t, folder, Options{})
		// The layout is stored in a manifest too, and must survive without --flat.
		ref := must(publish(t, host, r, release.PublishOptions{Flat: true})).Ref
		for _, file := range filesUnder(filepath.Join(folder, "docker")) {
			must(0, os.WriteFile(file, damage(must(os.ReadFile(file))), 0o600))
		}
		if _, err := publish(t, host, r, release.PublishOptions{Repair: true}); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		wantWhole(t, ref, r, "all files were "+name)
		if layout := must(release.FindLayout(t.Context(), client, oci.Prefix{Registry: host, Path: "site"}, "shop")); !layout.Flat {
			t.Errorf("%s: the repair changed the layout", name)
		}
		// What earlier commands left behind is still damaged, and must not stop a prune.
		prune(t, host)
	}
}

func TestDamageIsNotTakenForAbsence(t *testing.T) {
	t.Parallel()
	folder, logged := t.TempDir(), &logBuffer{}
	host, _ := start(t, folder, Options{ErrorLog: logged.logger()})
	files := newStorage(folder, true, nil)
	first, second := releaseOf(t, "1.0.0", layerOf("first", 100)), releaseOf(t, "1.0.0", layerOf("second", 100))
	ref := must(publish(t, host, first, release.PublishOptions{})).Ref

	must(0, os.Truncate(files.blobFile(first.Digest()), 9))
	_, err := client.Resolve(t.Context(), ref.WithTag("1.0.0"))
	if !errors.Is(err, oci.ErrCorrupt) || !strings.Contains(err.Error(), "--repair") || !strings.Contains(logged.String(), "--repair") {
		t.Errorf("the client got %v, and the log has %q", err, logged)
	}
	if _, err := publish(t, host, second, release.PublishOptions{Repair: true}); !errors.Is(err, release.ErrVersionExists) {
		t.Errorf("a repair with other content under the version: %v", err)
	}

	// A tag that has had two manifests can't be mended from its history, but a repair writes it again.
	must(publish(t, host, second, release.PublishOptions{Repair: true, Overwrite: true, MoveTags: true}))
	must(0, os.Truncate(filepath.Join(files.repository("site/shop").tag("1.0.0"), "current", "link"), 0))
	if _, err := client.Resolve(t.Context(), ref.WithTag("1.0.0")); !errors.Is(err, oci.ErrCorrupt) {
		t.Errorf("a damaged tag: %v", err)
	}
	must(publish(t, host, second, release.PublishOptions{Repair: true}))
	if got := must(client.Resolve(t.Context(), ref.WithTag("1.0.0"))).Descriptor.Digest; got != second.Digest() {
		t.Errorf("the tag leads to %s", got)
	}
}

func TestAPlainImportReplacesALayerOfTheWrongSize(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	host, _ := start(t, folder, Options{})
	base := layerOf("base", 4000)
	must(publish(t, host, releaseOf(t, "1.0.0", base), release.PublishOptions{}))
	must(0, os.Truncate(newStorage(folder, true, nil).blobFile(base.Descriptor().Digest), 2000))
	next := releaseOf(t, "2.0.0", base, layerOf("next", 100))
	wantWhole(t, must(publish(t, host, next, release.PublishOptions{})).Ref, next, "the import")
}

func TestADamagedSignatureOfAnotherPackDoesNotStopAPrune(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	host, _ := start(t, folder, Options{})
	must(publish(t, host, releaseOf(t, "1.0.0", layerOf("old", 100)), release.PublishOptions{}))
	for _, file := range filesUnder(filepath.Join(folder, "docker")) {
		must(0, os.Truncate(file, 0))
	}
	// Packing again gives the same release, but other signatures.
	ref := must(publish(t, host, releaseOf(t, "1.0.0", layerOf("old", 100)), release.PublishOptions{Repair: true})).Ref
	must(publish(t, host, releaseOf(t, "2.0.0", layerOf("new", 100)), release.PublishOptions{}))
	prune(t, host)
	for _, tag := range must(client.Tags(t.Context(), ref)) {
		if strings.Contains(tag, ref.Digest.Encoded()) {
			t.Errorf("the tag %s of the pruned release stays", tag)
		}
	}
}

func TestADamagedImageOfAnOldReleaseDoesNotStopAPrune(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	host, _ := start(t, folder, Options{})
	old, current := layerOf("old", 100), releaseOf(t, "2.0.0", layerOf("new", 100))
	must(publish(t, host, releaseOf(t, "1.0.0", old), release.PublishOptions{}))
	ref := must(publish(t, host, current, release.PublishOptions{})).Ref
	damaged := newStorage(folder, true, nil).blobFile(imageOf(old).Descriptor.Digest)
	must(0, os.Truncate(damaged, 9))
	prune(t, host)
	eventually(t, "the damaged manifest was freed", func() bool { return isGone(damaged) })
	wantWhole(t, ref, current, "the prune")
}
