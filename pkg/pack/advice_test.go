package pack

import (
	"regexp"
	"strings"
	"testing"
)

// The tests here follow a message's advice to the letter, and want the next run to succeed.

func TestFaultsOfEveryStepComeInOneRound(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const clusters = "clusters:\n- {name: old, kustomize: [{name: root, path: ./old}]}\n- {name: new, kustomize: [{name: root, path: ./new}]}\n"
	text := o.refuses(t, files{
		"blueprint.yaml": head + clusters + "charts: [{url: 'https://charts.example.test', name: absent}]\nverify: [{image: 'registry.example.test/hidden/*', issuer: a, subject: b}]",
		// A fault of the render, one of the signatures, and one of the files.
		"old/a.yaml": child("lost", "./lost") + fluxSource("GitRepository", "flux-system", "url: https://git.example.test/a", "verify: {secretRef: {name: keys}}"),
		"old/b.yaml": pod("gone", "registry.example.test/shop/gone:1"),
		// The same missing image, and a fault of the proof.
		"new/b.yaml": pod("gone", "registry.example.test/shop/gone:1") + child("a", "./empty") + configMap("copy", "{source: none}"), "empty/.keep": "",
		"new/kustomization.yaml": "resources: [b.yaml]\n" +
			"replacements: [{source: {kind: Kustomization, name: a, fieldPath: spec.sourceRef.name}, targets: [{select: {kind: ConfigMap}, fieldPaths: [data.source]}]}]",
	},
		"cluster old: root → lost", "{source: GitRepository/flux-system/flux-system, waive: REASON}", "charts[0]",
		"cluster old: root → Pod/flux-system/gone", "cluster new: root → Pod/flux-system/gone", "cluster new: root → ConfigMap/flux-system/copy",
	)
	// What the rule is for may lie below the Kustomization that failed.
	omits(t, text, "checks nothing")
}

func TestABrokenClusterCanBeLeftOut(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const good, broken = "- {name: new, kustomize: [{name: root, path: ./new}]}\n", "- {name: old, kustomize: [{name: root, path: ./old}]}\n"
	tree := files{"new/a.yaml": configMap("a", "{}"), "old/a.yaml": child("lost", "./lost")}
	o.refuses(t, with(tree, files{"blueprint.yaml": head + "clusters:\n" + good + broken}), "faults that others don't: old.", "take it out of `clusters`")
	omits(t, o.refuses(t, with(tree, files{"blueprint.yaml": head + "clusters:\n" + broken})), "`clusters`")
	o.pack(t, with(tree, files{"blueprint.yaml": head + "clusters:\n" + good}))
}

func TestTheAdviceOnSelfKeepsTheDefault(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := files{"root/a.yaml": child("a", "./a") + child("b", "./b", "sourceRef: {kind: GitRepository, name: again}"), "a/.keep": "", "b/a.yaml": configMap("b", "{a: b}")}
	text := o.refuses(t, tree)
	omits(t, text, "mend that instead")
	line := regexp.MustCompile("`(self: .*)`").FindStringSubmatch(text)[1]
	o.pack(t, with(tree, files{"blueprint.yaml": oneRoot + line})).atSite(t, "").has(t, "ConfigMap/flux-system/b", "data.a", "b")

	o.refuses(t, files{"root/a.yaml": child("sources", "./lost") + helmRelease("a", "app")}, "defines HelmRepository/flux-system/charts", "mend that instead")
}

func TestAStandInNeedsOnlyWhatTheMessageAsksFor(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := files{
		"root/a.yaml": child("a", "./a", "postBuild: {substituteFrom: [{kind: ConfigMap, name: site}]}"),
		"a/a.yaml":    pod("a", "${REGISTRY}/shop/app:${TAG}") + configMap("a", "{domain: '${DOMAIN}'}"),
	}
	o.refuses(t, tree, "needs REGISTRY, which comes from ConfigMap/flux-system/site", "; and TAG, which", "list the file under `standIns`")
	tree = with(tree, files{"blueprint.yaml": oneRoot + "standIns: [site.yaml]", "site.yaml": configMap("site", "{REGISTRY: registry.example.test}")})
	o.refuses(t, tree, "needs TAG, which comes from ConfigMap/flux-system/site and is not in its stand-in")
	p := o.pack(t, with(tree, files{"site.yaml": configMap("site", "{REGISTRY: registry.example.test, TAG: 1.0.0}")}))
	p.carries(t, appImage)
	mentions(t, p.said(), "only the site can fill ${DOMAIN}")
}

func TestTheAdviceOnAnUnsetVariableNamesItsPlace(t *testing.T) {
	t.Parallel()
	newOutside(t).refuses(t, files{"root/a.yaml": child("a", "./a", "postBuild: {substitute: {a: b}}"), "a/a.yaml": configMap("a", "{a: '${typo}'}")},
		"set it under postBuild.substitute in the Kustomization a")
}

// patchedAsAdvised is a blueprint with the patch that a message gives.
func patchedAsAdvised(message string) files {
	_, patch, _ := strings.Cut(message, "\n  - ")
	patch, _, _ = strings.Cut(patch, "\n")
	return files{"blueprint.yaml": head + "kustomize:\n- name: root\n  path: ./root\n  patches:\n  - " + patch}
}

func TestThePatchThatTakesASpokeOutOfItsHub(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	spoke := files{"spokes/a.yaml": child("north", "./north", "kubeConfig: {secretRef: {name: north}}") + configMap("stays", "{a: b}"), "north/a.yaml": charts + helmRelease("a", "app")}
	for name, tree := range map[string]files{
		"in the root": {"root/kustomization.yaml": "resources: [../spokes/a.yaml]"},
		"further down": {
			"root/a.yaml":  child("first", "./first"),
			"first/a.yaml": child("spokes", "./spokes", "patches: [{target: {kind: Pod}, patch: '- {op: remove, path: /spec}'}]"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			text := o.refuses(t, with(tree, spoke), "applies it to another cluster", "add this to the `patches` of root")
			site := o.pack(t, with(tree, spoke, patchedAsAdvised(text))).atSite(t, "")
			site.has(t, "ConfigMap/flux-system/stays", "data.a", "b")
			if site["Kustomization/flux-system/north"] != nil {
				t.Error("the spoke's Kustomization is still in the hub")
			}
		})
	}
}

func TestAStandInForACopyThatTheOperatorFills(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	copied := strings.Replace(configMap("site", "{}"), "metadata:\n", "metadata:\n  annotations: {fluxcd.controlplane.io/copyFrom: other/original}\n", 1)
	tree := files{"root/a.yaml": copied + child("a", "./a", "postBuild: {substituteFrom: [{kind: ConfigMap, name: site}]}"), "a/a.yaml": pod("a", "${IMAGE}")}
	o.refuses(t, tree, "needs IMAGE, which comes from ConfigMap/flux-system/site")
	o.pack(t, with(tree, files{"blueprint.yaml": oneRoot + "standIns: [site.yaml]", "site.yaml": configMap("site", "{IMAGE: '"+appImage+"'}")})).carries(t, appImage)
}

func TestAGroupOfARegularExpressionIsNoVariableOfTheSite(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := files{"root/a.yaml": child("a", "./a", "postBuild: {substituteFrom: [{kind: Secret, name: site}]}"), "a/a.yaml": configMap("a", "{a: 'x${1}', b: '${SITE}'}")}
	o.refuses(t, tree, "nothing sets ${1}", `fluxVersion: "2.8"`)
	site := o.pack(t, with(tree, files{"blueprint.yaml": oneRoot + `fluxVersion: "2.8"`})).atSite(t, "")
	site.has(t, "ConfigMap/flux-system/a", "data.a", "x")
	site.has(t, "ConfigMap/flux-system/a", "data.b", "${SITE}")
}
