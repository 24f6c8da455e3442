package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// TestWhatIsInUseStays shares one cluster. Each subtest has a blueprint of its own, whose
// name begins the names of its objects.
func TestWhatIsInUseStays(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	for name, test := range map[string]func(*testing.T, *window){
		"an upgrade drops Namespaces":          anUpgradeDropsNamespaces,
		"Flux in a nested chart":               fluxInANestedChartStays,
		"a HelmRelease changes its names":      aHelmReleaseChangesItsNames,
		"a Namespace that can't be read":       anUnreadableNamespaceStays,
		"a Helm upgrade has failed":            aFailedHelmUpgradeKeepsItsNamespace,
		"HelmReleases leave their chart":       helmReleasesLeaveTheirChart,
		"a Namespace does not go":              destroyWaitsForANamespace,
		"a chart drops a patched Secret's key": aChartDropsAKeyOfAPatchedSecret,
		"destroy after a failed Helm upgrade":  destroyListsWhatHelmForgets,
		"destroy is run again":                 destroyWaitsAgain,
		"destroy without the right to delete":  destroyChecksItsRights,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			test(t, w)
		})
	}
}

// chartOf adds to files a chart of one template, and returns a HelmRelease of it in the default namespace.
func chartOf(files map[string]string, name, spec, template string) string {
	files["charts/"+name+"/Chart.yaml"] = "{apiVersion: v2, name: " + name + ", version: 1.0.0}"
	files["charts/"+name+"/templates/all.yaml"] = template
	return strings.Replace(aRelease(name, spec), "./chart,", "./charts/"+name+",", 1)
}

func (w *window) isUnmarked(t *testing.T, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		o := w.Get(t, address)
		if o == nil || o.GetDeletionTimestamp() != nil {
			t.Errorf("%s was deleted", address)
		} else if mark := o.GetAnnotations()["bundle/protected-for"]; mark != "" {
			t.Errorf("%s is still protected for %s", address, mark)
		}
	}
}

func anUpgradeDropsNamespaces(t *testing.T, w *window) {
	const crd = "CustomResourceDefinition/gadgets.share.example.test"
	publish := func(version string, with func(string) string) string {
		files := map[string]string{"share-child/all.yaml": aConfigMap("share-child", "") + with(namespaceDoc("share-child"))}
		files["root/all.yaml"] = aChild("share-child", "") +
			chartOf(files, "share-upgraded", "", aConfigMap("share-upgraded", "")+with(namespaceDoc("share-upgraded"))) +
			with(chartOf(files, "share-dropped", "", aConfigMap("share-dropped", "")+aCRD("share.example.test", "Gadget"))) +
			with(namespaceDoc("share-root")+namespaceDoc("share-empty")+configDoc("share-empty/own", ""))
		return w.publish(t, "share", version, "kustomize: [{name: share, path: ./root, wait: false}]", files)
	}
	w.apply(t, 0, publish("1.0.0", func(objects string) string { return objects }))
	w.says(t, 0, "status", "share", "--wait")
	w.Kubectl(t, configDoc("share-root/theirs", "")+configDoc("share-child/theirs", "")+configDoc("share-upgraded/theirs", "")+
		doc("share.example.test/v1", "Gadget/default/theirs", "", "")+configDoc("share-empty/kube-root-ca.crt", ""), "apply", "-f", "-")
	kept := []string{"Namespace/share-root", "Namespace/share-child", "Namespace/share-upgraded", crd}
	same := w.pin(t, append(kept, "ConfigMap/share-root/theirs", "ConfigMap/share-child/theirs", "ConfigMap/share-upgraded/theirs", "Gadget/default/theirs")...)

	next := publish("2.0.0", func(string) string { return "" })
	planned := w.says(t, 0, "plan", next, "--key", w.pub)
	mentions(t, planned, "Namespace/share-child stays, though the release drops it: it holds ConfigMap/share-child/theirs", "- Namespace/share-empty", "it holds Gadget/default/theirs")
	omits(t, planned, "- Namespace/share-root", "- Namespace/share-upgraded", "- "+crd)

	w.killedAtEveryStep(t, []string{"share", "share-child"}, "apply", next, "--key", w.pub)
	w.says(t, 0, "status", "share", "--wait")
	w.apply(t, 0, next) // the chart has upgraded by now, so its mark comes off
	same()
	w.isUnmarked(t, kept...)
	w.WaitGone(t, "Namespace/share-empty", "HelmRelease/default/share-dropped", "ConfigMap/default/share-dropped", "ConfigMap/flux-system/bundle-unfinished-share")
}

func fluxInANestedChartStays(t *testing.T, w *window) {
	files := map[string]string{}
	controller := strings.Replace(workloadDoc("default/nest-controller", "flux", "image: flux"), `"nest-controller",`, `"nest-controller", labels: {app.kubernetes.io/part-of: flux}`, 1)
	files["root/all.yaml"] = chartOf(files, "nest-outer", "", aConfigMap("nest-outer", "")+chartOf(files, "nest-flux", "", controller))
	w.apply(t, 0, w.publish(t, "nest", "1.0.0", "kustomize: [{name: nest, path: ./root, wait: false}]", files))
	w.WaitReady(t, "HelmRelease/default/nest-outer", "HelmRelease/default/nest-flux")
	same := w.pin(t, "Deployment/default/nest-controller", "HelmRelease/default/nest-flux")

	mentions(t, w.says(t, 0, "destroy", "nest", "--yes"), "`flux uninstall` removes):\n  HelmRelease/default/nest-flux")
	same()
	w.lacks(t, "HelmRelease/default/nest-outer", "ConfigMap/default/nest-outer")
}

// A new name for the HelmRelease must not uninstall its release, and a new name for the release must not delete its Namespace.
func aHelmReleaseChangesItsNames(t *testing.T, w *window) {
	apply := func(version, name, release string) {
		files := map[string]string{}
		helmRelease := chartOf(files, "names", "releaseName: "+release, namespaceDoc("names")+aConfigMap("names", ""))
		files["root/all.yaml"] = strings.Replace(helmRelease, "{name: names,", "{name: "+name+",", 1)
		w.apply(t, 0, w.publish(t, "names", version, "kustomize: [{name: names, path: ./root, wait: false}]", files))
		w.says(t, 0, "status", "names", "--wait")
	}
	apply("1.0.0", "names-old", "names-one")
	w.Kubectl(t, configDoc("names/theirs", ""), "apply", "-f", "-")
	sameData, sameChart := w.pin(t, "Namespace/names", "ConfigMap/names/theirs"), w.pin(t, "ConfigMap/default/names")
	apply("2.0.0", "names-new", "names-one")
	sameChart()
	w.lacks(t, "HelmRelease/default/names-old")
	apply("3.0.0", "names-new", "names-two")
	sameData()
	w.isUnmarked(t, "Namespace/names")
	w.pin(t, "Secret/default/sh.helm.release.v1.names-two.v1")
}

// applyCharts applies a release whose one Kustomization has what objects returns, and does not wait for Helm.
func (w *window) applyCharts(t *testing.T, name, version string, objects func(files map[string]string) string, flags ...string) {
	t.Helper()
	w.apply(t, 0, w.publishCharts(t, name, version, objects), flags...)
}

func (w *window) publishCharts(t *testing.T, name, version string, objects func(files map[string]string) string) string {
	t.Helper()
	files := map[string]string{}
	files["root/all.yaml"] = objects(files)
	return w.publish(t, name, version, "kustomize: [{name: "+name+", path: ./root, wait: false}]", files)
}

// applyFailingCharts is applyCharts for an upgrade that Helm fails at. apply exits 1 only if it sees that before it ends.
func (w *window) applyFailingCharts(t *testing.T, name, version string, objects func(files map[string]string) string) {
	t.Helper()
	said, err := w.command(t, "apply", w.publishCharts(t, name, version, objects), "--key", w.pub).CombinedOutput()
	if err != nil {
		mentions(t, string(said), "error: "+name+" is not ready", "upgrade failed")
	}
	mentions(t, w.says(t, 1, "status", name, "--wait"), "upgrade failed")
}

// Helm compares an upgrade with the last revision that succeeded, which still has the Namespace.
func aFailedHelmUpgradeKeepsItsNamespace(t *testing.T, w *window) {
	chart := func(template string) func(map[string]string) string {
		return func(files map[string]string) string {
			return chartOf(files, "fails", "", aConfigMap("fails", "")+template)
		}
	}
	w.applyCharts(t, "fails", "1.0.0", chart(namespaceDoc("fails")))
	w.says(t, 0, "status", "fails", "--wait")
	w.Kubectl(t, configDoc("fails/theirs", ""), "apply", "-f", "-")

	broken := chart(doc("v1", "Service/default/fails", "", "spec: {ports: [{port: 0}]}"))
	w.applyFailingCharts(t, "fails", "2.0.0", broken)
	w.applyFailingCharts(t, "fails", "2.0.1", broken)

	w.applyCharts(t, "fails", "3.0.0", chart(""))
	w.says(t, 0, "status", "fails", "--wait")
	w.applyCharts(t, "fails", "3.0.1", chart(""))
	w.isUnmarked(t, "Namespace/fails", "ConfigMap/fails/theirs")
}

func destroyListsWhatHelmForgets(t *testing.T, w *window) {
	chart := func(template string) func(map[string]string) string {
		return func(files map[string]string) string {
			return chartOf(files, "forgets", "", aConfigMap("forgets", "")+template)
		}
	}
	w.applyCharts(t, "forgets", "1.0.0", chart(aConfigMap("forgets-old", "")))
	w.says(t, 0, "status", "forgets", "--wait")
	w.applyFailingCharts(t, "forgets", "2.0.0", chart(doc("v1", "Service/default/forgets", "", "spec: {ports: [{port: 0}]}")))

	mentions(t, w.says(t, 0, "destroy", "forgets", "--yes"), "It left behind (the last upgrade of HelmRelease/default/forgets failed", "\n  ConfigMap/default/forgets-old")
	w.lacks(t, "ConfigMap/default/forgets")
}

// A HelmRelease keeps Helm's annotations when its umbrella chart drops it, or hands it to a Kustomization.
func helmReleasesLeaveTheirChart(t *testing.T, w *window) {
	inner := func(files map[string]string, name string) string {
		return chartOf(files, name, "", aConfigMap(name, "")+namespaceDoc(name))
	}
	umbrella := func(files map[string]string, template string) string {
		return chartOf(files, "leave-outer", "", aConfigMap("leave-outer", "")+template)
	}
	w.applyCharts(t, "leave", "1.0.0", func(files map[string]string) string {
		return umbrella(files, inner(files, "leave-dropped")+inner(files, "leave-moved"))
	})
	w.WaitReady(t, "HelmRelease/default/leave-outer", "HelmRelease/default/leave-dropped", "HelmRelease/default/leave-moved")
	w.Kubectl(t, configDoc("leave-dropped/theirs", "")+configDoc("leave-moved/theirs", ""), "apply", "-f", "-")

	applyAndWait := func(version string, objects func(map[string]string) string) {
		files := map[string]string{}
		files["root/all.yaml"] = objects(files)
		w.apply(t, 0, w.publish(t, "leave", version, "kustomize: [{name: leave, path: ./root, wait: true}]", files))
	}
	applyAndWait("2.0.0", func(files map[string]string) string { return umbrella(files, "") + inner(files, "leave-moved") })
	w.lacks(t, "HelmRelease/default/leave-dropped", "ConfigMap/default/leave-dropped")
	applyAndWait("3.0.0", func(files map[string]string) string { return umbrella(files, "") })
	w.lacks(t, "HelmRelease/default/leave-moved", "ConfigMap/default/leave-moved")
	w.isUnmarked(t, "Namespace/leave-dropped", "Namespace/leave-moved")
}

// The first apply creates the Secret before Helm does, and must not go on owning the chart's keys.
func aChartDropsAKeyOfAPatchedSecret(t *testing.T, w *window) {
	secret := func(data string) string { return doc("v1", "Secret/default/keys", "", "data: {"+data+"}") }
	chart := func(data string) func(map[string]string) string {
		return func(files map[string]string) string { return chartOf(files, "keys", "", secret(data)) }
	}
	w.applyCharts(t, "keys", "1.0.0", chart("password: b25l, old: b2xk"), "--patch", aFile(t, "rotate.yaml", secret("password: dHdv")))
	w.applyCharts(t, "keys", "2.0.0", chart("password: b25l"))
	w.holds(t, "Secret/default/keys", "dHdv", "data", "password")
	w.holds(t, "Secret/default/keys", "", "data", "old")
}

// What holds up the Namespace is in no inventory, and may need the operator that is deleted next.
func destroyWaitsForANamespace(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "stuck", "1.0.0", "kustomize: [{name: stuck-operator, path: ./operator, wait: false}, {name: stuck-apps, path: ./apps, wait: false, dependsOn: [stuck-operator]}]",
		map[string]string{"operator/all.yaml": aConfigMap("stuck-operator", ""), "apps/all.yaml": namespaceDoc("stuck")}))
	w.Kubectl(t, configDoc("stuck/slow", ""), "apply", "-f", "-")
	w.Kubectl(t, "", "patch", "configmap", "slow", "-n", "stuck", "-p", `{"metadata": {"finalizers": ["example.test/slow"]}}`)
	w.Kubectl(t, "", "delete", "configmap", "slow", "-n", "stuck", "--wait=false")

	mentions(t, w.says(t, 1, "destroy", "stuck", "--yes", "--timeout", "28s"), "such as Namespace/stuck, did not go in time", "Some resources are remaining")
	w.isUnmarked(t, "ConfigMap/default/stuck-operator")

	w.Kubectl(t, "", "patch", "configmap", "slow", "-n", "stuck", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	w.says(t, 0, "destroy", "stuck", "--yes")
	w.lacks(t, "Namespace/stuck", "ConfigMap/default/stuck-operator")
}

func anUnreadableNamespaceStays(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "blind", "1.0.0", "kustomize: [{name: blind, path: ./root, wait: false}]", map[string]string{"root/all.yaml": namespaceDoc("blind") + configDoc("blind/own", "")}))
	kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/api/v1/namespaces/blind/persistentvolumeclaims" {
			http.Error(rw, "not for you", http.StatusForbidden)
			return
		}
		next.ServeHTTP(rw, r)
	})
	mentions(t, w.says(t, 0, "destroy", "blind", "--yes", "--kubeconfig", kubeconfig), "could not be checked: list its PersistentVolumeClaim objects", "  Namespace/blind")
	w.isUnmarked(t, "Namespace/blind")
	w.lacks(t, "ConfigMap/blind/own")
}

func destroyWaitsAgain(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "slow", "1.0.0", "kustomize: [{name: slow-operator, path: ./operator, wait: false}, {name: slow-apps, path: ./apps, wait: false, dependsOn: [slow-operator]}]",
		map[string]string{"operator/all.yaml": aConfigMap("slow-operator", ""), "apps/all.yaml": aConfigMap("slow-database", "")}))
	w.Kubectl(t, "", "patch", "configmap", "slow-database", "-p", `{"metadata": {"finalizers": ["example.test/slow"]}}`)
	const waiting = "such as ConfigMap/default/slow-database, did not go in time"
	w.failsWith(t, waiting, "destroy", "slow", "--yes")
	w.lacks(t, "Kustomization/flux-system/slow-apps")
	w.failsWith(t, waiting, "destroy", "slow", "--yes")
	w.isUnmarked(t, "ConfigMap/default/slow-operator")

	w.Kubectl(t, "", "patch", "configmap", "slow-database", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	w.says(t, 0, "destroy", "slow", "--yes")
	w.lacks(t, "ConfigMap/default/slow-operator", "ConfigMap/flux-system/bundle-unfinished-slow")
}

func destroyChecksItsRights(t *testing.T, w *window) {
	w.apply(t, 0, w.publish(t, "timid", "1.0.0", "kustomize: [{name: timid, path: ./root, wait: false}]", map[string]string{"root/all.yaml": aConfigMap("timid", "")}))
	w.Kubectl(t, "", "create", "clusterrole", "timid", "--verb=get,list,watch,create,update,patch", "--resource=*.*")
	w.Kubectl(t, "", "create", "clusterrolebinding", "timid", "--clusterrole=timid", "--user=timid")
	kubeconfig := aFile(t, "config", w.Kubectl(t, "", "config", "view", "--raw"))
	lab.Run(t, "kubectl", "--kubeconfig", kubeconfig, "config", "set", "users.admin.act-as", "timid")

	mentions(t, w.says(t, 1, "destroy", "timid", "--yes", "--kubeconfig", kubeconfig), "nothing was changed", "delete kustomizations.kustomize.toolkit.fluxcd.io")
	w.holds(t, "Kustomization/flux-system/timid", "1", "metadata", "generation")
}

func TestAPromotionDeletesNothingThatMayBeInUse(t *testing.T) {
	parallel(t)
	w := &window{user: newUser(t), registry: lab.NewRegistry(t, lab.RegistryOptions{})}
	promote := func(code int, version, entries string, files map[string]string, flags ...string) (said, held string) {
		ref := w.publish(t, "shop", version, "kustomize: [{name: a, path: ./a}, "+entries+"]", files)
		said = w.says(t, code, append([]string{"promote", ref, "--channel", "stable", "--key", w.pub, "--sign-key", w.key}, flags...)...)
		dir := t.TempDir()
		lab.Run(t, "flux", "pull", "artifact", "oci://"+w.registry.Host+"/site/shop/channels/stable:default", "--insecure-registry", "-o", dir)
		return said, lab.ReadFiles(t, dir)["shop/stable/default/held.yaml"]
	}
	web, sinks := aConfigMap("web", ""), aConfigMap("sinks", "")
	promote(0, "1.0.0", "{name: b, path: ./b}, {name: sinks, path: ./sinks}", map[string]string{
		"a/all.yaml": web + namespaceDoc("of-a"), "b/all.yaml": namespaceDoc("of-b"), "sinks/all.yaml": sinks,
	})

	second := map[string]string{"a/all.yaml": web + aChild("sinks", ""), "sinks/all.yaml": sinks}
	said, _ := promote(2, "2.0.0", "", second)
	mentions(t, said, "Namespace/of-a of Kustomization/flux-system/a: it may be in use", "--allow-delete")
	said, held := promote(0, "2.0.0", "", second, "--allow-delete")
	mentions(t, said, "Kustomization/flux-system/b is not in release 2.0.0", "\n  Namespace/of-b")
	mentions(t, held, "name: b\n", "name: sinks\n")

	// Held any longer, the former top-level Kustomization would not be pruned by its parent.
	said, held = promote(0, "3.0.0", "", map[string]string{"a/all.yaml": web})
	mentions(t, said, "Kustomization/flux-system/sinks is dropped, so Flux deletes it")
	mentions(t, held, "name: b\n")
	omits(t, held, "name: sinks\n")
}
