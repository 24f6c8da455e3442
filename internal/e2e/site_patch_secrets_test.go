package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// TestWhatASiteChanges shares one cluster, with a blueprint for each subtest.
func TestWhatASiteChanges(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	for name, test := range map[string]func(*testing.T, *window){
		"secret values stay in Secrets":     secretValuesStayInSecrets,
		"a format-1 secret patch is moved":  aFormat1SecretPatchIsMoved,
		"Helm without server-side apply":    helmWithoutServerSideApply,
		"a skipped child stops the upgrade": aSkippedChildStopsTheUpgrade,
		"Flux logs in with the project's":   fluxLogsInWithTheProjectsLogin,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			test(t, w)
		})
	}
}

// secretHolds checks keys of Secrets, each given as "namespace/name key=value". An
// empty value means that the key is absent.
func (w *window) secretHolds(t *testing.T, entries ...string) {
	t.Helper()
	for _, entry := range entries {
		name, pair, _ := strings.Cut(entry, " ")
		key, want, _ := strings.Cut(pair, "=")
		got, _ := base64.StdEncoding.DecodeString(cluster.Field(w.Get(t, "Secret/"+name), "data", key))
		if string(got) != want {
			t.Errorf("%s of Secret/%s is %q, want %q", key, name, got, want)
		}
	}
}

// showsNowhere looks for a value in the kinds of object that the role `view` can read.
func (w *window) showsNowhere(t *testing.T, value string) {
	t.Helper()
	for _, kind := range []string{"ConfigMap", "Kustomization", "HelmRelease", "OCIRepository"} {
		for _, o := range w.List(t, kind) {
			if text, _ := json.Marshal(o.Object); strings.Contains(string(text), value) {
				t.Errorf("%s/%s shows %s: %s", kind, o.GetName(), value, text)
			}
		}
	}
}

// plannedSecrets lists what plan would do to Secrets other than bundle's own.
func (w *window) plannedSecrets(t *testing.T, ref string, flags ...string) (actions []string, said string) {
	t.Helper()
	stdout, stderr := w.exits(t, 0, append([]string{"plan", ref, "--key", w.pub, "--json"}, flags...)...)
	var p planned
	if err := json.Unmarshal([]byte(stdout), &p); err != nil {
		t.Fatal(err)
	}
	for _, action := range p.all().actions() {
		if strings.Contains(action, " Secret/") {
			actions = append(actions, action)
		}
	}
	return actions, stdout + stderr
}

func secretValuesStayInSecrets(t *testing.T, w *window) {
	publish := func(version string) string {
		return w.publish(t, "vault", version, "kustomize: [{name: vault, path: ./root, wait: false}]", map[string]string{
			"root/all.yaml": namespaceDoc("vault") + aChild("vault-child", "targetNamespace: vault") + aConfigMap("vault-version", version) +
				doc("v1", "Secret/vault/tls", "", "type: kubernetes.io/tls\nstringData: {tls.crt: certificate, tls.key: old}"),
			"vault-child/all.yaml":        secretDoc("vault/db", "user: shop, password: old") + aRelease("vault", ""),
			"chart/Chart.yaml":            "{apiVersion: v2, name: vault, version: " + version + "}",
			"chart/values.yaml":           "dsn: old",
			"chart/templates/secret.yaml": secretDoc("vault/of-chart", "password: old, dsn: '{{ .Values.dsn }}'"),
		})
	}
	patch := func(value, added string) string {
		return aFile(t, "rotate.yaml", secretDoc("vault/db", "password: "+value+added)+secretDoc("vault/tls", "tls.key: "+value)+secretDoc("vault/of-chart", "password: "+value)+
			doc("helm.toolkit.fluxcd.io/v2", "HelmRelease/vault/vault", "", "spec: {values: {dsn: "+value+"-dsn}}"))
	}
	holds := func(value, dsn string) {
		t.Helper()
		w.WaitReady(t, "HelmRelease/vault/vault")
		w.secretHolds(t, "vault/db user=shop", "vault/db password="+value, "vault/tls tls.crt=certificate", "vault/tls tls.key="+value, "vault/of-chart password="+value, "vault/of-chart dsn="+dsn)
		w.showsNowhere(t, "sesame")
	}
	allUpdated := []string{"update Secret/vault/db", "update Secret/vault/of-chart", "update Secret/vault/tls"}
	first, second := publish("1.0.0"), publish("2.0.0")

	said := w.says(t, 2, "emit", first, "--key", w.pub, "--patch", patch("sesame-1", ""))
	said += w.says(t, 2, "promote", first, "--channel", "stable", "--key", w.pub, "--sign-key", w.key, "--patch", patch("sesame-1", ""))
	if strings.Count(said, "bundle apply --patch rotate.yaml") != 2 {
		t.Errorf("emit and promote should both point to apply:\n%s", said)
	}

	said += w.apply(t, 0, first, "--patch", patch("sesame-1", ", added: sesame-added"))
	w.Reconcile(t, "Kustomization/flux-system/vault", "Kustomization/flux-system/vault-child")
	holds("sesame-1", "sesame-1-dsn")
	w.secretHolds(t, "vault/db added=sesame-added")

	mentions(t, w.says(t, 0, "plan", first, "--key", w.pub), "No changes")
	actions, printed := w.plannedSecrets(t, second)
	assertEqual(t, "an upgrade with the kept patch", actions, nil)
	said += printed + w.apply(t, 0, second)
	holds("sesame-1", "sesame-1-dsn")

	replacement := patch("sesame-2", "")
	actions, printed = w.plannedSecrets(t, second, "--patch", replacement)
	mentions(t, strings.Join(actions, "\n"), allUpdated...)
	said += printed + w.apply(t, 0, second, "--patch", replacement) + w.says(t, 0, "status", "vault", "--history")
	holds("sesame-2", "sesame-2-dsn")
	w.secretHolds(t, "vault/db added=")

	actions, printed = w.plannedSecrets(t, second, "--drop-patch", "rotate.yaml")
	mentions(t, strings.Join(actions, "\n"), allUpdated...)
	said += printed + w.apply(t, 0, second, "--drop-patch", "rotate.yaml") + w.says(t, 0, "status", "vault", "--wait")
	holds("old", "old")
	omits(t, said, "sesame")
	for _, secret := range w.labelled(t, "bundle/blueprint", "vault", "Secret") {
		mentions(t, secret, "vault-keys-")
	}
}

// Format 1 kept a patch's whole text in the settings and in the top-level Kustomization.
func aFormat1SecretPatchIsMoved(t *testing.T, w *window) {
	ref := w.publish(t, "older", "1.0.0", "kustomize: [{name: older, path: ./root}]", map[string]string{"root/all.yaml": secretDoc("default/older", "user: shop, password: old")})
	w.apply(t, 0, ref)
	const (
		body   = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"older"},"stringData":{"password":"swordfish"}}`
		target = `{"kind":"Secret","name":"older"}`
		label  = "rotate.yaml (sha256:0123456789ab)"
	)
	site := fmt.Sprintf(`{"plainHTTP":true,"patches":[{"name":"rotate.yaml","entries":[{"patch":%q,"target":%s}]}]}`, body, target)
	history := fmt.Sprintf(`[{"time":"2026-01-01T00:00:00Z","user":"admin","version":"1.0.0","patches":[%q],"outcome":"ready"}]`, label)
	w.Kubectl(t, "", "-n", "flux-system", "patch", "configmap", "bundle-site-older", "--type=merge", "-p", fmt.Sprintf(`{"data":{"site":%q,"history":%q}}`, site, history))
	root := w.Get(t, "Kustomization/flux-system/older")
	root.SetManagedFields(nil)
	root.SetResourceVersion("")
	root.Object["spec"].(map[string]any)["patches"] = []any{map[string]any{"patch": body + "\n", "target": json.RawMessage(target)}}
	patchedRoot, err := json.Marshal(root.Object)
	if err != nil {
		t.Fatal(err)
	}
	w.Kubectl(t, string(patchedRoot), "apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-")
	w.WaitReady(t, "Kustomization/flux-system/older")
	w.secretHolds(t, "default/older password=swordfish")
	same := w.pin(t, "Secret/default/older")

	actions, said := w.plannedSecrets(t, ref)
	assertEqual(t, "the plan's changes to Secrets", actions, nil)
	for range 2 { // the second run reads the patch from its new place
		said += w.apply(t, 0, ref)
		w.Reconcile(t, "Kustomization/flux-system/older")
		w.secretHolds(t, "default/older password=swordfish", "default/older user=shop")
		w.showsNowhere(t, "swordfish")
		w.showsNowhere(t, label)
	}
	same()
	omits(t, said, "swordfish")

	w.says(t, 0, "destroy", "older", "--yes")
	w.lacks(t, "Secret/flux-system/bundle-site-older", "Secret/default/older")
}

// Such a Helm would delete the patched key, which a TLS Secret must have.
func helmWithoutServerSideApply(t *testing.T, w *window) {
	ref := w.publish(t, "helm3", "1.0.0", "kustomize: [{name: helm3, path: ./root}]", map[string]string{
		"root/all.yaml":               aRelease("helm3", ""),
		"chart/Chart.yaml":            "{apiVersion: v2, name: helm3, version: 1.0.0}",
		"chart/templates/secret.yaml": doc("v1", "Secret/default/helm3", "", "type: kubernetes.io/tls\ndata: {tls.crt: b2xk, tls.key: b2xk}"),
	})
	w.apply(t, 0, ref)
	// The lab's helm-controller always applies server-side, so its trace is removed.
	w.Kubectl(t, "", "patch", "secret", "helm3", "--type=merge", "-p", `{"metadata": {"managedFields": [{}]}}`)
	said := w.apply(t, 1, ref, "--patch", aFile(t, "key.yaml", secretDoc("default/helm3", "tls.key: new")))
	mentions(t, said, "tls.key in Secret/default/helm3", "serverSideApply")
	w.secretHolds(t, "default/helm3 tls.key=old")
}

func aSkippedChildStopsTheUpgrade(t *testing.T, w *window) {
	publish := func(version string) string {
		return w.publish(t, "skip", version, "kustomize: [{name: skip, path: ./root}]", map[string]string{
			"root/all.yaml": aChild("skip-child", ""), "skip-child/all.yaml": aConfigMap("skip", version),
		})
	}
	w.apply(t, 0, publish("1.0.0"))
	w.Kubectl(t, "", "annotate", "kustomization", "-n", "flux-system", "skip-child", "kustomize.toolkit.fluxcd.io/reconcile=disabled")
	second := publish("2.0.0")
	const fix = "annotate kustomization -n flux-system skip-child kustomize.toolkit.fluxcd.io/reconcile-"
	mentions(t, w.says(t, 0, "plan", second, "--key", w.pub), "apply will refuse", fix)
	mentions(t, w.apply(t, 1, second), "would not reach", fix)
	w.holds(t, "Kustomization/flux-system/skip", "1.0.0", "metadata", "annotations", "bundle/version")

	w.Kubectl(t, "", strings.Fields(fix)...)
	w.apply(t, 0, second)
	w.holds(t, "ConfigMap/default/skip", "2.0.0", "data", "value")

	// pack refuses this mark now, so a site patch stands for a release that has it.
	mark := aFile(t, "mark.yaml", doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization/flux-system/skip-child", "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", ""))
	promote := func(code int, ref string) string {
		return w.says(t, code, "promote", ref, "--channel", "stable", "--key", w.pub, "--sign-key", w.key, "--patch", mark)
	}
	third := publish("3.0.0")
	promote(0, second)
	mentions(t, promote(1, third), "would not reach", "Kustomization/flux-system/skip-child")
	_, advised, _ := strings.Cut(w.apply(t, 1, third, "--patch", mark), "a file that holds:\n")
	w.apply(t, 0, third, "--patch", mark, "--patch", aFile(t, "unmark.yaml", advised))
	w.holds(t, "ConfigMap/default/skip", "3.0.0", "data", "value")
}

func fluxLogsInWithTheProjectsLogin(t *testing.T, shared *window) {
	u := *shared.user
	w := &window{&u, shared.Cluster, lab.NewRegistry(t, lab.RegistryOptions{Username: "site", Password: "password-of-site"})}
	w.env = append(append([]string{}, w.env...), w.registry.Env(t)...)
	ref := w.publish(t, "project", "1.0.0", "kustomize: [{name: project, path: ./root}]", map[string]string{"root/all.yaml": aConfigMap("project", "here")})
	var logins []string
	for _, project := range []string{"", "audit", "sit", "site", "treasury"} {
		logins = append(logins, fmt.Sprintf(`"http://%s/%s": {"username": %[2]q, "password": "password-of-%[2]s"}`, w.registry.Host, project))
	}
	w.apply(t, 0, ref, "--pull-secret", aFile(t, "auth.json", `{"auths": {`+strings.Join(logins, ", ")+`}}`))
	w.holds(t, "ConfigMap/default/project", "here", "data", "value")
	config, _ := base64.StdEncoding.DecodeString(cluster.Field(w.Get(t, "Secret/flux-system/project-pull"), "data", ".dockerconfigjson"))
	if strings.Count(string(config), "password-of-") != 1 {
		t.Errorf("the pull secret holds %s", config)
	}
}
