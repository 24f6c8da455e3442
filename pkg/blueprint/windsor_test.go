package blueprint

import (
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
)

func TestWindsorKustomizations(t *testing.T) {
	b := must(Load("testdata/windsor/contexts/plant", LoadOptions{}))
	wantEqual(t, "tree", b.Dir, must(filepath.Abs("testdata/windsor")))
	wantEqual(t, "version", b.Version, "0.0.0")
	wantEqual(t, "self", b.Self, []object.ID{object.NewID("GitRepository", "system-gitops", "plant")})
	wantEqual(t, "notes", len(b.Notes), 3)
	for i, want := range []string{":19: terraform is passed over", ":39: legacy is not enabled", "--version"} {
		wantEqual(t, b.Notes[i], strings.Contains(b.Notes[i], want), true)
	}

	var order []string
	named := map[string]Kustomization{}
	for _, k := range b.Clusters[0].Kustomizations {
		line := k.Name + " " + k.Spec.Path + ":"
		for _, dependency := range k.Spec.DependsOn {
			line += " " + dependency.Name
		}
		order, named[k.Name] = append(order, line), k
	}
	wantEqual(t, "order", strings.Join(order, "\n"), `crds ./kustomize/crds:
crds-core ./kustomize/crds:
dns ./kustomize/dns: pki-install policy-resources
shop ./kustomize/apps/shop: crds crds-core policy-resources
backup ./kustomize/backup: crds crds-core policy-resources
pki-install ./kustomize/pki/install: crds crds-core policy-resources
pki-resources ./kustomize/pki/resources: pki-install
pki-resources-public ./kustomize/pki/resources: pki-install
policy-install ./kustomize/security/policy/install: crds crds-core
policy-resources ./kustomize/security/policy/resources: policy-install`)

	wantSpec(t, named["crds"].Spec, `{path: ./kustomize/crds, components: [widgets], wait: true,
		interval: 5m, retryInterval: 2m, timeout: 5m, deletionPolicy: WaitForTermination}`)
	wantSpec(t, named["dns"].Spec, `{path: ./kustomize/dns, components: [coredns], wait: true, prune: true,
		interval: 1h, retryInterval: 2m, timeout: 5m, deletionPolicy: MirrorPrune,
		sourceRef: {kind: OCIRepository, namespace: system-gitops, name: core}, dependsOn: [{name: pki-install}, {name: policy-resources}],
		postBuild: {substituteFrom: [{kind: ConfigMap, name: values-dns}, {kind: ConfigMap, name: sizes}, {kind: ConfigMap, name: values-common}]}}`)
	shop := named["shop"]
	wantEqual(t, "namespaces", []string{shop.Namespace, shop.Spec.TargetNamespace, shop.Spec.DependsOn[0].Namespace, named["dns"].Namespace},
		[]string{"shop", "shop-prod", "system-gitops", "system-gitops"})
	wantEqual(t, "own tree", shop.Spec.SourceRef.Name, "")
	wantEqual(t, "target", shop.Spec.Patches[0].Target.Kind+shop.Spec.Patches[0].Target.LabelSelector, "Site")
	wantEqual(t, "flags", []bool{named["dns"].Keep, named["backup"].DestroyOnly, shop.Keep, shop.Spec.Wait}, []bool{true, true, false, false})
	wantEqual(t, "install timeout", named["pki-install"].Spec.Timeout.Minutes(), 10)
}

func TestWindsorObjects(t *testing.T) {
	b := must(Load("testdata/windsor/contexts/plant", LoadOptions{Version: "1.2.3"}))
	wantEqual(t, "version", b.Version, "1.2.3")
	got := map[string]any{}
	for _, object := range b.Clusters[0].Objects {
		content := object.DeepCopy().Object // panics on a type that is not JSON's
		delete(content, "apiVersion")
		delete(content, "kind")
		delete(content, "metadata")
		got[object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName()] = content
	}
	var want map[string]any
	if err := yaml.Unmarshal([]byte(`
OCIRepository/system-gitops/core: {spec: {url: "oci://registry.example.test:5000/core", ref: {tag: v0.6.0}, interval: 1h}}
GitRepository/system-gitops/extras:
  spec: {url: "ssh://git@git.example.test/shop/extras.git", ref: {tag: v2}, interval: 1h, secretRef: {name: extras-login}}
ConfigMap/system-gitops/values-dns: {data: {zone: example.test}}
ConfigMap/system-gitops/values-policy-resources: {data: {mode: audit}}
ConfigMap/system-gitops/values-common: &common {data: {DOMAIN: example.test, CONTEXT: plant}}
ConfigMap/system-gitops/sizes: &sizes {data: {replicas: "3"}}
ConfigMap/shop/values-common: *common
ConfigMap/shop/sizes: *sizes
`), &want); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "objects", got, want)
}

func TestWindsorFaults(t *testing.T) {
	for _, test := range [][2]string{
		{"", "Compose the blueprint first"},
		{"kustomize: [{name: a, path: '${x}'}]", `:3: kustomize[0].path: "${x}" is not evaluated. Compose`},
		{"kustomize: [{name: a, enabled: '${x}'}, {name: b}]", `kustomize[0].enabled: "${x}" is not evaluated`},
		{"flux: [{name: a, install: {components: ['${x}']}}]", "flux[0].install.components[0]"},
		{"kustomize: [{name: a, substitutions: {ip: <deferred>}}]", "waits for a Terraform output"},
		{"kustomize: [{name: a, patches: [{path: p.yaml}]}]", "still a file's name"},
		{"flux: [{name: a, source: core, resources: [{}, {name: b}]}]", `flux[0].source: there is no source "core"`},
		{"kustomize: [{name: a, path: ../../b}]", "leaves the tree"},
		{"kustomize: [{name: a, componets: []}]", `Did you mean "components"?`},
		{"kustomize: [{name: a, dependsOn: [b]}, {name: b, dependsOn: [a]}]", "a cycle: a → b → a"},
		{"kustomize: [{name: a-resources}]\nflux: [{name: a, resources: [{}]}]", `duplicate Kustomization "a-resources"`},
	} {
		t.Run(test[1], func(t *testing.T) {
			_, err := readText("apiVersion: " + WindsorAPIVersion + "\nmetadata: {name: plant}\n" + test[0])
			wantInvalid(t, err, test[1])
		})
	}
}
