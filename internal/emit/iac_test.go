package emit

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestForIaC(t *testing.T) {
	const kustomization = "---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, "
	objects, err := object.Parse(strings.NewReader(
		"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: a}, spec: {type: oci}}\n" +
			kustomization + "metadata: {name: sync, namespace: a}, spec: {suspend: true, deletionPolicy: Orphan}}\n" +
			kustomization + "metadata: {name: apps, namespace: b}, spec: {timeout: 20m, deletionPolicy: WaitForTermination, " +
			"sourceRef: {kind: Bucket, name: site}, dependsOn: [{name: child}, {name: sync, namespace: a}, {name: root, readyExpr: \"" + syncIsSafe + "\"}]}}\n" +
			kustomization + "metadata: {name: root, namespace: b}, spec: {dependsOn: [{name: apps}]}}\n"))
	if err != nil {
		t.Fatal(err)
	}
	listed := ForIaC(objects)
	for i, want := range [][4]string{
		{"", "", "", ""},
		{"Orphan", "Orphan", "", ""},
		{"Orphan", "WaitForTermination", "1800", "kustomize.toolkit.fluxcd.io/namespaces/a/Kustomization/sync"},
	} {
		o := object.New(listed[i])
		got := [4]string{o.Text("spec", "deletionPolicy"), DeletionPolicyOf(o), o.GetAnnotations()[pulumiTimeout], o.GetAnnotations()[pulumiDependsOn]}
		if got != want {
			t.Errorf("%s: got %q, want %q", o.Address(), got, want)
		}
	}
	if policy := object.New(objects[2]).Text("spec", "deletionPolicy"); policy != "WaitForTermination" {
		t.Errorf("the original's policy became %s", policy)
	}
}
