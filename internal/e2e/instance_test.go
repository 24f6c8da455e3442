package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

const (
	theInstance  = "FluxInstance/flux-system/flux"
	instanceFlux = "v2.9.5"
)

// instanceSite is a cluster with the real Flux Operator, and the registry from which its FluxInstance syncs.
type instanceSite struct {
	*window
	upstream *lab.Registry
}

// TestAFluxInstance runs its subtests in turn, since a cluster has one FluxInstance.
func TestAFluxInstance(t *testing.T) {
	parallel(t)
	s := &instanceSite{newWindow(t), lab.NewRegistry(t, lab.RegistryOptions{})}
	s.StartOperator(t)
	// These manifests have no CRDs, so the operator leaves alone those that the lab's controllers serve.
	s.upstream.PushFluxArtifact(t, "flux/manifests:latest", map[string]string{
		"flux/" + instanceFlux + "/rbac.yaml":                 "{apiVersion: v1, kind: ServiceAccount, metadata: {name: unused}}",
		"flux/" + instanceFlux + "/source-controller.yaml":    aController("source-controller"),
		"flux/" + instanceFlux + "/kustomize-controller.yaml": aController("kustomize-controller"),
	})
	t.Run("its sync is adopted, though Terraform has set it too", s.adoptsItsOwnTree)
	t.Run("the sync of one outside the release is adopted under another name", s.adoptsFromOutside)
	t.Run("a set takes inputs from the site's providers", s.readsTheSitesProviders)
	t.Run("its cluster joins a channel", s.joinsAChannel)
}

func aController(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: %s}\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: %[1]s}\n"+
		"spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, "+
		"spec: {containers: [{name: manager, image: 'fluxcd/%[1]s:v1', args: [a, b, c, d, e, f, g]}]}}}\n", name)
}

// instance syncs the folder "cluster" of the artifact of a name.
func (s *instanceSite) instance(sync string) string {
	return fmt.Sprintf(`---
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.x, registry: ghcr.io/fluxcd, artifact: "oci://%s/flux/manifests:latest"}
  components: [source-controller, kustomize-controller]
  cluster: {networkPolicy: false}
  wait: false
  sync: {name: %s, kind: OCIRepository, url: "oci://%[1]s/%[2]s", ref: latest, path: cluster}
  kustomize:
    patches: [{target: {kind: OCIRepository}, patch: '[{"op": "add", "path": "/spec/insecure", "value": true}]'}]
`, s.upstream.Host, sync)
}

// syncs has the operator run some files, as after `terraform apply`.
func (s *instanceSite) syncs(t *testing.T, name string, files map[string]string) {
	t.Helper()
	s.upstream.PushFluxArtifact(t, name+":latest", files)
	s.Kubectl(t, s.instance(name), "apply", "--server-side", "--force-conflicts", "--field-manager=Terraform", "-f", "-")
	s.WaitReady(t, theInstance, "Kustomization/flux-system/"+name)
}

// endsSync shows that the instance has no sync, and has the operator delete what it would.
func (s *instanceSite) endsSync(t *testing.T) {
	t.Helper()
	s.Eventually(t, func() error {
		if s.Get(t, theInstance).Object["spec"].(map[string]any)["sync"] != nil {
			return fmt.Errorf("%s has its sync", theInstance)
		}
		return nil
	})
	s.WaitReady(t, theInstance)
}

// aSourcePolicy lets the sources in the namespace "team" name only one registry.
func aSourcePolicy(host string) string {
	return `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: known-sources}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [source.toolkit.fluxcd.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [ocirepositories]}]
  validations: [{expression: "object.spec.url.startsWith('oci://` + host + `/')"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: known-sources}
spec:
  policyName: known-sources
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}}
`
}

func aTeamSource(name, labels, url, tag string) string {
	return fmt.Sprintf("---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: %s, namespace: team, labels: {%s}}\n"+
		"spec: {interval: 1h, insecure: true, url: %q, ref: {tag: %q}}\n", name, labels, url, tag)
}

func (s *instanceSite) refusesSource(t *testing.T, labels, url string) {
	t.Helper()
	s.Eventually(t, func() error {
		_, err := s.TryKubectl(t, aTeamSource("other", labels, url, "1"), "create", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(err.Error(), "known-sources") {
			return fmt.Errorf("the policy does not refuse %s: %w", url, err)
		}
		return nil
	})
}

func (s *instanceSite) adoptsItsOwnTree(t *testing.T) {
	tree := func(version string) map[string]string {
		s.upstream.PushFluxArtifact(t, "team:"+version, map[string]string{"web.yaml": fleetMap("team", "web", version)})
		return map[string]string{
			"cluster/all.yaml": aConfigMap("orders", "kept") + aBareNamespace("team") + aSourcePolicy(s.upstream.Host) +
				strings.ReplaceAll(aChild("flux", ""), "kind: GitRepository, name: flux-system", "kind: OCIRepository, name: own") +
				aTeamSource("team", "", "oci://"+s.upstream.Host+"/team", version) +
				doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization/team/team", "", "spec: {interval: 1h, prune: true, sourceRef: {kind: OCIRepository, name: team}}"),
			"flux/instance.yaml": s.instance("own"),
		}
	}
	const blueprint = "multiTenant: true\nself: [OCIRepository/flux-system/own]\nkustomize: [{name: own, path: ./cluster, wait: false}]"
	const root, source = "Kustomization/flux-system/own", "OCIRepository/flux-system/own"
	s.syncs(t, "own", tree("1"))
	s.WaitReady(t, "Kustomization/flux-system/flux", "Kustomization/team/team")
	s.refusesSource(t, "", "oci://"+s.registry.Host+"/site/own")
	same := s.pin(t, theInstance, root, "Kustomization/flux-system/flux", "ConfigMap/default/orders", "ConfigMap/team/web", "Deployment/flux-system/source-controller")

	first := s.publish(t, "own", "1.0.0", blueprint, tree("1"))
	mentions(t, s.apply(t, 2, first), root+", which belongs to the sync of "+theInstance, "--adopt")
	mentions(t, s.says(t, 0, "plan", first, "--key", s.pub, "--adopt"),
		"apply removes the sync of "+theInstance, "by Terraform", source, "ValidatingAdmissionPolicy/known-sources refuses the release's sources")
	mentions(t, s.apply(t, 0, first, "--adopt"), "by Terraform")
	s.endsSync(t)
	s.WaitGone(t, source)
	s.holds(t, root, "", "metadata", "labels", "fluxcd.controlplane.io/name")

	// The policy lets the next release in, and still no source of anyone else's.
	s.apply(t, 0, s.publish(t, "own", "1.1.0", blueprint, tree("2")))
	s.holds(t, "ConfigMap/team/web", "2", "data", "value")
	s.refusesSource(t, "bundle/blueprint: own", "oci://"+s.registry.Host+"/site/owner")
	same()

	// Terraform brings the sync back. The Kustomization keeps its mark, and can be adopted again.
	s.syncs(t, "own", tree("1"))
	s.holds(t, root, "flux", "metadata", "labels", "fluxcd.controlplane.io/name")
	s.holds(t, root, "disabled", "metadata", "annotations", "fluxcd.controlplane.io/prune")
	s.apply(t, 0, s.publish(t, "own", "1.2.0", blueprint, tree("2")), "--adopt")
	s.endsSync(t)
	same()
	s.says(t, 0, "destroy", "own", "--yes")
}

func (s *instanceSite) adoptsFromOutside(t *testing.T) {
	files := map[string]string{"cluster/all.yaml": aConfigMap("stock", "kept") + aConfigMap("forgotten", "kept")}
	s.syncs(t, "outside", files)
	same := s.pin(t, theInstance, "ConfigMap/default/stock", "ConfigMap/default/forgotten")

	files["cluster/all.yaml"] = aConfigMap("stock", "kept")
	ref := s.publish(t, "outside", "1.0.0", "kustomize: [{name: renamed, path: ./cluster}]", files)
	mentions(t, s.apply(t, 0, ref, "--adopt"), "by Terraform", "ConfigMap/default/forgotten")
	s.endsSync(t)
	s.WaitGone(t, "Kustomization/flux-system/outside", "OCIRepository/flux-system/outside")
	s.holds(t, "ConfigMap/default/stock", "renamed", "metadata", "labels", "kustomize.toolkit.fluxcd.io/name")
	same()
}

func (s *instanceSite) readsTheSitesProviders(t *testing.T) {
	provider := func(name string) string {
		return doc("fluxcd.controlplane.io/v1", "ResourceSetInputProvider/flux-system/"+name, "labels: {kind: line}", "spec: {type: Static, defaultValues: {line: "+name+"}}")
	}
	set := func(name, resource string) string {
		return doc("fluxcd.controlplane.io/v1", "ResourceSet/flux-system/"+name, "", "spec: {inputsFrom: [{selector: {matchLabels: {kind: line}}}], resources: ["+resource+"]}")
	}
	s.Kubectl(t, provider("north"), "apply", "-f", "-")
	s.WaitReady(t, "ResourceSetInputProvider/flux-system/north")
	ref := s.publish(t, "lines", "1.0.0", "standIns: [site.yaml]\nkustomize: [{name: lines, path: ./lines, wait: false}]", map[string]string{
		"site.yaml":      provider("sample"),
		"lines/all.yaml": set("lines", "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'line-<< inputs.line >>', namespace: default}}"),
	})
	planned := s.says(t, 0, "plan", ref, "--key", s.pub)
	mentions(t, planned, "ConfigMap/default/line-north")
	omits(t, planned, "sample")

	// This set has to be written out, and pack sees only one of its two providers.
	const source = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: '<< inputs.line >>', namespace: default}, " +
		"spec: {suspend: true, interval: 1h, url: 'oci://registry.example.test/line'}}"
	files := map[string]string{"cluster/all.yaml": provider("south") + set("sources", source)}
	s.syncs(t, "mixed", files)
	ref = s.publish(t, "mixed", "1.0.0", "kustomize: [{name: mixed, path: ./cluster}]", files)
	mentions(t, s.apply(t, 1, ref, "--adopt"), "ResourceSet/flux-system/sources takes inputs from ResourceSetInputProvider/flux-system/north")
	s.Kubectl(t, "", "patch", "-n", "flux-system", "fluxinstance/flux", "--type=merge", "-p", `{"spec":{"sync":null}}`)
	s.WaitGone(t, "Kustomization/flux-system/mixed")
}

func (s *instanceSite) joinsAChannel(t *testing.T) {
	files := map[string]string{"cluster/all.yaml": s.instance("joining") + aConfigMap("ledger", "kept") + aConfigMap("left", "kept")}
	s.syncs(t, "joining", files)
	s.Kubectl(t, "{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}}",
		"apply", "--server-side", "--field-manager=Terraform", "-f", "-") // the tree alone has the instance now
	same := s.pin(t, theInstance, "ConfigMap/default/ledger", "ConfigMap/default/left")

	files["cluster/all.yaml"] = s.instance("joining") + aConfigMap("ledger", "kept")
	ref := s.publish(t, "joining", "1.0.0", "self: [OCIRepository/flux-system/joining]\nkustomize: [{name: joined, path: ./cluster, wait: false}]", files)
	early := s.run(t, "emit", "oci://"+s.registry.Host+"/site/joining", "--follow", "stable", "--key", s.pub)
	s.run(t, "promote", ref, "--channel", "stable", "--key", s.pub, "--sign-key", s.key)
	follow := []string{"emit", "oci://" + s.registry.Host + "/site/joining", "--follow", "stable", "--key", s.pub}
	mentions(t, s.says(t, 2, follow...), theInstance+" syncs the cluster through Kustomization/flux-system/joining", "--field-manager=bundle")

	// A follower that was printed before the first promotion says nothing of the sync, and the release then waits.
	s.Kubectl(t, early, "apply", "-f", "-")
	s.Reconcile(t, "OCIRepository/flux-system/joining-channel")
	s.Eventually(t, func() error {
		if waiting := s.WaitCondition(t, "Kustomization/flux-system/joined", "Ready", "False"); waiting.Reason != "DependencyNotReady" {
			return fmt.Errorf("it does not wait for the sync: %s", waiting.Message)
		}
		return nil
	})

	// The operator would take off a mark that kubectl owns. The refusal has the commands that set one which lasts.
	s.Kubectl(t, "", "annotate", "-n", "flux-system", "kustomization/joining", "fluxcd.controlplane.io/prune=disabled")
	for line := range strings.Lines(s.says(t, 2, "emit", ref, "--key", s.pub)) {
		if command, isCommand := strings.CutPrefix(strings.TrimSpace(line), "kubectl "); isCommand {
			s.Kubectl(t, "", strings.Fields(command)...)
		}
	}
	s.Kubectl(t, s.run(t, follow...), "apply", "-f", "-")
	s.WaitReady(t, "Kustomization/flux-system/joined")
	s.endsSync(t)
	s.WaitGone(t, "OCIRepository/flux-system/joining")
	s.holds(t, "Kustomization/flux-system/joining", "true", "spec", "suspend")
	same()
	mentions(t, s.says(t, 0, "plan", ref, "--key", s.pub), "No changes")
}
