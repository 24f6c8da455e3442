package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

func fleetMap(namespace, name, value string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}\ndata: {value: %q}\n", name, namespace, value)
}

// fleetRelease has a tenant, and top-level Kustomizations for the folders of its cluster.
func fleetRelease(t *testing.T, u *user, site *lab.Registry, version, entries string) string {
	t.Helper()
	leaf := "leaf-" + version[:1]
	dir := lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": `apiVersion: bundle/v1
kind: Blueprint
metadata: {name: fleet, version: ` + version + `}
multiTenant: true
kustomize: [{name: base, path: ./base, substitute: {region: none}}, ` + entries + `]
clusters:
  - name: north
    substitute: {region: north}
    kustomize: [{name: trespass, dependsOn: [team], path: ./trespass}]
  - name: south
    substitute: {region: south}
tenants:
  - name: dev
    namespaces: [dev, dev-test]
    kustomize: [{name: team, path: ./team, dependsOn: [base]}, {name: trespass, path: ./quiet}]
`,
		"base/all.yaml":     fleetMap("default", "region", "${region} "+version),
		"web/all.yaml":      fleetMap("default", "web", version) + aChild(leaf, "serviceAccountName: kustomize-controller"),
		leaf + "/all.yaml":  fleetMap("default", "leaf", version),
		"extra/all.yaml":    fleetMap("default", "extra", version),
		"team/all.yaml":     fleetMap("dev", "own", version) + fleetMap("dev-test", "own", version),
		"quiet/all.yaml":    fleetMap("dev", "quiet", version),
		"trespass/all.yaml": fleetMap("default", "trespass", version),
		"broken/all.yaml":   "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: never, namespace: default, annotations: {" + cluster.UnreadyAnnotation + ": x}}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n",
	})
	ref, said := u.exits(t, 0, "push", dir, "oci://"+site.Host+"/site", "--key", u.key)
	mentions(t, said, "Flux will refuse", "trespass → ConfigMap/default/trespass (trespass/all.yaml:")
	return strings.TrimSpace(ref)
}

func awaitValue(t *testing.T, c *cluster.Cluster, address, want string) {
	t.Helper()
	c.Eventually(t, func() error {
		if got := cluster.Field(c.Get(t, "ConfigMap/"+address), "data", "value"); got != want {
			return fmt.Errorf("%s has %q, want %q", address, got, want)
		}
		return nil
	})
}

func TestAFleetUnderLockdown(t *testing.T) {
	parallel(t)
	site := lab.NewRegistry(t, lab.RegistryOptions{TLS: true, Username: "site", Password: "a-password"})
	c := cluster.Start(t, cluster.Options{Lockdown: true, Kubelet: true})
	u, operator := newUser(t), newUser(t)
	u.env = append(u.env, site.Env(t)...)
	offline := *u
	u.env = append(c.Env(), u.env...)
	login := filepath.Join(lab.WriteFiles(t, map[string]string{"pull.json": site.DockerConfig()}), "pull.json")
	const web = "{name: web, path: ./web}"
	first := fleetRelease(t, u, site, "1.0.0", web+", {name: extra, path: ./extra}")
	promote := func(t *testing.T, code int, ref string, flags ...string) (stdout, stderr string) {
		t.Helper()
		return offline.exits(t, code, append([]string{"promote", ref, "--channel", "stable", "--cluster", "south", "--key", u.pub, "--sign-key", operator.key}, flags...)...)
	}

	t.Run("a tenant stays in its namespaces", func(t *testing.T) {
		u.install(t, c, first, "--cluster", "north", "--ca", site.CAFile, "--secret-ref", "pull", "--pull-secret", login)
		awaitValue(t, c, "default/region", "north 1.0.0")
		awaitValue(t, c, "dev/own", "1.0.0")
		awaitValue(t, c, "dev-test/own", "1.0.0")
		c.Eventually(t, func() error {
			if message := c.WaitCondition(t, "Kustomization/dev/trespass", "Ready", metav1.ConditionFalse).Message; !strings.Contains(message, `"system:serviceaccount:dev:dev" cannot`) {
				return fmt.Errorf("Flux says %q", message)
			}
			return nil
		})
		if c.Get(t, "ConfigMap/default/trespass") != nil || cluster.Field(c.Get(t, "Namespace/dev-test"), "metadata", "labels", "toolkit.fluxcd.io/tenant") != "dev" {
			t.Error("the tenant wrote to another namespace, or its own lacks its label")
		}
		plan, _ := u.exits(t, 1, "plan", first, "trespass", "--key", u.pub, "--cluster", "north", "--ca", site.CAFile, "--secret-ref", "pull")
		mentions(t, plan, "system:serviceaccount:dev:dev")
	})
	awaitValue(t, c, "default/leaf", "1.0.0")
	same := (&window{Cluster: c}).pin(t, "ConfigMap/default/web", "ConfigMap/default/leaf")

	t.Run("a follower takes over, with another cluster's values", func(t *testing.T) {
		_, said := promote(t, 0, first, "--ca", site.CAFile, "--secret-ref", "pull")
		mentions(t, said, "the pull secret pull in dev, flux-system")
		prefix := "oci://" + site.Host + "/site/fleet"
		_, said = u.exits(t, 3, "emit", prefix, "--follow", "stable", "--cluster", "south", "--key", u.pub)
		mentions(t, said, "--sign-key")
		c.Kubectl(t, u.run(t, "emit", prefix, "--follow", "stable", "--cluster", "south", "--key", operator.pub, "--pull-secret", login, "--json"), "apply", "-f", "-")
		mentions(t, u.run(t, "status", "fleet", "--wait", "--timeout", "2m"), "follows the channel stable:south", "Kustomization/flux-system/fleet-channel")
		awaitValue(t, c, "default/region", "south 1.0.0")
		_, said = u.exits(t, 2, "apply", first, "--key", u.pub)
		mentions(t, said, "bundle promote")
		u.run(t, "plan", first, "--key", u.pub, "--exit-code")
	})

	t.Run("the follower is Ready while an app is not", func(t *testing.T) {
		promote(t, 0, fleetRelease(t, u, site, "1.1.0", web+", {name: extra, path: ./extra}, {name: broken, path: ./broken}"))
		u.run(t, "notify", "fleet")
		awaitValue(t, c, "default/region", "south 1.1.0")
		c.WaitReady(t, "Kustomization/flux-system/fleet-channel")
		c.Eventually(t, func() error { _, err := c.TryKubectl(t, "", "get", "pvc", "never", "-n", "default"); return err })
		c.Kubectl(t, "", "annotate", "pvc", "never", "-n", "default", cluster.UnreadyAnnotation+"-")
	})

	t.Run("an upgrade renames one Kustomization and drops others", func(t *testing.T) {
		u.run(t, "status", "fleet", "--wait", "--timeout", "2m")
		next := fleetRelease(t, u, site, "2.0.0", "{name: front, path: ./web}")
		plan, _ := u.exits(t, 4, "plan", next, "--key", u.pub, "--exit-code")
		mentions(t, plan, "south 2.0.0", "ConfigMap/default/extra", "Kustomization/flux-system/web is suspended")
		ref, said := promote(t, 0, next)
		mentions(t, said, "Kustomization/flux-system/web stays in the channel", "Kustomization/flux-system/extra is dropped, so Flux deletes it")
		_, good, _ := strings.Cut(strings.TrimSpace(ref), "@")
		u.run(t, "notify", "fleet", "--wait", "--timeout", "2m")
		mentions(t, u.run(t, "status", "fleet", "--wait", "--timeout", "2m"), "fleet 2.0.0")
		awaitValue(t, c, "default/web", "2.0.0")
		awaitValue(t, c, "dev/own", "2.0.0")
		c.Reconcile(t, "Kustomization/flux-system/leaf-1")
		if got := cluster.Field(c.Get(t, "ConfigMap/default/leaf"), "data", "value"); got != "2.0.0" {
			t.Fatalf("the renamed Kustomization's old child has put its object back to %s", got)
		}
		c.WaitGone(t, "ConfigMap/default/extra", "Kustomization/flux-system/extra")
		u.run(t, "plan", next, "--key", u.pub, "--exit-code")
		if sources := c.List(t, "OCIRepository"); len(sources) != 5 {
			t.Errorf("there are %d sources, want the channel, and this release's and the previous one's in two namespaces", len(sources))
		}

		_, said = promote(t, 2, first)
		mentions(t, said, "--allow-downgrade")
		site.PushFluxArtifact(t, "site/fleet/channels/stable:south", map[string]string{"fleet/stable/south/release.yaml": fleetMap("default", "region", "forged")})
		u.run(t, "notify", "fleet", "--wait", "--timeout", "2m")
		c.WaitCondition(t, "OCIRepository/flux-system/fleet-channel", "SourceVerified", metav1.ConditionFalse)
		status, _ := u.exits(t, 1, "status", "fleet")
		mentions(t, status, "fleet 2.0.0", "failed to verify")
		mentions(t, cluster.Field(c.Get(t, "Kustomization/flux-system/fleet-channel"), "status", "lastAppliedRevision"), good)
		awaitValue(t, c, "default/region", "south 2.0.0")

		_, said = promote(t, 3, next)
		mentions(t, said, "--previous DIGEST")
		promote(t, 0, next, "--previous", good, "--retire")
		u.run(t, "notify", "fleet", "--wait", "--timeout", "2m")
		c.WaitGone(t, "Kustomization/flux-system/web", "Kustomization/flux-system/leaf-1")
		same()
	})

	t.Run("destroy stops the follower", func(t *testing.T) {
		mentions(t, u.run(t, "destroy", "fleet", "front", "--dry-run"), "flux resume")
		u.run(t, "destroy", "fleet", "front", "--yes")
		if cluster.Field(c.Get(t, "Kustomization/flux-system/fleet-channel"), "spec", "suspend") != "true" || c.Get(t, "ConfigMap/default/web") != nil {
			t.Error("the follower runs on, or the object is still there")
		}
		u.run(t, "destroy", "fleet", "--yes")
		if left := c.Kubectl(t, "", "get", "kustomizations,ocirepositories,secrets,configmaps,rolebindings", "-A", "-o", "name"); strings.Contains(left, "fluxcd.io/") ||
			strings.Contains(left, "fleet") || strings.Contains(left, "/own") || strings.Contains(left, "dev-reconciler") {
			t.Errorf("destroy left:\n%s", left)
		}
	})
	if hosts := c.Dialled(); len(hosts) > 0 {
		t.Errorf("the cluster dialled %v", hosts)
	}
}

func TestPromoteNeedsNoCluster(t *testing.T) {
	parallel(t)
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	u, operator := newUser(t), newUser(t)
	prefix := "oci://" + site.Host + "/site"
	push := func(version, pushedAs string) string {
		upstream.PushImage(t, "registry.example.test/app:1", lab.ImageOptions{Seed: pushedAs})
		return strings.TrimSpace(u.run(t, "push", lab.WriteFiles(t, map[string]string{
			"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: " + version + "}\nkustomize: [{name: apps, path: ./apps}]\nimages: {include: ['registry.example.test/app:1']}\n",
			"apps/all.yaml":  fleetMap("default", "web", version),
		}), prefix, "--key", u.key, "--flat", "--via", "registry.example.test="+upstream.Host+"/registry.example.test"))
	}
	promote := func(code int, ref, channel string, flags ...string) (stdout, stderr string) {
		t.Helper()
		return u.exits(t, code, append([]string{"promote", ref, "--channel", channel, "--key", u.pub, "--sign-key", operator.key}, flags...)...)
	}
	first, second := push("1.0.0", "one"), push("2.0.0", "two")
	const tag = "site/shop__channels__stable:default"

	before := len(site.Writes())
	promote(2, first, "Not/a-name")
	operator.exits(t, 3, "promote", first, "--channel", "stable", "--key", operator.pub, "--sign-key", operator.key)
	_, said := promote(2, second, "stable")
	mentions(t, said, "--move-tags")
	if writes := site.Writes()[before:]; len(writes) > 0 {
		t.Fatalf("a refusal wrote %v", writes)
	}
	promote(0, first, "stable", "--namespace", "ops", "--secret-ref", "pull")
	writes := site.Writes()
	mentions(t, fmt.Sprint(writes[len(writes)-1]), "/manifests/default")
	if promote(0, first, "stable"); len(site.Writes()) != len(writes) {
		t.Errorf("the same promotion wrote %v", site.Writes()[len(writes):])
	}
	promote(0, second, "stable", "--move-tags")
	for _, format := range []string{"true", "false"} {
		lab.Run(t, "cosign", "verify", "--key", operator.pub, "--insecure-ignore-tlog", "--allow-http-registry", "--new-bundle-format="+format, site.Host+"/"+tag)
	}
	dir := t.TempDir()
	lab.Run(t, "flux", "pull", "artifact", "oci://"+site.Host+"/"+tag, "--insecure-registry", "-o", dir)
	files := lab.ReadFiles(t, dir)
	mentions(t, files["shop/stable/default/release.yaml"], "bundle/version: 2.0.0", "namespace: ops", "name: pull")
	mentions(t, files["shop/stable/default/previous.yaml"], "kind: OCIRepository", first[strings.Index(first, "@")+1:])
	u.run(t, "prune", prefix+"/shop", "--keep", "1", "--yes")
	u.run(t, "verify", first, "--key", u.pub)

	key, err := os.ReadFile(operator.pub)
	if err != nil {
		t.Fatal(err)
	}
	follower := u.run(t, "emit", prefix+"/shop", "--follow", "stable", "--key", operator.pub)
	mentions(t, follower, "url: oci://"+site.Host+"/site/shop__channels__stable", "tag: default", "namespace: ops", "deletionPolicy: Orphan", "prune: true", base64.StdEncoding.EncodeToString(key))
	if strings.Contains(follower, "wait:") || strings.Contains(follower, "serviceAccountName") {
		t.Errorf("the follower waits, or impersonates with no need:\n%s", follower)
	}

	// A promotion's signature holds wherever it is copied to, and its folder does not.
	lab.Run(t, "crane", "tag", "--insecure", site.Host+"/"+tag, "other")
	_, said = promote(3, second, "stable", "--cluster", "other")
	mentions(t, said, "was not promoted to shop/stable/other")

	successor := newUser(t)
	rollback := []string{"promote", first, "--channel", "stable", "--key", u.pub, "--sign-key", successor.key, "--allow-downgrade", "--move-tags"}
	u.exits(t, 3, rollback...)
	_, said = u.exits(t, 0, append(rollback, "--trust", operator.pub)...)
	mentions(t, said, "in place of 2.0.0", "Moved the tag")
}

func TestWhatAPromotionSaysOfNamespaces(t *testing.T) {
	parallel(t)
	w := &window{user: newUser(t), registry: lab.NewRegistry(t, lab.RegistryOptions{})}
	promote := func(version, entry string) {
		ref := w.publish(t, "shop", version, "kustomize: ["+entry+"]\ntenants: [{name: dev, namespaces: [dev]}]",
			map[string]string{"apps/all.yaml": aConfigMap("web", version) + namespaceDoc("dev")})
		w.run(t, "promote", ref, "--channel", "stable", "--key", w.pub, "--sign-key", w.key)
	}
	promote("1.0.0", "{name: old, namespace: former, path: ./apps}")
	promote("2.0.0", "{name: new, path: ./apps}")
	promote("3.0.0", "{name: new, path: ./apps}")
	dir := t.TempDir()
	lab.Run(t, "flux", "pull", "artifact", "oci://"+w.registry.Host+"/site/shop/channels/stable:default", "--insecure-registry", "-o", dir)
	files := lab.ReadFiles(t, dir)
	mentions(t, files["shop/stable/default/release.yaml"], "ssa: IfNotPresent\n  labels:\n    toolkit.fluxcd.io/tenant: dev\n")
	// A cluster that joins only now must be able to apply what is still held.
	mentions(t, files["shop/stable/default/held.yaml"], "namespace: former")
	mentions(t, files["shop/stable/default/previous.yaml"], "kind: Namespace", "name: former")
}
