package e2e

import (
	"maps"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// The root that `flux bootstrap` makes applies itself, and Flux. Either of them
// is lost, with every workload, if the steps come in the wrong order.
func TestABootstrappedClusterIsAdopted(t *testing.T) {
	parallel(t)
	w, git, charts := newWindow(t), lab.NewGitServer(t), lab.NewHelmRepository(t)
	charts.Add(t, lab.NewChart(t, lab.ChartFiles(t, "app", "1.0.0")))
	git.Commit(t, "fleet", "main", map[string]string{
		"cluster/apps.yaml": aChild("apps", "") + aConfigMap("of-the-root", ""),
		"apps/all.yaml": aConfigMap("of-a-child", "") + "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: default}, spec: {url: '" + charts.URL + "'}}\n" +
			"---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web, namespace: default}, spec: {interval: 1h, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}}}\n",
	})
	git.Git(t, "fleet", "config", "http.receivepack", "true")

	adopt := func(t *testing.T, root string) {
		lab.Run(t, "flux", "bootstrap", "git", "--kubeconfig", w.Kubeconfig, "--url", git.URL+"/fleet", "--path", "cluster", "--token-auth", "--password", "any",
			"--allow-insecure-http", "--silent", "--force", "--network-policy=false", "--components", "source-controller,kustomize-controller")
		w.WaitReady(t, "Kustomization/flux-system/apps", "HelmRelease/default/web")
		files := map[string]string{}
		for name := range strings.FieldsSeq(git.Git(t, "fleet", "ls-tree", "-r", "--name-only", "main")) {
			files[name] = git.Git(t, "fleet", "show", "main:"+name) + "\n"
		}
		ref := w.publish(t, "fleet-"+root, "1.0.0", "kustomize: [{name: "+root+", path: ./cluster, wait: false}]", files)
		flux := w.pin(t, "Namespace/flux-system", "Deployment/flux-system/kustomize-controller", "CustomResourceDefinition/kustomizations.kustomize.toolkit.fluxcd.io")
		workloads := w.pin(t, "Kustomization/flux-system/apps", "ConfigMap/default/of-the-root", "ConfigMap/default/of-a-child",
			"HelmRelease/default/web", "Deployment/default/web", "Secret/default/sh.helm.release.v1.web.v1")

		mentions(t, w.apply(t, 2, ref), "Kustomization/flux-system/apps, which belongs to Kustomization/flux-system/flux-system", "--adopt")
		assertEqual(t, "what a refusal wrote", w.labelled(t, "bundle/blueprint", "fleet-"+root, "OCIRepository", "Secret", "ConfigMap"), nil)

		w.killedAtEveryStep(t, []string{"flux-system", "apps"}, "apply", ref, "--key", w.pub, "--adopt")
		w.says(t, 0, "notify", "fleet-"+root, "--wait")
		w.says(t, 0, "status", "fleet-"+root, "--wait")
		flux()
		workloads()
		w.WaitGone(t, "GitRepository/flux-system/flux-system", "HelmRepository/default/charts")
		assertSealed(t, w.Cluster)
		if left := w.List(t, "Kustomization"); len(left) != 2 {
			t.Errorf("there are %d Kustomizations, want %s and apps", len(left), root)
		}
		w.holds(t, "Kustomization/flux-system/"+root, "", "metadata", "annotations", "kustomize.toolkit.fluxcd.io/prune")

		mentions(t, w.says(t, 0, "destroy", "fleet-"+root, "--yes"), "a part of Flux")
		flux()
		w.lacks(t, "ConfigMap/default/of-the-root", "Deployment/default/web")
	}
	for _, root := range []string{"flux-system", "another-name"} {
		t.Run(root, func(t *testing.T) { adopt(t, root) })
	}
}

// The blueprint lists one of the old root's children, and knows nothing of another.
func aFlatBlueprintIsAdopted(t *testing.T, w *window) {
	git := lab.NewGitServer(t)
	fromGit := func(name string) string {
		return strings.Replace(aChild(name, "commonMetadata: {labels: {from: git}}"), "name: flux-system}", "name: flat}", 1)
	}
	sync := fromGit("flat-root") + "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flat, namespace: flux-system}, spec: {interval: 1h, ref: {branch: main}, url: '" + git.URL + "/flat'}}\n"
	files := map[string]string{"flat-apps/all.yaml": aConfigMap("flat-app", ""), "flat-old/all.yaml": aConfigMap("flat-moved", ""), "flat-other/all.yaml": aConfigMap("flat-other", "")}
	inGit := maps.Clone(files)
	inGit["flat-root/all.yaml"] = sync + fromGit("flat-apps") + fromGit("flat-old") + fromGit("flat-other")
	git.Commit(t, "flat", "main", inGit)
	w.Kubectl(t, sync, "apply", "-f", "-")
	w.WaitReady(t, "Kustomization/flux-system/flat-apps", "Kustomization/flux-system/flat-old", "Kustomization/flux-system/flat-other")
	same := w.pin(t, "ConfigMap/default/flat-app", "ConfigMap/default/flat-moved", "ConfigMap/default/flat-other", "Kustomization/flux-system/flat-apps", "GitRepository/flux-system/flat")

	ref := w.publish(t, "flat", "1.0.0", "kustomize: [{name: flat-apps, path: ./flat-apps}, {name: flat-new, path: ./flat-old}]", files)
	mentions(t, w.apply(t, 2, ref), "Kustomization/flux-system/flat-apps, which belongs to", "ConfigMap/default/flat-moved, which belongs to Kustomization/flux-system/flat-old")
	mentions(t, w.apply(t, 0, ref, "--adopt"), "nothing manages it now", "  Kustomization/flux-system/flat-other\n")
	same()
	w.lacks(t, "Kustomization/flux-system/flat-root", "Kustomization/flux-system/flat-old")
	if old := cluster.Field(w.Get(t, "Kustomization/flux-system/flat-apps"), "spec", "commonMetadata"); old != "" {
		t.Errorf("the adopted Kustomization still has %s", old)
	}
	mentions(t, w.apply(t, 2, w.publish(t, "rival", "1.0.0", "kustomize: [{name: flat-apps, path: ./flat-apps}]", files)), "belongs to the blueprint flat")
}
