package release_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/serve"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const commit = "0123456789abcdef0123456789abcdef01234567"

func TestCountersigningInARegistryCoversEveryVersion(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	w.draft.Revision = commit
	var refs []oci.Reference
	for _, version := range []string{"1.0.0", "2.0.0"} {
		w.draft.Record.Version = version
		refs = append(refs, w.publish(w.seal(), site, release.PublishOptions{}).Ref)
	}
	all, next := prefixOf(site).Repository("shop"), newSigner()

	site.ResetRequests()
	_, err := release.Countersign(t.Context(), w.client, all, keysOf(stranger()), next)
	wantError(t, err, release.ErrUnverified, "not by a key that was given")
	wantNoWrites(t, site)

	signed := must(release.Countersign(t.Context(), w.client, all, keysOf(vendor()), next))
	if len(signed) != 2 || !signed[0].Changed || !signed[1].Changed {
		t.Errorf("signed %v", signed)
	}
	site.ResetRequests()
	if again := must(release.Countersign(t.Context(), w.client, all, keysOf(vendor()), next)); again[0].Changed || again[1].Changed {
		t.Errorf("a second run signed %v", again)
	}
	wantNoWrites(t, site)

	for _, signer := range []*sign.Signer{vendor(), next} {
		for _, ref := range refs {
			if got := must(release.Open(t.Context(), w.client, ref, keysOf(signer))).Claims().Revision(t.Context()); got != commit {
				t.Errorf("%s names the commit %q", ref, got)
			}
		}
	}
	key := writeFile(t, next.Public().PEM())
	for format := range cosignFormats {
		if said, err := cosignVerify(t, key, format, refs[0]); err != nil || format == "false" && !strings.Contains(said, commit) {
			t.Errorf("cosign, with the new format %s: %v\n%s", format, err, said)
		}
	}
}

func TestACountersignedArchiveAddsItsSignaturesAtTheSite(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	ref := w.publish(w.seal(), site, release.PublishOptions{}).Ref
	delta := w.write(w.receipt(site))
	archive := must(airgap.Open(delta.Files[0]))
	defer archive.Close()
	countersigned := must(must(archive.Origin().Open(t.Context(), keysOf(vendor()))).Countersigned(t.Context(), stranger()))
	path := filepath.Join(t.TempDir(), "again.tar")
	if again := must(airgap.Write(t.Context(), countersigned, path, airgap.WriteOptions{})); again.Omitted != delta.Omitted || delta.Omitted == 0 {
		t.Errorf("the delta left out %d blobs, and now %d", delta.Omitted, again.Omitted)
	}
	must(w.importArchive(path, site, keysOf(stranger())))
	if err := errors.Join(w.verify(ref, keysOf(vendor())), w.verify(ref, keysOf(stranger()))); err != nil {
		t.Error(err)
	}
}

func TestVerifyAuditsTags(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	ref := w.publish(w.seal(), site, release.PublishOptions{}).Ref
	audit := func(opts release.VerifyOptions) (release.Report, error) {
		return release.InRegistry(w.client, ref).Verify(t.Context(), keysOf(vendor()), opts)
	}
	quick := release.VerifyOptions{Quick: true}

	site.ResetRequests()
	must(audit(quick))
	for _, request := range site.Requests() {
		if strings.Contains(request.Path, "/blobs/") && !strings.Contains(request.Path, "/site/shop/") && !strings.Contains(request.Path, "/bundles/") {
			t.Errorf("a quick audit read %s", request.Path)
		}
	}

	site.PushImage(t, "site/"+redis, lab.ImageOptions{Seed: "planted"})
	_, err := audit(quick)
	wantError(t, err, release.ErrUnverified, "image "+redis, "no trusted release")

	w.setImage(redis, lab.ImageOptions{Seed: "planted"})
	w.draft.Record.Version = "2.0.0"
	w.publish(must(release.Seal(t.Context(), w.draft, stranger())), site, release.PublishOptions{})
	_, err = audit(quick)
	wantError(t, err, release.ErrUnverified, "image "+redis, "shop 2.0.0 does")

	w.publish(w.seal(), site, release.PublishOptions{})
	if report := must(audit(release.VerifyOptions{})); len(report.TagConflicts) != 1 {
		t.Errorf("with a trusted release on the tag, the report is %+v", report)
	}

	site.Wrap(answering(http.StatusTeapot, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/manifests/1.0") }))
	report, err := audit(quick)
	if err == nil || errors.Is(err, release.ErrUnverified) || len(report.Findings) != 1 || !report.Findings[0].Unchecked {
		t.Errorf("a tag that can't be read gave %v and %+v", err, report.Findings)
	}
	site.Wrap(nil)

	chart := w.draft.Record.Charts[0]
	deleteTags(t, site, "site/shop/charts/app", chart.ExactVersion(), "bundle-"+chart.Digest.Encoded())
	if report, err = audit(quick); len(report.Findings) != 2 {
		t.Errorf("two lost tags gave %+v", report.Findings)
	}
	wantError(t, err, release.ErrUnverified, "chart app:1.0.0", chart.ExactVersion()+" is missing")
}

var lockNonce = regexp.MustCompile(`(_lock\.\w+\.\w+)\.\w+`)

// stored lists a registry's blobs and tags, from its disk. It leaves the random part out of a lock's tag.
func stored(site *lab.Registry) (files []string) {
	root, _, _ := strings.Cut(site.BlobFile(digest.FromString("").String()), "blobs")
	must(0, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, "_uploads") {
			files = append(files, lockNonce.ReplaceAllString(strings.TrimPrefix(path, root), "$1")+" "+digest.FromBytes(must(os.ReadFile(path))).String())
		}
		return nil
	}))
	return files
}

func TestAnyChangedByteFailsUntaggedOrChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.setImage(shopImage, lab.ImageOptions{})
	path, reference := w.pack(), lab.NewRegistry(t, lab.RegistryOptions{})
	must(w.importArchive(path, reference, keysOf(vendor())))
	clean, random := must(os.ReadFile(path)), rand.New(rand.NewPCG(7, 7))
	outcomes := map[bool]int{}
	for range 60 {
		data, offset := slices.Clone(clean), random.IntN(len(clean))
		data[offset] ^= byte(1 + random.IntN(255))
		site := lab.NewRegistry(t, lab.RegistryOptions{})
		_, err := w.importArchive(writeFile(t, data), site, keysOf(vendor()))
		if outcomes[err == nil]++; err != nil {
			w.wantUntagged(site)
		} else if !slices.Equal(stored(site), stored(reference)) {
			t.Errorf("a change at byte %d went in, and the site differs", offset)
		}
		site.Stop()
	}
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Errorf("the seed meets only one of the two outcomes: %v", outcomes)
	}
}

// withEntries is an archive with more blobs, and with its index edited.
func withEntries(path string, edit func(*ocispec.Index), blobs ...[]byte) []byte {
	return rewritten(must(os.ReadFile(path)), func(header *tar.Header, data []byte, add func(tar.Header, []byte)) {
		if header.Name != ocispec.ImageIndexFile {
			add(*header, data)
			return
		}
		var index ocispec.Index
		must(0, json.Unmarshal(data, &index))
		edit(&index)
		add(tar.Header{Name: header.Name}, must(json.Marshal(index)))
		for _, blob := range blobs {
			add(tar.Header{Name: "blobs/sha256/" + digest.FromBytes(blob).Encoded()}, blob)
		}
	})
}

func TestOnlyWhatTheRecordReachesIsWrittenOrServed(t *testing.T) {
	w := newWorld(t)
	path, reference, site := w.pack(), lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	sealed := must(w.importArchive(path, reference, keysOf(vendor()))).Ref

	// One stowaway poses as an image, a referrer, and a signature in the bundle format.
	payload := oci.Blob{MediaType: sign.BundleMediaType, Data: []byte(`{"stowaway": true}`)}
	manifest := oci.Blob{MediaType: ocispec.MediaTypeImageManifest, Data: fmt.Appendf(nil,
		`{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%[2]s],"subject":{"mediaType":%[1]q,"digest":%[3]q,"size":1}}`,
		ocispec.MediaTypeImageManifest, must(json.Marshal(payload.Descriptor())), sealed.Digest)}
	stuffed := writeFile(t, withEntries(path, func(index *ocispec.Index) {
		tagged, referrer := manifest.Descriptor(), manifest.Descriptor()
		tagged.Annotations = map[string]string{ocispec.AnnotationRefName: "8", "io.containerd.image.name": redis}
		referrer.ArtifactType = sign.BundleMediaType
		index.Manifests = append(index.Manifests, tagged, referrer)
	}, payload.Data, manifest.Data))

	must(w.importArchive(stuffed, site, keysOf(vendor())))
	if !slices.Equal(stored(site), stored(reference)) {
		t.Error("the stuffed archive gave another site than the clean one")
	}

	archive := must(airgap.Open(stuffed))
	defer archive.Close()
	server := must(serve.ListenRelease(t.Context(), must(archive.Origin().Open(t.Context(), keysOf(vendor()))), serve.Options{Address: "127.0.0.1:0"}))
	go func() { _ = server.Serve(t.Context()) }()
	for name, want := range map[string]int{
		"manifests/" + sealed.Digest.String():                http.StatusOK,
		"manifests/" + manifest.Descriptor().Digest.String(): http.StatusNotFound,
		"blobs/" + payload.Descriptor().Digest.String():      http.StatusNotFound,
	} {
		answer := must(http.Get("http://" + server.Address().String() + "/v2/shop/" + name)) //nolint:bodyclose // closed below
		if answer.Body.Close(); answer.StatusCode != want {
			t.Errorf("%s is served with %d, want %d", name, answer.StatusCode, want)
		}
	}
}

func TestASignatureOfAnotherReleaseIsNone(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	genuine := w.publish(w.seal(), site, release.PublishOptions{}).Ref
	w.draft.Record.Version = "9.0.0"
	forged := w.publish(must(release.Seal(t.Context(), w.draft, stranger())), site, release.PublishOptions{}).Ref
	for _, suffix := range []string{".sig", ""} {
		set := must(w.client.Resolve(t.Context(), genuine.WithTag("sha256-"+genuine.Digest.Encoded()+suffix)))
		must(0, w.client.Put(t.Context(), forged.WithTag("sha256-"+forged.Digest.Encoded()+suffix), set))
	}
	_, err := release.Open(t.Context(), w.client, forged, keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, "not signed")
}

func TestAFileThatChangesAfterItsCheckIsRefused(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	path := w.pack()
	archive := must(airgap.Open(path))
	defer archive.Close()
	must(archive.Origin().Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{}))
	r := must(archive.Origin().Open(t.Context(), keysOf(vendor())))

	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(file.WriteAt(bytes.Repeat([]byte{0}, 8), int64(w.layerOffset(must(os.ReadFile(path)), shopImage, 1))))
	must(0, file.Close())
	_, err := release.Publish(t.Context(), r, w.client, prefixOf(site), release.PublishOptions{})
	wantError(t, err, release.ErrUnverified, shopImage)
	w.wantUntagged(site)
}
