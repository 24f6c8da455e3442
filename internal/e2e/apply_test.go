package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

func settingsAreKept(t *testing.T, shared *window) {
	operator := *shared.user
	w := &window{&operator, shared.Cluster, lab.NewRegistry(t, lab.RegistryOptions{TLS: true, Username: "site", Password: "first-password"})}
	w.env = slices.Concat(w.env, slices.DeleteFunc(w.registry.Env(t), func(v string) bool { return !strings.HasPrefix(v, "DOCKER_CONFIG=") }))
	publish := func(version string) string {
		return w.publish(t, "kept", version, "kustomize: [{name: kept, path: ./app, wait: false, substitute: {v: v"+version+"}}]\n"+
			"clusters: [{name: north, substitute: {at: north}}, {name: south, substitute: {at: south}}]",
			andTheChart(t, map[string]string{"app/all.yaml": aConfigMap("kept", "${at} ${v}") + aConfigMap("kept-"+version, "") + aRelease("kept", "")}), "--ca", w.registry.CAFile)
	}
	login := func(password string) string {
		return aFile(t, "pull.json", fmt.Sprintf(`{"auths": {%q: {"username": "site", "password": %q}, "other.example.test": {"username": "u", "password": "another-login"}}}`, w.registry.Host, password))
	}
	first, second := publish("1.0.0"), publish("1.1.0")
	settings := []string{"--cluster", "north", "--ca", w.registry.CAFile, "--namespace", "kept"}

	said := w.apply(t, 1, first, append(settings, "--pull-secret", login("a-wrong-password"))...)
	mentions(t, said, "login can't read the release")
	omits(t, said, "a-wrong-password")
	w.lacks(t, "Namespace/kept")

	// The operator's own login would do, and is not what Flux gets.
	mentions(t, w.failsWith(t, "check --pull-secret", append([]string{"apply", first, "--key", w.pub}, settings...)...), "OCIRepository/kept/kept-", "No Kustomization was changed")
	w.lacks(t, "Kustomization/kept/kept", "Secret/kept/kept-pull")

	// The sources that this apply has left name no pull secret yet.
	planned, _ := w.exits(t, 0, append([]string{"plan", first, "--key", w.pub, "--pull-secret", login("first-password")}, settings...)...)
	mentions(t, planned, "spec.secretRef", "kept-pull")

	w.Kubectl(t, "", "label", "namespace", "kept", "team=ours")
	omits(t, w.apply(t, 0, first, append(settings, "--pull-secret", login("first-password"))...), "first-password")
	written, _ := base64.StdEncoding.DecodeString(cluster.Field(w.Get(t, "Secret/kept/kept-pull"), "data", ".dockerconfigjson"))
	mentions(t, string(written), "first-password")
	omits(t, string(written), "another-login")
	w.says(t, 0, "status", "kept", "--wait")
	before := w.labelled(t, "bundle/blueprint", "kept", "OCIRepository")
	chart := "OCIRepository/kept/" + cluster.Field(w.Get(t, "HelmRelease/default/kept"), "spec", "chartRef", "name")
	same := w.pin(t, chart, "Deployment/default/kept", "Namespace/kept", "Secret/kept/kept-pull")

	mentions(t, w.apply(t, 2, second, "--cluster", "south"), `"north"`, "--switch-cluster")
	mentions(t, w.apply(t, 0, second), "kept 1.1.0 is ready, in place of 1.0.0")
	w.holds(t, "ConfigMap/default/kept", "north v1.1.0", "data", "value")
	w.holds(t, "Namespace/kept", "ours", "metadata", "labels", "team")
	after := w.labelled(t, "bundle/blueprint", "kept", "OCIRepository")
	assertEqual(t, "the sources that outlive the upgrade", slices.DeleteFunc(before, func(s string) bool { return !slices.Contains(after, s) }), []string{chart})
	w.says(t, 0, "notify", "kept", "--wait")
	w.lacks(t, "Secret/default/sh.helm.release.v1.kept.v2", "ConfigMap/default/kept-1.0.0")
	omits(t, w.apply(t, 0, second), "applied", "deleted")

	mentions(t, w.apply(t, 2, first), "from kept 1.1.0 to 1.0.0", "--allow-downgrade")
	w.Kubectl(t, "", "-n", "kept", "patch", "secret", "kept-pull", "-p", `{"stringData": {".dockerconfigjson": "{}"}}`)
	w.apply(t, 0, first, "--allow-downgrade", "--cluster", "south", "--switch-cluster", "--pull-secret", login("first-password"))
	w.holds(t, "ConfigMap/default/kept", "south v1.0.0", "data", "value")
	same()

	var status struct {
		Version string
		History []struct {
			User, Version, Digest, Outcome string
			Keys                           []string
		}
	}
	w.decode(t, 0, &status, "status", "kept", "--history")
	var runs []string
	for _, run := range status.History {
		runs = append(runs, run.Version+" "+run.Outcome)
		if run.User == "unknown" || len(run.Keys) != 1 || !strings.HasPrefix(run.Digest, "sha256:") {
			t.Errorf("the history has %+v", run)
		}
	}
	assertEqual(t, "history", slices.Compact(runs), []string{"1.0.0 failed", "1.0.0 ready", "1.1.0 ready", "1.0.0 ready"})
	mentions(t, w.says(t, 0, "status", "kept", "--history"), "kept 1.0.0", "\n  HelmRelease/default/kept", status.History[0].Keys[0][:19])
}

func imageTagsAreChecked(t *testing.T, w *window) {
	const image = "registry.example.test/tags/tool:1"
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	publish := func(version string) (ref, digest string) {
		digest = upstream.PushImage(t, image, lab.ImageOptions{Seed: version}).Digest
		return w.publish(t, "tags", version, "kustomize: [{name: tags, path: ./app}]\nimages: {include: ["+image+"]}",
			map[string]string{"app/all.yaml": aConfigMap("tags", version)}, "--via", upstream.Via()), digest
	}
	_, old := publish("1.0.0")
	second, rebuilt := publish("2.0.0")
	mentions(t, w.apply(t, 2, second), image, "--move-tags")
	w.lacks(t, "Kustomization/flux-system/tags")
	before := w.registry.Digest(t, "site/"+image)
	w.apply(t, 0, second, "--move-tags")
	assertEqual(t, "the tag", []string{before, w.registry.Digest(t, "site/"+image)}, []string{old, rebuilt})

	for name, runs := range map[string]string{"carried": image, "ignored": "ignored.example.test/a:1", "proxy": "envoyproxy/envoy:v1.36"} {
		w.Kubectl(t, "", "run", "tags-"+name, "--image", runs)
	}
	said := w.run(t, "images", lab.WriteFiles(t, map[string]string{"app/all.yaml": aConfigMap("tags", ""), "blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\n" +
		"metadata: {name: tags, version: 3.0.0}\nkustomize: [{name: tags, path: ./app}]\nimages: {include: [" + image + "], ignore: ['ignored.*']}\n"}), "--compare-cluster")
	mentions(t, said, "images:\n  include:\n", "    - docker.io/envoyproxy/envoy:v1.36 # Pod/default/tags-proxy\n")
	omits(t, said, image, "ignored")

	// Where a custom resource of the repository owns a pod, a rule is proposed.
	w.Kubectl(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: stores.tags.example.test},
  spec: {group: tags.example.test, scope: Namespaced, names: {kind: Store, plural: stores}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, "apply", "-f", "-")
	w.Kubectl(t, `{apiVersion: v1, kind: Pod, spec: {containers: [{name: store, image: "registry.example.test/tags/store:4.2"}]},
  metadata: {name: tags-store, namespace: default, ownerReferences: [{apiVersion: tags.example.test/v1, kind: Store, name: main, uid: "1"}]}}`, "apply", "-f", "-")
	said = w.run(t, "images", lab.WriteFiles(t, map[string]string{
		"app/all.yaml":   "{apiVersion: tags.example.test/v1, kind: Store, metadata: {name: main, namespace: default}, spec: {version: '4.2'}}",
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: tags, version: 3.0.0}\nkustomize: [{name: tags, path: ./app}]\n",
	}), "--compare-cluster")
	mentions(t, said, "for: {group: tags.example.test, kind: Store}", "'registry.example.test/tags/store:' + resource.spec.version")
}

// The dependency's old Ready must not let its dependent go first.
func upgradesKeepTheirOrder(t *testing.T, w *window) {
	publish := func(version, infra string) string {
		return w.publish(t, "order", version, "kustomize:\n- {name: order-apps, path: ./apps, dependsOn: [order-root], wait: false}\n- {name: order-root, path: ./root, wait: false"+infra+"}",
			map[string]string{
				"root/all.yaml": aConfigMap("order-root", version), "apps/all.yaml": aChild("order-a", "dependsOn: [{name: order-b}]") + aChild("order-b", "") + aConfigMap("order-apps", version),
				"order-a/all.yaml": aConfigMap("order-a", version), "order-b/all.yaml": aConfigMap("order-b", version),
			})
	}
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		w.apply(t, 0, publish(version, ""))
		var writes []string
		for _, name := range []string{"root", "apps", "b", "a"} {
			w.holds(t, "ConfigMap/default/order-"+name, version, "data", "value")
			writes = append(writes, fmt.Sprintf("%09s", w.Get(t, "ConfigMap/default/order-"+name).GetResourceVersion()))
		}
		if writes[0] > writes[1] || writes[2] > writes[3] {
			t.Errorf("in %s, root, apps, b and a were written at %v", version, writes)
		}
	}

	// Half an upgrade is not Ready, though each half is.
	kubeconfig, _ := w.watchWrites(t, http.MethodPatch, "order-apps")
	w.apply(t, 1, publish("3.1.0", ""), "--kubeconfig", kubeconfig)
	mentions(t, w.says(t, 1, "status", "order", "--wait"), "the apply of 3.1.0 has not reached it")

	held := publish("4.0.0", ", postBuild: {substituteFrom: [{kind: ConfigMap, name: order-site}]}")
	_, trouble, _ := strings.Cut(w.failsWith(t, "not found\nFlux keeps trying", "apply", held, "--key", w.pub), "error:")
	mentions(t, trouble, "Kustomization/flux-system/order-root: ", `"order-site" not found`)
	omits(t, trouble, "order-apps")
	w.holds(t, "ConfigMap/default/order-apps", "3.0.0", "data", "value")
	mentions(t, w.failsWith(t, "order-site", "status", "order", "--wait"), "Not ready")

	// A suspended child is named, and keeps what it has.
	w.Kubectl(t, "", "-n", "flux-system", "create", "configmap", "order-site")
	w.Kubectl(t, "", "-n", "flux-system", "patch", "kustomization", "order-a", "--field-manager=flux", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	mentions(t, w.apply(t, 0, held), "Kustomization/flux-system/order-a is suspended")
	w.holds(t, "ConfigMap/default/order-b", "4.0.0", "data", "value")
	w.holds(t, "ConfigMap/default/order-a", "3.0.0", "data", "value")
	mentions(t, w.says(t, 1, "status", "order"), "Not ready, suspended")
	w.says(t, 0, "status", "order", "order-b")
}

// Neither the child's spec nor the HelmRelease's changes, and their next run is an hour away.
func valuesChangeInPlace(t *testing.T, w *window) {
	ref := w.publish(t, "fresh", "1.0.0", "kustomize: [{name: fresh, path: ./root, wait: false}]", andTheChart(t, map[string]string{
		"root/all.yaml": aChild("fresh-child", "postBuild: {substituteFrom: [{kind: ConfigMap, name: fresh-site, optional: true}]}"),
		"fresh-child/all.yaml": aConfigMap("fresh", "${day:=none}") + aConfigMap("fresh-values", "message: ${day:=none}") +
			aRelease("fresh", "valuesFrom: [{kind: ConfigMap, name: fresh-values, valuesKey: value}]"),
	}))
	w.apply(t, 0, ref)
	w.says(t, 0, "status", "fresh", "--wait")
	w.Kubectl(t, "", "-n", "flux-system", "create", "configmap", "fresh-site", "--from-literal=day=today")
	w.apply(t, 0, ref)
	w.holds(t, "ConfigMap/default/fresh", "today", "data", "value")
	w.Eventually(t, func() error {
		if got := w.Kubectl(t, "", "get", "deployment", "fresh", "-o", "jsonpath={..env[0].value}"); got != "today" {
			return fmt.Errorf("the chart's Deployment has %q", got)
		}
		return nil
	})
}

// One upgrade drops a top-level Kustomization and its child, renames a child,
// promotes one and demotes another, and all their objects move.
func anUpgradeIsKilled(t *testing.T, w *window) {
	entries := func(names ...string) (body string) {
		for _, name := range names {
			body += fmt.Sprintf("\n- {name: up-%s, path: ./up-%[1]s, wait: false}", name)
		}
		return "kustomize:" + body
	}
	shared := func(version string, files map[string]string) map[string]string {
		files["up-rises/all.yaml"], files["up-sinks/all.yaml"] = aConfigMap("up-rises", version), aConfigMap("up-sinks", version)
		return files
	}
	const once = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: up-once, namespace: default, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}}\n"
	first := w.publish(t, "up", "1.0.0", entries("main", "dropped", "sinks"), shared("1", map[string]string{
		"up-main/all.yaml":    aChild("up-old-name", "") + aChild("up-rises", ""),
		"up-dropped/all.yaml": aConfigMap("up-moved", "1") + aConfigMap("up-gone", "1") + aChild("up-below", "") + once,
		"up-below/all.yaml":   aConfigMap("up-moved-too", "1") + aConfigMap("up-gone-too", "1"), "up-old-name/all.yaml": aConfigMap("up-renamed", "1"),
	}))
	second := w.publish(t, "up", "2.0.0", entries("main", "rises"), shared("2", map[string]string{
		"up-main/all.yaml":     aChild("up-new-name", "") + aChild("up-sinks", "") + aConfigMap("up-moved", "2") + aConfigMap("up-moved-too", "2") + once,
		"up-new-name/all.yaml": aConfigMap("up-renamed", "2"),
	}))
	w.apply(t, 0, first)
	moved := []string{"ConfigMap/default/up-moved", "ConfigMap/default/up-moved-too", "ConfigMap/default/up-renamed", "ConfigMap/default/up-rises", "ConfigMap/default/up-sinks"}
	same := w.pin(t, append(moved, "ConfigMap/default/up-once", "Kustomization/flux-system/up-rises", "Kustomization/flux-system/up-sinks")...)

	w.killedAtEveryStep(t, []string{"up-dropped", "up-below", "up-old-name", "up-main"}, "apply", second, "--key", w.pub)
	same()
	for _, address := range moved {
		w.holds(t, address, "2", "data", "value")
	}
	w.lacks(t, "ConfigMap/default/up-gone", "ConfigMap/default/up-gone-too", "Kustomization/flux-system/up-below", "Kustomization/flux-system/up-old-name")
	assertEqual(t, "top-level", w.labelled(t, "bundle/blueprint", "up", "Kustomization"), []string{"Kustomization/flux-system/up-main", "Kustomization/flux-system/up-rises"})
	assertEqual(t, "held", w.labelled(t, "bundle/held-for", "up", "Kustomization"), nil)
	if sources := w.labelled(t, "bundle/blueprint", "up", "OCIRepository"); len(sources) != 1 {
		t.Errorf("the sources are %v", sources)
	}
	w.says(t, 0, "status", "up")

	w.apply(t, 0, first, "--allow-downgrade")
	for _, address := range append(moved, "ConfigMap/default/up-gone") {
		w.holds(t, address, "1", "data", "value")
	}
}

func sitePatches(t *testing.T, w *window) {
	publish := func(version string) string {
		return w.publish(t, "fix", version, "kustomize: [{name: fix, path: ./root, wait: false, substitute: {HOME: wrong}}]", andTheChart(t, map[string]string{
			"root/all.yaml":      aChild("fix-child", "targetNamespace: default") + aConfigMap("fix-version", version),
			"fix-child/all.yaml": aRelease("fix", ""),
			"fix-child/kustomization.yaml": "resources: [all.yaml]\nconfigMapGenerator: [{name: fix-script, literals: [value=old], options: {labels: {fix: script}}}]\n" +
				"secretGenerator: [{name: fix-login, literals: [password=old], options: {disableNameSuffixHash: true}}]",
		}))
	}
	first := publish("1.0.0")
	for want, patch := range map[string]string{
		"matches nothing":  "{apiVersion: apps/v1, kind: Deployment, metadata: {name: nothing}, spec: {replicas: 2}}",
		"changes nothing":  "{apiVersion: apps/v1, kind: Deployment, metadata: {name: fix}, spec: {replicas: 1}}",
		"in HelmRelease/":  "- {target: {kind: HelmRelease}, patch: '[{op: replace, path: /spec/chartRef/name, value: other}]'}",
		"in Kustomization": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: fix}, spec: {sourceRef: {name: other}}}",
		"in OCIRepository": "- {target: {kind: OCIRepository}, patch: '[{op: remove, path: /spec/verify}]'}",
		"changes a source": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: fix-child}, spec: {patches: []}}",
		"with it, fix":     "- {target: {kind: Service}, patch: '[{op: remove, path: /spec/absent}]'}",
		"no valid YAML":    "stringData: {password: *hunter2-value}",
		"needs a `target`": "- patch: '[{op: remove, path: /spec}]'",
	} {
		said := w.says(t, 2, "emit", first, "--key", w.pub, "--patch", aFile(t, "bad.yaml", patch))
		mentions(t, said, "bad.yaml", want)
		omits(t, said, "hunter2")
	}

	said := w.apply(t, 0, first, "--patch", aFile(t, "hotfix.yaml", `
- target: {kind: Deployment, namespace: default, name: fix}
  patch: '[{op: replace, path: /spec/template/spec/containers/0/env/0/value, value: "${HOME} $$"}]'
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: fix-script, namespace: default}, data: {value: "echo ${HOME} $$"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: fix-login}, stringData: {password: patched-password}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: fix}, spec: {timeout: 7m}}
`))
	patched := func(script, message, timeout string) {
		t.Helper()
		said += w.says(t, 0, "status", "fix", "--wait", "--history")
		assertEqual(t, "the values", []string{
			w.Kubectl(t, "", "get", "configmaps", "-l", "fix=script", "-o", "jsonpath={..data.value}"), w.Kubectl(t, "", "get", "deployment", "fix", "-o", "jsonpath={..env[0].value}"),
		}, []string{script, message})
		w.holds(t, "Kustomization/flux-system/fix", timeout, "spec", "timeout")
	}
	patched("echo ${HOME} $$", "${HOME} $$", "7m0s")
	second := publish("2.0.0")
	said += w.apply(t, 0, second)
	patched("echo ${HOME} $$", "${HOME} $$", "7m0s")
	mentions(t, w.says(t, 0, "status", "fix"), "Unsigned site patch: hotfix.yaml")
	omits(t, said, "patched-password")

	w.apply(t, 0, second, "--drop-patch", "hotfix.yaml")
	patched("old", "hello", "5m0s")
	omits(t, w.says(t, 0, "status", "fix"), "hotfix")
}

// A chart quotes its values in an error, whichever way they came from a Secret.
func failuresKeepSecrets(t *testing.T, w *window) {
	w.Kubectl(t, "", "-n", "flux-system", "create", "secret", "generic", "leak", "--from-literal=inline=sesame-variable")
	w.Kubectl(t, "", "create", "secret", "generic", "leak", "--from-literal=values.yaml={fails: true, nested: {word: sesame-nested}}", "--from-literal=one=sesame-single")
	files := andTheChart(t, map[string]string{"app/all.yaml": aRelease("leak", "values: {inline: '${inline}'}, valuesFrom: "+
		"[{kind: Secret, name: leak}, {kind: Secret, name: leak, valuesKey: one, targetPath: one}]")})
	files["chart/templates/fail.yaml"] = `{{ if .Values.fails }}{{ fail (printf "refused %s %s %s %s" .Values.inline .Values.nested.word .Values.one (b64enc .Values.one)) }}{{ end }}`
	ref := w.publish(t, "leak", "1.0.0", "kustomize: [{name: leak, path: ./app, timeout: 2m, postBuild: {substituteFrom: [{kind: Secret, name: leak}]}}]", files)

	// Only the chart fails, so apply does not sit out its Kustomization's health check.
	said := w.apply(t, 1, ref)
	mentions(t, said, "\n  HelmRelease/default/leak: ", "refused *** *** *** ***")
	mentions(t, w.Kubectl(t, "", "get", "helmrelease", "leak", "-o", "yaml"), "refused sesame-variable")

	w.Kubectl(t, "", "run", "leak", "--image", "registry.example.test/absent:1", "--annotations", cluster.UnreadyAnnotation+"=1")
	w.Kubectl(t, "", "patch", "pod", "leak", "--subresource=status", "--type=merge", "-p",
		`{"status": {"containerStatuses": [{"name": "leak", "image": "registry.example.test/absent:1", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}}`)
	status := w.says(t, 1, "status", "leak", "--history")
	mentions(t, status, "refused ***", "Pod/default/leak can't pull registry.example.test/absent:1")
	said += status + w.says(t, 1, "status", "leak", "--json") + w.says(t, 0, "notify", "leak", "--json") + w.says(t, 0, "destroy", "leak", "--dry-run", "--json")
	omits(t, said+w.Kubectl(t, "", "-n", "flux-system", "get", "configmap", "bundle-site-leak", "-o", "yaml"), "sesame", base64.StdEncoding.EncodeToString([]byte("sesame")))
	w.Kubectl(t, "", "delete", "pod", "leak", "--force")

	w.Kubectl(t, "", "patch", "secret", "leak", "-p", `{"stringData": {"values.yaml": "{}"}}`)
	w.apply(t, 0, ref)
}
