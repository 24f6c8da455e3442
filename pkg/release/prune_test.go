package release_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// history is a site with several releases of shop, each with an image and a source of its own.
type history struct {
	*world
	site     *lab.Registry
	releases map[string]*release.Release
}

var twoPlatforms = []string{"linux/amd64", "linux/arm64"}

func newHistory(t *testing.T, newSite func(testing.TB, lab.RegistryOptions) *lab.Registry, opts release.PublishOptions, versions ...string) *history {
	h := &history{world: newWorld(t), releases: map[string]*release.Release{}}
	h.site = newSite(t, lab.RegistryOptions{Wrap: answering(http.StatusUnauthorized, isCatalog)})
	for _, version := range versions {
		h.draft.Record.Version, h.draft.Record.Images = version, h.draft.Record.Images[:1]
		h.setImage("ghcr.io/shop/app:"+version, lab.ImageOptions{Platforms: twoPlatforms})
		h.draft.Record.Sources[0].Manifest = h.hold(must(release.NewSource(tarball(t, "version", version))))
		h.releases[version] = h.seal()
		h.publish(h.releases[version], h.site, opts)
	}
	return h
}

func (h *history) plan(opts release.PruneOptions) (*release.PrunePlan, error) {
	return release.PlanPrune(h.t.Context(), h.client, prefixOf(h.site).Repository("shop"), opts)
}

// prune checks that exactly these versions go, and that all others stay whole.
func (h *history) prune(opts release.PruneOptions, gone ...string) *release.PrunePlan {
	h.t.Helper()
	h.site.ResetRequests()
	pruning := must(h.plan(opts))
	wantNoWrites(h.t, h.site)
	must(0, pruning.Run(h.t.Context()))
	for version, r := range h.releases {
		if !slices.Contains(gone, version) {
			h.wantWhole(prefixOf(h.site).Repository("shop").WithTag(version))
		} else if delete(h.releases, version); h.site.Digest(h.t, "site/shop@"+r.Digest().String()) != "" {
			h.t.Errorf("%s is still there: %+v", version, pruning.Releases)
		}
	}
	return pruning
}

func (h *history) tags(ref oci.Reference) []string {
	return slices.Sorted(slices.Values(must(h.client.Tags(h.t.Context(), ref))))
}

func (h *history) tag(from, to string) {
	must(0, remote.Put(h.site.Reference(h.t, to), must(remote.Get(h.site.Reference(h.t, from)))))
}

func newTagGuardingRegistry(t testing.TB, _ lab.RegistryOptions) (site *lab.Registry) {
	site = lab.NewRegistry(t, lab.RegistryOptions{Wrap: answering(http.StatusBadRequest, func(r *http.Request) bool {
		repository, sum, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/manifests/")
		return r.Method == http.MethodDelete && slices.ContainsFunc(must(remote.List(site.Reference(t, repository).Context())), func(tag string) bool {
			return site.Digest(t, repository+":"+tag) == sum
		})
	})})
	return site
}

func TestPruneLeavesWhatAFreshSiteWouldHave(t *testing.T) {
	for name, c := range map[string]struct {
		newSite func(testing.TB, lab.RegistryOptions) *lab.Registry
		flat    bool
	}{
		"distribution 3":                    {lab.NewRegistry, false},
		"distribution 2.8, flat":            {lab.NewDebianRegistry, true},
		"referrers API, and tags that stay": {lab.NewReferrersRegistry, false},
		"no delete while there is a tag":    {newTagGuardingRegistry, false},
	} {
		t.Run(name, func(t *testing.T) {
			opts := release.PublishOptions{Flat: c.flat}
			h := newHistory(t, c.newSite, opts, "1.10.0", "1.9.0", "1.10.0-rc.1")
			kept, fresh := h.releases["1.10.0"], c.newSite(t, lab.RegistryOptions{})
			h.publish(kept, fresh, opts)
			pruning := h.prune(release.PruneOptions{Keep: 1}, "1.9.0", "1.10.0-rc.1")

			layout, record := release.Layout{Prefix: prefixOf(h.site), Name: "shop", Flat: c.flat}, kept.Record()
			for _, ref := range []oci.Reference{layout.Release(""), layout.Chart(record.Charts[0]), layout.Source(record.Sources[0]), layout.Image(record.Images[0]), layout.Image(record.Images[1])} {
				got := h.tags(ref)
				if ref.Registry = fresh.Host; !slices.Equal(got, h.tags(ref)) {
					t.Errorf("%s has the tags %v, want %v", ref.Repository, got, h.tags(ref))
				}
			}
			images := 0
			for _, ref := range pruning.Manifests {
				if images += strings.Count(ref.Repository, "ghcr.io"); h.site.Digest(t, ref.Repository+"@"+ref.Digest.String()) != "" {
					t.Errorf("%s is still there", ref)
				}
			}
			if again := h.prune(release.PruneOptions{Keep: 1}); images != 2*(1+len(twoPlatforms)) || len(again.Manifests) > 0 {
				t.Errorf("%d manifests of images went, and a second run finds %v", images, again.Manifests)
			}
		})
	}
}

func TestPruneKeepsWhatIsInUse(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0", "2.0.0", "3.0.0", "4.0.0", "5.0.0", "6.0.0", "7.0.0")
	channel := func(annotations map[string]string) {
		must(0, remote.Push(h.site.Reference(t, "site/shop/channels/stable:plant-7"), mutate.Annotations(empty.Image, annotations)))
	}
	opts := release.PruneOptions{Keep: 1, Protect: []string{"v2.0.0"}, Running: []digest.Digest{h.releases["3.0.0"].Digest(), h.releases["4.0.0"].Record().Sources[0].Digest}}
	must(0, remote.Write(h.site.Reference(t, "site/shop/channels:stable"), empty.Image))
	for _, spoil := range []func(){func() {}, func() { channel(nil) }} {
		spoil()
		if _, err := h.plan(opts); err == nil || !strings.Contains(err.Error(), "the channel stable can't be read") {
			t.Errorf("got %v", err)
		}
	}
	channel(map[string]string{"bundle/releases": digest.FromString("other").String() + "," + h.releases["5.0.0"].Digest().String()})
	h.tag("site/shop:6.0.0", "site/shop:audited")
	h.prune(opts, "1.0.0")

	_, err := h.plan(release.PruneOptions{Protect: []string{"2.0.1"}})
	wantError(t, err, release.ErrNoSuchRelease, "2.0.1")
	must(0, os.Remove(h.site.BlobFile(must(must(remote.Image(h.site.Reference(t, "site/shop:7.0.0"))).ConfigName()).String())))
	_, err = h.plan(release.PruneOptions{Keep: 1})
	wantError(t, err, oci.ErrCorrupt, "Nothing is deleted")
}

func TestPruneTouchesNothingOfOthers(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0", "2.0.0", "3.0.0", "4.0.0")
	const app = "site/ghcr.io/shop/app"
	h.tag(app+":1.0.0", app+":mine")
	child := must(must(remote.Index(h.site.Reference(t, app+":2.0.0"))).IndexManifest()).Manifests[0].Digest.String()
	must(0, remote.WriteIndex(h.site.Reference(t, app+":picked"), mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: must(remote.Image(h.site.Reference(t, app+"@"+child)))})))
	h.site.PushImage(t, app+":own", lab.ImageOptions{})
	h.site.PushImage(t, "site/shop:no-release", lab.ImageOptions{})

	h.draft.Record.Name, h.draft.Record.Images = "till", h.releases["3.0.0"].Record().Images[1:]
	till := h.publish(h.seal(), h.site, release.PublishOptions{})
	pruning := h.prune(release.PruneOptions{Keep: 1}, "1.0.0", "2.0.0", "3.0.0")
	h.wantWhole(till.Ref)
	for path, want := range map[string]bool{app + ":mine": true, app + "@" + child: true, app + ":own": true, "site/shop:no-release": true, app + ":3.0.0": true, app + ":2.0.0": false} {
		if got := h.site.Digest(t, path) != ""; got != want {
			t.Errorf("%s is there: %t", path, got)
		}
	}
	if len(pruning.Left) != 1 || !strings.Contains(pruning.Left[0], "for the tag mine") {
		t.Errorf("left: %q", pruning.Left)
	}
}

func TestPruneFollowsTagsThatReleasesShare(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0")
	// The next release has a rebuilt redis:8, and the same app under a new tag.
	h.draft.Record.Version, h.draft.Record.Images[1].Ref.Tag = "2.0.0", "renamed"
	h.setImage(redis, lab.ImageOptions{Seed: "rebuilt"})
	h.releases["2.0.0"] = h.seal()
	h.publish(h.releases["2.0.0"], h.site, release.PublishOptions{})
	if reason := h.prune(release.PruneOptions{Keep: 1}).Releases[1].Reason; !strings.Contains(reason, "--move-tags") {
		t.Errorf("1.0.0 stays because %q", reason)
	}
	h.publish(h.releases["2.0.0"], h.site, release.PublishOptions{MoveTags: true})
	h.prune(release.PruneOptions{Keep: 1}, "1.0.0")
	if pruning := h.prune(release.PruneOptions{}, "2.0.0"); len(pruning.Left) > 0 || h.site.Digest(t, "site/ghcr.io/shop/app:1.0.0") != "" {
		t.Errorf("left: %q", pruning.Left)
	}
}

func TestPruneKeepsTheTagsOfAnOlderReleaseThatStillRuns(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0")
	running := []digest.Digest{h.releases["1.0.0"].Record().Sources[0].Digest}
	// The next release moves redis:8, and the one after it has no redis.
	h.draft.Record.Sources = nil
	rebuilt := h.setImage(redis, lab.ImageOptions{Seed: "rebuilt"}).Digest
	for _, version := range []string{"2.0.0", "3.0.0"} {
		h.draft.Record.Version = version
		h.publish(h.seal(), h.site, release.PublishOptions{MoveTags: true})
		h.draft.Record.Images = nil
	}
	pruning := must(h.plan(release.PruneOptions{Keep: 1, Running: running}))
	must(0, pruning.Run(t.Context()))
	if got := h.site.Digest(t, "site/"+redis); got != rebuilt.String() {
		t.Errorf("the pods of 1.0.0 pull %s, which now leads to %q: %+v", redis, got, pruning.Releases)
	}
}

func TestPruneExplainsARefusalAndFinishesLater(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0", "2.0.0")
	opts := release.PruneOptions{Keep: 1}
	all := must(h.plan(opts)).Manifests
	var allowed atomic.Int64
	h.site.Wrap(answering(http.StatusMethodNotAllowed, func(r *http.Request) bool { return r.Method == http.MethodDelete && allowed.Add(-1) < 0 }))
	wantError(t, must(h.plan(opts)).Run(t.Context()), oci.ErrNoDeletes, "storage.delete.enabled")
	h.wantWhole(prefixOf(h.site).Repository("shop").WithTag("1.0.0"))

	for runs := 0; h.site.Digest(t, "site/shop:1.0.0") != ""; runs++ {
		if allowed.Store(int64(1 + runs)); runs > len(all) {
			t.Fatal("the runs make no progress")
		}
		_ = must(h.plan(opts)).Run(t.Context())
	}
	for _, ref := range all {
		if h.site.Digest(t, ref.Repository+"@"+ref.Digest.String()) != "" {
			t.Errorf("%s is still there", ref)
		}
	}
	h.wantWhole(prefixOf(h.site).Repository("shop").WithTag("2.0.0"))
}

func TestPruneMakesRoomForItsLockOnAFullDisk(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0", "2.0.0")
	opts := release.PruneOptions{Keep: 1}
	var deletesFreeSpace, hasRoom atomic.Bool
	h.site.Wrap(answering(http.StatusInsufficientStorage, func(r *http.Request) bool {
		if r.Method == http.MethodDelete {
			hasRoom.Store(deletesFreeSpace.Load())
		}
		return r.Method == http.MethodPut && !hasRoom.Load()
	}))
	wantError(t, must(h.plan(opts)).Run(t.Context()), oci.ErrNoSpace, "free 1 MiB")
	if h.site.Digest(t, "site/ghcr.io/shop/app:1.0.0") == "" {
		t.Error("an image was deleted without the lock")
	}

	hasRoom.Store(true)
	h.publish(h.releases["1.0.0"], h.site, release.PublishOptions{})
	hasRoom.Store(false)
	deletesFreeSpace.Store(true)
	h.prune(opts, "1.0.0")
}

func TestPruneNeedNotDeleteOldLocks(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0", "2.0.0")
	h.site.Wrap(answering(http.StatusForbidden, func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/bundles/")
	}))
	h.prune(release.PruneOptions{Keep: 1}, "1.0.0")
}
