package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func aWorkload(kind, name, image string) string {
	const labels = "{app: %[2]s}"
	spec := "selector: {matchLabels: " + labels + "}, template: {metadata: {labels: " + labels + "}, spec: {containers: [{name: c, image: %[3]q}]}}"
	apiVersion := "apps/v1"
	if kind == "Job" {
		apiVersion, spec = "batch/v1", "template: {spec: {restartPolicy: Never, containers: [{name: c, image: %[3]q}]}}"
	}
	return fmt.Sprintf("---\n{apiVersion: "+apiVersion+", kind: %[1]s, metadata: {name: %[2]s, namespace: default}, spec: {"+spec+"}}\n", kind, name, image)
}

// runs waits until a workload, such as deployment/web, has an image in its pod template.
func (w *window) runs(t *testing.T, workload, image string) {
	t.Helper()
	w.Eventually(t, func() error {
		got := w.Kubectl(t, "", "get", workload, "--ignore-not-found", "-o", "jsonpath={.spec.template.spec.containers[0].image}")
		if got != image {
			return fmt.Errorf("%s runs %q, want %q", workload, got, image)
		}
		return nil
	})
}

// withOwnRegistry is the same cluster and keys, at a site whose registry no other test writes to.
func (w *window) withOwnRegistry(t *testing.T, opts lab.RegistryOptions) *window {
	t.Helper()
	operator := *w.user
	operator.env = slices.Clone(operator.env)
	return &window{&operator, w.Cluster, lab.NewRegistry(t, opts)}
}

func aRebuiltTagGainsItsDigest(t *testing.T, shared *window) {
	w, upstream := shared.withOwnRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	const web, steady = "registry.example.test/pins/web:1", "registry.example.test/pins/steady:1"
	upstream.PushImage(t, steady, lab.ImageOptions{})
	publish := func(version string) (ref, pinned string) {
		pinned = web + "@" + upstream.PushImage(t, web, lab.ImageOptions{Seed: version}).Digest
		return w.publish(t, "pins", version, "kustomize: [{name: pins, path: ./app, wait: false}]\nimages: {}", map[string]string{
			"app/kustomization.yaml": "resources: [all.yaml]\nimages: [{name: registry.example.test/pins/web, newTag: '1'}]",
			"app/all.yaml": aWorkload("Deployment", "pins", "registry.example.test/pins/web") + aWorkload("Deployment", "pins-steady", steady) +
				aWorkload("Job", "pins", web) + aRelease("pins", ""),
			"chart/Chart.yaml": "{apiVersion: v2, name: pins, version: 1.0.0}",
			"chart/templates/all.yaml": aWorkload("Deployment", "pins-chart", web) +
				strings.Replace(aWorkload("Job", "pins-hook", web), "namespace: default", "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}", 1),
		}, "--via", upstream.Via()), pinned
	}
	allRun := func(image string) {
		t.Helper()
		w.runs(t, "deployment/pins", image)
		w.runs(t, "deployment/pins-chart", image)
		w.runs(t, "job/pins-hook", image)
		w.runs(t, "deployment/pins-steady", steady)
		w.runs(t, "job/pins", web)
	}
	first, firstBuild := publish("1.0.0")
	w.apply(t, 0, first)
	allRun(web)

	second, secondBuild := publish("2.0.0")
	written := len(w.registry.Writes())
	planned := w.says(t, 0, "plan", second, "--key", w.pub)
	mentions(t, planned, "pinned image: "+secondBuild, "~ Deployment/default/pins\n", "~ Deployment/default/pins-chart ")
	omits(t, planned, "~ Job/default/pins", "pins-steady", "--move-tags")
	mentions(t, w.apply(t, 0, second), secondBuild)
	allRun(secondBuild)
	w.says(t, 0, "status", "pins", "--wait")
	w.says(t, 0, "plan", second, "--key", w.pub, "--exit-code")
	if writes := w.registry.Writes()[written:]; len(writes) > 0 {
		t.Errorf("apply wrote to the registry: %v", writes)
	}

	mentions(t, w.says(t, 0, "promote", second, "--channel", "stable", "--key", w.pub, "--sign-key", w.key), "only from Flux 2.9", "pins-hook")

	// The registry forgets that the tag has meant two things, and the nodes don't.
	lab.Run(t, "crane", "delete", "--insecure", w.registry.Host+"/site/pins@"+w.registry.Digest(t, "site/pins:2.0.0"))
	w.says(t, 0, "rollback", "pins", "--key", w.pub)
	allRun(firstBuild)

	lab.Run(t, "crane", "delete", "--insecure", w.registry.Host+"/site/pins@"+w.registry.Digest(t, "site/pins:1.0.0"))
	mentions(t, w.says(t, 1, "rollback", "pins", "--key", w.pub), "pins 1.0.0", "`bundle import` its archive again")
}

func blueprintsShareATag(t *testing.T, shared *window) {
	w, upstream := shared.withOwnRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	const image = "registry.example.test/shared/cache:8"
	publish := func(name, manifests string) (ref, digest string) {
		digest = upstream.PushImage(t, image, lab.ImageOptions{Seed: name}).Digest
		body := "kustomize: [{name: " + name + ", path: ./app, wait: false}]\nimages: {include: [" + image + "]}"
		return w.publish(t, name, "1.0.0", body, map[string]string{"app/all.yaml": manifests}, "--via", upstream.Via()), digest
	}
	first, firstBuild := publish("packaging", aWorkload("Deployment", "packaging", image))
	w.apply(t, 0, first)
	second, secondBuild := publish("quality", aWorkload("Deployment", "quality", image))
	mentions(t, w.apply(t, 0, second, "--move-tags"), "leaves these tags", image+", of packaging")
	w.runs(t, "deployment/quality", image+"@"+secondBuild)
	w.runs(t, "deployment/packaging", image)
	assertEqual(t, "the tag", []string{w.registry.Digest(t, "site/"+image)}, []string{firstBuild})

	// No pin reaches an image that only an operator starts.
	third, thirdBuild := publish("operated", aConfigMap("operated", ""))
	mentions(t, w.says(t, 0, "plan", third, "--key", w.pub), "apply will refuse", "of packaging and quality")
	mentions(t, w.apply(t, 2, third), "no manifest names it", "Add --move-tags", "of packaging and quality")
	mentions(t, w.apply(t, 0, third, "--move-tags"), "Moved the tag", "of packaging and quality")
	assertEqual(t, "the tag", []string{w.registry.Digest(t, "site/"+image)}, []string{thirdBuild})
	mentions(t, w.says(t, 0, "mirror", first, "oci://"+w.registry.Host+"/site", "--key", w.pub, "--move-tags"), "leaves these tags", "of operated and quality")
	assertEqual(t, "the tag", []string{w.registry.Digest(t, "site/"+image)}, []string{thirdBuild})
}

func absentImagesAreRefused(t *testing.T, shared *window) {
	w, upstream := shared.withOwnRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	const repository = "registry.example.test/absent/web"
	built := upstream.PushImage(t, repository+":1.0", lab.ImageOptions{}).Digest
	ref := w.publish(t, "absent", "1.0.0", "kustomize: [{name: absent, path: ./app, wait: false}]\nimages: {}",
		map[string]string{"app/all.yaml": aWorkload("Deployment", "absent", repository+":1.0")}, "--via", upstream.Via())
	promote := []string{"promote", ref, "--channel", "stable", "--key", w.pub, "--sign-key", w.key}

	typo := aFile(t, "typo.yaml", aWorkload("Deployment", "absent", repository+":1.O"))
	for _, command := range [][]string{{"apply", ref, "--key", w.pub}, {"emit", ref, "--key", w.pub}, promote} {
		mentions(t, w.says(t, 2, append(command, "--patch", typo)...), repository+":1.O, from typo.yaml")
	}

	atSite := w.registry.Host + "/site/" + repository
	manifest := lab.Run(t, "crane", "manifest", "--insecure", "--platform", "linux/amd64", atSite+":1.0")
	layer := manifest[strings.LastIndex(manifest, "sha256:"):][:len(built)]
	lab.Run(t, "oras", "blob", "delete", "--plain-http", "--force", atSite+"@"+layer)
	mentions(t, w.apply(t, 2, ref), "has lost", repository+":1.0", "bundle import")
	lab.Run(t, "crane", "delete", "--insecure", atSite+"@"+built)
	mentions(t, w.apply(t, 2, ref, "--move-tags"), "has lost")
	mentions(t, w.says(t, 2, promote...), "has lost")
	mentions(t, w.says(t, 0, "plan", ref, "--key", w.pub), "apply will refuse", "has lost")
	w.lacks(t, "ConfigMap/flux-system/bundle-site-absent")
	assertEqual(t, "sources", w.labelled(t, "bundle/blueprint", "absent", "OCIRepository"), nil)
}

func thePullSecretIsEnough(t *testing.T, shared *window) {
	w := shared.withOwnRegistry(t, lab.RegistryOptions{Username: "site", Password: "pull-password"})
	importer := *w.user
	importer.env = slices.Concat(importer.env, w.registry.Env(t))
	ref := (&window{&importer, w.Cluster, w.registry}).publish(t, "alone", "1.0.0", "kustomize: [{name: alone, path: ./app}]",
		map[string]string{"app/all.yaml": aConfigMap("alone", "")})
	login := aFile(t, "pull.json", w.registry.DockerConfig())

	wrong := aFile(t, "pull.json", fmt.Sprintf(`{"auths": {%q: {"username": "site", "password": "wrong-password"}}}`, w.registry.Host))
	said := w.apply(t, 1, ref, "--pull-secret", wrong)
	mentions(t, said, "The login in --pull-secret")
	omits(t, said, "wrong-password")
	w.run(t, "emit", ref, "--key", w.pub, "--secret-ref", "pull", "--pull-secret", login)
	w.apply(t, 0, ref, "--pull-secret", login)

	// Later runs find the login in the cluster, and send it to no other registry.
	w.says(t, 0, "plan", ref, "--key", w.pub, "--exit-code")
	w.apply(t, 0, ref)
	other := lab.NewRegistry(t, lab.RegistryOptions{Username: "site", Password: "pull-password"})
	mentions(t, w.says(t, 1, "plan", "oci://"+other.Host+"/site/alone:1.0.0", "--key", w.pub), "access denied")
}

func settingsMoveToAChannel(t *testing.T, shared *window) {
	w, upstream := shared.withOwnRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	const image = "registry.example.test/line/plc:1"
	publish := func(version string) (ref, pinned string) {
		pinned = image + "@" + upstream.PushImage(t, image, lab.ImageOptions{Seed: version}).Digest
		return w.publish(t, "line", version, "kustomize: [{name: line, path: ./app, wait: false}]\nimages: {}", map[string]string{
			"app/all.yaml": aConfigMap("line", "fast") + aWorkload("Deployment", "line", image) + aWorkload("Job", "line", image),
		}, "--via", upstream.Via()), pinned
	}
	promote := func(ref, channel string, flags ...string) string {
		return w.says(t, 0, append([]string{"promote", ref, "--channel", channel, "--key", w.pub, "--sign-key", w.key}, flags...)...)
	}
	follow := []string{"emit", "oci://" + w.registry.Host + "/site/line", "--key", w.pub, "--follow"}
	first, _ := publish("1.0.0")
	promote(first, "older")
	w.apply(t, 0, first, "--namespace", "line", "--patch", aFile(t, "slow-down.yaml", aConfigMap("line", "slow")))

	// A channel that exists takes nothing from a cluster that was not named.
	omits(t, promote(first, "older"), "slow-down.yaml")
	mentions(t, w.says(t, 2, append(follow, "older")...), "slow-down.yaml", "--context")
	mentions(t, w.says(t, 2, append(follow, "older", "--drop-patch", "slow-down.yaml")...), "\n  --namespace")
	w.run(t, append(follow, "older", "--drop-patch", "slow-down.yaml", "--namespace", "flux-system")...)
	mentions(t, promote(first, "older", "--kubeconfig", w.Kubeconfig), "slow-down.yaml", "--namespace")
	w.run(t, append(follow, "older")...)

	// Nor does a new one, since the current cluster may be a staging one.
	mentions(t, w.says(t, 2, "promote", first, "--channel", "stable", "--key", w.pub, "--sign-key", w.key), "slow-down.yaml", "\n  --namespace", "--previous none")
	omits(t, promote(first, "fresh", "--previous", "none"), "slow-down.yaml")
	mentions(t, w.says(t, 2, append(follow, "fresh")...), "the site patch slow-down.yaml", "\n  --namespace")
	promote(first, "by-flags", "--namespace", "line", "--drop-patch", "slow-down.yaml")

	// The cluster has no part in a channel under another prefix.
	elsewhere := "oci://" + w.registry.Host + "/elsewhere"
	w.run(t, "mirror", first, elsewhere, "--key", w.pub)
	omits(t, promote(elsewhere+"/line:1.0.0", "stable"), "slow-down.yaml")
	w.run(t, "emit", elsewhere+"/line", "--key", w.pub, "--follow", "stable")

	mentions(t, promote(first, "stable", "--kubeconfig", w.Kubeconfig), "Taking these over", "slow-down.yaml", "--namespace")
	w.Kubectl(t, w.run(t, append(follow, "stable")...), "apply", "-f", "-")
	second, secondBuild := publish("2.0.0")
	mentions(t, promote(second, "stable"), secondBuild)
	w.says(t, 0, "notify", "line", "--wait", "--timeout", "2m")
	w.runs(t, "deployment/line", secondBuild)
	w.WaitReady(t, "Kustomization/line/line")
	w.runs(t, "job/line", image)
	w.holds(t, "ConfigMap/default/line", "slow", "data", "value")
	w.lacks(t, "Kustomization/flux-system/line")
	w.says(t, 0, "plan", second, "--key", w.pub, "--exit-code")
	omits(t, w.says(t, 0, "status", "line", "--wait"), "not in effect")

	promote(second, "stable", "--drop-patch", "slow-down.yaml")
	w.says(t, 0, "notify", "line", "--wait", "--timeout", "2m")
	mentions(t, w.says(t, 0, "status", "line", "--wait"), "not in effect", "slow-down.yaml")
	mentions(t, promote(second, "stable", "--kubeconfig", w.Kubeconfig), "the site patch slow-down.yaml")
}
