package pack

import (
	"fmt"
	"testing"

	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/lab"
)

func TestAReleasesGraph(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"root/a.yaml": charts + child("apps", "./apps"),
		"apps/a.yaml": helmRelease("db", "app") + helmRelease("web", "app", "dependsOn: [{name: db}]"),
	})
	const want = "[{Kustomization/flux-system/root  []} {Kustomization/flux-system/apps Kustomization/flux-system/root []} " +
		"{HelmRelease/flux-system/db Kustomization/flux-system/apps []} " +
		"{HelmRelease/flux-system/web Kustomization/flux-system/apps [HelmRelease/flux-system/db]}]"
	if got := fmt.Sprint(must(inspect.Graph(t.Context(), p.release.Claims(), ""))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSizesCountASharedLayerOnce(t *testing.T) {
	t.Parallel()
	const layer = 100 << 10
	o := newOutside(t)
	for _, image := range shop("a", "b") {
		o.registry.PushImage(t, image, lab.ImageOptions{Base: "shared", LayerSize: layer})
	}
	p := o.pack(t, files{"root/a.yaml": expand(pod("a", "@a") + pod("b", "@b"))})
	sizes := must(p.release.Claims().Sizes(t.Context()))
	if one, all := sizes.Of(p.Draft.Record.Images[0].Digest), sizes.Total(); one/layer != 2 || all/layer != 3 {
		t.Errorf("one image has %d bytes and the release %d, want about 2 and 3 layers of %d", one, all, layer)
	}
}
