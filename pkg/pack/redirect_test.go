package pack

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
)

const markPatch = `{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/%s", "value": "yes"}]'}`

func TestARootThatSetsPatchesOnEightyChildren(t *testing.T) {
	t.Parallel()
	tree := files{"root/charts.yaml": charts, "blueprint.yaml": head + `kustomize:
  - name: root
    path: ./root
    patches:
      - target: {kind: Kustomization}
        patch: |
          apiVersion: kustomize.toolkit.fluxcd.io/v1
          kind: Kustomization
          metadata: {name: any}
          spec:
            patches:
              - target: {kind: HelmRelease}
                patch: '[{"op": "add", "path": "/spec/values", "value": {"message": "from the root"}}]'
`}
	for i := range 80 {
		name := fmt.Sprint("app", i)
		tree["root/"+name+".yaml"] = child(name, "./apps/"+name)
		tree["apps/"+name+"/release.yaml"] = helmRelease(name, "app")
	}
	p := newOutside(t).pack(t, tree)
	objects := p.atSite(t, "")
	for i := range 80 {
		address := fmt.Sprint("HelmRelease/flux-system/app", i)
		objects.has(t, address, "spec.values.message", "from the root")
		objects.has(t, address, "spec.chartRef.kind", "OCIRepository")
	}
	if len(p.Draft.Record.Charts) != 1 {
		t.Errorf("the one chart is carried as %v", p.Draft.Record.Charts)
	}
}

func TestAParentsVariablesLeaveAChildsScriptAlone(t *testing.T) {
	t.Parallel()
	const script = `echo ${HOME} $$ $PATH`
	objects := newOutside(t).pack(t, files{
		"blueprint.yaml":  head + "kustomize: [{name: root, path: ./root, substitute: {HOME: wrong, app: wrong}}]\n",
		"root/child.yaml": child("child", "./child", "postBuild: {substitute: {app: web}}"),
		// The redirect must name this object as ${app}, and pass through root's substitution.
		"child/named.yaml":  child("${app}", "./plain"),
		"plain/script.yaml": configMap("script", "{run: '"+script+"'}") + charts + helmRelease("app", "app"),
	}).atSite(t, "")
	objects.has(t, "ConfigMap/flux-system/script", "data.run", script)
	objects.has(t, "Kustomization/flux-system/web", "spec.sourceRef.kind", "OCIRepository")
	if objects["Kustomization/flux-system/web"].Field("spec", "postBuild") != nil {
		t.Error("a Kustomization was given a postBuild")
	}
}

// umbrella makes a Git source, a HelmRelease from it, and a Secret with its values.
var umbrella = files{
	"values.yaml": "image: registry.example.test/shop/default:1\n",
	"templates/all.yaml": fluxSource("GitRepository", "inner", "url: https://git.example.test/shop/inner", "ref: {semver: 1.x}") +
		helmReleaseWith("inner", "chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: inner}}}", "valuesFrom: [{kind: Secret, name: inner-values}]") +
		secret("inner-values", `{values.yaml: "{image: '{{ .Values.image }}', password: {{ randAlphaNum 16 }}x}"}`) +
		configMap("own", "{a: b}"),
}

func (o *outside) addUmbrella(t *testing.T) {
	t.Helper()
	o.addChart(t, "umbrella", umbrella)
	o.git.Tag(t, "shop/inner", "1.2.0", o.git.Commit(t, "shop/inner", "main", files{
		"chart/Chart.yaml":         chartYAML("inner"),
		"chart/templates/pod.yaml": pod("inner", "{{ .Values.image }}") + secret("login", "{password: '{{ .Values.password }}'}"),
	}))
}

func TestAnUmbrellaChartIsFollowedToTheLastImage(t *testing.T) {
	t.Parallel()
	const image = "registry.example.test/shop/deep:2"
	o := newOutside(t, image)
	o.addUmbrella(t)
	tree := files{"root/all.yaml": charts + helmRelease("umbrella", "umbrella", "values: {image: '"+image+"'}")}
	p := o.pack(t, tree)
	p.carries(t, image)
	objects := p.atSite(t, "")
	objects.has(t, "HelmRelease/flux-system/inner", "spec.chartRef.kind", "OCIRepository")
	if objects["GitRepository/flux-system/inner"] != nil {
		t.Error("the chart's GitRepository reaches the site")
	}
	if again := o.pack(t, tree); again.release.Digest() != p.release.Digest() {
		t.Error("a chart's random value changed the release")
	}
}

func TestAConsumersOwnPatchesComeFirst(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/shop/default:1")
	o.addUmbrella(t)
	own := fmt.Sprintf("[%s, %s]", fmt.Sprintf(markPatch, "first"), fmt.Sprintf(markPatch, "second"))
	objects := o.pack(t, files{
		"root/child.yaml": child("child", "./child", "patches: "+own),
		"child/all.yaml":  charts + configMap("plain", "{a: b}") + helmRelease("umbrella", "umbrella", "postRenderers: [{kustomize: {patches: "+own+"}}]"),
	}).atSite(t, "")
	for _, address := range []string{"ConfigMap/flux-system/plain", "ConfigMap/flux-system/own"} {
		objects.has(t, address, "data.first", "yes")
		objects.has(t, address, "data.second", "yes")
	}
	for address, field := range map[string]string{"Kustomization/flux-system/child": "patches", "HelmRelease/flux-system/umbrella": "postRenderers"} {
		text := object.Key(objects[address].Field("spec", field))
		if first, second, ours := strings.Index(text, "first"), strings.Index(text, "second"), strings.Index(text, "chartRef"); first < 0 || second < first || ours < second {
			t.Errorf("the %s of %s are out of order: %s", field, address, text)
		}
	}
}

func TestRenamedObjectsAreRedirected(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/shop/app:2.0.0", "registry.example.test/shop/migrate:2.0.0")
	o.helm.Add(t, lab.NewChart(t, lab.ChartFiles(t, "app", "2.0.0")))
	base := files{
		"base/all.yaml":           charts + helmReleaseWith("app", "chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}"),
		"base/kustomization.yaml": "resources: [all.yaml]\nconfigurations: [names.yaml]\n",
		"base/names.yaml":         "nameReference: [{kind: HelmRepository, fieldSpecs: [{kind: HelmRelease, path: spec/chart/spec/sourceRef/name}]}]\n",
	}
	const newer = `patches: [{target: {kind: HelmRelease}, patch: '[{"op": "replace", "path": "/spec/chart/spec/version", "value": "2.0.0"}]'}]` + "\n"
	for name, c := range map[string]struct {
		tree     files
		versions map[string]string
	}{
		"namePrefix and targetNamespace in the spec": {
			files{"root/child.yaml": child("child", "./base", "namePrefix: a-", "nameSuffix: -z", "targetNamespace: shop")},
			map[string]string{"a-app-z": "1.0.0"},
		},
		"namePrefix and namespace in the folder": {
			files{"root/kustomization.yaml": "resources: [../base]\nnamePrefix: b-\nnamespace: shop\n"},
			map[string]string{"b-app": "1.0.0"},
		},
		"one base twice, once under its old name": {
			files{"root/kustomization.yaml": "resources: [../other, ../base]\n", "other/kustomization.yaml": "resources: [../base]\nnamePrefix: a-\nnamespace: shop\n" + newer},
			map[string]string{"app": "1.0.0", "a-app": "2.0.0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := o.pack(t, with(base, c.tree)).atSite(t, "")
			for release, version := range c.versions {
				mentions(t, objects["Deployment/"+release].JSON(), "shop/app:"+version)
			}
			for address := range objects {
				omits(t, address, "HelmRepository")
			}
		})
	}
}

func TestTheFormOfAChartsReference(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/shop/tagged:1.0.0")
	o.addChart(t, "label", files{"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: label, labels: {chart: 'label-{{ .Chart.Version }}'}}\n"})
	o.addChart(t, "tagged", files{"templates/a.yaml": pod("tagged", `registry.example.test/shop/tagged:{{ .Chart.Version | replace "+" "_" }}`)})
	created := t.TempDir() + "/created"
	lab.Run(t, "helm", "create", created)
	o.helm.Add(t, lab.NewChart(t, lab.ReadFiles(t, created)))

	p := o.pack(t, files{"root/all.yaml": charts + helmRelease("label", "label") + helmRelease("tagged", "tagged") +
		helmRelease("created", "created", "values: {image: {repository: registry.example.test/shop/app, tag: 1.0.0}}")})
	objects := p.atSite(t, "")
	for _, name := range []string{"label", "tagged", "created"} {
		objects.has(t, "HelmRelease/flux-system/"+name, "spec.chartRef.kind", "OCIRepository")
	}
	objects.has(t, "ConfigMap/label", "metadata.labels.chart", "label-1.0.0")
	if label := objects["Deployment/created"].GetLabels()["helm.sh/chart"]; label != "created-0.1.0" {
		t.Errorf("the chart's label is %s", label)
	}
	omits(t, p.said(), "HelmRelease")
	p.carries(t, appImage, "registry.example.test/shop/tagged:1.0.0")
}

func TestDependenciesKeepTheirOrderInAnUpgrade(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.registry.PushFluxArtifact(t, "registry.example.test/manifests:1", files{"a.yaml": configMap("far", "{}")})
	p := o.pack(t, files{
		"blueprint.yaml": head + "kustomize: [{name: root, path: ./root, substitute: {x: wrong}}, {name: last, path: ./empty, dependsOn: [root]}]\n",
		"root/all.yaml": child("a", "./empty") + child("b", "./empty") + child("far", "./", "sourceRef: {kind: OCIRepository, name: far}") +
			fluxSource("OCIRepository", "far", "url: oci://registry.example.test/manifests", "ref: {tag: '1'}") +
			child("c", "./empty", `dependsOn: [{name: a}, {name: far}, {name: b, readyExpr: "dep.metadata.name.matches('^b$$') && '${x}' != ''"}]`,
				"healthChecks: [{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, name: far}, {kind: Deployment, name: web}]"),
		"empty/note.txt": "",
	})
	mentions(t, p.Draft.Record.Clusters[0].Kustomizations[1].Spec.DependsOn[0].ReadyExpr, "dep.spec.sourceRef.name == self.spec.sourceRef.name")
	c := p.atSite(t, "")["Kustomization/flux-system/c"]
	entries := c.Field("spec", "dependsOn").([]any)
	mentions(t, fmt.Sprint(entries[0]), "self.spec.sourceRef.name", "c.type == 'Ready'")
	omits(t, fmt.Sprint(entries[1]), "readyExpr")
	mentions(t, fmt.Sprint(entries[2]), "self.spec.sourceRef.name", "matches('^b$') && 'wrong' != ''")
	if checks := object.Key(c.Field("spec", "healthChecks")); checks != `[{"kind":"Deployment","name":"web"}]` {
		t.Errorf("the health checks are %s, and one on a removed source would never pass", checks)
	}
}

func TestARootTakesTheSpecOfItsCopy(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"blueprint.yaml": head + "kustomize: [{name: flux-system, path: ./root, timeout: 9m}]\n",
		"root/sync.yaml": fluxSource("GitRepository", "flux-system", "url: ssh://git@git.example.test/fleet", "ignore: '*.skip.yaml'") +
			child("flux-system", "./root", "decryption: {provider: sops, secretRef: {name: age}}", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"),
		"root/settings.yaml": configMap("settings", "{zone: north}") + configMap("uses", "{zone: '${zone}'}"),
		"root/a.skip.yaml":   configMap("ignored", "{}"),
	})
	spec := p.Draft.Record.Clusters[0].Kustomizations[0].Spec
	if spec.Decryption == nil || spec.Wait || spec.Timeout.Minutes() != 9 {
		t.Errorf("the root's spec is %s", object.Key(spec))
	}
	objects := p.atSite(t, "")
	objects.has(t, "ConfigMap/flux-system/uses", "data.zone", "north")
	if len(objects) != 2 {
		t.Errorf("the site gets %v, want the two ConfigMaps alone", objects)
	}
}

func TestExternalSourcesAreLeftAlone(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"blueprint.yaml": oneRoot + "external: [Bucket/flux-system/data, HelmRepository/flux-system/charts]\n",
		"root/all.yaml": fluxSource("Bucket", "data", "bucketName: data") + child("data", "./", "sourceRef: {kind: Bucket, name: data}") +
			charts + helmRelease("local", "unknown"),
	})
	objects := p.atSite(t, "")
	objects.has(t, "Bucket/flux-system/data", "spec.bucketName", "data")
	objects.has(t, "Kustomization/flux-system/data", "spec.sourceRef.kind", "Bucket")
	objects.has(t, "HelmRelease/flux-system/local", "spec.chart.spec.chart", "unknown")
	mentions(t, p.said(), "root → data: the site serves its source")
}

func TestTheProofFailsWhereARedirectIsUndone(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const undo = `patchesJson6902:
  - target: {group: kustomize.toolkit.fluxcd.io, version: v1, kind: Kustomization, name: child}
    patch: '[{"op": "add", "path": "/spec/%s", "value": %s}]'
`
	tree := files{"root/all.yaml": child("child", "./child"), "child/all.yaml": charts + helmRelease("app", "app")}
	o.refuses(t, with(tree, files{"root/kustomization.yaml": "resources: [all.yaml]\n" + fmt.Sprintf(undo, "sourceRef", `{"kind": "GitRepository", "name": "flux-system"}`)}),
		"root → child (root/all.yaml:2)", "would not be faithful", "GitRepository/flux-system/flux-system", "patchesJson6902")
	o.refuses(t, with(tree, files{"root/kustomization.yaml": "resources: [all.yaml]\n" + fmt.Sprintf(undo, "patches", `[]`)}),
		"HelmRepository/flux-system/charts (child/all.yaml:2)", "it would reach the site")
}
