package images_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/images"
)

const (
	pod       = "apiVersion: v1\nkind: Pod\n"
	configMap = "apiVersion: v1\nkind: ConfigMap\n"
	custom    = "apiVersion: shop.test/v1\nkind: Till\n"
)

var sum = strings.Repeat("ab", 32)

func parse(t testing.TB, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "SUM", sum)), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

// In want, a line is a field and its text, with "?" between them for a guess and "=" otherwise.
var findCases = []struct{ name, object, want string }{
	{"pod specs at any depth", `
apiVersion: batch/v1
kind: CronJob
spec:
  jobTemplate: {spec: {template: {spec: {initContainers: [{name: a, image: busybox}], containers: [{name: b, image: "redis:8@sha256:SUM"}]}}}}`, `
spec.jobTemplate.spec.template.spec.containers[0].image = redis:8@sha256:SUM
spec.jobTemplate.spec.template.spec.initContainers[0].image = busybox`},
	{"a field's path under the key image", custom + `spec: {labelsFromPath: {image: [spec, node]}, images: [redis]}`, `
spec.images[0] ? redis`},
	{"image volumes", pod + `spec: {volumes: [{name: model, image: {reference: "ghcr.io/shop/model:3", pullPolicy: Always}}]}`, `
spec.volumes[0].image.reference = ghcr.io/shop/model:3`},
	{"a container's image whatever its text", pod + `
spec: {containers: [{image: auto}, {image: "${REGISTRY}/redis:8"}, {image: "Not Valid"}, {image: ""}, {image: "redis:{{ tag }}"}]}`, `
spec.containers[0].image = auto
spec.containers[1].image = ${REGISTRY}/redis:8
spec.containers[2].image = Not Valid
spec.containers[4].image = redis:{{ tag }}`},
	{"an operator's expression in a pod template", custom + `spec: {template: {containers: [{image: "${schema.spec.image}"}]}}`, `
spec.template.containers[0].image ? ${schema.spec.image}`},
	{"custom resources", custom + `
spec:
  image: quay.io/shop/till:v1
  version: v9
  pod: {containers: [{image: auto}]}
  short: {image: "shop/till:2"}
  store: {imageName: "ghcr.io/shop/postgres:17"}
  lab: {image: "127.0.0.1:5000/till@sha256:SUM"}
status: {image: "quay.io/shop/till:v0"}`, `
spec.image = quay.io/shop/till:v1
spec.lab.image = 127.0.0.1:5000/till@sha256:SUM
spec.pod.containers[0].image = auto
spec.short.image ? shop/till:2
spec.store.imageName ? ghcr.io/shop/postgres:17`},
	{"split fields", custom + `
spec:
  a: {image: quay.io/shop/a, version: v1.2.3}
  b: {image: {registry: ghcr.io, repository: shop/b, tag: 7, digest: "sha256:SUM"}}
  c: {repository: nvcr.io/shop, image: c, version: "550.1"}
  d: {baseImage: quay.io/shop/d, version: v2, sha: SUM}
  e: {proxyImage: shop/e, proxyImageTag: v3, tag: other}
  f: {repository: shop/f, tag: "1.0"}
  g: {image: {repository: ghcr.io/shop, name: tool, tag: v1}}
  h: {imageRepository: ghcr.io/shop/h, imageTag: "${TAG}"}
  images: {i: {repository: redis, tag: "8"}, j: "busybox:1.37"}
  untagged: {image: {repository: ghcr.io/shop/k, tag: ""}}`, `
spec.a.image ? quay.io/shop/a:v1.2.3
spec.b.image.repository ? ghcr.io/shop/b:7@sha256:SUM
spec.c.image ? nvcr.io/shop/c:550.1
spec.d.baseImage ? quay.io/shop/d:v2@sha256:SUM
spec.e.proxyImage ? shop/e:v3
spec.f.repository ? shop/f:1.0
spec.g.image.repository ? ghcr.io/shop/tool:v1
spec.h.imageRepository ? ghcr.io/shop/h:${TAG}
spec.images.i.repository ? redis:8
spec.images.j ? busybox:1.37`},
	{"arguments", pod + `
spec:
  containers:
    - args: [--reloader=quay.io/shop/reloader:v1, --helper-image, busybox, --v, -shell-image, "cgr.dev/shop/sh@sha256:SUM", --agent-image=shop/agent, --agent-image-tag=v4]
      command: [sh, -c, "run --worker-image shop/worker:5 && echo done: ok"]`, `
spec.containers[0].args[0] ? quay.io/shop/reloader:v1
spec.containers[0].args[2] ? busybox
spec.containers[0].args[5] ? cgr.dev/shop/sh@sha256:SUM
spec.containers[0].args[6] ? shop/agent:v4
spec.containers[0].command[2] ? shop/worker:5`},
	{"environment and annotations", pod + `
metadata: {annotations: {mesh.test/proxyImage: "envoyproxy/envoy:v1.31.0"}}
spec:
  containers:
    - env:
        - {name: RELATED_IMAGE_DB, value: "postgres:17"}
        - {name: BROKERS, value: "3.9=quay.io/shop/broker:3.9\n4.0=quay.io/shop/broker:4.0\n"}
        - {name: JOB_IMAGE, value: "${REGISTRY}/job:1"}
        - {name: IMAGE_PULL_POLICY, value: "${POLICY}"}`, `
metadata.annotations["mesh.test/proxyImage"] ? envoyproxy/envoy:v1.31.0
spec.containers[0].env[0].value ? postgres:17
spec.containers[0].env[1].value (line 1) ? quay.io/shop/broker:3.9
spec.containers[0].env[1].value (line 2) ? quay.io/shop/broker:4.0
spec.containers[0].env[2].value ? ${REGISTRY}/job:1`},
	{"YAML and JSON in a ConfigMap", configMap + `
data:
  attacher: registry.k8s.io/sig-storage/attacher:v4
  pod.yaml: |
    # image: ghcr.io/shop/comment:1
    spec: {containers: [{name: helper, image: busybox}, {image: auto}]}
    ---
    image: {repository: shop/app, tag: 1.10}
    inner: '{"sidecarImage":"shop/inner:2"}'
  values: '{"global": {"hub": "gcr.io/mesh", "tag": "1.2", "variant": "slim", "proxy": {"image": "proxy"}}, "image": "pilot"}'`, `
data.attacher ? registry.k8s.io/sig-storage/attacher:v4
data.values.global.proxy.image ? gcr.io/mesh/proxy:1.2-slim
data.values.image ? gcr.io/mesh/pilot:1.2-slim
data["pod.yaml"].image.repository ? shop/app:1.10
data["pod.yaml"].inner.sidecarImage ? shop/inner:2
data["pod.yaml"].spec.containers[0].image ? busybox`},
	{"TOML, properties and templates", configMap + `
data:
  toml: |
    [runners.kubernetes]
      image = "ubuntu:24.04"
      # helper_image = "shop/old:1"
    [cache.image]
      repository = "shop/cache"
      tag = "3"
  properties: |
    spark.container.image=shop/spark:4
    spark.master=spark.test:7077
  template: |
    containers:
    {{- if .Values.init }}
    - image: alpine:3.22
    {{- end }}
    - image: "{{ .Values.hub }}/proxy:{{ .Values.tag }}"
    - image: {{ annotation .Meta "image" }}
    - image: ghcr.io/shop/half:v1-{{ .Arch }}
    - image: {{ .Values.image | default "curlimages/curl:8" }}`, `
data.properties (line 1) ? shop/spark:4
data.template (line 3) ? alpine:3.22
data.template (line 8) ? curlimages/curl:8
data.toml (line 2) ? ubuntu:24.04
data.toml (line 5) ? shop/cache:3`},
	{"only the defaults of a CRD", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  versions:
    - schema:
        openAPIV3Schema:
          description: "Such as image: quay.io/shop/example:v1"
          properties:
            image: {type: string, default: "quay.io/shop/till:v1", example: "quay.io/shop/example:v2"}
            containers: {items: {properties: {image: {type: string, enum: ["quay.io/shop/example:v3"]}}}}`, `
spec.versions[0].schema.openAPIV3Schema.properties.image.default ? quay.io/shop/till:v1`},
	{"policies hold patterns", custom + `
spec: {pattern: {containers: [{image: "!*:latest"}, {image: "{{ element.image }}"}, {image: "ghcr.io/shop/*"}]}, imageReferences: ["ghcr.io/shop/app:*"]}`, ""},
	{"Secrets", "apiVersion: v1\nkind: Secret\nstringData: {image: 'ghcr.io/shop/app:1'}", ""},
	{"a Secret within", custom + "spec: {objects: [{apiVersion: v1, kind: Secret, stringData: {image: 'ghcr.io/shop/app:1'}}]}", ""},
	{"HelmReleases", "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nspec: {values: {image: 'ghcr.io/shop/app:1'}}", ""},
	{"ResourceSets", "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nspec: {resources: [{containers: [{image: a}]}]}", ""},
}

func TestFind(t *testing.T) {
	for _, c := range findCases {
		t.Run(c.name, func(t *testing.T) {
			got := ""
			for _, m := range images.Find(parse(t, c.object)) {
				got += "\n" + m.Field + map[bool]string{true: " ? ", false: " = "}[m.Guess] + strings.ReplaceAll(m.Text, sum, "SUM")
			}
			if got != c.want {
				t.Errorf("got:%s\nwant:%s", got, c.want)
			}
		})
	}
}

func TestLookalikesAreNotImages(t *testing.T) {
	for _, setting := range [][2]string{
		{"address", "redis:6379"}, {"address", "db.shop.svc:5432"}, {"address", "10.0.0.1:80/metrics"},
		{"imageRegistry", "registry.shop.test:5000"}, {"imageCache", "redis:6379"}, {"image", "localhost:5000"},
		{"url", "https://ghcr.io/shop/app:1.0"}, {"url", "oci://ghcr.io/shop/chart:1.0"}, {"image", "https://shop.test/a.png"},
		{"remote", "git@github.com:shop/app.git"}, {"dsn", "user:word@db.test:5432/shop"},
		{"user", "system:serviceaccount:shop:till"}, {"tag", "env:prod"}, {"arn", "arn:aws:iam::1:role/shop"},
		{"apiVersion", "cert-manager.io/v1"}, {"label", "app.kubernetes.io/version:1.2.3"}, {"resource", "nvidia.com/gpu:1"},
		{"taint", "shop.test/pool/gpu:NoSchedule"}, {"record", "node:cpu_seconds:rate5m"}, {"query", `sum(up{image="pause"})`},
		{"time", "12:30"}, {"time", "2026/01/02:10.30"}, {"image", "ghcr.io/shop/*"}, {"mount", "/var/lib/data:ro"},
		{"caller", "github.com/shop/app/main.go:12"}, {"image", "logo.png"}, {"osImage", "ubuntu"}, {"image", "true"},
		{"imagePullPolicy", "always"}, {"imagePullSecret", "regcred"}, {"image", "$(IMAGE)"}, {"imageID", "sha256:" + sum},
		{"help", "image: the one to run"}, {"home", "${HOME}/bin:1"},
	} {
		key, value := setting[0], setting[1]
		obj := parse(t, custom)
		obj.Object["spec"] = map[string]any{
			key:    value,
			"args": []any{"--" + key + "=" + value, "--" + key, value},
			"env":  []any{map[string]any{"name": key, "value": value}},
			"ini":  "[main]\n" + key + " = " + value + "\n",
		}
		if found := images.Find(obj); found != nil {
			t.Errorf("%s: %s gave %v", key, value, found)
		}
	}
}

func TestOutsideURLs(t *testing.T) {
	const spec = `
metadata: {namespace: shop, annotations: {docs: "https://docs.test/a"}}
spec:
  hook: https://user:word@hooks.test:8443/T0KEN?key=1#x
  repos: ["git@github.com:shop/app.git", "oci://ghcr.io/shop", "s3://backups/shop", "http://192.0.2.1/"]
  inside: ["http://a.b.svc:80", "http://a.b.svc.cluster.local./x", "http://loki:3100", "http://till.shop", "http://127.0.0.1", "http://[::1]:80", "unix:///a.sock"]
  prose: see https://docs.test
  rules: [{annotations: {runbook_url: "https://runbooks.test/a"}}]`
	want := []images.Address{
		{Field: "spec.hook", URL: "https://hooks.test:8443"},
		{Field: "spec.repos[0]", URL: "ssh://github.com"},
		{Field: "spec.repos[1]", URL: "oci://ghcr.io"},
		{Field: "spec.repos[2]", URL: "s3://backups"},
		{Field: "spec.repos[3]", URL: "http://192.0.2.1"},
	}
	for apiVersion, want := range map[string][]images.Address{
		"shop.test/v1": want, "notification.toolkit.fluxcd.io/v1beta3": want, "gateway.networking.k8s.io/v1": want,
		"v1": nil, "apps/v1": nil, "apiextensions.k8s.io/v1": nil, "source.toolkit.fluxcd.io/v1": nil,
	} {
		if got := images.OutsideURLs(parse(t, "kind: Any\napiVersion: "+apiVersion+spec)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", apiVersion, got, want)
		}
	}
}

func FuzzFindIsRepeatable(f *testing.F) {
	for _, c := range findCases {
		f.Add("config", c.object)
	}
	f.Fuzz(func(t *testing.T, key, text string) {
		obj := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{key: text}, "args": []any{key, text}}}
		if first, second := images.Find(obj), images.Find(obj); !slices.Equal(first, second) {
			t.Errorf("first %v, then %v", first, second)
		}
	})
}
