package pack

import (
	"testing"

	"github.com/bundle/bundle/internal/object"
)

// fromSite is a blueprint whose root reads its variables from a Secret, site.
const fromSite = head + "kustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}]\n"

func TestARedirectCannotAimAtANameThatTheSiteDecides(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "umbrella", files{"templates/a.yaml": helmRelease("{{ .Values.space }}/{{ .Values.team }}-grafana", "app"), "values.yaml": "{space: apps, team: ours}"})
	tree := func(blueprint, spec string) files {
		return files{
			"blueprint.yaml": blueprint, "root/a.yaml": charts + helmRelease("all", "umbrella", spec),
			"site.yaml": secret("site", "{X: violet, user: grafana}"),
		}
	}
	for _, spec := range []string{"values: {team: '${X}'}", "values: {space: '${X}'}"} {
		o.refuses(t, tree(fromSite, spec), "HelmRelease/flux-system/all", "only the site", "`substitute`")
		omits(t, o.refuses(t, tree(fromSite+"standIns: [site.yaml]\n", spec), "only the site"), "violet")
	}
	// The chart itself says "grafana", and a Kustomization patches before it substitutes.
	p := o.pack(t, with(tree(fromSite+"standIns: [site.yaml]\n", "values: {password: '${X}'}"), files{"root/b.yaml": helmRelease("${X}/a-${X}", "app")}))
	omits(t, object.Key(p.Draft.Record), "violet")

	inSpace := files{"site.yaml": secret("site", "{X: violet}"), "root/a.yaml": fluxSource("HelmRepository", "${X}/charts", "url: https://charts.example.test") +
		helmReleaseWith("${X}/a", "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}")}
	for _, standIns := range []string{"", "standIns: [site.yaml]\n"} {
		o.refuses(t, with(inSpace, files{"blueprint.yaml": fromSite + standIns + "multiTenant: true\n"}), "only the site", "`multiTenant`")
	}
}

func TestAParentsSiteVariableIsNotTheChildsToSet(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := files{
		"blueprint.yaml": fromSite, "app/a.yaml": configMap("a", "{name: '${APP}'}"),
		"root/a.yaml": child("app", "./app", "postBuild: {substitute: {APP: shop}}",
			`patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/host", "value": "db.${X}"}]'}]`),
	}
	o.pack(t, tree).atSite(t, "").has(t, "ConfigMap/flux-system/a", "data.host", "db.${X}")

	tree["root/a.yaml"] = child("app", "./app", "postBuild: {substitute: {APP: '${X}'}}")
	tree["app/a.yaml"] = configMap("a", "{name: '${X}'}")
	o.refuses(t, tree, "nothing sets ${X}")
}

func TestValuesThatTheSiteMayOverrideGetANote(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"blueprint.yaml": head + "kustomize: [{name: root, path: ./root, substitute: {FIXED: a}, postBuild: {substituteFrom: [{kind: ConfigMap, name: usual}, {kind: Secret, name: site}]}}]\n",
		"root/a.yaml": charts + configMap("usual", "{TAG: 1.0.0}") + configMap("a", "{a: '${FIXED}'}") +
			helmRelease("a", "app, version: '${CHART:=1.0.0}'", "values: {image: {tag: '${TAG}'}}"),
	})
	mentions(t, p.said(), "root: Secret/flux-system/site may give ${CHART}, ${TAG} other values")
}

func TestAStandInFillsASecretThatTheTreeLeavesEmpty(t *testing.T) {
	t.Parallel()
	const image = "registry.example.test/shop/app:from-site"
	newOutside(t, image).pack(t, files{
		"blueprint.yaml": oneRoot + "standIns: [site.yaml]\n", "site.yaml": secret("mirrored", "{values.yaml: 'image: {tag: from-site}'}"),
		"root/a.yaml": charts + secret("mirrored", "{}") + helmRelease("a", "app", "valuesFrom: [{kind: Secret, name: mirrored}]", "values: {migrate: {enabled: false}}"),
	}).carries(t, image)
}

func TestAnExternalSourceCannotReadACarriedOne(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	for kind, objects := range map[string]string{
		"HelmChart":     charts + fluxSource("HelmChart", "theirs", "chart: app", "sourceRef: {kind: HelmRepository, name: charts}"),
		"GitRepository": fluxSource("GitRepository", "charts", "url: https://git.example.test/a") + fluxSource("GitRepository", "theirs", "url: https://git.site.test/a", "include: [{repository: {name: charts}}]"),
	} {
		blueprint := oneRoot + "external: [" + kind + "/flux-system/theirs"
		o.refuses(t, files{"blueprint.yaml": blueprint + "]\n", "root/a.yaml": objects}, kind+"/flux-system/theirs", "Repository/flux-system/charts", "`external`")
		o.pack(t, files{"blueprint.yaml": blueprint + ", GitRepository/flux-system/charts, HelmRepository/flux-system/charts]\n", "root/a.yaml": objects})
	}
}

func TestNothingWaitsOnARootUnderItsOldName(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	for _, waits := range []string{"dependsOn: [{name: flux-system}]", "healthChecks: [{kind: Kustomization, name: flux-system}]"} {
		tree := files{"root/a.yaml": child("flux-system", "./root") + child("app", "./app", waits), "app/a.yaml": configMap("a", "{}")}
		o.refuses(t, tree, "root → app", "name it flux-system")
		o.pack(t, with(tree, files{"blueprint.yaml": head + "kustomize: [{name: flux-system, path: ./root}]\n"}))
	}
}

func TestAFluxThatIsLockedDownNeedsMultiTenant(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := func(flag, name string) files {
		return files{"app/a.yaml": configMap("a", "{}"), "root/a.yaml": child(name, "./app", "sourceRef: {kind: GitRepository, name: flux-system}") +
			manifest("apps/v1", "Deployment", "kustomize-controller", "template: {spec: {containers: [{name: manager, image: "+appImage+", args: ["+flag+"]}]}}")}
	}
	const self = oneRoot + "self: [GitRepository/flux-system/flux-system, GitRepository/team/flux-system]\n"
	locked := with(tree("--no-cross-namespace-refs=true", "team/app"), files{"blueprint.yaml": self})
	o.refuses(t, locked, "root → app", "--no-cross-namespace-refs", "`multiTenant: true`")
	o.pack(t, with(locked, files{"blueprint.yaml": self + "multiTenant: true\n"}))
	o.pack(t, tree("--no-cross-namespace-refs=true", "app"))
	o.pack(t, with(tree("--no-cross-namespace-refs=false", "team/app"), files{"blueprint.yaml": self}))
}

func TestAnUmbrellaThatHandsItsVersionOnKeepsIt(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	for name, made := range map[string]string{
		"values":    helmRelease("a", "app", "values: {image: {tag: '{{ .Chart.Version }}'}, migrate: {enabled: false}}"),
		"variables": child("a", "./app", "postBuild: {substitute: {TAG: '{{ .Chart.Version }}'}}"),
	} {
		o.addChart(t, name, files{"templates/a.yaml": made})
		p := o.pack(t, files{"root/a.yaml": charts + helmRelease("all", name), "app/a.yaml": pod("a", "registry.example.test/shop/app:${TAG}")})
		p.carries(t, appImage)
		p.atSite(t, "").has(t, "HelmRelease/flux-system/all", "spec.chartRef.kind", "OCIRepository")
	}
}

func TestAPluginsURLIsNeverFetched(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const builtin = "apiVersion: builtin\nmetadata: {name: a}\n"
	patch := builtin + "kind: PatchTransformer\ntarget: {kind: ConfigMap}\n"
	remote := patch + "path: " + o.git.URL + "/patch.yaml\n"
	base := files{"root/a.yaml": configMap("a", "{}")}
	for _, tree := range []files{
		{"root/kustomization.yaml": "resources: [a.yaml]\ntransformers: [p.yaml]\n", "root/p.yaml": patch + "patch: '[]'\n---\n" + remote},
		{"root/kustomization.yaml": "resources: [a.yaml]\ntransformers: [" + object.Key(remote) + "]\n"},
		{"root/kustomization.yaml": "resources: [a.yaml]\ntransformers: [p]\n", "root/p/kustomization.yaml": "resources: [p.yaml]\n", "root/p/p.yaml": remote},
		{"root/kustomization.yaml": "generators: [p.yaml]\n", "root/p.yaml": builtin + "kind: ConfigMapGenerator\nfiles: ['a=" + o.git.URL + "/a']\n"},
	} {
		o.refuses(t, with(base, tree), "loads a URL")
	}
	if requests := o.git.Requests(); len(requests) > 0 {
		t.Errorf("kustomize dialled out: %v", requests)
	}
	o.pack(t, with(base, files{
		"root/kustomization.yaml": "resources: [a.yaml]\ntransformers: [p.yaml]\n",
		"root/p.yaml":             patch + "patch: |\n  - op: add\n    path: /data/peers\n    value: |\n      - https://peer.example.test\n",
	}))
}

func TestAResourceSetsRedirectsHoldNoStandIn(t *testing.T) {
	t.Parallel()
	release := `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: "a-${X}", namespace: flux-system},` +
		` spec: {interval: 1h, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}}}`
	p := newOutside(t).pack(t, files{
		"blueprint.yaml": fromSite + "standIns: [site.yaml]\n", "site.yaml": secret("site", "{X: violet}"),
		"root/a.yaml": charts + manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", "resources: ["+release+"]") +
			child("b-${X}", "./app", "dependsOn: [{name: elsewhere}]"),
		"app/a.yaml": configMap("a", "{}"),
	})
	mentions(t, p.said(), "depends on")
	omits(t, object.Key(p.Draft.Record, p.said()), "violet")
}

func TestARootThatAChartMakesHoldsNoStandIn(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "sync", files{"templates/a.yaml": child("root", "./root", "commonMetadata: {labels: {team: '{{ .Values.team }}'}}")})
	tree := func(team string) files {
		return files{
			"blueprint.yaml": fromSite + "standIns: [site.yaml]\n", "site.yaml": secret("site", "{X: violet}"),
			"root/a.yaml": charts + helmRelease("sync", "sync", "values: {team: '"+team+"'}"),
		}
	}
	omits(t, o.refuses(t, tree("${X}"), "the release's root", "postBuild.substituteFrom"), "violet")
	mentions(t, object.Key(o.pack(t, tree("ours")).Draft.Record), `"team":"ours"`)
}

func TestAConsumerThatFluxNeverUpdatesIsRefused(t *testing.T) {
	t.Parallel()
	said := newOutside(t).refuses(t, files{
		"root/kustomization.yaml": "resources: [a.yaml]\npatches: [{target: {name: once}, patch: '- {op: add, path: /metadata/annotations, value: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}'}]",
		"root/a.yaml":             charts + helmRelease("once", "app") + helmRelease("always", "app"),
	}, "would miss every upgrade", "HelmRelease/flux-system/once")
	omits(t, said, "HelmRelease/flux-system/always")
}
