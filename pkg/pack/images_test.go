package pack

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func shop(names ...string) (refs []string) {
	for _, name := range names {
		refs = append(refs, "registry.example.test/shop/"+name+":1")
	}
	return refs
}

// inShop expands @name to an image.
var inShop = regexp.MustCompile(`@(\w+)`)

func expand(text string) string {
	return inShop.ReplaceAllString(text, "registry.example.test/shop/$1:1")
}

func TestImagesAreFoundWhereverTheyAreNamed(t *testing.T) {
	t.Parallel()
	wanted := shop("custom", "split", "argument", "related", "yaml", "json", "init", "main", "cron", "volume", "hook", "test", "upgrade", "patched", "included")
	o := newOutside(t, wanted...)
	hook := func(name, event string) string {
		return strings.Replace(pod(name, "@"+name), "metadata:\n", "metadata:\n  annotations: {helm.sh/hook: "+event+"}\n", 1)
	}
	o.addChart(t, "hooks", files{"templates/a.yaml": expand(hook("hook", "pre-delete") + hook("test", "test") + pod("before", "@before") +
		"{{ if .Release.IsUpgrade }}\n" + pod("upgrade", "@upgrade") + "{{ end }}")})
	o.addChart(t, "untested", files{"templates/a.yaml": expand(hook("untested", "test"))})
	p := o.pack(t, files{
		"blueprint.yaml": oneRoot + expand("images: {include: ['@included'], ignore: ['registry.example.test/debug/*']}\n"),
		"root/all.yaml": charts + helmRelease("untested", "untested") +
			helmRelease("hooks", "hooks", "test: {enable: true}", "postRenderers: [{kustomize: {images: [{name: registry.example.test/shop/before, newName: registry.example.test/shop/patched}]}}]") +
			expand(manifest("db.example.test/v1", "Database", "a", "image: '@custom'", "exporter: {image: {registry: registry.example.test, repository: shop/split, tag: '1'}}")+
				manifest("v1", "Pod", "a", "initContainers: [{name: a, image: '@init'}]", "volumes: [{name: v, image: {reference: '@volume'}}]",
					"containers: [{name: a, image: '@main', args: ['--reloader=@argument', '--other-image=@absent', '--listen=localhost:8080', '--peer=db.example.test:5432'],",
					"  env: [{name: RELATED_IMAGE_X, value: '@related'}, {name: URL, value: 'https://example.test/a:1'}, {name: PAIR, value: 'key:value'}]}]")+
				manifest("batch/v1", "CronJob", "a", "jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: '@cron'}]}}}}")+
				configMap("a", `{a.yaml: "proxy:\n  image: @yaml", b.json: '{"sidecarImage": "@json"}'}`)+
				manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", "versions: [{name: v1, schema: {openAPIV3Schema: {description: 'Such as image: @example'}}}]")+
				pod("debug", "registry.example.test/debug/shell:1")),
	})
	p.carries(t, wanted...)
	if len(p.Skipped) != 1 || p.Skipped[0].Ref.String() != shop("absent")[0] {
		t.Errorf("the skipped guesses are %v", p.Skipped)
	}
}

func TestAnInjectedImagePointsToIgnore(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := files{"root/a.yaml": pod("gateway", "auto")}
	o.refuses(t, tree, "root → Pod/flux-system/gateway (root/a.yaml:2)", `"auto"`, "images.ignore")
	o.pack(t, with(tree, files{"blueprint.yaml": oneRoot + "images: {ignore: [auto]}\n"})).carries(t)
}

func TestPlatformsNarrowOnlyAnIndexThatIsNamedByTag(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const name = "registry.example.test/shop/multi"
	index := o.registry.PushImage(t, name+":1", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}, Attestations: true})
	older := o.registry.PushImage(t, name+":0", lab.ImageOptions{})
	p := o.pack(t, files{
		"blueprint.yaml": oneRoot + "platforms: [linux/amd64]\n",
		"root/a.yaml":    pod("a", name+":1") + pod("b", name+":1@"+index.Digest) + pod("c", name+"@"+older.Digest),
	})
	p.carries(t, name+":1", name+":1@"+index.Digest, name+"@"+older.Digest)
	for _, image := range p.Draft.Record.Images {
		if narrowed := image.Digest.String() != index.Digest && image.Digest.String() != older.Digest; narrowed != (image.Ref.Digest == "") {
			t.Errorf("%s is carried as %s", image.Ref, image.Digest)
		}
	}
	mentions(t, p.said(), "`platforms` changed the digest of these images", "covers the index: "+name+":1")
}

func TestImagesSaysWhyAndAsksNoRegistry(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	bp := load(t, files{"root/a.yaml": child("apps", "./apps") + charts, "apps/a.yaml": helmRelease("web", "app", expand("values: {message: '@guessed'}")) + pod("a", "redis")})
	list, err := Images(t.Context(), bp, ImagesOptions{Options: o.options})
	if err != nil {
		t.Fatal(err)
	}
	const web = "root → apps → HelmRelease/flux-system/web → "
	want := `[{docker.io/library/redis:latest false [root → apps → Pod/flux-system/a spec.containers[0].image] false false} ` +
		`{` + appImage + ` false [` + web + `Deployment/web spec.template.spec.containers[0].image] false false} ` +
		`{registry.example.test/shop/guessed:1 true [` + web + `Deployment/web spec.template.spec.containers[0].env[0].value] false false} ` +
		`{` + migrateImage + ` false [` + web + `Job/web-migrate spec.template.spec.containers[0].image] false false}]`
	if got := fmt.Sprint(list.Images); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if requests := o.registry.Requests(); len(requests) > 0 {
		t.Errorf("a registry was asked: %v", requests)
	}
}
