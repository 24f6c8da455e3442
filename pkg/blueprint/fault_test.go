package blueprint

import (
	"strings"
	"testing"
)

func TestFaults(t *testing.T) {
	const one = "kustomize: [{name: a}]\n"
	entry := func(fields string) string { return header + "kustomize: [{name: a, " + fields + "}]" }
	top := func(field string) string { return header + one + field }
	named := func(metadata string) string { return "metadata: {" + metadata + "}\n" + one }
	tenant := func(fields string) string {
		return header + "multiTenant: true\ntenants: [{name: t, namespaces: [x, y], kustomize: [{name: a, " + fields + "}]}]\n"
	}
	for _, test := range [][2]string{
		{"# nothing\n", ":1: the file is empty"},
		{top("verify: [{key: a.pub}]"), `:3: verify[0]: say what the entry is about`},
		{top("verify: [{image: a}]"), `give exactly one of "key"`},
		{top("verify: [{image: a, key: a.pub, waive: both}]"), `give exactly one of "key"`},
		{top("verify: [{image: a, issuer: b}]"), `both "issuer" and "subject"`},
		{top("verify: [{image: a, key: 'awskms://kms.example.test/alias/a'}]"), "can't choose the host"},
		{top("verify: [{image: a, keyring: b}]"), "only a chart has Helm provenance"},
		{top("verify: [{source: a, key: b}]"), `can only "waive"`},
		{top("verify: [{source: a, waive: 'false'}]"), "this takes the reason"},
		{top("---\n" + one), ":4: a second YAML document"},
		{header + "kustomize:\n  - name: a\n    path: a\n   wait: true\n\nself: []\n", ":5: not valid YAML"},
		{header + "kustomize:\n\t- name: a\n", "Indent with spaces"},
		{top("images: {ignore: [*debug]}\nself: []\n"), ":3: not valid YAML: unknown anchor"},
		{entry(`path: ".\infra"`), "use / or single quotes"},
		{entry(`path: ".\apps"`), "use / or single quotes"},
		{top("# caf\xe9"), ":3: the text is not UTF-8"},
		{"kind:\u00a0Blueprint\n" + header + one, ":1: not valid YAML: the line holds a no-break space"},
		{"```yaml\n" + header + one + "```", "Remove the Markdown fence"},
		{"{\n// the name\n\"metadata\": {}}", "A comment starts with #"},
		{top("x-loop: &a [*a]"), ":3: an alias lies inside its own anchor"},
		{entry("substitute: {a: !secret b}"), ":2: a value that starts with !"},
		{entry("substitute: {a: null}"), `Write "null" or ""`},
		{top(one), `:3: duplicate key "kustomize", first on line 2`},
		{top("apiVersion: bundle/v2\nfuture: 1"), "upgrade bundle"},
		{top("apiVersion: v1"), `:3: apiVersion: "v1" is not known`},
		{top("kind: Deployment"), `:3: kind: "Deployment" is not "Blueprint"`},
		{one, `:1: "metadata" is missing`},
		{header, "there is no Kustomization"},

		{header + "kustomise: [{name: a}]", `:2: kustomise: unknown field. Did you mean "kustomize"?`},
		{header + "kustomize: [{anme: a}]", `Did you mean "name"?`},
		{entry("patches: [{patch: x, target: {labelselecter: a}}]"), `patches[0].target.labelselecter: unknown field. Did you mean "labelSelector"?`},
		{entry("dependencies: []"), `the nearest known name is "dependsOn"`},
		{header + "kustomize: {name: a}", ":2: kustomize: expected a list, found a mapping"},
		{header + "kustomize: [a]", "kustomize[0]: expected a mapping"},
		{header + "kustomize:\n- name: a\n-\n", ":4: kustomize[1]: the entry is empty"},
		{header + "kustomize: [{path: a}]", `"name" is missing`},
		{entry("path: {a: b}"), "path: expected a single value"},
		{entry("substitute: [a]"), "substitute: expected a mapping"},
		{entry("prune: maybe"), `"maybe" is not a boolean`},
		{entry("interval: 10"), `"10" is not a positive duration`},
		{entry("timeout: -1m"), `"-1m" is not a positive duration`},
		{entry("deletionPolicy: Keep"), "Write one of: MirrorPrune"},
		{entry("buildMetadata: [origin]"), `buildMetadata[0]: "origin" is not known`},
		{entry("healthChecks: [{name: x}]"), `"kind" is missing`},
		{entry("patches: [{patch: 'a: [b'}]"), "the patch is not valid YAML"},
		{entry("sourceRef: {kind: GitRepository, name: x}"), "always builds from this tree"},
		{entry("kubeConfig: {secretRef: {name: x}}"), "applies to the cluster that runs it"},
		{entry("destroy: false, destroyOnly: true"), "it would never run"},

		{top("catalogs: [{namespace: b}]"), `"name" is missing`},
		{top("catalogs: [{name: a, priority: high}]"), `catalogs[0].priority: "high" is not a whole number`},
		{top("catalogs: [{name: a}, {name: a}]"), `duplicate catalog "a"`},
		{top("catalogs: [{name: a, namespace: b, image: 'A B'}]"), ":3: catalogs[0].image: invalid reference"},
		{top("catalogs: [{name: a, namespace: b}, {name: a, namespace: b}]"), `duplicate catalog "b/a"`},

		{named("name: Shop, version: 1.0.0"), `metadata.name: "Shop" is not allowed`},
		{named("name: bundles, version: 1.0.0"), `"bundles" is not allowed`},
		{named("version: 1.0.0, name: " + strings.Repeat("a", 55)), "Use up to 54"},
		{named("name: shop"), "pass --version"},
		{named("name: shop, version: 1.10"), `"1.10" is not a semantic version. Write three numbers, as in 1.10.0`},
		{header + "kustomize: [{name: " + strings.Repeat("a", 64) + "}]", "Use up to 63"},
		{entry("namespace: a.b"), `namespace: "a.b" is not allowed`},
		{entry("commonMetadata: {labels: {a: b c}}"), `"b c" is not allowed`},
		{entry("substitute: {my-var: x}"), "substitute.my-var: Flux can't substitute"},
		{entry("postBuild: {substitute: {1st: x}}"), "postBuild.substitute.1st: Flux can't substitute"},
		{entry("substitute: {v: x}, postBuild: {substitute: {v: y}}"), "also set in postBuild.substitute"},
		{entry("path: a/../../b"), "leaves the tree"},
		{entry(`path: ..\b`), "leaves the tree"},
		{entry("path: /etc"), "is not a relative path"},
		{entry(`path: 'C:\apps'`), "is not a relative path"},
		{entry("path: a, components: [../../c]"), `components: "../../c" leaves the tree`},
		{top("standIns: [../site.yaml]"), ":3: standIns[0]: \"../site.yaml\" leaves the tree"},
		{top("kubeVersion: latest"), "is not a Kubernetes version"},
		{top("images: {include: ['a b']}"), "images.include[0]: invalid reference"},
		{top("charts: [{url: 'https://example.test'}]"), `"name" is missing`},
		{top("charts: [{url: 'oci://example.test/a:1.0.0'}]"), "holds a tag"},
		{top("charts: [{url: 'oci://example.test/a', name: a}]"), "only an http(s):// repository takes a name"},
		{top("charts: [{url: 'oci://example.test/a', version: newest}]"), "is not a version or a range"},
		{top("charts: [{url: 'https://me:pw@example.test', name: a}]"), "the address holds a login"},
		{top("platforms: [amd64]"), "is not a platform"},
		{top("self: [GitRepository/flux-system]"), "Write Kind/namespace/name"},
		{top("self: [HelmRepository/a/b]"), "is not a kind of source that fits"},
		{top("self: [Bucket/a/b]\nexternal: [Bucket/a/b]"), `:4: external[0]: duplicate source "Bucket/a/b", also on line 3`},

		{header + "kustomize:\n- name: a\n- name: a", `:4: kustomize[1].name: duplicate Kustomization "a", also on line 3`},
		{entry("dependsOn: [a]"), "a cycle: a → a"},
		{header + "kustomize:\n- {name: x, dependsOn: [a]}\n- {name: a, dependsOn: [b]}\n- {name: b, dependsOn: [c]}\n" +
			"- {name: c, dependsOn: [a]}\nclusters: [{name: p}, {name: q}]", ":6: kustomize[3].dependsOn: a cycle: a → b → c → a"},
		{header + "kustomize: [{name: a}, {name: b, dependsOn: [a]}]\nclusters: [{name: p, kustomize: [{name: a, dependsOn: [b]}]}]", "a cycle: a → b → a"},
		{header + "kustomize: [{name: a, destroyOnly: true}, {name: b, dependsOn: [a]}]", "would wait for ever"},
		{top("clusters: [{name: p}, {name: p}]"), `duplicate cluster "p"`},
		{top("clusters: [{name: p/q}]"), `"p/q" is not allowed`},
		{top("clusters: [{name: p, kustomize: [{name: b, wait: false}]}]"), `:3: clusters[0].kustomize[0].name: "b" overrides nothing`},
		{top("clusters: [{name: p, substitute: {v: x}}]"), ":3: clusters[0].substitute: no Kustomization of this cluster substitutes"},
		{header + "clusters: [{name: p, kustomize: [{name: a, path: a}]}, {name: q}]", "clusters[1]: there is no Kustomization"},

		{top("tenants: [{name: t, namespaces: []}]"), "a namespace is missing"},
		{top("tenants: [{name: t, namespaces: [x]}, {name: t, namespaces: [y]}]"), `duplicate tenant "t"`},
		{top("tenants: [{name: t, namespaces: [x]}, {name: u, namespaces: [x]}]"), `duplicate namespace "x"`},
		{tenant("path: a") + one, `duplicate Kustomization "a"`},
		{tenant("namespace: y"), "live in its first namespace"},
		{tenant("targetNamespace: z"), `:3: tenants[0].kustomize[0].targetNamespace: tenant "t" can't reach namespace "z"`},
		{tenant("healthChecks: [{kind: Pod, name: p, namespace: z}]"), `can't reach namespace "z"`},
		{tenant("targetNamespace: y") + "clusters: [{name: p, kustomize: [{name: a, serviceAccountName: admin}]}]", ":4: clusters[0].kustomize[0].serviceAccountName:"},
	} {
		t.Run(test[1], func(t *testing.T) {
			_, err := readText(test[0])
			wantInvalid(t, err, test[1])
		})
	}
}

func TestAllFaultsInOneRun(t *testing.T) {
	_, err := readText(`metadata: {name: Shop, version: one}
kustomize:
  - name: a
    dependson: [a]
    path: ../a
    wait: true
    wait: false
platforms: linux/amd64
`)
	wantInvalid(t, err, "blueprint.yaml:1: metadata.name", ":1: metadata.version", ":4: kustomize[0].dependson: unknown field",
		":4: kustomize[0].dependsOn: a cycle", ":5: kustomize[0].path", ":7: duplicate key", ":8: platforms")
}

func TestFaultsQuoteNoSecret(t *testing.T) {
	_, err := readText(header + `
kustomize: [{name: a, substitute: {bad-name: hunter2, list: [hunter2]}}, {name: b, substitute: password=hunter2}]
charts: [{url: "https://me:hunter2@example.test", name: a}, {url: "https://me:hunter2@ example"}]`)
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
