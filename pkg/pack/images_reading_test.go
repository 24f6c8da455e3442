package pack

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/pkg/oci"
)

// listed gives what `bundle images --why` would say.
func (o *outside) listed(t *testing.T, tree files) string {
	t.Helper()
	list, err := Images(t.Context(), load(t, tree), ImagesOptions{Options: o.options})
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(list.Images)
}

func TestAChartsAnnotationsAddImages(t *testing.T) {
	t.Parallel()
	wanted := shop("runner", "rules", "switched", "unswitched", "aliased")
	o := newOutside(t, append(shop("off", "disabled"), wanted...)...)
	listing := func(name, annotation, entries string) string {
		return chartYAML(name) + expand("annotations:\n  "+annotation+": \""+entries+"\"\n")
	}
	o.addChart(t, "scan", files{
		"Chart.yaml": listing("scan", "helm.sh/images", "[{image: '@runner'}, {image: '@stale'}, {image: '@off', condition: extra.off}, "+
			"{image: '@switched', condition: extra.on}, {image: '@unswitched', condition: no.such}]") +
			expand("  artifacthub.io/images: \"[{name: rules, image: '@rules'}]\"\n") +
			"dependencies: [{name: db, alias: store, version: 1.0.0, condition: store.enabled}, {name: cache, version: 1.0.0, condition: cache.enabled}]\n",
		"values.yaml":              "{extra: {'off': false, 'on': false}, store: {enabled: false}, cache: {enabled: false}}",
		"charts/db/Chart.yaml":     listing("db", "helm.sh/images", "[{image: '@aliased'}]"),
		"charts/cache/Chart.yaml":  listing("cache", "helm.sh/images", "[{image: '@disabled'}]"),
		"charts/broken/Chart.yaml": listing("broken", "artifacthub.io/images", "a: b"),
	})
	tree := files{"root/a.yaml": charts + helmRelease("scan", "scan", "values: {extra: {'on': true}, store: {enabled: true}}")}
	p := o.pack(t, tree)
	p.carries(t, wanted...)
	mentions(t, p.said(), "chart broken, annotation artifacthub.io/images is no list")
	mentions(t, o.listed(t, tree), "aliased:1 true [root → HelmRelease/flux-system/scan → chart store, annotation helm.sh/images]")
}

func TestAnInjectorsProxyIsCarried(t *testing.T) {
	t.Parallel()
	const proxy = "registry.example.test/mesh/proxyv2:1.24.0"
	o := newOutside(t, proxy, proxy+"-distroless")
	injector := func(tag string) string {
		return configMap("istio-sidecar-injector", `{values: '{"global": {"hub": "registry.example.test/mesh", "tag": "`+tag+`"}}'}`)
	}
	o.pack(t, files{"root/a.yaml": injector("1.24.0")}).carries(t, proxy)
	o.refuses(t, files{"root/a.yaml": injector("0.0.1")}, "proxyv2:0.0.1")

	tree := files{"root/a.yaml": pod("gateway", "auto") + injector("1.24.0") + configMap("istio", `{mesh: "defaultConfig: {image: {imageType: distroless}}"}`)}
	o.pack(t, tree).carries(t, proxy, proxy+"-distroless")
	mentions(t, o.listed(t, tree), "Pod/flux-system/gateway spec.containers[0].image, which the injector fills in", "as the variant distroless")
}

func TestANameBelowARegistryIsTriedBothWays(t *testing.T) {
	t.Parallel()
	const busybox = "docker.io/library/busybox:1.37"
	o := newOutside(t, shop("server")[0], busybox)
	tree := files{"root/a.yaml": configMap("a", `{a.yaml: "{base: registry.example.test/shop, a: {image: server, tag: 1}, b: {image: 'busybox:1.37'}}"}`)}
	o.pack(t, tree).carries(t, shop("server")[0], busybox)
	omits(t, o.listed(t, tree), "library/server")
}

func TestPodsThatDownloadGetOneWarning(t *testing.T) {
	t.Parallel()
	running := func(name, script string) string {
		return manifest("v1", "Pod", name, "containers: [{name: a, image: '"+appImage+"', command: [sh, -c, '"+script+"']}]")
	}
	p := newOutside(t).pack(t, files{"root/a.yaml": running("prober", "curl http://web.ops.svc") +
		running("fetcher", "curl https://a.shop.test https://b.shop.test https://c.shop.test https://d.shop.test https://e.shop.test")})
	if len(p.Warnings) != 1 || len(p.Lists) != 1 || !p.Lists[0].Detail {
		t.Fatalf("got %q and %v", p.Warnings, p.Lists)
	}
	mentions(t, p.Warnings[0], "Pod/flux-system/fetcher (spec.containers[0]: https://a.shop.test", "and 2 more")
	mentions(t, fmt.Sprint(p.Lists), "https://e.shop.test")
	omits(t, p.said(), "prober")
}

func TestARefusalDoesNotShowThatAGuessIsAbsent(t *testing.T) {
	t.Parallel()
	var refusing atomic.Bool
	registry := lab.NewRegistry(t, lab.RegistryOptions{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if refusing.Load() && strings.Contains(r.URL.Path, "/shop/") {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	}})
	const mover, busybox = "registry.example.test/shop/mover:1", "docker.io/library/busybox:1.37"
	registry.PushImage(t, mover, lab.ImageOptions{})
	registry.PushImage(t, busybox, lab.ImageOptions{})
	client := must(oci.NewClient(oci.ClientOptions{Via: []oci.Via{must(oci.ParseVia(registry.Via()))}}))
	o := &outside{options: Options{Client: client, CacheDir: t.TempDir()}}
	under := func(key string) files { return files{"root/a.yaml": configMap("a", "{"+key+": '"+mover+"'}")} }
	oldLock := files{lock.FileName: "apiVersion: bundle/v1\nkind: Lock\npins: [{kind: image, from: '" + mover + "', skipped: true}]\n"}

	refusing.Store(true)
	for _, tree := range []files{under("moverImage"), with(under("moverImage"), oldLock)} {
		_, err := Build(t.Context(), load(t, tree), o.options)
		if !errors.Is(err, oci.ErrDenied) {
			t.Fatalf("under a key that names an image, got %v", err)
		}
		mentions(t, err.Error(), mover, "ConfigMap/flux-system/a", "docker login", "images.ignore")
	}
	o.pack(t, files{"root/a.yaml": configMap("a", "{registry: registry.example.test/shop, helperImage: 'busybox:1.37'}")}).carries(t, busybox)

	locked, lockedEarlier := load(t, under("module")), load(t, with(under("module"), oldLock))
	must(Lock(t.Context(), locked, LockOptions{Options: o.options}))
	omits(t, string(must(os.ReadFile(filepath.Join(locked.Dir, lock.FileName)))), "mover")
	for _, p := range []packed{o.packBlueprint(t, locked), o.packBlueprint(t, lockedEarlier)} {
		if len(p.Skipped) != 1 || !p.Skipped[0].Refused {
			t.Errorf("under another key, the skipped guesses are %v", p.Skipped)
		}
	}

	refusing.Store(false)
	o.refuses(t, with(under("module"), oldLock), mover, "bundle lock")
	_, err := Build(t.Context(), locked, o.options)
	mentions(t, fmt.Sprint(err), mover, "bundle lock")
	must(Lock(t.Context(), lockedEarlier, LockOptions{Options: o.options}))
	o.packBlueprint(t, lockedEarlier).carries(t, mover)
}
