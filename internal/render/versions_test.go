package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
)

func TestAVersionIsFollowedThroughPatches(t *testing.T) {
	const head = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: %s, namespace: ns}\n"
	repository := func(name string) string {
		return fmt.Sprintf(head+"spec: {url: 'oci://example.test/a', ref: {tag: v0}}\n---\n", name)
	}
	apps := fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: ns}
spec:
  path: apps
  sourceRef: {kind: GitRepository, name: self}
  patches:
    - patch: %q
    - target: {name: replaced}
      patch: '- {op: replace, path: /spec/ref, value: {tag: "v${B:=2}"}}'
    - target: {name: labelled}
      patch: '- {op: add, path: /metadata/labels, value: {tag: "v${C:=0}"}}'
`, fmt.Sprintf(head, "merged")+"spec: {ref: {tag: 'v${A:=1}'}}")
	result := example{
		tree: files{"root/apps.yaml": apps, "apps/all.yaml": repository("merged") + repository("replaced") + repository("labelled")},
		adjust: func(in *Input) {
			in.Roots[0].Spec.PostBuild = &kustomizev1.PostBuild{SubstituteFrom: []kustomizev1.SubstituteReference{{Kind: "ConfigMap", Name: "site"}}}
		},
	}.render(t)

	var got []string
	for _, version := range result.Roots[0].VariableVersions() {
		got = append(got, strings.Join([]string{version.Object.Name, version.Field, version.Written, version.Value}, " "))
	}
	if want := []string{"merged spec.ref.tag v${A:=1} v1", "replaced spec.ref.tag v${B:=2} v2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q; faults: %v", got, want, result.Faults())
	}
}
