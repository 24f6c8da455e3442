package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// TestFailuresAreNamed shares one cluster, with a blueprint and a namespace for each subtest.
func TestFailuresAreNamed(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	for name, test := range map[string]func(*testing.T, *window){
		"a crash is rolled back":       aCrashIsRolledBack,
		"whose Pod it is":              whosePodItIs,
		"what containers run":          whatContainersRun,
		"a hook fails":                 aHookFails,
		"patches are rolled back":      patchesAreRolledBack,
		"a StatefulSet's Pod is stuck": aStatefulSetsPodIsStuck,
		"Flux applies it again":        fluxAppliesItAgain,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			test(t, w)
		})
	}
}

const (
	crashing   = `"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}`
	cannotPull = `"state": {"waiting": {"reason": "ErrImagePull", "message": "x509: certificate signed by unknown authority"}}`
)

func runningImage(imageID string) string {
	return fmt.Sprintf(`"imageID": %q, "ready": true, "state": {"running": {}}`, imageID)
}

func aBareNamespace(name string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n"
}

// aWorkloadOf never turns Ready if its image has the tag "bad".
func aWorkloadOf(kind, namespace, name, image string) string {
	annotations := ""
	if strings.HasSuffix(image, ":bad") {
		annotations = cluster.UnreadyAnnotation + ": 'yes'"
	}
	return fmt.Sprintf("---\napiVersion: apps/v1\nkind: %s\nmetadata: {name: %s, namespace: %s, annotations: {%s}}\n"+
		"spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, image: %[5]q}]}}}\n",
		kind, name, namespace, annotations, image)
}

var imagePath = []string{"-o", "jsonpath={.spec.template.spec.containers[0].image}"}

// awaitImage waits until a Deployment has an image.
func (w *window) awaitImage(t *testing.T, namespace, name, image string) {
	t.Helper()
	w.Eventually(t, func() error {
		got, err := w.TryKubectl(t, "", append([]string{"get", "deployment", name, "-n", namespace}, imagePath...)...)
		if err == nil && got != image {
			return fmt.Errorf("%s has the image %s, want %s", name, got, image)
		}
		return err
	})
}

// makePod does for a workload what the controller manager and a kubelet would. The Pod
// is named after the workload, and its container has the given fields of a status.
func (w *window) makePod(t *testing.T, kind, namespace, name, status string) {
	t.Helper()
	workload := w.Get(t, kind+"/"+namespace+"/"+name)
	spec := workload.Object["spec"].(map[string]any)
	template := spec["template"].(map[string]any)
	create := func(apiVersion, kind string, spec any) {
		owner := map[string]any{"apiVersion": "apps/v1", "kind": workload.GetKind(), "name": name, "uid": workload.GetUID(), "controller": true}
		text, err := json.Marshal(map[string]any{"apiVersion": apiVersion, "kind": kind, "spec": spec, "metadata": map[string]any{
			"name": name, "namespace": namespace, "ownerReferences": []any{owner},
			"labels": map[string]string{"app": name}, "annotations": map[string]string{cluster.UnreadyAnnotation: "yes"},
		}})
		if err != nil {
			t.Fatal(err)
		}
		w.Kubectl(t, string(text), "apply", "-f", "-")
		workload = w.Get(t, kind+"/"+namespace+"/"+name)
	}
	if kind == "Deployment" {
		create("apps/v1", "ReplicaSet", map[string]any{"selector": spec["selector"], "template": template})
	}
	create("v1", "Pod", template["spec"])
	w.setContainer(t, namespace, name, status)
}

func (w *window) setContainer(t *testing.T, namespace, pod, status string) {
	t.Helper()
	w.Kubectl(t, "", "patch", "pod", pod, "-n", namespace, "--subresource=status", "--type=merge",
		"-p", `{"status": {"phase": "Running", "containerStatuses": [{"name": "main", "image": "as-the-node-has-it", `+status+`}]}}`)
}

// ends waits for the last words of a run, so that one which hangs fails the test, and gives all that it said.
func (w *window) ends(t *testing.T, b *background, lastWords string, code int) string {
	t.Helper()
	w.awaitOutput(t, b, lastWords)
	t.Log(b.said())
	return b.exits(t, code)
}

// The health checks of a Kustomization and of its parent would each take an hour to fail.
func aCrashIsRolledBack(t *testing.T, w *window) {
	publish := func(version, tag string) string {
		return w.publish(t, "crash", version, "kustomize: [{name: crash, path: ./root, timeout: 1h}]", map[string]string{
			"root/all.yaml":        aChild("crash-web", "wait: true, timeout: 1h") + aChild("crash-after", "dependsOn: [{name: crash-web}]"),
			"crash-web/all.yaml":   aBareNamespace("crash") + aWorkloadOf("Deployment", "crash", "web", "example.test/web:"+tag),
			"crash-after/all.yaml": aConfigMap("crash-after", version),
		})
	}
	w.apply(t, 0, publish("1.0.0", "good"))
	untouched := cluster.Field(w.Get(t, "ConfigMap/default/crash-after"), "metadata", "resourceVersion")

	upgrade := w.background(t, "apply", publish("2.0.0", "bad"), "--key", w.pub)
	w.awaitImage(t, "crash", "web", "example.test/web:bad")
	w.makePod(t, "Deployment", "crash", "web", crashing)
	whileWaiting, atTheEnd, _ := strings.Cut(w.ends(t, upgrade, "bundle rollback crash --key", 1), "error:")
	mentions(t, whileWaiting, "failing  Pod/crash/web: crashes in its container main: CrashLoopBackOff: OOMKilled, exit code 137")
	mentions(t, atTheEnd, "Pod/crash/web crashes", "OOMKilled")

	w.ends(t, w.background(t, "rollback", "crash", "--key", w.pub), "crash 1.0.0 is ready, in place of 2.0.0", 0)
	w.awaitImage(t, "crash", "web", "example.test/web:good")
	// What depends on the crash never got the failed release.
	w.holds(t, "ConfigMap/default/crash-after", untouched, "metadata", "resourceVersion")
	assertEqual(t, "held", w.labelled(t, "bundle/held-for", "crash", "Kustomization"), nil)
	w.Kubectl(t, "", "delete", "pod", "web", "-n", "crash")
	w.says(t, 0, "status", "crash")
}

func whosePodItIs(t *testing.T, w *window) {
	w.Kubectl(t, aBareNamespace("shared"), "apply", "-f", "-")
	publish := func(name, version, tag, more string) string {
		return w.publish(t, name, version, "kustomize: [{name: "+name+", path: ./app, wait: false}]",
			map[string]string{"app/all.yaml": aWorkloadOf("Deployment", "shared", name, "example.test/web:"+tag) + more})
	}
	mine, theirs := publish("mine", "1.0.0", "1", aBareNamespace("mine")), publish("theirs", "1.0.0", "1", "")
	w.apply(t, 0, mine)
	w.apply(t, 0, theirs)
	w.makePod(t, "Deployment", "shared", "theirs", cannotPull)

	// Nothing waits for the Pod, but no command passes over it.
	mentions(t, w.says(t, 1, "status", "theirs"), "Pod/shared/theirs can't pull", "ErrImagePull: x509")
	mentions(t, w.apply(t, 1, theirs, "--timeout", "1h"), "Pod/shared/theirs can't pull")
	omits(t, w.says(t, 0, "status", "mine")+w.apply(t, 0, mine), "theirs")
	// The Pod of the release before does not fail the upgrade that replaces it.
	w.apply(t, 0, publish("theirs", "2.0.0", "2", ""))

	for namespace, code := range map[string]int{"shared": 0, "mine": 1} {
		w.Kubectl(t, "", "run", "stray", "-n", namespace, "--image", "example.test/stray:1", "--annotations", cluster.UnreadyAnnotation+"=1")
		w.setContainer(t, namespace, "stray", crashing)
		mentions(t, w.says(t, code, "status", "mine"), "Pod/"+namespace+"/stray crashes")
		w.apply(t, 0, mine)
		w.Kubectl(t, "", "delete", "pod", "stray", "-n", namespace)
	}
}

func whatContainersRun(t *testing.T, shared *window) {
	w := &window{shared.user, shared.Cluster, lab.NewRegistry(t, lab.RegistryOptions{})}
	const image = "registry.example.test/runs/web:1"
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	whole := upstream.PushImage(t, image, lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}}).Digest
	amd64, err := remote.Image(upstream.Reference(t, image))
	if err != nil {
		t.Fatal(err)
	}
	manifest, _ := amd64.Digest()
	config, _ := amd64.ConfigName()
	ref := w.publish(t, "runs", "1.0.0", "kustomize: [{name: runs, path: ./app}]\nimages: {}\nplatforms: [linux/amd64]",
		map[string]string{"app/all.yaml": aBareNamespace("runs") + aWorkloadOf("Deployment", "runs", "web", image)}, "--via", upstream.Via())
	signed, other := w.inspect(t, ref).Images[0].Digest, "sha256:"+strings.Repeat("0", 64)
	runs := func(code int, imageID string) string {
		t.Helper()
		w.setContainer(t, "runs", "web", runningImage(imageID))
		return w.says(t, code, "status", "runs")
	}

	// With what emit prints, only the registry knows the digests.
	w.install(t, w.Cluster, ref)
	w.WaitReady(t, "Kustomization/flux-system/runs")
	w.makePod(t, "Deployment", "runs", "web", runningImage(""))
	w.says(t, 0, "status", "runs", "--wait")
	for _, imageID := range []string{"web@" + signed, "docker-pullable://web@" + whole, "web@" + manifest.String(), config.String()} {
		omits(t, runs(0, imageID), "warning")
	}
	mentions(t, runs(1, "web@"+other), "Pod/runs/web does not run a signed image", other[:19], signed[:19])

	// After an apply, the cluster knows them too.
	w.apply(t, 0, ref)
	w.registry.Stop()
	omits(t, runs(0, "web@"+signed), "warning")
	w.Kubectl(t, "", "set", "image", "pod/web", "-n", "runs", "main=registry.example.test/runs/web:2")
	mentions(t, runs(1, "web@"+other), "it runs registry.example.test/runs/web:2, and runs 1.0.0 has "+image)
}

// The API server refuses a hook with this name, which fails Helm at once.
func aHookFails(t *testing.T, w *window) {
	publish := func(name, hook, spec, wait string) string {
		files := andTheChart(t, map[string]string{"app/all.yaml": aRelease(name, spec)})
		files["chart/templates/hook.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Refused_Hook, annotations: {helm.sh/hook: '" + hook + "'}}}"
		return w.publish(t, name, "1.0.0", "kustomize: [{name: "+name+", path: ./app, timeout: 1h, wait: "+wait+"}]", files)
	}
	t.Run("in an uninstall", func(t *testing.T) {
		parallel(t)
		w.apply(t, 0, publish("unhook", "pre-delete", "", "true"))
		said := w.ends(t, w.background(t, "destroy", "unhook", "--yes"), "error:", 1)
		whileWaiting, atTheEnd, _ := strings.Cut(said, "error:")
		mentions(t, whileWaiting, "failing  HelmRelease/default/unhook: ", "Refused_Hook")
		mentions(t, atTheEnd, "Refused_Hook")
	})
	t.Run("in an uninstall by an upgrade", func(t *testing.T) {
		parallel(t)
		w.apply(t, 0, publish("dropped", "pre-delete", "", "true"))
		without := w.publish(t, "dropped", "2.0.0", "kustomize: [{name: dropped, path: ./app}]", map[string]string{"app/all.yaml": aConfigMap("dropped", "")})
		w.install(t, w.Cluster, without)
		w.WaitCondition(t, "HelmRelease/default/dropped", "Ready", metav1.ConditionFalse)
		mentions(t, w.failsWith(t, "Refused_Hook", "apply", without, "--key", w.pub), "HelmRelease/default/dropped")
		mentions(t, w.says(t, 1, "status", "dropped"), "Refused_Hook")
	})
	t.Run("where nothing waits for it", func(t *testing.T) {
		parallel(t)
		const retries = "{strategy: {name: RetryOnFailure, retryInterval: 1h}}"
		ref := publish("hook", "pre-install,pre-upgrade", "install: "+retries+", upgrade: "+retries, "false")
		w.install(t, w.Cluster, ref)
		w.Eventually(t, func() error {
			if said := w.Kubectl(t, "", "get", "helmreleases", "-o", "yaml", "--field-selector", "metadata.name=hook"); !strings.Contains(said, "Refused_Hook") {
				return fmt.Errorf("the hook has not failed yet:\n%s", said)
			}
			return nil
		})
		var requests atomic.Int32
		kubeconfig := w.front(t, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if isWrite(r) && strings.HasSuffix(r.URL.Path, "/helmreleases/hook") {
				requests.Add(1)
			}
			next.ServeHTTP(rw, r)
		})
		mentions(t, w.apply(t, 1, ref, "--kubeconfig", kubeconfig), "failing  HelmRelease/default/hook: ", "Refused_Hook")
		if requests.Load() != 1 {
			t.Errorf("apply asked Helm %d times to try again, want once", requests.Load())
		}
	})
}

func patchesAreRolledBack(t *testing.T, w *window) {
	publish := func(version string) string {
		return w.publish(t, "repatch", version, "kustomize: [{name: repatch, path: ./app}]",
			map[string]string{"app/all.yaml": aConfigMap("repatch", version) + aConfigMap("repatch-"+version, "")})
	}
	w.apply(t, 0, publish("1.0.0"), "--patch", aFile(t, "hotfix.yaml", aConfigMap("repatch", "fixed")))
	w.apply(t, 0, publish("2.0.0"), "--drop-patch", "hotfix.yaml", "--patch", aFile(t, "new.yaml", aConfigMap("repatch-2.0.0", "patched")))

	mentions(t, w.says(t, 3, "rollback", "repatch", "--key", newUser(t).pub), "repatch 1.0.0")
	w.holds(t, "ConfigMap/default/repatch", "2.0.0", "data", "value")
	mentions(t, w.says(t, 0, "rollback", "repatch", "--key", w.pub), "they are dropped", "new.yaml")
	w.holds(t, "ConfigMap/default/repatch", "fixed", "data", "value")
	w.lacks(t, "ConfigMap/default/repatch-2.0.0")
}

func aStatefulSetsPodIsStuck(t *testing.T, w *window) {
	for _, version := range []string{"1.0.0", "2.0.0"} {
		w.apply(t, 0, w.publish(t, "stuck", version, "kustomize: [{name: stuck, path: ./app}]",
			map[string]string{"app/all.yaml": aBareNamespace("stuck") + aWorkloadOf("StatefulSet", "stuck", "db", "example.test/db:"+version)}))
	}
	w.makePod(t, "StatefulSet", "stuck", "db", crashing)
	w.Kubectl(t, "", "label", "pod", "db", "-n", "stuck", "controller-revision-hash=of-2.0.0")
	mentions(t, w.says(t, 0, "rollback", "stuck", "--key", w.pub), "restart  Pod/stuck/db")
	w.lacks(t, "Pod/stuck/db")
}

// No Pod runs in the lab, so the test plays Flux's own.
func TestRollbackOfFluxItself(t *testing.T) {
	parallel(t)
	w := newWindow(t)
	publish := func(version, sourceTag, appTag string) string {
		flux := aWorkloadOf("Deployment", "flux-system", "source-controller", "example.test/source:"+sourceTag) +
			aWorkloadOf("Deployment", "flux-system", "kustomize-controller", "example.test/kustomize:1")
		return w.publish(t, "plant", version, "kustomize: [{name: flux, path: ./flux, wait: false}, {name: apps, path: ./apps, timeout: 1h}]", map[string]string{
			"flux/all.yaml": strings.ReplaceAll(flux, "annotations:", "labels: {app.kubernetes.io/part-of: flux}, annotations:"),
			"apps/all.yaml": aWorkloadOf("Deployment", "default", "web", "example.test/web:"+appTag),
		})
	}
	good := publish("1.0.0", "1", "1")

	// A first install says why Flux does not start.
	bootstrap := w.background(t, "apply", publish("0.1.0", "bad", "1"), "--key", w.pub, "--bootstrap")
	w.awaitImage(t, "flux-system", "source-controller", "example.test/source:bad")
	w.makePod(t, "Deployment", "flux-system", "source-controller", cannotPull)
	mentions(t, w.ends(t, bootstrap, "bundle nodes", 1), "failing  Pod/flux-system/source-controller: can't pull", "unknown authority")
	w.Kubectl(t, "", "delete", "pod", "source-controller", "-n", "flux-system")
	w.apply(t, 0, good, "--bootstrap")

	// Flux's Deployment is put back before any source is.
	for _, command := range [][]string{{"apply", good, "--allow-downgrade", "--bootstrap"}, {"rollback", "plant"}} {
		w.apply(t, 0, publish("2.0.0", "bad", "1"))
		w.makePod(t, "Deployment", "flux-system", "source-controller", crashing)
		beforeSources, _, _ := strings.Cut(w.says(t, 0, append(command, "--key", w.pub)...), "OCIRepository/")
		mentions(t, beforeSources, "applied  Deployment/flux-system/source-controller", "held     Kustomization/flux-system/flux")
		w.awaitImage(t, "flux-system", "source-controller", "example.test/source:1")
		assertEqual(t, "held", w.labelled(t, "bundle/held-for", "plant", "Kustomization"), nil)
		w.Kubectl(t, "", "delete", "pod", "source-controller", "-n", "flux-system")
	}

	// A controller that is waiting for the failed release is restarted.
	w.makePod(t, "Deployment", "flux-system", "kustomize-controller", runningImage(""))
	w.failsWith(t, "Running health checks", "apply", publish("3.0.0", "1", "bad"), "--key", w.pub)
	w.awaitImage(t, "default", "web", "example.test/web:bad")
	rollback := w.background(t, "rollback", "plant", "--key", w.pub)
	w.WaitGone(t, "Pod/flux-system/kustomize-controller")
	w.Kubectl(t, "", "annotate", "deployment", "web", cluster.UnreadyAnnotation+"-") // this ends the check, as a restart would
	mentions(t, w.ends(t, rollback, "plant 1.0.0 is ready, in place of 3.0.0", 0), "restart  Pod/flux-system/kustomize-controller")
}
