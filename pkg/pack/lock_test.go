package pack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/blueprint"
)

func TestALockHoldsUntilItIsUpdated(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "docker.io/library/redis:8")
	o.git.Commit(t, "shop/more", "master", files{"a.yaml": configMap("more", "{edition: first}")})
	manifests := charts + helmRelease("web", "app", expand("values: {message: '@guessed'}")) + pod("cache", "redis:8") +
		fluxSource("GitRepository", "more", "url: https://git.example.test/shop/more") + child("more", "./", "sourceRef: {kind: GitRepository, name: more}")
	bp := load(t, files{"root/a.yaml": manifests})
	lock := func(opts LockOptions) string {
		t.Helper()
		opts.Options = o.options
		return fmt.Sprint(must(Lock(t.Context(), bp, opts)).Changes)
	}
	stale := func(wanted ...string) {
		t.Helper()
		locked := o.options
		locked.Locked = true
		_, err := Build(t.Context(), bp, locked)
		if !errors.Is(err, blueprint.ErrInvalid) {
			t.Fatalf("got %v, want bad input", err)
		}
		mentions(t, err.Error(), append(wanted, "bundle lock")...)
	}
	stale("there is no")
	unlocked := o.packBlueprint(t, bp)
	lock(LockOptions{})

	// Everything moves, and the guess becomes an image.
	o.helm.Add(t, lab.NewChart(t, lab.ChartFiles(t, "app", "1.1.0")))
	o.git.Commit(t, "shop/more", "master", files{"a.yaml": configMap("more", "{edition: second}")})
	for _, image := range []string{"docker.io/library/redis:8", "registry.example.test/shop/app:1.1.0", "registry.example.test/shop/migrate:1.1.0", shop("guessed")[0]} {
		o.registry.PushImage(t, image, lab.ImageOptions{Seed: "rebuilt"})
	}
	first := o.packBlueprint(t, bp)
	if first.release.Digest() != unlocked.release.Digest() {
		t.Error("the lock did not hold the release's digest")
	}
	if changes := lock(LockOptions{}); changes != "[]" {
		t.Errorf("without an update, the lock changed: %s", changes)
	}

	changes := lock(LockOptions{Update: true, Names: []string{"web"}})
	mentions(t, changes, "1.0.0", "→", "1.1.0")
	omits(t, changes, "redis", "shop/more")
	mentions(t, lock(LockOptions{Update: true}), "redis", "shop/more")
	second := o.packBlueprint(t, bp)
	second.atSite(t, "").has(t, "ConfigMap/flux-system/more", "data.edition", "second")

	t.Run("diff shows what moved", func(t *testing.T) {
		difference := must(inspect.Diff(t.Context(), emit.ReleaseOf(first.release.Claims()), emit.ReleaseOf(second.release.Claims())))
		mentions(t, fmt.Sprint(difference.Charts), "{app update 1.0.0@sha256:", " 1.1.0@sha256:")
		mentions(t, fmt.Sprint(difference.Images), "{docker.io/library/redis update 8@", "{registry.example.test/shop/guessed create  1@")
		if len(difference.Kustomizations) != 0 || len(difference.Files) != 1 || difference.Files[0].Name != "more:a.yaml" {
			t.Errorf("the other changes are %v and %v", difference.Kustomizations, difference.Files)
		}
		same := must(inspect.Diff(t.Context(), emit.ReleaseOf(second.release.Claims()), emit.ReleaseOf(second.release.Claims())))
		if same.ChangesSite() || len(same.Files)+len(same.Charts) > 0 {
			t.Errorf("a release differs from itself by %v", same)
		}
	})

	rewrite := func(content string) {
		if err := os.WriteFile(filepath.Join(bp.Dir, "root/a.yaml"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rewrite(manifests + pod("new", appImage))
	stale("Pod/flux-system/new", appImage)
	rewrite(pod("cache", "redis:8"))
	stale("shop/more")
	rewrite(manifests)

	o.registry.Stop()
	o.helm.Stop()
	o.git.Stop()
	rendered, _, err := Render(t.Context(), bp, RenderOptions{Options: o.options, Helm: true})
	if err != nil {
		t.Fatal("with a lock and a warm cache:", err)
	}
	mentions(t, byAddress(rendered)["Deployment/web"].JSON(), "shop/app:1.1.0")
	if list, err := Images(t.Context(), bp, ImagesOptions{Options: o.options}); err != nil || len(list.Images) != 4 {
		t.Errorf("with a lock and a warm cache: %v, %v", list, err)
	}
}

func TestRenderFetchesOnlyWhatIsBuiltFrom(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	bp := load(t, files{
		"root/a.yaml": charts + helmRelease("web", "app") + fluxSource("GitRepository", "unused", "url: https://git.example.test/unused") + child("good", "./good") + child("bad", "./bad"),
		"good/a.yaml": configMap("a", "{}"),
	})
	rendered, _, err := Render(t.Context(), bp, RenderOptions{Options: o.options, Names: []string{"root", "flux-system/good"}})
	if err != nil || len(rendered) != 2 {
		t.Fatalf("got %v, %v", rendered, err)
	}
	byAddress(rendered).has(t, "HelmRelease/flux-system/web", "spec.chart.spec.chart", "app")
	if requests := append(o.helm.Requests(), o.git.Requests()...); len(requests) > 0 {
		t.Errorf("it fetched %v", requests)
	}
	if _, _, err := Render(t.Context(), bp, RenderOptions{Options: o.options}); !errors.Is(err, blueprint.ErrInvalid) {
		t.Errorf("the whole tree gave %v", err)
	}
	_, _, err = Render(t.Context(), load(t, files{"root/a.yaml": ""}), RenderOptions{Options: o.options, Names: []string{"rot"}})
	mentions(t, fmt.Sprint(err), "no Kustomization is named rot; there are: root")
}
