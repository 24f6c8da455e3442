package kube

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestCausesAroundAResourceSet(t *testing.T) {
	const (
		ready    = "{type: Ready, observedGeneration: 1, status: "
		atWork   = ready + "Unknown}, {type: Reconciling, observedGeneration: 1, status: 'True', reason: Progressing, message: Reconciliation in progress}"
		needsCRD = "dependsOn: [{kind: CustomResourceDefinition, name: widgets}]"
		others   = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: root, namespace: ns, labels: {bundle/blueprint: shop}}
status: {inventory: {entries: [{id: ns_set_fluxcd.controlplane.io_ResourceSet}, {id: ns_chart_helm.toolkit.fluxcd.io_HelmRelease}]}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: chart, namespace: ns}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: made, namespace: ns, labels: {resourceset.fluxcd.controlplane.io/name: set, resourceset.fluxcd.controlplane.io/namespace: ns}}
---
`
	)
	for _, tt := range []struct {
		name, spec, conditions, cause string
		final                         bool
	}{
		{"it waits for a child that it has yet to list", "wait: true", atWork, "made", false},
		{"it is applying", "", atWork, "set", false},
		{"its wait has failed", "wait: true", ready + "'False', reason: ReconciliationFailed, message: 'timeout waiting for: [HelmRelease/ns/made]'}", "made", true},
		{"it can't copy", "wait: true", ready + "'False', reason: ReconciliationFailed, message: failed to copy}", "set", false},
		{"a chart may yet bring its dependency", needsCRD, ready + "'False', reason: DependencyNotReady}", "chart", false},
		{"its template is broken", "", ready + "'False', reason: BuildFailed}, {type: Stalled, status: 'True'}", "set", true},
		{"its provider may yet come", "inputsFrom: [{name: late}]", ready + "'False', reason: BuildFailed}, {type: Stalled, status: 'True'}", "set", false},
	} {
		parsed, err := object.Parse(strings.NewReader(others + "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\n" +
			"metadata: {name: set, namespace: ns, generation: 1}\nspec: {" + tt.spec + "}\nstatus: {conditions: [" + tt.conditions + "]}"))
		if err != nil {
			t.Fatal(err)
		}
		var objects []*object.Object
		for _, o := range parsed {
			objects = append(objects, object.New(o))
		}
		tree := NewTree("shop", objects)
		set := tree.Find(object.NewID(object.ResourceSet, "ns", "set"))
		if got := namesOf(tree.RootCauses([]*Node{set})); got != tt.cause || set.Health().Final != tt.final {
			t.Errorf("%s: the cause is %q and final is %v, want %q and %v", tt.name, got, set.Health().Final, tt.cause, tt.final)
		}
	}
}
