package kube

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

// treeOf links Kustomizations, each given as its name and more of its YAML.
// They all build from one source, at the revision "new".
func treeOf(t *testing.T, kustomizations map[string]string) *Tree {
	t.Helper()
	stream := "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: source, namespace: ns, generation: 1}, " +
		"status: {artifact: {revision: new}, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}}"
	for name, rest := range kustomizations {
		labels := ""
		if !strings.Contains(name, ".") {
			labels = "bundle/blueprint: shop"
		}
		stream += "\n---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: " + name + ", namespace: ns, generation: 2, labels: {" + labels + "}}\n" + rest
	}
	objects, err := object.Parse(strings.NewReader(stream))
	if err != nil {
		t.Fatal(err)
	}
	tree := &Tree{Blueprint: "shop", index: map[object.ID]*Node{}}
	for _, o := range objects {
		tree.add(object.New(o))
	}
	tree.link()
	for n := range tree.All() {
		n.Source = tree.Find(object.NewID(object.OCIRepository, "ns", "source"))
	}
	return tree
}

func inventoryOf(names ...string) string {
	var entries []string
	for _, name := range names {
		entries = append(entries, "{id: ns_"+name+"_kustomize.toolkit.fluxcd.io_Kustomization}")
	}
	return "inventory: {entries: [" + strings.Join(entries, ", ") + "]}"
}

func namesOf(nodes []*Node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.ID.Name)
	}
	return strings.Join(names, " ")
}

func TestWhatIsAPartOfFlux(t *testing.T) {
	for document, want := range map[string]bool{
		"kind: Namespace, metadata: {name: flux-system}":                                                                                    true,
		"kind: CustomResourceDefinition, metadata: {name: fluxinstances.fluxcd.controlplane.io}":                                            true,
		"kind: Deployment, metadata: {name: a, labels: {app.kubernetes.io/name: flux-operator}}":                                            true,
		"kind: ConfigMap, metadata: {labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/component: monitoring}, name: dashboards}": false,
		"kind: ConfigMap, metadata: {name: flux-system, namespace: flux-system}":                                                            false,
		"kind: CustomResourceDefinition, metadata: {name: certificates.cert-manager.io}":                                                    false,
	} {
		objects, err := object.Parse(strings.NewReader("apiVersion: v1\n" + strings.Replace(document, ", metadata", "\nmetadata", 1)))
		if err != nil || IsPartOfFlux(object.New(objects[0])) != want {
			t.Errorf("%s: want %v; error: %v", document, want, err)
		}
	}
}

func TestCauses(t *testing.T) {
	const (
		failed   = "status: {conditions: [{type: Ready, status: 'False', reason: BuildFailed, observedGeneration: 2}]}"
		waits    = "spec: {dependsOn: [{name: root}]}\nstatus: {conditions: [{type: Ready, status: 'False', reason: DependencyNotReady, observedGeneration: 2}]}"
		checking = "conditions: [{type: Ready, status: Unknown, observedGeneration: 2}, {type: Reconciling, status: 'True', reason: Progressing, message: Running health checks, observedGeneration: 2}]"
	)
	for root, want := range map[string]string{
		"spec: {wait: true}\nstatus: {lastAttemptedRevision: new, " + checking: "root.child",
		// The child's failure is the old version's, which the new one may mend.
		"spec: {wait: true}\nstatus: {lastAttemptedRevision: old, " + checking:                                    "root",
		"spec: {healthChecks: [{kind: Deployment, name: web}]}\nstatus: {lastAttemptedRevision: new, " + checking: "root",
		"status: {lastAppliedRevision: old, conditions: [{type: Ready, status: 'True', observedGeneration: 2}]":   "root",
		"status: {lastAppliedRevision: new, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]":   "root",
		// Ready is there a moment before the inventory that goes with it.
		"status: {observedGeneration: 1, lastAppliedRevision: new, conditions: [{type: Ready, status: 'True', observedGeneration: 2}]": "root",
		"status: {observedGeneration: 2, lastAppliedRevision: new, conditions: [{type: Ready, status: 'True', observedGeneration: 2}]": "dependent",
	} {
		tree := treeOf(t, map[string]string{"root": root + ", " + inventoryOf("root.child") + "}", "root.child": failed, "dependent": waits})
		if got := namesOf(tree.RootCauses(tree.Roots[:1])); got != want {
			t.Errorf("the cause is %q, want %q, with a root of\n%s", got, want, root)
		}
	}
}
