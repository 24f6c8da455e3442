package pack

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

func TestNoDeltaWeighsMoreThanItsBound(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var platforms []string
	for i := range 30 {
		platforms = append(platforms, fmt.Sprint("linux/arch", i))
	}
	const manyPlatforms = "ghcr.io/shop/many:1"
	o := newOutside(t, signedImage)
	o.registry.PushImage(t, manyPlatforms, lab.ImageOptions{Platforms: platforms, Attestations: true})
	at(t, o.registry, signedImage).refer(sign.BundleMediaType, noise)
	o.addChart(t, "copied", files{"noise": string(noise), "templates/a.yaml": configMap("a", "{version: 'v{{ .Chart.Version }}'}")})
	// A redirect repeats a dependency's expression.
	longExpression := `dependsOn: [{name: a, readyExpr: "'` + strings.Repeat("x", 80_000) + `' != ''"}]`
	children := child("a", "./leaf") + child("b", "./leaf", longExpression)

	small := files{"root/small.yaml": configMap("small", "{}")}
	repository := fluxSource("HelmRepository", "charts", "url: https://charts.example.test")
	for name, test := range map[string]struct{ both, added files }{
		"an unchanged image of many platforms":   {both: files{"root/a.yaml": pod("a", manyPlatforms)}, added: small},
		"a new image of many platforms":          {both: small, added: files{"root/a.yaml": pod("a", manyPlatforms)}},
		"an unchanged image with a large bundle": {both: files{"root/a.yaml": pod("a", signedImage)}, added: small},
		"a chart that needs a plain copy":        {both: small, added: files{"root/a.yaml": repository + helmRelease("a", "copied")}},
		"a record with large redirects":          {both: files{"root/a.yaml": children, "leaf/kustomization.yaml": "resources: []"}, added: small},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, head := load(t, test.both), load(t, with(test.both, test.added))
			old, next := o.packBlueprint(t, base).release, o.packBlueprint(t, head).release
			since := []release.RegistryContents{must(old.Claims().RegistryContents(t.Context()))}
			delta := must(airgap.Write(t.Context(), next, filepath.Join(t.TempDir(), "delta.tar"), airgap.WriteOptions{Since: since}))

			for _, from := range []Compared{{Blueprint: base}, {Release: old.Claims()}} {
				for _, to := range []Compared{{Blueprint: head}, {Release: next.Claims()}} {
					sides := must(OpenSides(t.Context(), from, to, o.options))
					if bound := must(sides.DeltaSize(t.Context())); bound < delta.Size || bound > 2*delta.Size+64<<10 {
						t.Errorf("the delta weighs %d bytes, and its bound is %d (from a folder: %v, to a folder: %v)",
							delta.Size, bound, from.Blueprint != nil, to.Blueprint != nil)
					}
				}
			}
		})
	}
}

func TestTheBoundReadsNoPlatformOfAnUnchangedImage(t *testing.T) {
	t.Parallel()
	o := newVendor(t, lab.NewRegistry)
	amd64 := at(t, o.registry, signedImage).child(0).at.Digest.String()
	answer(o.registry, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/manifests/"+amd64) }, func(http.ResponseWriter, *http.Request) {
		t.Error("a platform's manifest was asked for, which a registry may count as a pull")
	})
	side := Compared{Blueprint: load(t, vendorTree(""))}
	sides := must(OpenSides(t.Context(), side, side, o.options))
	if _, err := sides.DeltaSize(t.Context()); err != nil || len(sides.Warnings) > 0 {
		t.Errorf("got %v, and the warnings %q", err, sides.Warnings)
	}
}
