package release_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func TestPruneKeepsAnImageThatAPodNames(t *testing.T) {
	for _, flat := range []bool{false, true} {
		t.Run(map[bool]string{false: "nested", true: "flat"}[flat], func(t *testing.T) {
			h := newHistory(t, lab.NewRegistry, release.PublishOptions{Flat: flat}, "1.0.0", "2.0.0")
			image := h.releases["1.0.0"].Record().Images[1]
			mirrored := release.Layout{Prefix: prefixOf(h.site), Flat: flat}.Image(image)
			platform := must(must(h.client.Resolve(t.Context(), mirrored)).Children(t.Context()))[0].Digest
			for name, stays := range map[string]bool{
				"ghcr.io/shop/app:1.0.0":                              true,
				"ghcr.io/shop/app@" + image.Digest.String():           true,
				"ghcr.io/shop/app:other@" + platform.String():         true,
				mirrored.Name() + ":1.0.0":                            true,
				"registry.internal/" + mirrored.Repository + ":1.0.0": true,
				"ghcr.io/shop/app:2.0.0":                              false,
				"ghcr.io/other/app:1.0.0":                             false,
				redis:                                                 false,
			} {
				running := []release.RunningImage{{Ref: must(oci.ParseImage(name)), User: "Pod/shop/web"}}
				old := must(h.plan(release.PruneOptions{Keep: 1, RunningImages: running})).Releases[1]
				if old.Delete == stays || stays && !strings.Contains(old.Reason, "Pod/shop/web runs its image ghcr.io/shop/app:1.0.0") {
					t.Errorf("with a Pod of %s: %+v", name, old)
				}
			}
		})
	}
}

func TestPruneKeepsTheOldTagOfAnImageThatStays(t *testing.T) {
	h := newHistory(t, lab.NewRegistry, release.PublishOptions{}, "1.0.0")
	h.draft.Record.Version = "2.0.0"
	h.draft.Record.Images[1].Ref.Tag = "renamed"
	h.publish(h.seal(), h.site, release.PublishOptions{})
	h.prune(release.PruneOptions{Keep: 1, RunningImages: []release.RunningImage{{Ref: must(oci.ParseImage("ghcr.io/shop/app:1.0.0")), User: "Pod/shop/web"}}})
}

func TestPruneLeavesAnImageThatWasThereBeforeTheImport(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	old := w.sealWith("shop", "1.0.0", oldWeb, worker)
	must(0, remote.Push(site.Reference(t, "site/"+oldWeb), must(remote.Get(w.upstream.Reference(t, oldWeb)))))
	w.publish(old, site, release.PublishOptions{})
	w.publish(w.sealWith("shop", "2.0.0", worker), site, release.PublishOptions{})
	plan := must(w.pruneAt(t.Context(), prefixOf(site), release.PruneOptions{}))
	if site.Digest(t, "site/"+oldWeb) == "" || site.Digest(t, "site/"+worker) != "" || len(plan.Left) != 1 {
		t.Errorf("left: %q", plan.Left)
	}
}

func TestPruneFreesAnAbandonedImport(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	const model = "ghcr.io/shop/model:1"
	index := w.setImage(model, lab.ImageOptions{Platforms: twoPlatforms})
	platform := must(w.draft.Content[index.Digest].Children(t.Context()))[0].Digest
	// Each import gets as far as the platforms of one image, and never writes their index.
	abandon := func(version string) {
		site.Wrap(answering(http.StatusForbidden, func(r *http.Request) bool { return putsTag(r) && strings.Contains(r.URL.Path, "/model/") }))
		wantError(t, w.startPublish(t.Context(), w.sealWith("shop", version, model, newWeb), prefixOf(site))(), oci.ErrDenied)
		site.Wrap(nil)
	}
	isThere := func() bool { return site.Digest(t, "site/ghcr.io/shop/model@"+platform.String()) != "" }
	prune := func(opts release.PruneOptions) *release.PrunePlan {
		return must(w.pruneAt(t.Context(), prefixOf(site), opts))
	}

	abandon("1.0.0")
	current := w.publish(w.sealWith("shop", "2.0.0", newWeb), site, release.PublishOptions{})
	if !isThere() {
		t.Fatal("the import left nothing, so this shows nothing")
	}
	if plan := prune(release.PruneOptions{Keep: 1}); isThere() || !plan.Releases[1].Delete {
		t.Errorf("a lower version stays: %+v", plan.Releases)
	}

	abandon("3.0.0")
	if plan := prune(release.PruneOptions{Keep: 1}); !isThere() || len(plan.Left) != 1 || !strings.Contains(plan.Left[0], model) {
		t.Errorf("a higher version may still be importing, and must be named: %q", plan.Left)
	}
	if prune(release.PruneOptions{Keep: 1, DropUnfinished: true}); isThere() {
		t.Error("DropUnfinished left it")
	}
	w.wantWhole(current.Ref)

	// Of all the notes and locks, only the last prune's own lock is left.
	tags := must(w.client.Tags(t.Context(), prefixOf(site).Repository("bundles")))
	others := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return strings.HasPrefix(tag, "_lock.prune.") })
	if !slices.Equal(others, []string{"shop"}) {
		t.Errorf("the tags are %v", tags)
	}
}

func TestPruneAsksTheClusterAgainAfterAnotherCommandsTurn(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	rolledBackTo := w.sealWith("shop", "1.0.0", oldWeb)
	w.publish(rolledBackTo, site, release.PublishOptions{})
	w.publish(w.sealWith("shop", "2.0.0", newWeb), site, release.PublishOptions{})
	blueprint := prefixOf(site).Repository("shop")
	plan := must(release.PlanPrune(t.Context(), w.client, blueprint, release.PruneOptions{
		Keep: 1,
		AskCluster: func(context.Context) ([]digest.Digest, []release.RunningImage, error) {
			return []digest.Digest{rolledBackTo.Digest()}, nil, nil
		},
	}))
	if len(plan.Manifests) == 0 {
		t.Fatal("the plan deletes nothing, so this shows nothing")
	}

	w.publish(w.sealWith("billing", "1.0.0", worker), site, release.PublishOptions{})
	must(0, plan.Run(t.Context()))
	if site.Digest(t, "site/shop:1.0.0") != rolledBackTo.Digest().String() || site.Digest(t, "site/"+oldWeb) == "" {
		t.Errorf("the release that the cluster runs by now was deleted: %+v", plan.Releases)
	}
}
