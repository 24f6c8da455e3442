package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const bootstrapBlueprint = `apiVersion: bundle/v1
kind: Blueprint
metadata: {name: plant, version: 1.0.0}
kustomize: [{name: flux, path: ./flux}, {name: apps, path: ./apps, dependsOn: [flux]}]
`

// bootstrap runs `apply --bootstrap`, and meanwhile, once an object has appeared,
// does what nodes or an operator would.
func (u *user) bootstrap(t *testing.T, c *cluster.Cluster, ref, awaited string, meanwhile func(), flags ...string) {
	t.Helper()
	leaseHome := "kube-system"
	if c.Get(t, "Namespace/flux-system") != nil {
		leaseHome = "flux-system"
	}
	cmd := lab.Command(t, lab.Binary(t), append([]string{"apply", ref, "--key", u.pub, "--bootstrap", "--timeout", "3m"}, flags...)...)
	var said strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, u.env...), &said, &said
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait(); t.Log(&said) })
	c.Eventually(t, func() error {
		_, err := c.TryKubectl(t, "", "get", "-n", "flux-system", awaited)
		return err
	})
	if c.Get(t, "ConfigMap/default/beside") != nil {
		t.Error("more than Flux was applied directly")
	}
	// Even if the run began before there was a flux-system, a second one must find its Lease.
	_, second := u.exits(t, 1, "apply", ref, "--key", u.pub, "--bootstrap", "--timeout", "1s")
	mentions(t, second, "Lease/"+leaseHome+"/bundle-plant is still held")
	meanwhile()
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	mentions(t, said.String(), "plant 1.0.0 is ready")
	awaitValue(t, c, "default/app", "running")
	if c.Get(t, "Lease/kube-system/bundle-plant") != nil || c.Get(t, "Lease/flux-system/bundle-plant") != nil {
		t.Error("a Lease is left")
	}
}

func TestBootstrapFromInstallManifests(t *testing.T) {
	parallel(t)
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	manifests, _ := upstream.PublishFlux(t, "--components=source-controller,kustomize-controller")
	u := newUser(t)
	files := map[string]string{"blueprint.yaml": bootstrapBlueprint, "flux/beside.yaml": fleetMap("default", "beside", "x"), "apps/all.yaml": fleetMap("default", "app", "running")}
	without := strings.TrimSpace(u.run(t, "push", lab.WriteFiles(t, files), "oci://"+site.Host+"/other", "--key", u.key))
	files["flux/install.yaml"] = manifests
	archive, _ := u.pack(t, lab.WriteFiles(t, files), "--via", upstream.Via())
	upstream.Stop()
	ref := u.deliver(t, archive, site)

	c := cluster.Start(t, cluster.Options{NoFlux: true, Kubelet: true})
	u.env = append(u.env, c.Env()...)
	_, said := u.exits(t, 1, "apply", ref, "--key", u.pub)
	mentions(t, said, "add --bootstrap")
	_, said = u.exits(t, 1, "apply", without, "--key", u.pub, "--bootstrap")
	mentions(t, said, "this has neither")
	if c.Get(t, "Namespace/flux-system") != nil || len(c.List(t, "CustomResourceDefinition")) > 0 {
		t.Fatal("the cluster is not bare")
	}

	const controller = "Deployment/flux-system/kustomize-controller"
	var uid string
	u.bootstrap(t, c, ref, "deployment/kustomize-controller", func() {
		for _, address := range []string{
			"CustomResourceDefinition/kustomizations.kustomize.toolkit.fluxcd.io", "CustomResourceDefinition/ocirepositories.source.toolkit.fluxcd.io",
			"ClusterRoleBinding/cluster-reconciler-flux-system", controller,
		} {
			if o := c.Get(t, address); o == nil || o.GetManagedFields()[0].Manager != "kustomize-controller" {
				t.Fatalf("%s was not applied under Flux's name", address)
			}
		}
		uid = string(c.Get(t, controller).GetUID())
		c.StartFlux(t)
	})
	managed := c.Get(t, controller)
	if string(managed.GetUID()) != uid || managed.GetLabels()["kustomize.toolkit.fluxcd.io/name"] != "flux" {
		t.Errorf("Flux has not taken over its own Deployment: %v", managed.GetLabels())
	}
	u.run(t, "apply", ref, "--key", u.pub, "--bootstrap")
	if again := c.Get(t, controller); again.GetResourceVersion() != managed.GetResourceVersion() {
		t.Error("a second bootstrap wrote to what Flux manages")
	}
	assertSealed(t, c)
}

const operatorTemplates = `apiVersion: v1
kind: ServiceAccount
metadata: {name: flux-operator}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: flux-operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec: {serviceAccountName: flux-operator, containers: [{name: manager, image: "registry.example.test/flux/operator:1"}]}
`

const operatorObjects = `apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: flux-operator, namespace: flux-system}
spec: {interval: 1h, url: "oci://registry.example.test/charts/flux-operator", ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: flux-operator, namespace: flux-system}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: flux-operator}}
`

// aFluxInstance installs the two controllers that the lab runs. artifact may be empty.
func aFluxInstance(artifact string) string {
	return "---\napiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance\nmetadata: {name: flux, namespace: flux-system}\n" +
		"spec: {wait: false, components: [source-controller, kustomize-controller], distribution: {version: 2.x, registry: ghcr.io/fluxcd, " + artifact + "}}\n"
}

// realFlux has the operator's own manifests of some versions of Flux, below a folder.
func realFlux(t *testing.T, folder string, versions ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, version := range versions {
		for _, part := range []string{"flux/" + version, "flux-images/" + version} {
			for name, content := range lab.ReadFiles(t, filepath.Join(cluster.OperatorData(t), part)) {
				files[folder+part+"/"+name] = content
			}
		}
	}
	return files
}

const fromTheArtifact = "artifact: 'oci://registry.example.test/flux/manifests'"

func TestBootstrapUnderTheSitesOperatorWithAPrivateCA(t *testing.T) {
	parallel(t)
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{TLS: true})
	upstream.PushFluxArtifact(t, "registry.example.test/flux/manifests:latest", realFlux(t, "", instanceFlux))
	u := newUser(t)
	files := map[string]string{
		"blueprint.yaml": bootstrapBlueprint + "images: {ignore: ['*']}\n",
		"flux/all.yaml":  aFluxInstance(fromTheArtifact) + fleetMap("default", "beside", "x"), "apps/all.yaml": fleetMap("default", "app", "running"),
	}
	archive, _ := u.pack(t, lab.WriteFiles(t, files), "--via", upstream.Via())
	ref := u.deliver(t, archive, site)

	c := cluster.Start(t, cluster.Options{NoFlux: true, Kubelet: true})
	u.env = append(u.env, c.Env()...)
	_, said := u.exits(t, 1, "apply", ref, "--key", u.pub, "--bootstrap")
	mentions(t, said, "neither it nor the cluster has the Flux Operator")
	c.StartOperator(t)
	u.bootstrap(t, c, ref, "deployment/kustomize-controller", func() { c.StartFlux(t) }, "--ca", site.CAFile)
	c.WaitReady(t, theInstance)
	assertSealed(t, c)

	// For an instance with no artifact, the images that are read from the operator's image are those that it runs.
	upstream.PushFiles(t, "registry.example.test/flux-operator:1", nil, realFlux(t, "data/", "v2.8.8", instanceFlux))
	files["blueprint.yaml"] = bootstrapBlueprint + "images: {include: ['registry.example.test/flux-operator:1']}\n"
	files["flux/all.yaml"] = aFluxInstance("")
	running := strings.Fields(c.Kubectl(t, "", "get", "deployments", "-n", "flux-system", "-o", "jsonpath={..containers[*].image}"))
	assertEqual(t, "the images", strings.Fields(u.run(t, "images", lab.WriteFiles(t, files), "--via", upstream.Via())), append(running, "registry.example.test/flux-operator:1"))
}

func TestBootstrapThroughTheOperatorsChart(t *testing.T) {
	parallel(t)
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{TLS: true})
	// The operator's image has an older Flux than the artifact, so the operator must pull that from the site.
	upstream.PushFiles(t, "registry.example.test/flux/operator:1", nil, realFlux(t, "data/", "v2.9.4"))
	upstream.PushFluxArtifact(t, "registry.example.test/flux/manifests:latest", realFlux(t, "", instanceFlux))
	chart := map[string]string{"Chart.yaml": "apiVersion: v2\nname: flux-operator\nversion: 1.0.0\n", "templates/all.yaml": operatorTemplates}
	for name, crd := range lab.ReadFiles(t, cluster.OperatorCRDs(t)) {
		chart["crds/"+name] = crd
	}
	upstream.PushChart(t, "registry.example.test/charts", lab.NewChart(t, chart))
	u := newUser(t)
	archive, _ := u.pack(t, lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": bootstrapBlueprint + "images: {ignore: ['ghcr.io/fluxcd/*']}\n",
		"flux/all.yaml":  operatorObjects + aFluxInstance(fromTheArtifact) + fleetMap("default", "beside", "x"), "apps/all.yaml": fleetMap("default", "app", "running"),
	}), "--via", upstream.Via())
	upstream.Stop()
	ref := u.deliver(t, archive, site)

	c := cluster.Start(t, cluster.Options{NoFlux: true, Kubelet: true})
	u.env = append(u.env, c.Env()...)
	const operator = "Deployment/flux-system/flux-operator"
	var uid string
	u.bootstrap(t, c, ref, "fluxinstances.fluxcd.controlplane.io/flux", func() {
		if c.Get(t, operator) == nil {
			t.Fatal("the instance came before its operator")
		}
		uid = string(c.Get(t, operator).GetUID())
		// The kubelet would put this annotation into a file among the container's certificates.
		ca := cluster.Field(c.Get(t, operator), "spec", "template", "metadata", "annotations", "bundle/site-ca")
		c.StartOperator(t, "SSL_CERT_DIR="+lab.WriteFiles(t, map[string]string{"bundle-site-ca.pem": ca}))
		c.WaitReady(t, theInstance)
		c.StartFlux(t)
	}, "--ca", site.CAFile)
	if managed := c.Get(t, operator); string(managed.GetUID()) != uid || managed.GetLabels()["helm.toolkit.fluxcd.io/name"] != "flux-operator" {
		t.Errorf("Helm has not taken over the operator: %v", managed.GetLabels())
	}

	w := &window{u, c, site}
	flux := w.pin(t, operator, "FluxInstance/flux-system/flux", "HelmRelease/flux-system/flux-operator")
	// The operator needs the login even where no source stands.
	w.apply(t, 0, ref, "--namespace", "ops", "--pull-secret", aFile(t, "pull.json", `{"auths": {"`+site.Host+`": {"auth": "dXNlcjpwYXNz"}}}`))
	w.holds(t, "FluxInstance/flux-system/flux", "plant-pull", "spec", "distribution", "artifactPullSecret")
	w.pin(t, "Secret/flux-system/plant-pull")

	mentions(t, w.says(t, 0, "destroy", "plant", "--yes"), "a part of Flux")
	flux()
	w.lacks(t, "ConfigMap/default/app", "ConfigMap/default/beside")
}
