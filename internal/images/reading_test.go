package images_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/images"
)

// names gives each mention's text, and after a "|" its name as written.
func names(mentions []images.Mention, keep func(images.Mention) bool) string {
	var texts []string
	for _, m := range mentions {
		if keep(m) {
			texts = append(texts, strings.TrimSuffix(m.Text+"|"+m.AsWritten, "|"))
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

func container(fields string) string { return pod + "spec: {containers: [{" + fields + "}]}" }

func TestARegistryGivenOnce(t *testing.T) {
	for name, c := range map[string]struct{ object, want string }{
		"a table in a ConfigMap": {
			configMap + `data: {a.yaml: "base: disks.test/x\ncomponents:\n  a: {image: a, tag: v1, match: [{os: u, image: a-u}]}\n", b.yaml: "b: {image: b, tag: v2}"}`,
			"b:v2 disks.test/x/a-u:v1|a-u disks.test/x/a:v1|a:v1",
		},
		"the nearest wins":   {custom + `spec: {registry: a.test, x: {image: "x:1"}, inner: {imageRegistry: "b.test:5000/", y: {image: "s/y:1"}}}`, "a.test/x:1|x:1 b.test:5000/s/y:1|s/y:1"},
		"with its tag":       {custom + `spec: {hub: a.test/s, tag: "2", x: {image: x}, y: {image: {repository: "y"}}}`, "a.test/s/x:2|x a.test/s/y:2"},
		"under global":       {custom + `spec: {global: {imageRegistry: a.test}, x: {image: {repository: s/x, tag: "1"}}}`, "a.test/s/x:1|s/x:1"},
		"under image":        {custom + `spec: {image: {registry: a.test, tag: "3"}, x: {image: {name: x}}}`, "a.test/x:3"},
		"names and tags":     {custom + `spec: {repository: a.test/s, components: [{name: x, tag: v1}, {name: no-tag}]}`, "a.test/s/x:v1"},
		"a map of images":    {custom + `spec: {defaultRegistry: a.test, images: {x: "x:v1", y: "b.test/y:1"}}`, "a.test/x:v1|x:v1 b.test/y:1"},
		"variables":          {container(`env: [{name: SHOP_REGISTRY, value: a.test/s}, {name: AGENT_IMAGE, value: "agent:1"}]`), "a.test/s/agent:1|agent:1"},
		"flags":              {container(`args: [--image-prefix, a.test/s/, "--agent-image=agent:1"]`), "a.test/s/agent:1|agent:1"},
		"TOML":               {configMap + `data: {a: "registry = \"a.test\"\n[agent]\nimage = \"agent:1\"\n"}`, "a.test/agent:1|agent:1"},
		"one image's own":    {custom + `spec: {proxyRegistry: a.test, proxyImage: "p:1", x: {image: "x:1"}}`, "a.test/p:1 x:1"},
		"no registry at all": {custom + `spec: {base: "https://a.test", prefix: /api, gitRepo: a.test/s, schemaRegistry: "a.test:8081", x: {image: "x:1"}}`, "x:1"},
		"not for containers": {custom + `spec: {registry: a.test, containers: [{image: "redis:8"}]}`, "redis:8"},
	} {
		if got := names(images.Find(parse(t, c.object)), func(images.Mention) bool { return true }); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestVersionsMappedToImages(t *testing.T) {
	const a, b = "a.test/broker:0.9-broker-3.8.0", "a.test/broker:stable"
	for _, table := range []string{
		"3.8.0=A\n4=B\n", "3.8.0=A\r\n4=B\r\n", "3.8.0=A,4=B", "3.8.0=A 4=B", "3.8.0 = A; 4 = B", "  3.8.0=A\n    4=B",
		"3.8.0: A\n4: B", `{"3.8.0": "A", "4": "B"}`, "v3.8.0-rc.1=A\nlatest=B",
	} {
		obj := parse(t, pod)
		obj.Object["env"] = []any{map[string]any{"name": "BROKER_IMAGES", "value": strings.NewReplacer("A", a, "B", b).Replace(table)}}
		if got := names(images.Find(obj), func(m images.Mention) bool { return m.UnderImageKey }); got != a+" "+b {
			t.Errorf("%q gave %s", table, got)
		}
	}
}

func TestFullNamesUnderImageKeys(t *testing.T) {
	obj := parse(t, custom+`
spec:
  imageName: a.test/yes:1.0
  images: {a: "a.test/yes:2.0", b: [a.test/yes:3.0]}
  split: {image: {registry: a.test, repository: "yes", tag: "4.0"}}
  args: [--mover-image=a.test/yes:5.0, --reloader=a.test/no:1.0, --helper-image, "shop/no:2.0", --tool-image, a.test/no]
  env: [{name: IMAGE_MOVER, value: "a.test/yes:6.0"}, {name: MODULE, value: "a.test/no:3.0"}]
  script: run --worker-image a.test/yes:7.0 --module a.test/no:4.0
  file: "image: a.test/yes:8.0\nmodule: a.test/no:5.0"`)
	found := images.Find(obj)
	for _, m := range found {
		if m.UnderImageKey != strings.Contains(m.Text, "yes") {
			t.Errorf("got %+v", m)
		}
	}
	if len(found) != 14 {
		t.Errorf("got %d mentions: %v", len(found), found)
	}
}

func TestInjectedProxy(t *testing.T) {
	for global, want := range map[string]string{
		`{hub: a.test/s, tag: 1.20, proxy: {image: proxy}}`:         "a.test/s/proxy:1.20",
		`{hub: istio, tag: 1.2.3, variant: distroless}`:             "istio/proxyv2:1.2.3-distroless",
		`{hub: a.test, tag: 1.2.3-debug, variant: distroless}`:      "a.test/proxyv2:1.2.3-distroless",
		`{hub: a.test, tag: 1.2.3, proxy: {image: "b.test/own:7"}}`: "b.test/own:7",
		`{proxy: {image: proxyv2}}`:                                 "",
	} {
		obj := parse(t, configMap+"metadata: {name: istio-sidecar-injector-canary}\ndata: {values: 'global: "+global+"'}")
		if got, _ := images.InjectedProxy(obj); got.Text != want || got.Guess {
			t.Errorf("%s: got %+v, want %s", global, got, want)
		}
		obj.SetName("settings")
		if got, ok := images.InjectedProxy(obj); ok {
			t.Errorf("%s: another ConfigMap gave %+v", global, got)
		}
	}
	for _, object := range []string{
		configMap + `data: {mesh: "defaultConfig: {image: {imageType: distroless}}"}`,
		"apiVersion: networking.istio.io/v1beta1\nkind: ProxyConfig\nspec: {image: {imageType: distroless}}",
		pod + `metadata: {annotations: {sidecar.istio.io/proxyImageType: distroless}}`,
		custom + `spec: {template: {metadata: {annotations: {proxy.istio.io/config: "image: {imageType: distroless}"}}}}`,
	} {
		if got := images.ProxyVariants(parse(t, object)); !slices.Equal(got, []string{"distroless"}) {
			t.Errorf("got %q for\n%s", got, object)
		}
	}
}

func TestDownloads(t *testing.T) {
	for script, want := range map[string]string{
		"curl -fsSL https://user:word@dl.shop.test/a.zip?key=1 -o a.zip":    "https://dl.shop.test",
		"set -e\r\n/usr/bin/wget -q \\\r\n  http://dl.shop.test:81/a | sh":  "http://dl.shop.test:81",
		`V=$(curl "$BASE/latest") && run`:                                   "https://base.shop.test",
		"wget example.com/a.tgz":                                            "http://example.com",
		"git clone git@github.com:shop/a.git":                               "ssh://github.com",
		"aws s3 cp s3://models/a .":                                         "s3://models",
		"apk --no-cache add jq":                                             "apk add",
		"python -m pip install requests":                                    "pip install",
		"serve --model-url https://hf.shop.test/m":                          "https://hf.shop.test",
		"pip install -i http://pypi.shop.svc/simple requests":               "",
		"pip install --no-index /wheels/a.whl":                              "",
		"curl http://web.ops.svc:8080 http://web.ops http://localhost:1":    "",
		"curl https://kubernetes.default/api http://10.0.0.1 http://$HOST/": "",
		"curl http://db.$(NAMESPACE).svc.cluster.local":                     "",
		"# curl https://dl.shop.test\necho run curl https://dl.shop.test":   "",
		"serve --issuer=https://login.shop.test":                            "",
	} {
		obj := parse(t, pod)
		obj.Object["spec"] = map[string]any{"containers": []any{map[string]any{
			"command": []any{"sh", "-c", script}, "env": []any{map[string]any{"name": "BASE", "value": "https://base.shop.test"}},
		}}}
		if got := strings.Join(images.Downloads(obj), "; "); strings.TrimPrefix(got, "spec.containers[0]: ") != want {
			t.Errorf("%q gave %q, want %q", script, got, want)
		}
	}
	for object, want := range map[string]string{
		custom + `spec: {pod: {initContainers: [{args: [--from=https://dl.shop.test/a]}]}}`:      "spec.pod.initContainers[0]: https://dl.shop.test",
		container(`lifecycle: {postStart: {exec: {command: [curl, "https://dl.shop.test"]}}}`):   "spec.containers[0]: https://dl.shop.test",
		container(`env: [{name: GITSYNC_REPO, value: "https://git.shop.test/a"}]`):               "spec.containers[0]: https://git.shop.test",
		container(`env: [{name: GF_INSTALL_PLUGINS, value: clock}]`):                             "spec.containers[0]: GF_INSTALL_PLUGINS",
		configMap + `data: {get.sh: "curl https://dl.shop.test", notes: "curl https://a.b.com"}`: `data["get.sh"]: https://dl.shop.test`,
	} {
		if got := strings.Join(images.Downloads(parse(t, object)), "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
