package release_test

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const siteRedis = "site/" + redis

func TestLayoutAtTheSite(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	pinned := w.setImage("ghcr.io/shop/pinned:2", lab.ImageOptions{})
	pinned.Ref.Digest = pinned.Digest
	bare := w.setImage("ghcr.io/shop/bare:3", lab.ImageOptions{})
	bare.Ref.Tag, bare.Ref.Digest = "", bare.Digest
	published := w.publish(w.seal(), site, release.PublishOptions{})

	record := w.draft.Record
	chart, source, self := record.Charts[0].Digest.Encoded(), record.Sources[0].Digest.Encoded(), published.Ref.Digest.Encoded()
	signed := func(hex string, tags ...string) []string {
		return append(tags, "bundle-"+hex, "sha256-"+hex, "sha256-"+hex+".sig")
	}
	for repository, want := range map[string][]string{
		"shop":                                signed(self, "1.4.0_build.7"),
		"shop/charts/app":                     signed(chart, "1.0.0", "1.0.0-bundle-"+chart[:8]),
		"shop/sources/platform":               signed(source),
		"bundles":                             {"_import." + self, "shop"},
		"docker.io/library/redis":             {"8", "bundle-" + record.Images[0].Digest.Encoded()},
		"registry.example.test_5000/shop/app": {"1.0", "bundle-" + record.Images[1].Digest.Encoded()},
		"ghcr.io/shop/pinned":                 {"2", "bundle-" + record.Images[2].Digest.Encoded()},
		"ghcr.io/shop/bare":                   {"bundle-" + record.Images[3].Digest.Encoded()},
	} {
		if got := must(w.client.Tags(t.Context(), prefixOf(site).Repository(repository))); !slices.Equal(withoutVaryingTags(got), want) {
			t.Errorf("%s has the tags %v, want %v", repository, got, want)
		}
	}
	if got := site.Digest(t, siteRedis); got != w.images[redis].Digest {
		t.Errorf("the index arrived as %s, want %s", got, w.images[redis].Digest)
	}
	if writes := site.Writes(); writes[len(writes)-1].Path != "/v2/site/shop/manifests/1.4.0_build.7" {
		t.Errorf("the last write is %v", writes[len(writes)-1])
	}
}

// withoutVaryingTags drops the signatures' backup tags and the lock's, whose names depend on the key or on chance.
func withoutVaryingTags(tags []string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return strings.Contains(tag, ".sig-") || strings.HasPrefix(tag, "_lock.") })
}

func TestAVersionIsImmutable(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	first := w.publish(w.seal(), site, release.PublishOptions{})
	w.draft.Tree = tarball(t, treeFile, "kind: Secret\n")
	site.ResetRequests()
	_, err := release.Publish(t.Context(), w.seal(), w.client, prefixOf(site), release.PublishOptions{})
	wantError(t, err, release.ErrVersionExists, "--overwrite")
	wantNoWrites(t, site)

	second := w.publish(w.seal(), site, release.PublishOptions{Overwrite: true})
	if got := site.Digest(t, "site/shop:1.4.0_build.7"); got != second.Ref.Digest.String() || second.Ref == first.Ref {
		t.Errorf("the version is %s after overwriting %s with %s", got, first.Ref, second.Ref)
	}
	if _, err := release.Open(t.Context(), w.client, first.Ref, keysOf(vendor())); err != nil {
		t.Errorf("the replaced release is lost: %v", err)
	}
}

func TestTagsThatAnotherReleasePins(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	w.setImage("ghcr.io/shop/pinned:2", lab.ImageOptions{})
	older, before, olderChart := w.seal(), w.images[redis].Digest, w.draft.Record.Charts[0].Digest
	w.publish(older, site, release.PublishOptions{})

	w.draft.Record.Version = "1.5.0"
	after := w.setImage(redis, lab.ImageOptions{Seed: "rebuilt"}).Digest
	pinnedBefore := w.images["ghcr.io/shop/pinned:2"].Digest
	pinned := w.setImage("ghcr.io/shop/pinned:2", lab.ImageOptions{Seed: "rebuilt too"})
	pinned.Ref.Digest = pinned.Digest
	w.draft.Record.Charts[0].Manifest = w.hold(must(release.NewSource([]byte("another chart"))))
	newer := w.seal()

	left := w.publish(newer, site, release.PublishOptions{})
	if c := left.TagConflicts; len(c) != 1 || c[0].Image.String() != redis || c[0].Want != after || c[0].Found.String() != before || site.Digest(t, siteRedis) != before {
		t.Fatalf("conflicts %v, and the tag is at %s", c, site.Digest(t, siteRedis))
	}
	report := must(release.InRegistry(w.client, left.Ref).Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{}))
	if listed := must(newer.TagConflicts(t.Context(), w.client, prefixOf(site))); !slices.Equal(listed, left.TagConflicts) || !slices.Equal(report.TagConflicts, listed) {
		t.Errorf("the conflicts are listed as %v, and verify warns of %v", listed, report.TagConflicts)
	}

	moved := w.publish(newer, site, release.PublishOptions{MoveTags: true})
	if len(moved.TagConflicts) != 0 || !slices.Equal(moved.MovedTags, left.TagConflicts) || site.Digest(t, siteRedis) != after.String() {
		t.Errorf("moving gave %+v", moved)
	}
	if site.Digest(t, "site/ghcr.io/shop/pinned:2") != pinnedBefore || site.Digest(t, "site/shop/charts/app:1.0.0") != olderChart.String() {
		t.Error("a tag moved by which nothing of the release is pulled")
	}
	if w.publish(older, site, release.PublishOptions{MoveTags: true}); site.Digest(t, siteRedis) != before {
		t.Error("a rollback did not move the tag back")
	}
}

func TestSignaturesOfTwoKeysAreMerged(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	releases := []*release.Release{w.seal(), must(release.Seal(t.Context(), w.draft, stranger()))}
	ref := w.publish(releases[0], site, release.PublishOptions{}).Ref
	if second := w.publish(releases[1], site, release.PublishOptions{}); second.Ref != ref || !second.Changed {
		t.Fatalf("the second signer published %+v", second)
	}
	site.ResetRequests()
	for _, r := range releases {
		for format, claim := range cosignFormats {
			if out, err := cosignVerify(t, writeFile(t, r.Keys()[0].PEM()), format, ref); err != nil || !strings.Contains(out, claim) {
				t.Errorf("cosign verify, bundle format %s: %s %v", format, out, err)
			}
		}
		w.publish(r, site, release.PublishOptions{})
	}
	wantNoWrites(t, site)
}

func TestAnInterruptedPublishIsFinishedWithoutRedoingWork(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	sealed := w.seal()
	site.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/redis/manifests/8") {
				rw.WriteHeader(http.StatusForbidden)
				return
			}
			next.ServeHTTP(rw, r)
		})
	})
	_, err := release.Publish(t.Context(), sealed, w.client, prefixOf(site), release.PublishOptions{})
	wantError(t, err, oci.ErrDenied, redis)
	if site.Digest(t, "site/shop:1.4.0_build.7") != "" {
		t.Error("the version is tagged")
	}
	site.Wrap(nil)
	if published := w.publish(sealed, site, release.PublishOptions{}); published.Uploaded != 0 || !published.Changed {
		t.Errorf("the rerun gave %+v", published)
	}
}

type tally struct{ expected, done atomic.Int64 }

func (p *tally) Expect(bytes int64)  { p.expected.Add(bytes) }
func (p *tally) Advance(bytes int64) { p.done.Add(bytes) }

func TestPublishToAPrivateRegistryIgnoresVia(t *testing.T) {
	w := newWorld(t)
	site := lab.NewRegistry(t, lab.RegistryOptions{TLS: true, Username: "robot", Password: "secret"})
	w.client = must(oci.NewClient(oci.ClientOptions{
		Via: []oci.Via{must(oci.ParseVia(w.upstream.Via()))},
		CA:  site.CAPEM, LoginHost: site.Host, Username: "robot", Password: "secret",
	}))
	var progress tally
	published := w.publish(w.seal(), site, release.PublishOptions{Progress: &progress})
	if site.Digest(t, "site/shop:1.4.0_build.7") != published.Ref.Digest.String() {
		t.Error("the release is not at the site")
	}
	wantNoWrites(t, w.upstream)
	if progress.expected.Load() != published.Uploaded || progress.done.Load() != published.Uploaded {
		t.Errorf("progress is %d of %d, for %d bytes", progress.done.Load(), progress.expected.Load(), published.Uploaded)
	}
}

func TestTwoImportsAtOnce(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	path := w.pack()
	var imports sync.WaitGroup
	for range 2 {
		imports.Go(func() {
			if _, err := w.importArchive(path, site, keysOf(vendor())); err != nil {
				t.Error(err)
			}
		})
	}
	imports.Wait()
	if _, err := release.InRegistry(w.client, prefixOf(site).Repository("shop").WithTag("1.4.0_build.7")).Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{}); err != nil {
		t.Error(err)
	}
}

func TestVerifyListsEveryFinding(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	sealed := w.seal()
	origin := release.InRegistry(w.client, w.publish(sealed, site, release.PublishOptions{}).Ref)
	flipFile(t, site.BlobFile(w.images[shopImage].Layers[2]))
	if err := os.Remove(site.BlobFile(w.images[redis].Layers[1])); err != nil {
		t.Fatal(err)
	}
	chart := w.draft.Record.Charts[0].Digest
	deleteTags(t, site, "site/shop/charts/app", "sha256-"+chart.Encoded(), "sha256-"+chart.Encoded()+".sig")

	report, err := origin.Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{})
	wantError(t, err, release.ErrUnverified, "not signed", "not found", "hash to")
	var subjects []string
	for _, finding := range report.Findings {
		subjects = append(subjects, finding.Subject)
	}
	if want := []string{"chart app:1.0.0", "image " + redis, "image " + shopImage}; !slices.Equal(subjects, want) {
		t.Errorf("the findings are about %v, want %v", subjects, want)
	}
	_, err = origin.Open(t.Context(), keysOf(vendor()))
	wantError(t, err, release.ErrUnverified, "chart app:1.0.0")

	if w.publish(sealed, site, release.PublishOptions{}); len(first(origin.Verify(t.Context(), keysOf(vendor()), release.VerifyOptions{})).Findings) != 1 {
		t.Error("publishing again did not restore the lost layer and signatures")
	}
}

func first[T any](value T, _ error) T { return value }

func deleteTags(t *testing.T, site *lab.Registry, repository string, tags ...string) {
	t.Helper()
	for _, tag := range tags {
		lab.Run(t, "crane", "delete", site.Host+"/"+repository+":"+tag)
	}
}

func flipFile(t *testing.T, path string) {
	t.Helper()
	data := must(os.ReadFile(path))
	data[len(data)/2] ^= 1
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestOpenFromARegistryRefuses(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	ref := w.publish(w.seal(), site, release.PublishOptions{}).Ref
	open := func(ref oci.Reference, keys sign.PublicKeys) error {
		_, err := release.Open(t.Context(), w.client, ref, keys)
		return err
	}
	wantError(t, open(ref, keysOf(stranger())), release.ErrUnverified, "not by a key that was given")
	wantError(t, open(ref, nil), release.ErrUnverified)
	wantError(t, open(ref.WithTag("9.9.9"), keysOf(vendor())), oci.ErrNotFound)
	wantError(t, open(must(oci.ParseReference(site.Host+"/"+siteRedis)), keysOf(vendor())), release.ErrInvalid)

	lab.Run(t, "crane", "tag", ref.String(), "2.0.0")
	lab.Run(t, "crane", "tag", ref.String(), "stable")
	wantError(t, open(ref.WithTag("2.0.0"), keysOf(vendor())), release.ErrUnverified, "holds the release shop:1.4.0+build.7")
	if err := open(ref.WithTag("stable"), sign.PublicKeys{stranger().Public(), vendor().Public()}); err != nil {
		t.Error(err)
	}

	site.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/manifests/sha256-") {
				rw.WriteHeader(http.StatusForbidden)
				return
			}
			next.ServeHTTP(rw, r)
		})
	})
	if err := open(ref, keysOf(vendor())); !errors.Is(err, oci.ErrDenied) || errors.Is(err, release.ErrUnverified) {
		t.Errorf("signatures that can't be read gave %v", err)
	}
	site.Wrap(nil)

	deleteTags(t, site, "site/shop", "sha256-"+ref.Digest.Encoded(), "sha256-"+ref.Digest.Encoded()+".sig")
	wantError(t, open(ref, keysOf(vendor())), release.ErrUnverified, "not signed")
	if seen := must(release.InRegistry(w.client, ref).Inspect(t.Context())); seen.Digest != ref.Digest || len(seen.Record.Images) != 2 {
		t.Errorf("inspect saw %+v", seen)
	}
}
