package pack

import (
	"encoding/base64"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
)

func TestOnlyWhatABuildReadsIsShipped(t *testing.T) {
	t.Parallel()
	const picture = "\x89PNG\r\n\x00\xff"
	shipped := files{
		"root/kustomization.yaml":   "resources: [../linked, children.yaml]\r\nnamespace: flux-system\r\nconfigMapGenerator: [{name: art, files: [logo.png, a=pack.zip], options: {disableNameSuffixHash: true}}]\r\n",
		"root/children.yaml":        child("scanned", "./scanned") + child("empty", "./empty"),
		"root/logo.png":             picture,
		"root/pack.zip":             "PK",
		"scanned/comment.yaml":      "# nothing here\n",
		"scanned/deep/secret.yaml":  encrypted("login", "password"),
		"linked/kustomization.yaml": "resources: [a.yaml]\n",
		"linked/a.yaml":             configMap("linked", "{a: b}"),
	}
	tree := with(shipped, files{
		"base/kustomization.yaml": shipped["linked/kustomization.yaml"], "base/a.yaml": shipped["linked/a.yaml"], "linked": lab.Symlink("base"),
		"root/cosign.key": "key", "root/.env": "A=b", "scanned/README.md": "words", "scanned/.sops.yaml": "creation_rules: []",
		"scanned/.github/ci.yml": "on: push", ".git/config": "[core]", "empty/.keep": "",
	})
	delete(tree, "linked/kustomization.yaml")
	delete(tree, "linked/a.yaml")

	p := newOutside(t).pack(t, tree)
	if got := p.tree(t); !maps.Equal(got, shipped) {
		t.Errorf("the layer holds %v, want %v, byte for byte", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(shipped)))
	}
	objects := p.atSite(t, "")
	objects.has(t, "ConfigMap/flux-system/linked", "data.a", "b")
	mentions(t, objects["ConfigMap/flux-system/art"].JSON(), base64.StdEncoding.EncodeToString([]byte(picture)))
	mentions(t, p.said(), "root → scanned", "no `decryption`", "the CRLF line endings of these files are kept", "another digest: root/kustomization.yaml")
}

func TestTheTreesOwnRootHidesBundlesFiles(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"blueprint.yaml":  head + "kustomize: [{name: root, path: ./}]\nstandIns: [site.yaml]\n",
		"site.yaml":       secret("site", "{password: hunter22}"),
		".sourceignore":   "/*\n!/apps/web/\n!/site.yaml\n!/blueprint.yaml\n",
		"apps/web/a.yaml": configMap("a", "{}"), "apps/other/b.yaml": configMap("b", "{}"), "mkdocs.yml": "site_name: x",
	})
	if got := slices.Collect(maps.Keys(p.tree(t))); !slices.Equal(got, []string{"apps/web/a.yaml"}) {
		t.Errorf("the layer holds %v", got)
	}
}

func TestTheSameInputGivesTheSameRelease(t *testing.T) {
	t.Parallel()
	tree := files{"root/all.yaml": charts + helmRelease("app", "app") + child("child", "./child"), "child/a.yaml": pod("a", appImage)}
	first := newOutside(t).pack(t, tree)

	// Another mirror, folder, cache and file mode.
	bp := load(t, with(tree, files{"unread.txt": "x"}))
	if err := os.Chmod(filepath.Join(bp.Dir, "child/a.yaml"), 0o700); err != nil {
		t.Fatal(err)
	}
	o := newOutside(t)
	if second := o.packBlueprint(t, bp); second.release.Digest() != first.release.Digest() {
		t.Errorf("the digests are %s and %s", first.release.Digest(), second.release.Digest())
	}
	if changed := o.pack(t, with(tree, files{"child/a.yaml": pod("b", appImage)})); changed.release.Digest() == first.release.Digest() {
		t.Error("a changed file left the digest as it was")
	}
}

func TestEachKindOfChartSource(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	original := lab.NewChart(t, lab.ChartFiles(t, "app", "1.0.0"))
	pushed := o.registry.PushChart(t, "registry.example.test/charts", original)
	o.registry.PushChart(t, "registry.example.test/charts", lab.NewChart(t, lab.ChartFiles(t, "app", "2.0.0")))
	p := o.pack(t, files{
		"blueprint.yaml": oneRoot + "charts: [{url: 'oci://registry.example.test/charts/app', version: 2.x}]\n",
		"root/all.yaml": charts + helmRelease("http", "app") +
			fluxSource("HelmRepository", "oci", "type: oci", "url: oci://registry.example.test/charts") +
			helmReleaseWith("oci", "chart: {spec: {chart: app, version: '<2', sourceRef: {kind: HelmRepository, name: oci}}}") +
			fluxSource("OCIRepository", "direct", "url: oci://registry.example.test/charts/app", "ref: {semver: 1.x}") +
			helmReleaseWith("direct", "chartRef: {kind: OCIRepository, name: direct}") +
			fluxSource("HelmChart", "named", "chart: app", "sourceRef: {kind: HelmRepository, name: charts}") +
			helmReleaseWith("named", "chartRef: {kind: HelmChart, name: named}"),
	})
	p.carries(t, appImage, migrateImage)
	var versions, digests []string
	for _, chart := range p.Draft.Record.Charts {
		versions, digests = append(versions, chart.Version), append(digests, chart.Digest.String())
		if chart.Version == "1.0.0" && !slices.Equal(must(p.release.Layer(t.Context(), chart.Digest)), original.Archive) {
			t.Errorf("%s is not the original .tgz", chart.Digest)
		}
	}
	if !slices.Equal(versions, []string{"1.0.0", "1.0.0", "2.0.0"}) || !slices.Contains(digests, pushed.Digest) {
		t.Errorf("the charts are %v %v, and the upstream's is %s", versions, digests, pushed.Digest)
	}
	objects := p.atSite(t, "")
	for _, name := range []string{"http", "oci", "direct", "named"} {
		objects.has(t, "HelmRelease/flux-system/"+name, "spec.chartRef.kind", "OCIRepository")
		mentions(t, objects["Job/"+name+"-migrate"].JSON(), migrateImage, "helm.sh/hook")
	}
}

func TestAChartFromAGitPath(t *testing.T) {
	t.Parallel()
	const image = "registry.example.test/shop/local:prod"
	o := newOutside(t, image)
	o.git.Commit(t, "shop/charts", "main", files{
		"parent/Chart.yaml": chartYAML("parent") + `dependencies:
  - {name: app, version: 1.x, repository: "https://charts.example.test"}
  - {name: local, version: 1.0.0, repository: "file://../local"}
`,
		"parent/values.yaml":       "local: {tag: dev}\napp: {message: base}\n",
		"env/prod.yaml":            "local: {tag: prod}\n",
		"local/Chart.yaml":         chartYAML("local"),
		"local/templates/pod.yaml": pod("local", "registry.example.test/shop/local:{{ .Values.tag }}"),
	})
	o.addChart(t, "layered", files{"values.yaml": "size: small\n", "large.yaml": "size: large\n", "templates/a.yaml": configMap("layered", "{size: '{{ .Values.size }}'}")})
	p := o.pack(t, files{"root/all.yaml": charts + fluxSource("GitRepository", "repo", "url: https://git.example.test/shop/charts", "ref: {branch: main}") +
		helmReleaseWith("parent", "chart: {spec: {chart: ./parent, valuesFiles: [parent/values.yaml, env/prod.yaml], sourceRef: {kind: GitRepository, name: repo}}}") +
		helmRelease("layered", "layered, valuesFiles: [values.yaml, large.yaml]")})
	p.carries(t, image, appImage, migrateImage)
	objects := p.atSite(t, "")
	mentions(t, objects["Deployment/parent"].JSON(), `"value":"base"`)
	objects.has(t, "ConfigMap/flux-system/layered", "data.size", "large")
}

func TestAGitRepositorysIncludesSubmodulesAndIgnore(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	library := o.git.Commit(t, "shop/library", "main", files{"a.yaml": configMap("submodule", "{}")})
	o.git.Commit(t, "shop/extra", "master", files{"deploy/a.yaml": configMap("included", "{}"), "other/b.yaml": configMap("outside", "{}")})
	o.git.Commit(t, "shop/main", "main", files{
		".gitmodules":     "[submodule \"library\"]\n\tpath = apps/library\n\turl = ../library\n",
		"apps/library":    lab.Submodule(library),
		"apps/own.yaml":   configMap("own", "{}"),
		"apps/draft.yaml": configMap("ignored", "{}"),
		"private.key":     "key",
	})
	p := o.pack(t, files{"root/all.yaml": child("apps", "./apps", "sourceRef: {kind: GitRepository, name: main}") +
		fluxSource("GitRepository", "extra", "url: https://git.example.test/shop/extra") +
		fluxSource("GitRepository", "main", "url: https://git.example.test/shop/main", "ref: {branch: main}", "recurseSubmodules: true", "ignore: draft.yaml",
			"include: [{repository: {name: extra}, fromPath: deploy, toPath: apps/vendor/extra}]")})
	want := []string{"ConfigMap/flux-system/included", "ConfigMap/flux-system/own", "ConfigMap/flux-system/submodule", "Kustomization/flux-system/apps"}
	if got := slices.Sorted(maps.Keys(p.atSite(t, ""))); !slices.Equal(got, want) {
		t.Errorf("the site gets %v, want %v", got, want)
	}
	sources := p.Draft.Record.Sources
	if len(sources) != 1 || sources[0].Name != "main" {
		t.Fatalf("the sources are %v", sources)
	}
	p.Draft.Tree = must(p.release.Layer(t.Context(), sources[0].Digest))
	if carried := p.tree(t); len(carried) != 3 {
		t.Errorf("the source holds %v", slices.Sorted(maps.Keys(carried)))
	}
}

func TestRemoteBasesAreStoredInTheLayer(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.git.Commit(t, "shop/deeper", "trunk", files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": pod("deeper", appImage)})
	o.git.Tag(t, "shop/bases", "v1", o.git.Commit(t, "shop/bases", "main", files{
		"web/kustomization.yaml":    "resources: [../common, 'https://git.example.test/shop/deeper.git']",
		"common/kustomization.yaml": "resources: [a.yaml]", "common/a.yaml": configMap("common", "{}"),
		"escape/kustomization.yaml": "resources: [../../../all.yaml]",
	}))
	for name, content := range (files{"crds.yaml": configMap("file", "{}"), "board.json": "{}"}) {
		if err := os.WriteFile(filepath.Join(o.helm.Dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := o.pack(t, files{
		"blueprint.yaml": head + "kustomize: [{name: root, path: ./}]\n",
		"app/kustomization.yaml": `# kept
resources:
  - https://git.example.test/shop/bases//web?ref=v1
  - https://charts.example.test/crds.yaml
configMapGenerator:
  - {name: boards, namespace: shop, files: ["https://charts.example.test/board.json"], options: {disableNameSuffixHash: true}}
`})
	p.carries(t, appImage)
	want := []string{"ConfigMap/flux-system/common", "ConfigMap/flux-system/file", "ConfigMap/shop/boards", "Pod/flux-system/deeper"}
	objects := p.atSite(t, "")
	if got := slices.Sorted(maps.Keys(objects)); !slices.Equal(got, want) {
		t.Errorf("the site gets %v, want %v", got, want)
	}
	mentions(t, objects["ConfigMap/shop/boards"].JSON(), `"board.json":"{}"`)
	omits(t, object.Key(p.tree(t)), "https://")
	mentions(t, lab.Run(t, "kustomize", "build", filepath.Join(lab.WriteFiles(t, p.tree(t)), "app")), "name: deeper")

	o.refuses(t, files{"root/all.yaml": pod("a", appImage), "root/kustomization.yaml": "resources: ['https://git.example.test/shop/bases//escape?ref=v1']"}, "leaves the tree")
}

func TestAResourceSetIsExpandedAndRedirected(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const operatorV1 = "fluxcd.controlplane.io/v1"
	template := `resourcesTemplate: |
  apiVersion: source.toolkit.fluxcd.io/v1
  kind: HelmRepository
  metadata: {name: charts, namespace: << inputs.team >>}
  spec: {url: "https://charts.example.test"}
  ---
  apiVersion: helm.toolkit.fluxcd.io/v2
  kind: HelmRelease
  metadata: {name: app-<< inputs.team >>, namespace: << inputs.team >>}
  spec:
    chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}
    values: {message: "${greeting}"}`
	tree := files{
		"blueprint.yaml": head + "kustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}]\nstandIns: [site.yaml]\n",
		"site.yaml":      secret("site", "{greeting: only-for-rendering}"),
		"root/set.yaml": manifest(operatorV1, "ResourceSet", "teams", "inputs: [{team: red}]", "inputsFrom: [{kind: ResourceSetInputProvider, name: more}]", template) +
			manifest(operatorV1, "ResourceSet", "plain", "resources: [{apiVersion: v1, kind: Namespace, metadata: {name: '<< \"plain\" >>'}}]"),
		"root/provider.yaml": manifest(operatorV1, "ResourceSetInputProvider", "more", "type: Static", "defaultValues: {team: blue}"),
	}
	p := o.pack(t, tree)
	p.carries(t, appImage, migrateImage)
	omits(t, object.Key(p.Draft.Record, p.tree(t)), "only-for-rendering")
	objects := p.atSite(t, "")
	for _, team := range []string{"red", "blue"} {
		objects.has(t, "HelmRelease/"+team+"/app-"+team, "spec.chartRef.kind", "OCIRepository")
		objects.has(t, "HelmRelease/"+team+"/app-"+team, "spec.values.message", "${greeting}")
	}
	omits(t, objects["ResourceSet/flux-system/teams"].JSON(), "charts.example.test")
	mentions(t, objects["ResourceSet/flux-system/plain"].JSON(), `\"plain\"`)

	tree["root/provider.yaml"] = manifest(operatorV1, "ResourceSetInputProvider", "more", "type: GitHubPullRequest", "url: https://git.example.test/shop")
	o.refuses(t, tree, "ResourceSet/flux-system/teams (root/set.yaml:2)", "more", "run time")
}
