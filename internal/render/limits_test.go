package render

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/yamlfile"
)

// TestLimitsHoldOnEveryWayIn wants each refusal to name its file or its field.
func TestLimitsHoldOnEveryWayIn(t *testing.T) {
	const endless = "&a [*a]"
	loop := output(endless)
	patch := "{target: {kind: Output}, patch: " + strconv.Quote(loop) + "}"
	withKustomization := func(text string) example {
		return example{tree: files{"root/kustomization.yaml": "resources: [out.yaml]\n" + text, "root/out.yaml": output("[x]"), "root/loop.yaml": loop}}
	}
	plugin := "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, " + patch[1:]
	withPluginFile := withKustomization("transformers: [plugin.yaml]")
	withPluginFile.tree["root/plugin.yaml"] = plugin
	tooLarge := strings.Repeat("#", yamlfile.MaxFileBytes+1)
	localChart := func(spec string, more files) example {
		more["app/Chart.yaml"] = "{apiVersion: v2, name: app, version: 1.0.0}"
		more["root/a.yaml"] = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", "spec: {chart: {spec: {chart: app, sourceRef: {kind: GitRepository, name: self}, "+spec+"}}}")
		return example{tree: more}
	}
	// One such file is within the limit on aliases, and two are past it.
	wide := output("[&a " + strings.Repeat("x", 1<<20) + strings.Repeat(", *a", 20) + "]")
	manySubcharts := files{}
	for i := range 4 {
		manySubcharts[fmt.Sprintf("charts/sub%d.tgz", i)] = string(chartTgz("sub", files{"big": tooLarge[:30<<20]}))
	}

	for want, e := range map[string]example{
		"root/a.yaml: line 5: an alias":    {tree: files{"root/a.yaml": loop}},
		"root/b.yaml: line 5: aliases":     {tree: files{"root/a.yaml": wide, "root/b.yaml": wide}},
		"b.yaml prints: line 5: aliases":   installing(files{"templates/a.yaml": wide, "templates/b.yaml": wide}, ""),
		"root/deep.yaml: line 5: it nests": {tree: files{"root/deep.yaml": output(strings.Repeat("[", 300) + strings.Repeat("]", 300))}},
		"root/big.yaml: it is larger":      {tree: files{"root/big.yaml": tooLarge}},
		"root/sops.yaml: line 7":           {tree: files{"root/sops.yaml": secret("a", "{a: "+ciphertext+"}") + "sops:\n  age: " + endless}},
		"root/kustomization.yaml: line 2":  withKustomization("labels: " + endless),
		"root/loop.yaml: line 5":           withKustomization("patches: [{path: loop.yaml}]"),
		"root/kustomization.yaml:2: in":    withKustomization("patches: [" + patch + "]"),
		"root/plugin.yaml:1: in":           withPluginFile,
		"the entry:1: in":                  withKustomization("transformers: [" + strconv.Quote(plugin) + "]"),
		"(root/a.yaml:2): a patch in its":  {tree: files{"root/a.yaml": kustomization("a", "patches: ["+patch+"]"), "a/out.yaml": output("x")}},
		"(a/out.yaml:2): with its variables filled in": {tree: files{
			"root/a.yaml": kustomization("a", "postBuild: {substitute: {v: '"+endless+"'}}"), "a/out.yaml": output("${v}"),
		}},
		"/remote.yaml: line 5": {tree: files{"root/kustomization.yaml": "resources: ['https://a.test/remote.yaml']"}, remote: files{"remote.yaml": loop}},
		"/base/a.yaml: line 5": {
			tree:   files{"root/kustomization.yaml": "resources: ['https://a.test/a/b//base']"},
			remote: files{"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": loop},
		},
		"in OCIRepository/ns/oci: a/big.yaml: it is larger": {
			tree:   files{"root/a.yaml": kustomization("a", "sourceRef: {kind: OCIRepository, name: oci}") + fluxSource("OCIRepository", "oci", "url: oci://a.test/a")},
			remote: files{"a/big.yaml": tooLarge},
		},
		"app/Chart.yaml: line 1":                     installing(files{"Chart.yaml": "keywords: " + endless}, ""),
		"app/values.yaml: line 1":                    installing(files{"values.yaml": "a: " + endless}, ""),
		"app/charts/sub.tgz/sub/values.yaml: line 1": installing(files{"charts/sub.tgz": string(chartTgz("sub", files{"values.yaml": "a: " + endless}))}, ""),
		"app/big: it is larger":                      installing(files{"big": tooLarge}, ""),
		"sub3.tgz/sub/big: with this file the chart": installing(manySubcharts, ""),
		`chart "app": app/values.yaml: line 1`:       localChart("", files{"app/values.yaml": "a: " + endless}),
		`values file "prod.yaml": line 1`:            localChart("valuesFiles: [prod.yaml]", files{"app/values.yaml": "", "prod.yaml": "a: " + endless}),
		"app/crds/a.yaml: line 5":                    installing(files{"crds/a.yaml": loop}, ""),
		"what app/templates/all.yaml prints: line 5": installing(templates(loop), ""),
		"the key values.yaml of Secret/ns/v: line 1": installing(files{}, "valuesFrom: [{kind: Secret, name: v}]", secret("v", "{values.yaml: 'a: "+endless+"'}")),
		"postRenderers, patch 1: line 5":             installing(templates(output("x")), "postRenderers: [{kustomize: {patches: ["+patch+"]}}]"),
		"all.yaml:1: in the text that fromYaml":      installing(templates(`{{ fromYaml "a: `+endless+`" }}`), ""),
		"all.yaml:1: the templates print more":       installing(templates(`{{ range until 100000 }}`+strings.Repeat("#", 1000)+`{{ end }}`), ""),
		"all.yaml:1: a template makes a string":      installing(templates(`{{ if .Release.IsUpgrade }}{{ until 2000000000 }}{{ end }}`), ""),
		"all.yaml:1: the templates call each other":  installing(templates(`{{ tpl .Values.a . }}`), "values: {a: '{{ tpl .Values.a . }}'}"),
		"spec.resourcesTemplate: a template makes":   {tree: files{"root/a.yaml": resourceSet(`<< repeat 2000000000 "x" >>`)}},
		"spec.resourcesTemplate: line 5":             {tree: files{"root/a.yaml": resourceSet(loop)}},
		"spec.kustomize.patches[0]: line 5": {tree: files{"root/a.yaml": manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux",
			"spec: {distribution: {version: 2.x, registry: a.test}, kustomize: {patches: ["+patch+"]}}")}},
	} {
		t.Run(want, func(t *testing.T) {
			result := e.render(t)
			wantFault(t, result, want)
			if fault := result.Faults()[0]; !errors.Is(fault, yamlfile.ErrLimit) {
				t.Errorf("%v is not marked as past a limit", fault)
			}
		})
	}

	t.Run("a JSON patch that copies a field into itself", func(t *testing.T) {
		e := withKustomization(`patches: [{target: {kind: Output}, patch: "` + strings.Repeat(`- {op: copy, from: /value, path: /value/-}\n`, 40) + `"}]`)
		e.tree["root/out.yaml"] = output("[" + strings.Repeat("x", 1<<20) + "]")
		wantFault(t, e.render(t), "exceeding the limit")
	})
}
