package render

import (
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/bundle/bundle/internal/object"
)

const ciphertext = "'ENC[AES256_GCM,data:eA==,type:str]'"

func TestRender(t *testing.T) {
	crd := "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: things.a.test}\n" +
		"spec: {group: a.test, names: {kind: Thing}, versions: [{name: v1, served: true}]}\n"
	fromVars := "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"
	for name, test := range map[string]struct {
		example
		want string
	}{
		"nested Kustomizations": {example{tree: files{
			"root/a.yaml": kustomization("a", ""), "a/b.yaml": kustomization("b", ""), "b/out.yaml": output("deep"),
		}}, "b: deep"},
		"a patch in the spec": {example{tree: files{
			"root/a.yaml": kustomization("a", `patches: [{target: {kind: Output}, patch: "- {op: replace, path: /value, value: new}"}]`), "a/out.yaml": output("old"),
		}}, "a: new"},
		"objects that differ only in their quotes": {example{tree: files{
			"root/a.yaml": kustomization("a", "") + kustomization("b", ""), "a/out.yaml": "{apiVersion: v1, kind: Output, metadata: {name: out}, value: 0x10}", "b/out.yaml": "{apiVersion: v1, kind: Output, metadata: {name: out}, value: '0x10'}",
		}}, "a: 16, b: 0x10"},
		"a source that a later Kustomization defines": {example{
			tree: files{
				"root/a.yaml": kustomization("a", "sourceRef: {kind: GitRepository, name: other}") + kustomization("b", ""),
				"b/git.yaml":  fluxSource("GitRepository", "other", "url: https://git.test/other"),
			},
			remote: files{"a/out.yaml": output("remote")},
		}, "a: remote"},
		"an OCIRepository with ignore rules": {example{
			tree:   files{"root/a.yaml": kustomization("a", "sourceRef: {kind: OCIRepository, name: oci}") + fluxSource("OCIRepository", "oci", "url: oci://a.test/a, ignore: bad.yaml")},
			remote: files{"a/out.yaml": output("kept"), "a/bad.yaml": "{"},
		}, "a: kept"},
		"an external source is not followed": {example{tree: files{
			"root/a.yaml": kustomization("a", "sourceRef: {kind: GitRepository, name: site}"), "a/out.yaml": output("x"),
		}}, ""},
		"a remote base": {example{
			tree:   files{"root/kustomization.yaml": "resources: ['https://git.test/org/repo//base?ref=v1']"},
			remote: files{"base/kustomization.yaml": "resources: [out.yaml]", "base/out.yaml": output("base")},
		}, "root: base"},
		"a remote file behind an alias": {example{
			tree:   files{"root/kustomization.yaml": "<<: {resources: ['https://files.test/out.yaml']}"},
			remote: files{"out.yaml": output("file")},
		}, "root: file"},
		"a root that applies itself is built once": {example{tree: files{
			"root/a.yaml": kustomization("root", "") + output("once"),
		}}, "root: once"},
		"substitute wins over substituteFrom": {example{tree: files{
			"root/a.yaml": secret("vars", "{a: from, b: from}") + kustomization("a", "postBuild: {substitute: {a: inline}, substituteFrom: [{kind: Secret, name: vars}]}"),
			"a/out.yaml":  output("${a}-${b}-${c:=default}"),
		}}, "a: inline-from-default"},
		"an encrypted variable stays": {example{tree: files{
			"root/a.yaml": secret("vars", "{a: "+ciphertext+"}") + kustomization("a", fromVars), "a/out.yaml": output("${a}"),
		}}, "a: ${a}"},
		"a stand-in fills it": {example{standIns: secret("vars", "{a: filled}"), tree: files{
			"root/a.yaml": secret("vars", "{a: "+ciphertext+"}") + kustomization("a", fromVars), "a/out.yaml": output("${a}"),
		}}, "a: filled"},
		"the order of values": {installing(
			files{"values.yaml": "{a: chart, b: chart, c: chart}", "templates/a.yaml": output("{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c }}")},
			"values: {c: inline}, valuesFrom: [{kind: ConfigMap, name: values}]", configMap("values", "{values.yaml: '{b: from, c: from}'}"),
		), "app: chart-from-inline"},
		"a post-renderer": {installing(templates(output("old")),
			`postRenderers: [{kustomize: {patches: [{target: {kind: Output}, patch: "- {op: replace, path: /value, value: new}"}]}}]`,
		), "app: new"},
		"a chart sees the tree's CRDs": {installing(templates(output(`{{ .Capabilities.APIVersions.Has "a.test/v1/Thing" }}`)), "", crd), "app: true"},
		"Helm's own functions stay Helm's": {installing(files{
			"values.yaml":      "{text: '{{ .Release.Name | upper }}'}",
			"templates/a.yaml": output(`{{ tpl .Values.text . }}-{{ getHostByName "localhost" }}-{{ hasKey (fromJson "[") "Error" }}-{{ .Capabilities.KubeVersion }}`),
		}, ""), "app: APP--true-v1.34.0"},
		"a chart in the repository": {example{tree: files{
			"root/a.yaml":          manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", "spec: {chart: {spec: {chart: ./app, sourceRef: {kind: GitRepository, name: self}}}}"),
			"app/Chart.yaml":       "{apiVersion: v2, name: app, version: 2.0.0}",
			"app/templates/a.yaml": output("{{ .Chart.Version }}"),
		}}, "app: 2.0.0"},
		"a ResourceSet": {example{tree: files{"root/a.yaml": resourceSet(output("<< inputs.v >>"))}}, "set: one"},
	} {
		t.Run(name, func(t *testing.T) {
			result := test.render(t)
			if got, faults := outputs(result), result.Faults(); got != test.want || len(faults) > 0 {
				t.Errorf("got %q with the faults %v, want %q", got, faults, test.want)
			}
		})
	}
}

func resourceSet(template string) string {
	return manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", "spec:\n  inputs: [{v: one}]\n  resourcesTemplate: |\n    "+strings.ReplaceAll(template, "\n", "\n    "))
}

func TestFaults(t *testing.T) {
	noMark := must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(output("x")))
	for want, e := range map[string]example{
		"root → a (root/a.yaml:2): nothing in the tree defines GitRepository/ns/other": {tree: files{"root/a.yaml": kustomization("a", "sourceRef: {kind: GitRepository, name: other}")}},
		"root/kustomization.yaml:2: root/gone.yaml does not exist":                     {tree: files{"root/kustomization.yaml": "resources:\n- gone.yaml"}},
		"../../x.yaml leaves the tree":                                                 {tree: files{"root/kustomization.yaml": "resources: [../../x.yaml]"}},
		`root: in base/part: no resource matches strategic merge patch "ConfigMap`: {tree: files{
			"root/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "components: [part]",
			"base/part/kustomization.yaml": "kind: Component\npatches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: gone}}'}]",
		}},
		"Kustomization/ns/a makes itself": {tree: files{"root/a.yaml": kustomization("a", ""), "a/a.yaml": kustomization("a", "")}},
		"dependsOn forms a cycle, a → b → a": {tree: files{
			"root/a.yaml": kustomization("a", "dependsOn: [{name: b}]") + kustomization("b", "dependsOn: [{name: a}]"), "a/x.yaml": output("a"), "b/x.yaml": output("b"),
		}},
		"nothing sets ${b}": {tree: files{"root/a.yaml": kustomization("a", "postBuild: {substitute: {a: a}}"), "a/x.yaml": output("${b}")}},
		"root/a.yaml: the text is not UTF-8, nor UTF-16 with a byte order mark": {tree: files{"root/a.yaml": noMark}},
		`function "env" not defined`:    installing(templates(`{{ env "HOME" }}`), ""),
		"at <.Values.a.b>":              installing(templates("\n{{ toYaml .Values.a.b }}"), ""),
		"rendered without Secret/ns/db": installing(templates(`{{ required "no password" .Values.password }}`), "valuesFrom: [{kind: Secret, name: db}]"),
	} {
		t.Run(want, func(t *testing.T) { wantFault(t, e.render(t), want) })
	}
}

func TestUpgrades(t *testing.T) {
	onUpgrade := func(text string) string { return "{{ if .Release.IsUpgrade }}\n" + text + "{{ end }}\n" }
	app := object.NewID(object.HelmRelease, "ns", "app")
	others := map[string]files{
		"leaf":   templates(output(`{{ .Values.v | default "leaf" }}`)),
		"middle": templates(onUpgrade(helmRelease("leaf", ""))),
	}
	for name, test := range map[string]struct {
		template, beside, want string
		// renders counts the renders of the whole cluster.
		renders int
	}{
		"a plain object":             {template: onUpgrade(output("job")), want: "app: job", renders: 1},
		"by the revision":            {template: "{{ if gt .Release.Revision 1 }}\n" + output("job") + "{{ end }}", want: "app: job", renders: 1},
		"by what lookup finds":       {template: secret("db", "{password: hello}") + `{{ with lookup "v1" "Secret" "ns" "db" }}` + "\n" + output("{{ b64dec .data.password }}") + "{{ end }}", want: "app: hello", renders: 1},
		"by a lookup with variables": {template: configMap("a", "{}") + `{{ $v := "v1" }}{{ if lookup $v "ConfigMap" "ns" "a" }}` + "\n" + output("job") + "{{ end }}", want: "app: job", renders: 1},
		"lookup finds too little":    {template: configMap("a", "{}") + `{{ with lookup "v1" "ConfigMap" "ns" "a" }}{{ .status.phase }}{{ end }}` + onUpgrade(output("job")), want: "app: job", renders: 1},
		"a HelmRelease":              {template: onUpgrade(helmRelease("leaf", "")), want: "leaf: leaf", renders: 2},
		"one that upgrades in turn":  {template: onUpgrade(helmRelease("middle", "")), want: "leaf: leaf", renders: 3},
		"other values for a child":   {template: helmRelease("leaf", "values: {v: 'up-{{ .Release.IsUpgrade }}'}"), want: "leaf: up-false, leaf: up-true", renders: 2},
		"other values for a neighbour": {
			template: configMap("values", "{values.yaml: 'v: up-{{ .Release.IsUpgrade }}'}"),
			beside:   helmRelease("leaf", "valuesFrom: [{kind: ConfigMap, name: values}]"),
			want:     "leaf: up-false, leaf: up-true", renders: 2,
		},
		"a source that only the install makes": {
			template: "{{ if .Release.IsInstall }}\n" + fluxSource("HelmRepository", "own", "url: https://own.test") + "{{ end }}\n" +
				onUpgrade(strings.Replace(helmRelease("leaf", ""), "name: charts", "name: own", 1)),
			want: "leaf: leaf", renders: 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := installing(templates(test.template), "", test.beside)
			maps.Copy(e.charts, others)
			result := e.render(t)
			renders := 0
			for r := result; r != nil; r = r.Upgraded {
				renders++
			}
			if got, faults := outputs(result), result.Faults(); got != test.want || renders != test.renders || len(faults) > 0 {
				t.Errorf("got %q in %d renders, with the faults %v; want %q in %d", got, renders, faults, test.want, test.renders)
			}
		})
	}

	t.Run("a missing chart is a fault", func(t *testing.T) {
		wantFault(t, installing(templates(onUpgrade(helmRelease("gone", ""))), "").render(t), "chart gone")
	})
	t.Run("a failed upgrade is kept on the node", func(t *testing.T) {
		result := installing(templates(onUpgrade(`{{ fail "give the password" }}`)), "").render(t)
		err := result.Find(app).UpgradeErr
		if err == nil || !strings.Contains(err.Error(), "give the password") || len(result.Faults()) > 0 {
			t.Errorf("got %v, with the faults %v", err, result.Faults())
		}
	})
	t.Run("the version's suffix would break an image of the upgrade", func(t *testing.T) {
		e := installing(templates(onUpgrade(manifest("v1", "Pod", "migrate", "spec: {containers: [{name: a, image: 'a.test/a:{{ with .Chart }}{{ .Version }}{{ end }}'}]}"))), "")
		e.mode = AsCarried
		if n := e.render(t).Find(app); !n.UsesPlainCopy || strings.Contains(n.OnUpgrade[0].JSON(), "+") {
			t.Errorf("the plain copy is used: %t; the upgrade makes %s", n.UsesPlainCopy, n.OnUpgrade[0].JSON())
		}
	})
}
