package render

import (
	"fmt"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/object"
)

// controller is a Deployment as `flux install` writes it.
func controller(name, tag, flux, args string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  namespace: ns
  labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/component: %[1]s, app.kubernetes.io/version: '%[3]s'}
spec: {template: {spec: {containers: [{name: manager, image: 'ghcr.io/fluxcd/%[1]s%[2]s', args: [%[4]s]}]}}}
`, name, tag, flux, args)
}

func fluxInstance(version, rest string) string {
	return manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", "spec:\n  distribution: {registry: ghcr.io/fluxcd, version: '"+version+"'}\n  "+rest)
}

func TestFluxOfTheTree(t *testing.T) {
	old := Flux{UnsetIsEmpty: true, HooksUntouched: true}
	bare := func(name, image string) string {
		return manifest("apps/v1", "Deployment", name, "spec: {template: {spec: {containers: [{name: a, image: '"+image+"'}]}}}")
	}
	const gatePatch = `kustomize:
    patches:
    - target: {kind: Deployment, name: helm-controller}
      patch: |
        - {op: replace, path: /spec/template/spec/containers/0/resources/limits/cpu, value: 2}
        - {op: add, path: /spec/template/spec/containers/0/args/4, value: --feature-gates=DisableChartDigestTracking=true}
        # - {op: add, path: /spec/template/spec/containers/0/args/-, value: --feature-gates=UseHelm3Defaults=true}
    - target: {labelSelector: app.kubernetes.io/component=source-controller}
      patch: '[{op: add, path: /spec/template/spec/containers/0/args/-, value: --feature-gates=StrictPostBuildSubstitutions=false}]'`
	for name, test := range map[string]struct {
		manifests, written string
		want               Flux
	}{
		"none":                       {},
		"2.9":                        {manifests: controller(kustomizeController, ":v1.9.0", "v2.9.0", "") + controller(helmController, ":v1.6.0", "v2.9.0", "")},
		"2.8":                        {manifests: controller(kustomizeController, ":v1.8.5", "v2.8.8", "") + controller(helmController, ":v1.5.5", "v2.8.8", ""), want: old},
		"2.0":                        {manifests: controller(kustomizeController, ":v1.0.0-rc.4", "", "") + controller(helmController, ":v0.34.1", "", ""), want: old},
		"the first releases of 2.8":  {manifests: controller(helmController, ":v1.5.3", "v2.8.3", "")},
		"the tag wins":               {manifests: controller(kustomizeController, ":v1.9.1", "v2.8.8", "")},
		"an image with no tag":       {manifests: controller(kustomizeController, "@sha256:00", "v2.7.0", ""), want: Flux{UnsetIsEmpty: true}},
		"no labels":                  {manifests: bare("a", "mirror.test:5000/fluxcd/helm-controller:v1.4.0"), want: Flux{HooksUntouched: true}},
		"the controller of k3s":      {manifests: bare(helmController, "rancher/helm-controller:v0.16.0")},
		"a shard":                    {manifests: bare("a-shard1", "fluxcd/helm-controller:v1.4.0") + bare("a", "fluxcd/helm-controller:v1.6.0")},
		"strict on 2.8":              {manifests: controller(kustomizeController, ":v1.8.5", "", "'--feature-gates=A=false,StrictPostBuildSubstitutions=true'")},
		"not strict on 2.9":          {manifests: controller(kustomizeController, ":v1.9.0", "", "--feature-gates, StrictPostBuildSubstitutions=false"), want: Flux{UnsetIsEmpty: true}},
		"Helm 3's defaults":          {manifests: controller(helmController, ":v1.6.0", "", "--feature-gates=UseHelm3Defaults=true, --feature-gates=A=true"), want: Flux{HooksUntouched: true}},
		"the blueprint's version":    {written: "2.8", want: old},
		"the tree wins over that":    {written: "2.8", manifests: fluxInstance("2.9.x", "")},
		"an instance with a range":   {manifests: fluxInstance("~2.7.3", ""), want: old},
		"a range with no end":        {manifests: fluxInstance("2.x", "")},
		"an instance with its gates": {manifests: fluxInstance("2.x", gatePatch), want: Flux{NoDigestTracking: true}},
	} {
		t.Run(name, func(t *testing.T) {
			e := example{tree: files{"root/a.yaml": output("a") + test.manifests}, adjust: func(in *Input) { in.FluxVersion = test.written }}
			result := e.render(t)
			if got := result.Flux(); got != test.want || len(result.Faults()) > 0 {
				t.Errorf("got %+v with the faults %v, want %+v", got, result.Faults(), test.want)
			}
		})
	}
}

func TestRenderAsThatFlux(t *testing.T) {
	flux28 := controller(kustomizeController, ":v1.8.5", "", "") + controller(helmController, ":v1.5.5", "", "")
	unset := files{"root/a.yaml": kustomization("a", "postBuild: {substitute: {a: a}}"), "a/out.yaml": output("${a}-${b}-${c:=c}")}
	fromChart := example{charts: map[string]files{"flux2": templates(flux28)}, tree: files{
		"root/a.yaml": unset["root/a.yaml"], "a/out.yaml": unset["a/out.yaml"] + helmRepository + helmRelease("flux2", "values: {x: 'x${b}'}"),
	}}
	withoutCharts := fromChart
	withoutCharts.adjust = func(in *Input) { in.Charts = NoCharts }
	hook := templates(strings.Replace(output("old"), "namespace: ns", "annotations: {helm.sh/hook: pre-install}", 1))
	const renderer = `postRenderers: [{kustomize: {patches: [{target: {kind: Output}, patch: "- {op: replace, path: /value, value: new}"}]}}]`
	for name, test := range map[string]struct {
		example
		want string
	}{
		"an unset variable":               {example{tree: files{"root/a.yaml": unset["root/a.yaml"] + flux28, "a/out.yaml": unset["a/out.yaml"]}}, "a: a--c"},
		"with Flux from a chart":          {fromChart, "a: a--c"},
		"also if no chart is asked for":   {withoutCharts, "a: a--c"},
		"with the site's Flux":            {example{tree: unset, adjust: func(in *Input) { in.Flux = &Flux{UnsetIsEmpty: true} }}, "a: a--c"},
		"a hook on 2.9":                   {installing(hook, renderer), "app: new"},
		"a hook on 2.8":                   {installing(hook, renderer, flux28), "app: old"},
		"a hook that asks to be rendered": {installing(hook, renderer+", postRenderStrategy: combined", controller(helmController, ":v1.6.0", "", "--feature-gates=UseHelm3Defaults=true")), "app: new"},
		"a path above the root":           {example{tree: files{"root/a.yaml": kustomization("../../a", ""), "a/out.yaml": output("a")}}, "../../a: a"},
	} {
		t.Run(name, func(t *testing.T) {
			result := test.render(t)
			if got, faults := outputs(result), result.Faults(); got != test.want || len(faults) > 0 {
				t.Errorf("got %q with the faults %v, want %q", got, faults, test.want)
			}
		})
	}

	t.Run("no digest tracking", func(t *testing.T) {
		e := installing(templates(output("v{{ .Chart.Version }}")), "", controller(helmController, ":v1.6.0", "", "--feature-gates=DisableChartDigestTracking=true"))
		e.mode = AsCarried
		if got := outputs(e.render(t)); got != "app: v1.0.0" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("the advice where the tree has no Flux", func(t *testing.T) {
		wantFault(t, example{tree: unset}.render(t), `fluxVersion: "2.8"`)
	})
}

func TestARootUsesItsOwnVariables(t *testing.T) {
	render := func(t *testing.T, postBuild, more string) *Result {
		e := example{tree: files{"root/a.yaml": kustomization("root", "postBuild: "+postBuild) + output("${site}-${tier}") + more}}
		e.adjust = func(in *Input) {
			in.Roots[0].Spec.PostBuild = &kustomizev1.PostBuild{Substitute: map[string]string{"tier": "gold"}}
			in.Roots[0].Over = func(spec kustomizev1.KustomizationSpec) (kustomizev1.KustomizationSpec, error) {
				spec.PostBuild.Substitute["tier"] = "gold"
				return spec, nil
			}
		}
		return e.render(t)
	}
	from := func(kind string) string {
		return "{substitute: {site: '${stage}-north'}, substituteFrom: [{kind: " + kind + ", name: vars}]}"
	}
	for _, test := range []struct{ postBuild, more, want string }{
		{postBuild: "{substitute: {stage: live, site: '${stage}-north'}}", want: "live-north-gold"},
		{postBuild: "{substitute: {a: live, b: '${a}', c: '${b}', site: '${c}-${tier}'}}", want: "live-gold-gold"},
		{postBuild: "{substitute: {site: '${stage:=test}'}}", want: "test-gold"},
		{postBuild: from(object.ConfigMap), more: configMap("vars", "{stage: live}"), want: "live-north-gold"},
	} {
		result := render(t, test.postBuild, test.more)
		if got := outputs(result); got != "root: "+test.want || len(result.Faults()) > 0 {
			t.Errorf("%s gives %q with the faults %v, want %q", test.postBuild, got, result.Faults(), test.want)
		}
	}
	wantFault(t, render(t, from(object.Secret), secret("vars", "{stage: hidden}")), "site uses ${stage}")
	wantFault(t, render(t, "{substitute: {site: '${site}-x'}}", ""), "uses itself")
	wantFault(t, render(t, "{substitute: {site: 'x${typo}'}}", ""), "nothing sets ${typo}")
}
