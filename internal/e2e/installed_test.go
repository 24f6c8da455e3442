package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// watchWrites gives a kubeconfig, and the kinds and names that were written
// through it with a method. It refuses writes to one name.
func (w *window) watchWrites(t *testing.T, method, refused string) (kubeconfig string, written func() []string) {
	t.Helper()
	var mu sync.Mutex
	var paths []string
	kubeconfig = w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) && r.Method == method {
			if path.Base(r.URL.Path) == refused {
				http.Error(rw, "not today", http.StatusForbidden)
				return
			}
			mu.Lock()
			paths = append(paths, path.Base(path.Dir(r.URL.Path))+"/"+path.Base(r.URL.Path))
			mu.Unlock()
		}
		next.ServeHTTP(rw, r)
	})
	return kubeconfig, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(paths)
	}
}

func whatKubectlApplied(t *testing.T, w *window) {
	files := andTheChart(t, map[string]string{"a/all.yaml": aConfigMap("plain", "signed") + aRelease("plain", ""), "b/all.yaml": aConfigMap("plain-b", "")})
	w.install(t, w.Cluster, w.publish(t, "plain", "2.0.0", "kustomize: [{name: plain-a, path: ./a, wait: false, substitute: {old: field}}, {name: plain-b, path: ./b}]", files))
	var status struct {
		Name, Version string
		Ready         bool
		Objects       []struct{ Address, Revision string }
	}
	w.decode(t, 0, &status, "status", "plain", "--wait")
	if status.Version != "2.0.0" || !status.Ready || len(status.Objects) != 5 || !strings.HasPrefix(status.Objects[3].Revision, "1.0.0+") {
		t.Errorf("the status is %+v", status)
	}
	mentions(t, w.says(t, 1, "status", "plain", "nothing"), "nothing is not deployed", "plain-a, plain-b")

	w.Kubectl(t, "", "delete", "configmap", "plain")
	w.says(t, 0, "notify", "plain", "plain-a", "--force", "--wait")
	w.holds(t, "ConfigMap/default/plain", "signed", "data", "value")
	w.pin(t, "Secret/default/sh.helm.release.v1.plain.v2")
	w.holds(t, "Kustomization/flux-system/plain-b", "", "metadata", "annotations", "reconcile.fluxcd.io/requestedAt")

	kubeconfig, written := w.watchWrites(t, http.MethodPatch, "plain-a")
	mentions(t, w.says(t, 1, "notify", "plain", "--kubeconfig", kubeconfig), "Kustomization/flux-system/plain-a: not today", "4 objects")
	if asked := written(); len(asked) != 4 || !strings.HasPrefix(asked[1], "ocirepositories/") || asked[2] != "kustomizations/plain-b" || asked[3] != "helmreleases/plain" {
		t.Errorf("notify asked for %v", asked)
	}

	const body = "kustomize: [{name: plain-a, path: ./a, wait: false}, {name: plain-b, path: ./b}]"
	mentions(t, w.apply(t, 2, w.publish(t, "plain", "1.0.0", body, files)), "--allow-downgrade")
	w.Kubectl(t, "", "-n", "flux-system", "patch", "kustomization", "plain-b", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	mentions(t, w.apply(t, 0, w.publish(t, "plain", "3.0.0", body, files)), "plain-b is suspended")
	w.holds(t, "Kustomization/flux-system/plain-a", "", "spec", "postBuild")
	w.holds(t, "Kustomization/flux-system/plain-b", "true", "spec", "suspend")

	mentions(t, w.says(t, 0, "destroy", "plain", "--yes"), "plain-b is suspended):\n  ConfigMap/default/plain-b")
	w.lacks(t, "ConfigMap/default/plain", "Deployment/default/plain")
	assertEqual(t, "what is left", w.labelled(t, "bundle/blueprint", "plain", "Kustomization", "OCIRepository", "Secret", "ConfigMap"), nil)
	mentions(t, w.says(t, 0, "destroy", "plain"), "plain is not deployed")
	mentions(t, w.says(t, 1, "status", "plain"), "plain is not deployed")
}

func destroyInOrder(t *testing.T, w *window) {
	const shielded = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: end-data, namespace: default, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}\n"
	w.install(t, w.Cluster, w.publish(t, "end", "1.0.0", `kustomize:
- {name: end-infra, path: ./infra}
- {name: end-base, path: ./base, destroy: false, dependsOn: [end-infra]}
- {name: end-apps, path: ./apps, dependsOn: [end-infra], wait: false}
- {name: end-alone, path: ./alone, prune: false}
- {name: end-backup, path: ./backup, destroyOnly: true, prune: false, dependsOn: [end-apps]}`, andTheChart(t, map[string]string{
		"base/all.yaml": strings.Replace(aConfigMap("end-base", ""), "default", "end", 1), "infra/all.yaml": aConfigMap("end-infra", "") + shielded + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: end}}",
		"alone/all.yaml": aConfigMap("end-alone", ""),
		"apps/all.yaml":  aChild("end-db", "") + aChild("end-web", "dependsOn: [{name: end-db}]"), "backup/all.yaml": aConfigMap("end-backup", "ran"),
		"end-db/all.yaml": aConfigMap("end-db", ""), "end-web/all.yaml": aRelease("end", ""),
	})))
	w.says(t, 0, "status", "end", "--wait")
	w.lacks(t, "Kustomization/flux-system/end-backup")

	mentions(t, w.says(t, 2, "destroy", "end", "end-base", "--yes"), "destroy: false")
	mentions(t, w.says(t, 2, "destroy", "end"), "--yes")
	mentions(t, w.says(t, 0, "destroy", "end", "absent", "--yes"), "absent is not deployed")
	type change struct{ Address, Action, HelmRelease string }
	var listed struct{ Kustomizations []struct{ Changes []change } }
	w.decode(t, 0, &listed, "destroy", "end", "end-web", "--dry-run")
	assertEqual(t, "the dry run", listed.Kustomizations[0].Changes, []change{
		{"HelmRelease/default/end", "delete", ""}, {"Service/default/end", "delete", "HelmRelease/default/end"}, {"Deployment/default/end", "delete", "HelmRelease/default/end"},
	})
	mentions(t, w.says(t, 0, "destroy", "end", "end-alone", "--yes"), "prune: false):\n  ConfigMap/default/end-alone")
	w.lacks(t, "ConfigMap/default/end-backup", "Kustomization/flux-system/end-alone")

	// What an object depends on stays for as long as that object is terminating.
	w.Kubectl(t, "", "patch", "configmap", "end-db", "-p", `{"metadata": {"finalizers": ["example.test/slow"]}}`)
	kubeconfig, deleted := w.watchWrites(t, http.MethodDelete, "")
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	said := func() string { return lab.ReadFiles(t, filepath.Dir(log.Name()))["log"] }
	destroy := lab.Command(t, lab.Binary(t), "destroy", "end", "--yes", "--kubeconfig", kubeconfig)
	destroy.Stdout, destroy.Stderr = log, log
	if err := destroy.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = destroy.Process.Kill() })
	w.Eventually(t, func() error {
		if !strings.Contains(said(), "ConfigMap/default/end-db: it is terminating") {
			return errors.New(said())
		}
		return nil
	})
	w.pin(t, "ConfigMap/default/end-infra")
	w.Kubectl(t, "", "patch", "configmap", "end-db", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	if err := destroy.Wait(); err != nil {
		t.Errorf("%v:\n%s", err, said())
	}
	mentions(t, said(), "It left behind (it has kustomize.toolkit.fluxcd.io/prune: disabled):\n  ConfigMap/default/end-data", "end-base is still running")
	assertEqual(t, "the order", deleted(), []string{
		"kustomizations/end-backup", "helmreleases/end", "kustomizations/end-web", "kustomizations/end-db", "kustomizations/end-apps", "kustomizations/end-infra",
		"configmaps/bundle-unfinished-end",
	})
	w.holds(t, "ConfigMap/default/end-backup", "ran", "data", "value")
	w.lacks(t, "Deployment/default/end", "ConfigMap/default/end-infra")
	w.pin(t, "ConfigMap/end/end-base", "OCIRepository/flux-system/"+cluster.Field(w.Get(t, "Kustomization/flux-system/end-base"), "spec", "sourceRef", "name"))
	w.holds(t, "Namespace/end", "Active", "status", "phase")
}

func aChartsNamespaceIsKept(t *testing.T, w *window) {
	files := andTheChart(t, map[string]string{"app/all.yaml": aRelease("home", ""), "data/all.yaml": strings.Replace(aConfigMap("data", ""), "default", "home", 1)})
	files["chart/templates/namespace.yaml"] = "{apiVersion: v1, kind: Namespace, metadata: {name: home}}"
	w.apply(t, 0, w.publish(t, "home", "1.0.0", "kustomize: [{name: home, path: ./app}, {name: home-data, path: ./data, destroy: false, wait: false, dependsOn: [home]}]", files))
	mentions(t, w.says(t, 0, "destroy", "home", "--yes"), "it holds ConfigMap/home/data of Kustomization/flux-system/home-data):\n  Namespace/home")
	w.lacks(t, "HelmRelease/default/home", "Deployment/default/home")
	w.pin(t, "ConfigMap/home/data")
	w.holds(t, "Namespace/home", "Active", "status", "phase")
}

// So goes one whose Namespace is deleted before its turn.
func aKustomizationGoesEarly(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "early", "1.0.0", "kustomize: [{name: early-a, path: ./a}, {name: early-b, path: ./b}]",
		map[string]string{"a/all.yaml": aConfigMap("early-a", ""), "b/all.yaml": aConfigMap("early-b", "")}))
	kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete && path.Base(r.URL.Path) == "early-a" {
			if _, err := w.TryKubectl(t, "", "-n", "flux-system", "delete", "kustomization", "early-b"); err != nil {
				t.Error(err)
			}
		}
		next.ServeHTTP(rw, r)
	})
	mentions(t, w.says(t, 1, "destroy", "early", "--yes", "--kubeconfig", kubeconfig), "suspended):\n  ConfigMap/default/early-b")
}

func aCRD(group, kind string) string {
	return fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]ss.%[1]s}, spec: {group: %[1]s, scope: Namespaced, "+
		"names: {kind: %[2]s, plural: %[3]ss}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}\n", group, kind, strings.ToLower(kind))
}

func aKeptObjectsCRDStays(t *testing.T, w *window) {
	const group = "types.example.test"
	custom := func(kind string) string {
		return "{apiVersion: " + group + "/v1, kind: " + kind + ", metadata: {name: data, namespace: default}}"
	}
	files := andTheChart(t, map[string]string{
		"crds/all.yaml": aCRD(group, "Database") + aCRD(group, "Queue") + aCRD(group, "Cache"),
		"data/own.yaml": custom("Database"), "data/chart.yaml": aRelease("types", ""), "cache/all.yaml": custom("Cache"),
	})
	files["chart/templates/queue.yaml"] = custom("Queue")
	w.apply(t, 0, w.publish(t, "types", "1.0.0", "kustomize: [{name: types, path: ./crds}, {name: types-cache, path: ./cache, dependsOn: [types]}, "+
		"{name: types-data, path: ./data, destroy: false, dependsOn: [types]}]", files))
	same := w.pin(t, "Database/default/data", "Queue/default/data")
	mentions(t, w.says(t, 0, "destroy", "types", "types", "--dry-run"), "of Kustomization/flux-system/types-cache):\n  CustomResourceDefinition/caches."+group)
	omits(t, w.says(t, 0, "destroy", "types", "--yes"), "of Kustomization/flux-system/types-cache)")
	same()
	w.lacks(t, "CustomResourceDefinition/caches."+group)
}

func theLoginFollowsTheSources(t *testing.T, w *window) {
	const guarded = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {pod-security.kubernetes.io/enforce: baseline, kustomize.toolkit.fluxcd.io/prune: disabled}}}\n"
	publish := func(version, team string) string {
		return w.publish(t, "teams", version, fmt.Sprintf("multiTenant: true\nkustomize: [{name: teams, path: ./own}]\n"+
			"tenants: [{name: %s, namespaces: [%[1]s], kustomize: [{name: %[1]s, path: ./team}]}]", team),
			map[string]string{"own/all.yaml": aConfigMap("teams", "") + guarded, "team/all.yaml": strings.Replace(aConfigMap("work", ""), "default", team, 1)})
	}
	w.apply(t, 0, publish("1.0.0", "red"), "--pull-secret", aFile(t, "pull.json", `{"auths": {"http://`+w.registry.Host+`/v2/": {"auth": "dXNlcjpwYXNz"}}}`))
	login := cluster.Field(w.Get(t, "Secret/red/teams-pull"), "data")
	said := w.apply(t, 0, publish("2.0.0", "blue"))
	mentions(t, said, "  RoleBinding/red/red-reconciler\n")
	omits(t, said, "Namespace/blue") // applying it would strip the tree's labels
	w.pin(t, "Secret/blue/teams-pull", "ConfigMap/blue/work")
	w.holds(t, "Secret/blue/teams-pull", login, "data")
	w.holds(t, "Namespace/red", "Active", "status", "phase")
	w.lacks(t, "Secret/red/teams-pull", "ConfigMap/red/work")

	w.says(t, 0, "destroy", "teams", "--yes")
	w.lacks(t, "ConfigMap/blue/work")
	assertEqual(t, "what is left", w.labelled(t, "bundle/blueprint", "teams", "OCIRepository", "Secret", "ServiceAccount", "RoleBinding"), nil)
}

func noClusterOrWrongInput(t *testing.T, w *window) {
	away := *w
	away.user = &user{pub: w.pub}
	ref := w.publish(t, "none", "1.0.0", "kustomize: [{name: none, path: ./app}]", map[string]string{"app/all.yaml": aConfigMap("none", "")})
	mentions(t, away.says(t, 0, "destroy", "none"), "none is not deployed")
	mentions(t, away.apply(t, 1, ref), "no kubeconfig")
	mentions(t, w.apply(t, 2, ref, "--context", "absent"), `"absent"`)
	mentions(t, w.says(t, 2, "status", "./folder"), "no blueprint's name")
	mentions(t, w.apply(t, 2, ref, "--pull-secret", aFile(t, "pull.json", "user:hunter2")), "not a Docker config")
	w.says(t, 3, "apply", ref, "--key", newUser(t).pub)

	dead := kubeconfigFor(t, "http://"+lab.FreeAddress(t))
	for _, command := range []string{"status", "notify", "destroy"} {
		mentions(t, w.says(t, 1, command, "none", "--kubeconfig", dead), "refused")
	}
	bare := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Set("Accept", "application/json"); strings.Contains(r.URL.Path, "fluxcd.io") {
			http.NotFound(rw, r)
			return
		}
		next.ServeHTTP(rw, r)
	})
	mentions(t, w.apply(t, 1, ref, "--kubeconfig", bare), "does not serve Flux's APIs")
	if kept := cluster.Field(w.Get(t, "ConfigMap/flux-system/bundle-site-none"), "data"); kept != "" {
		t.Errorf("an apply that was refused kept %s", kept)
	}
}
