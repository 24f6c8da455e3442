package blueprint

import (
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
)

func TestACopyHasNamesAndVariablesOfItsOwn(t *testing.T) {
	original := must(read("blueprint.yaml", []byte(`
apiVersion: bundle/v1
kind: Blueprint
metadata: {name: shop, version: 1.0.0}
kustomize:
  - {name: infra, path: ./infra}
  - name: apps
    namespace: team
    substitute: {tier: gold, region: none}
    dependsOn: [infra, {name: infra, namespace: platform}]
    healthChecks: [{kind: Kustomization, name: infra, namespace: flux-system}, {kind: Deployment, name: infra}]
clusters:
  - {name: north, kustomize: [{name: apps, substitute: {region: north}}]}
`), LoadOptions{}))
	copied := must(original.Copy(CopyOptions{Name: "pr-1", Set: map[string]string{"region": "lab"}}))
	infra, apps := copied.Clusters[0].Kustomizations[0], copied.Clusters[0].Kustomizations[1]
	wantEqual(t, "names", []string{copied.Name, copied.CopyOf, infra.Name, apps.Name}, []string{"pr-1", "shop", "pr-1-infra", "pr-1-apps"})
	wantEqual(t, "one that does not substitute", infra.Spec.PostBuild == nil, true)
	// The second is the spec where the tree has the Kustomization too.
	for _, spec := range []kustomizev1.KustomizationSpec{apps.Spec, must(apps.Over(kustomizev1.KustomizationSpec{}))} {
		wantEqual(t, "variables", spec.PostBuild.Substitute, map[string]string{"tier": "gold", "region": "lab"})
		references := []string{spec.DependsOn[0].Name, spec.DependsOn[1].Name, spec.HealthChecks[0].Name, spec.HealthChecks[1].Name}
		wantEqual(t, "references", references, []string{"pr-1-infra", "infra", "pr-1-infra", "infra"})
	}
	wantEqual(t, "the original", original.Clusters[0].Kustomizations[1].Spec.PostBuild.Substitute["region"], "north")
	wantEqual(t, "with no name", must(original.Copy(CopyOptions{})).Clusters[0].Kustomizations[0].Name, "infra")
}

func TestACopyOfAWindsorBlueprintHasItsOwnConfigMaps(t *testing.T) {
	cluster := must(must(Load("testdata/windsor/contexts/plant", LoadOptions{})).Copy(CopyOptions{Name: "pr-1"})).Clusters[0]
	made, read := map[string]bool{}, map[string]bool{}
	for _, o := range cluster.Objects {
		if o.GetKind() == "ConfigMap" {
			made[o.GetName()] = true
		}
	}
	for _, k := range cluster.Kustomizations {
		if k.Spec.PostBuild != nil {
			for _, from := range k.Spec.PostBuild.SubstituteFrom {
				read[from.Name] = true
			}
		}
	}
	wantEqual(t, "ConfigMaps", read, made)
	wantEqual(t, "the common values", made["pr-1-values-common"], true)
}

func TestLongNamesInACopyStayValidAndApart(t *testing.T) {
	prefix := strings.Repeat("a", maxNameLength-1)
	first, second := prefixed(prefix, "infrastructure-1"), prefixed(prefix, "infrastructure-2")
	if first == second || !kustomizationName.valid(first) {
		t.Errorf("got %s and %s", first, second)
	}
}
