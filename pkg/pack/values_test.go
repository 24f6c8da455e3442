package pack

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestValuesFromAGeneratorInAnotherKustomization(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/shop/app:from-map", "registry.example.test/shop/app:from-path")
	p := o.pack(t, files{
		"root/all.yaml": charts + child("late", "./late", "postBuild: {substituteFrom: [{kind: ConfigMap, name: nowhere, optional: true}]}") +
			helmRelease("a", "app", "valuesFrom: [{kind: ConfigMap, name: values}]", "values: {migrate: {enabled: false}}") +
			helmRelease("b", "app", "valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: tag, valuesKey: tag, targetPath: image.tag}]", "values: {migrate: {enabled: false}}"),
		"late/kustomization.yaml": `namespace: flux-system
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator: [{name: values, files: [values.yaml]}]
secretGenerator: [{name: tag, literals: [tag=from-path]}]
`,
		"late/values.yaml": "image: {tag: from-map}\n",
	})
	p.carries(t, "registry.example.test/shop/app:from-map", "registry.example.test/shop/app:from-path")
}

func TestValuesThatOnlyTheSiteHas(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "strict", files{"templates/a.yaml": secret("login", `{password: '{{ required "a password is needed" .Values.password }}'}`)})
	for name, defined := range map[string]string{"encrypted": encrypted("site", "values.yaml"), "not in the blueprint": ""} {
		t.Run(name, func(t *testing.T) {
			const from = "valuesFrom: [{kind: Secret, name: site}]"
			p := o.pack(t, files{"root/all.yaml": charts + defined + helmRelease("app", "app", from)})
			mentions(t, p.said(), "HelmRelease/flux-system/app: rendered without Secret/flux-system/site, which is "+name)

			strict := files{"root/all.yaml": charts + defined + helmRelease("strict", "strict", from)}
			o.refuses(t, strict, "a password is needed", "Secret/flux-system/site", "`standIns`")

			p = o.pack(t, with(strict, files{"blueprint.yaml": oneRoot + "standIns: [root/site.yaml]\n", "root/site.yaml": secret("site", "{values.yaml: 'password: only-for-rendering'}")}))
			omits(t, object.Key(p.Draft.Record, p.tree(t), p.said()), "only-for-rendering")
		})
	}
}

func TestVariablesThatOnlyTheSiteHas(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "typed", files{"values.schema.json": `{"properties": {"size": {"type": "integer"}}}`, "templates/a.yaml": configMap("typed", "{}")})
	const blueprint = head + "kustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}]\n"
	for name, defined := range map[string]string{"is encrypted": encrypted("site", "X"), "is not in the blueprint": ""} {
		t.Run(name, func(t *testing.T) {
			base := files{"blueprint.yaml": blueprint, "root/site.yaml": defined + charts}
			p := o.pack(t, with(base, files{"root/a.yaml": configMap("a", "{host: 'db.${X}', port: 'p${PORT:=80}'}") +
				helmRelease("typed", "typed", "values: {size: '${X}'}", "timeout: ${X}")}))
			objects := p.atSite(t, "")
			objects.has(t, "ConfigMap/flux-system/a", "data.host", "db.${X}")
			objects.has(t, "ConfigMap/flux-system/a", "data.port", "p80")
			mentions(t, p.said(), "root: only the site can fill ${X}")

			for what, decides := range map[string]string{
				`image "${X}/redis:8"`:    pod("a", "${X}/redis:8"),
				"spec.url":                fluxSource("GitRepository", "a", "url: https://${X}/a") + child("a", "./", "sourceRef: {kind: GitRepository, name: a}"),
				"spec.path":               child("a", "./${X}"),
				"spec.chart.spec.version": helmRelease("a", "app, version: '${X}'"),
				"shop/app:${X}":           helmRelease("a", "app", "values: {image: {tag: '${X}'}}"),
				"shop/passed:${X}":        child("a", "./passed", "postBuild: {substitute: {tag: '${X}'}}"),
			} {
				o.refuses(t, with(base, files{"root/a.yaml": decides, "passed/a.yaml": pod("a", "registry.example.test/shop/passed:${tag}")}),
					what, "root/a.yaml:", "needs X, which comes from Secret/flux-system/site and "+name, "`standIns`")
			}

			o.pack(t, with(base, files{
				"blueprint.yaml": blueprint + "standIns: [site.yaml]\n", "site.yaml": secret("site", "{X: 1.0.0}"),
				"root/a.yaml": pod("a", "registry.example.test/shop/app:${X}"),
			})).carries(t, appImage)
		})
	}
}

func TestSecretValuesStayOutOfMessages(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "loud", files{"templates/a.yaml": `{{ fail (printf "bad %s %s" .Values.password (b64enc .Values.password)) }}`})
	const value = "s3cr3t-value"
	const blueprint = head + "kustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}]\n"
	for name, tree := range map[string]files{
		"a chart quotes it":          {"root/a.yaml": secret("v", "{values.yaml: 'password: "+value+"'}") + helmRelease("a", "loud", "valuesFrom: [{kind: Secret, name: v}]")},
		"it is no YAML":              {"root/a.yaml": secret("v", "{values.yaml: 'a: *"+value+"'}") + helmRelease("a", "app", "valuesFrom: [{kind: Secret, name: v}]")},
		"it breaks a targetPath":     {"root/a.yaml": secret("v", "{p: 'a,"+value+"'}") + helmRelease("a", "app", "valuesFrom: [{kind: Secret, name: v, valuesKey: p, targetPath: x}]")},
		"it breaks a substitution":   {"blueprint.yaml": blueprint, "root/a.yaml": secret("site", "{X: '*"+value+" x'}") + configMap("a", "{a: '${X}'}")},
		"it names a missing image":   {"blueprint.yaml": blueprint, "root/a.yaml": secret("site", "{X: "+value+"}") + pod("a", "registry.example.test/a:${X}")},
		"a stand-in file is no YAML": {"blueprint.yaml": oneRoot + "standIns: [s.yaml]\n", "s.yaml": secret("site", "{X: *"+value+"}")},
	} {
		t.Run(name, func(t *testing.T) {
			omits(t, o.refuses(t, with(tree, files{"root/charts.yaml": charts})), value, "czNjcjN0")
		})
	}
}

func TestChartsSeeTheClusterAndTheReleasesCRDs(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	crd := func(group string) string {
		return fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: things.%s}\nspec: {group: %s, names: {kind: Thing}, versions: [{name: v1, served: true}]}\n", group, group)
	}
	has := func(key, apiVersion string) string {
		return fmt.Sprintf("%s: '{{ .Capabilities.APIVersions.Has %q }}'", key, apiVersion)
	}
	o.addChart(t, "operator", files{"templates/crd.yaml": `{{ if not (.Capabilities.APIVersions.Has "chart.test/v1") }}` + "\n" + crd("chart.test") + "{{ end }}"})
	o.addChart(t, "curious", files{"crds/own.yaml": crd("own.test"), "templates/a.yaml": configMap("seen", "{"+strings.Join([]string{
		"version: '{{ .Capabilities.KubeVersion.Version }}'", has("given", "given.test/v1"), has("tree", "tree.test/v1/Thing"),
		has("chart", "chart.test/v1"), has("own", "own.test/v1"), has("builtin", "policy/v1/PodDisruptionBudget"), has("absent", "absent.test/v1"),
	}, ", ")+"}")})
	objects := o.pack(t, files{
		"blueprint.yaml": oneRoot + "kubeVersion: 1.31.2\napiVersions: [given.test/v1]\n",
		"root/all.yaml":  charts + helmRelease("curious", "curious") + helmRelease("operator", "operator"), "root/crd.yaml": crd("tree.test"),
	}).atSite(t, "")
	for key, want := range map[string]string{"version": "v1.31.2", "given": "true", "tree": "true", "chart": "true", "own": "true", "builtin": "true", "absent": "false"} {
		objects.has(t, "ConfigMap/flux-system/seen", "data."+key, want)
	}
	objects.has(t, "CustomResourceDefinition/things.chart.test", "spec.group", "chart.test")
}

func TestARemoteValuesSchemaIsNotFetched(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "remote", files{"values.schema.json": `{"$ref": "` + o.git.URL + `/schema.json"}`, "templates/a.yaml": configMap("a", "{}")})
	mentions(t, o.pack(t, files{"root/all.yaml": charts + helmRelease("a", "remote")}).said(), "/schema.json", "disableSchemaValidation")
	if requests := o.git.Requests(); len(requests) > 0 {
		t.Errorf("the schema was fetched: %v", requests)
	}
}

func TestEachClusterGetsItsOwnValuesFromOneRelease(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/shop/south:1")
	text := head + "kustomize: [{name: root, path: ./root, substitute: {region: none}}]\nclusters:\n" +
		"  - {name: south, substitute: {region: south}, kustomize: [{name: extra, path: ./south}]}\n"
	for i := range 200 {
		text += fmt.Sprintf("  - {name: plant-%d, substitute: {region: r%d}}\n", i, i)
	}
	tree := files{
		"blueprint.yaml": text, "south/a.yaml": pod("a", "registry.example.test/shop/south:1"),
		"root/all.yaml": charts + helmRelease("app", "app") + configMap("where", "{region: '${region}'}"),
	}
	p := o.pack(t, tree)
	p.carries(t, appImage, migrateImage, "registry.example.test/shop/south:1")
	p.atSite(t, "plant-7").has(t, "ConfigMap/flux-system/where", "data.region", "r7")
	p.atSite(t, "south").has(t, "Pod/flux-system/a", "kind", "Pod")
	if sets, fetches := len(p.Draft.Record.Redirects), len(o.helm.Requests()); sets != 1 || fetches != 2 {
		t.Errorf("201 clusters took %d sets of redirects and %d requests, want 1, and the index and the chart", sets, fetches)
	}

	tree["south/a.yaml"], tree["root/b.yaml"] = pod("a", "registry.example.test/shop/gone:1"), child("b", "./nowhere")
	if text := o.refuses(t, tree, "2 faults", "cluster south: extra → Pod/flux-system/a"); strings.Contains(text, "plant-") {
		t.Error("a fault of every cluster names some")
	}
}
