package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/cluster/destroy"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/cluster/status"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/internal/object"
)

// TestResourceSets runs the real Flux Operator beside a Flux that is locked down.
func TestResourceSets(t *testing.T) {
	parallel(t)
	c := cluster.Start(t, cluster.Options{Kubelet: true, Lockdown: true, Operator: true})
	w := &window{newUser(t), c, lab.NewRegistry(t, lab.RegistryOptions{})}
	w.env = append(w.env, "KUBECONFIG="+w.Kubeconfig)
	s := &instanceSite{w, lab.NewRegistry(t, lab.RegistryOptions{})}
	t.Run("a set that makes nothing", func(t *testing.T) { parallel(t); aSetThatMakesNothing(t, w) })
	t.Run("the life of a fleet", func(t *testing.T) { parallel(t); s.theLifeOfAFleet(t) })
}

func aSet(name, spec string) string {
	return "---\napiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: " + name + ", namespace: flux-system}\nspec:" + spec + "\n"
}

func aSetThatMakesNothing(t *testing.T, w *window) {
	const set = "ResourceSet/flux-system/copier"
	publish := func(version, name, value string) string {
		return w.publish(t, "copies", version, "kustomize: [{name: copies, path: ./sets, wait: false}]", map[string]string{
			"sets/all.yaml": fleetMap("default", "original", value) + aSet(name, `
  resources:
    - {apiVersion: v1, kind: Secret, metadata: {name: copy, namespace: default, annotations: {fluxcd.controlplane.io/copyFrom: default/login}}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: copy, namespace: default, annotations: {fluxcd.controlplane.io/copyFrom: default/original}}}`),
		})
	}
	w.Kubectl(t, "", "create", "clusterrolebinding", "default-account", "--clusterrole=cluster-admin", "--serviceaccount=flux-system:default")
	first := publish("1.0.0", "copier", "1")
	mentions(t, w.says(t, 1, "plan", first, "--key", w.pub), set+" reads Secret/default/login, which neither the cluster nor the release has")
	mentions(t, w.failsWith(t, "failed to copy data from Secret/default/login", "apply", first, "--key", w.pub), set)
	var found status.Status
	w.decode(t, 1, &found, "status", "copies")
	if !slices.ContainsFunc(found.Objects, func(o status.ObjectStatus) bool { return o.Address == set && !o.Ready }) {
		t.Errorf("status lists %+v", found.Objects)
	}

	w.Kubectl(t, "", "create", "secret", "generic", "login", "--from-literal=password=hunter2")
	w.apply(t, 0, first)
	same := w.pin(t, "Secret/default/copy", "ConfigMap/default/copy")
	mentions(t, w.says(t, 0, "notify", "copies", "copies", "--wait"), set)

	if said := w.says(t, 0, "plan", first, "--key", w.pub); !strings.Contains(said, "No changes") || strings.Contains(said, "not comparable") {
		t.Errorf("the copies are up to date, and the plan says:\n%s", said)
	}
	w.Kubectl(t, "", "patch", "secret", "login", "-p", `{"stringData": {"password": "hunter3"}}`)
	if said := w.says(t, 0, "plan", first, "--key", w.pub); !strings.Contains(said, "~ Secret/default/copy") || strings.Contains(said, "hunter") {
		t.Errorf("a copy is out of date, and the plan says:\n%s", said)
	}

	// The set is the same, and the operator does not watch the original.
	w.apply(t, 0, publish("1.1.0", "copier", "2"))
	w.holds(t, "ConfigMap/default/copy", "2", "data", "value")

	w.apply(t, 0, publish("1.2.0", "renamed", "2"))
	w.lacks(t, set)
	same()
}

const (
	operatorsChart = "HelmRelease/flux-system/flux-operator"
	fleetBlueprint = "multiTenant: true\nself: [OCIRepository/flux-system/fleet]\nkustomize: [{name: fleet, path: ./cluster, wait: false}]"
)

// fleet is a repository in which the operator installs itself and Flux, and a set gives each tenant
// a Namespace, an account, and a Kustomization that reads the tenant's own artifact.
func (s *instanceSite) fleet(flux, tag string, tenants ...string) map[string]string {
	source := func(name, namespace, path, tag string) string {
		return fmt.Sprintf(`
    - apiVersion: source.toolkit.fluxcd.io/v1
      kind: OCIRepository
      metadata: {name: %s, namespace: %s}
      spec: {interval: 1h, insecure: true, url: "oci://%s/%s", ref: {tag: "%s"}}`, name, namespace, s.upstream.Host, path, tag)
	}
	const tenant = "<< inputs.tenant >>"
	var inputs []string
	for _, name := range tenants {
		inputs = append(inputs, "{tenant: "+name+"}")
	}
	instance := strings.Replace(s.instance("fleet"), "version: 2.x", "version: "+flux, 1)
	instance = strings.Replace(instance, "patches: [", `patches: [{target: {kind: Kustomization}, patch: '[{"op": "add", "path": "/spec/serviceAccountName", "value": "kustomize-controller"}]'}, `, 1)
	return map[string]string{
		"cluster/instance.yaml": instance,
		"cluster/operator.yaml": aSet("flux-operator", "\n  resources:"+source("flux-operator", "flux-system", "charts/flux-operator", "1.0.0")+`
    - apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata: {name: flux-operator, namespace: flux-system}
      spec: {interval: 1h, serviceAccountName: kustomize-controller, chartRef: {kind: OCIRepository, name: flux-operator}}`),
		"cluster/tenants.yaml": aSet("tenants", `
  dependsOn: [{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, name: flux-operator, namespace: flux-system, ready: true}]
  inputs: [`+strings.Join(inputs, ", ")+`]
  resources:
    - {apiVersion: v1, kind: Namespace, metadata: {name: `+tenant+`}}
    - {apiVersion: v1, kind: ServiceAccount, metadata: {name: flux, namespace: `+tenant+`}}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: flux, namespace: `+tenant+`}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
      subjects: [{kind: ServiceAccount, name: flux, namespace: `+tenant+`}]`+source("apps", tenant, "apps", tag)+`
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata: {name: apps, namespace: `+tenant+`}
      spec: {interval: 1h, prune: true, serviceAccountName: flux, targetNamespace: `+tenant+`, sourceRef: {kind: OCIRepository, name: apps}}`),
	}
}

func (s *instanceSite) publishFleetsUpstream(t *testing.T) {
	manifests := map[string]string{}
	for _, version := range []string{"v2.8.8", instanceFlux} {
		manifests["flux/"+version+"/rbac.yaml"] = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: unused}}"
		for _, name := range []string{"source-controller", "kustomize-controller"} {
			manifests["flux/"+version+"/"+name+".yaml"] = aController(name)
		}
	}
	s.upstream.PushFluxArtifact(t, "flux/manifests:latest", manifests)
	s.upstream.PushChart(t, "charts", lab.NewChart(t, map[string]string{
		"Chart.yaml": "apiVersion: v2\nname: flux-operator\nversion: 1.0.0\n", "templates/all.yaml": strings.SplitN(aController("flux-operator"), "---\n", 2)[1],
	}))
	for _, tag := range []string{"v1", "v2"} {
		s.upstream.PushFluxArtifact(t, "apps:"+tag, map[string]string{"web.yaml": fleetMap("default", "web", tag)})
	}
}

// census lists the fleet's objects, and all others of their kinds outside the namespace "default".
func (s *instanceSite) census(t *testing.T) (addresses []string) {
	for _, kind := range []string{
		"Namespace", "ServiceAccount", "RoleBinding", "ConfigMap", "Secret", "Deployment", "OCIRepository", "Kustomization", "HelmRelease", "ResourceSet", "FluxInstance",
	} {
		for _, o := range s.List(t, kind) {
			address := strings.Replace(kind+"/"+o.GetNamespace()+"/"+o.GetName(), "//", "/", 1)
			isOtherTests := o.GetNamespace() == "default" || strings.Contains(address, "copie") || strings.HasSuffix(address, "/renamed")
			if !isOtherTests && o.GetDeletionTimestamp() == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// deletesExactly runs a command, and compares the objects that go with the deletions of a plan.
func (s *instanceSite) deletesExactly(t *testing.T, planned plan.Plan, run func()) {
	t.Helper()
	listed := map[string]bool{}
	changes := planned.Direct
	for _, k := range planned.Kustomizations {
		changes = append(changes, k.Changes...)
	}
	for _, change := range changes {
		if change.Action == plan.Delete {
			listed[change.Address] = true
		}
	}
	before := s.census(t)
	run()
	after := s.census(t)
	gone := slices.DeleteFunc(before, func(address string) bool { return slices.Contains(after, address) })
	slices.Sort(gone)
	assertEqual(t, "what is gone", gone, slices.Sorted(maps.Keys(listed)))
}

func (s *instanceSite) theLifeOfAFleet(t *testing.T) {
	s.publishFleetsUpstream(t)
	synced := s.fleet("2.8.x", "v1", "red", "blue", "green")
	s.upstream.PushFluxArtifact(t, "fleet:latest", synced)
	s.Kubectl(t, synced["cluster/instance.yaml"], "apply", "-f", "-")
	s.Eventually(t, func() error {
		_, err := s.TryKubectl(t, "", "get", "kustomization", "apps", "-n", "green")
		return err
	})
	s.WaitReady(t, "ResourceSet/flux-system/tenants", operatorsChart, "Kustomization/red/apps", "Kustomization/blue/apps", "Kustomization/green/apps")
	flux := s.pin(t, theInstance, operatorsChart, "Deployment/flux-system/flux-operator", "Deployment/flux-system/source-controller")
	red := s.pin(t, "ResourceSet/flux-system/tenants", "Namespace/red", "Kustomization/red/apps", "ConfigMap/red/web")

	t.Log("It is adopted.")
	s.apply(t, 0, s.publish(t, "fleet", "1.0.0", fleetBlueprint, synced), "--adopt")
	red()
	mentions(t, s.says(t, 0, "status", "fleet"), theInstance, "ResourceSet/flux-system/tenants", "Kustomization/red/apps")

	t.Log("An upgrade drops two tenants, of which one has left something behind.")
	s.Kubectl(t, "", "create", "configmap", "by-hand", "-n", "green")
	next := s.publish(t, "fleet", "1.1.0", fleetBlueprint, s.fleet("2.9.x", "v2", "red"))
	s.Kubectl(t, "", "annotate", "kustomization", "apps", "-n", "red", "fluxcd.controlplane.io/reconcile=disabled")
	mentions(t, s.apply(t, 1, next), "Kustomization/red/apps is marked `fluxcd.controlplane.io/reconcile: disabled` in the cluster")
	s.Kubectl(t, "", "annotate", "kustomization", "apps", "-n", "red", "fluxcd.controlplane.io/reconcile-")
	var planned plan.Plan
	s.decode(t, 0, &planned, "plan", next, "--key", s.pub)
	mentions(t, object.Key(planned), "(its templates change)")
	s.deletesExactly(t, planned, func() {
		mentions(t, s.apply(t, 0, next), "it holds ConfigMap/green/by-hand")
		s.WaitGone(t, "Namespace/blue")
	})
	s.lacks(t, "ConfigMap/green/web", "ServiceAccount/green/flux")
	s.holds(t, "ConfigMap/red/web", "v2", "data", "value")

	t.Log("The operator would not take Flux back.")
	mentions(t, s.says(t, 1, "rollback", "fleet", "--key", s.pub), "nothing was changed", theInstance+" would go back from Flux 2.9 to 2.8")

	t.Log("A patch reaches a set's own object, and one below it.")
	s.apply(t, 0, next, "--patch", aFile(t, "fix.yaml", fleetMap("red", "web", "patched")+
		"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: flux, namespace: red, labels: {patched: here}}}"))
	s.holds(t, "ConfigMap/red/web", "patched", "data", "value")
	s.holds(t, "ServiceAccount/red/flux", "here", "metadata", "labels", "patched")
	red()

	t.Log("It is destroyed.")
	var listed destroy.Result
	s.decode(t, 0, &listed, "destroy", "fleet", "--dry-run")
	s.deletesExactly(t, listed.Plan, func() { s.says(t, 0, "destroy", "fleet", "--yes") })
	s.lacks(t, "Namespace/red", "ResourceSet/flux-system/tenants")
	flux()
}
