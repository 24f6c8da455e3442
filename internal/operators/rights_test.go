package operators

import (
	"fmt"
	"testing"

	"github.com/bundle/bundle/pkg/blueprint"
)

func TestSchemaSuggestsPods(t *testing.T) {
	for sample, want := range map[string]bool{
		"{secretName: x, dnsNames: [x], issuerRef: {name: x}}": false,
		"{partitions: 3, replicas: 3, config: {}}":             false,
		"{version: 3}":                            false,
		"{tls: {version: x}}":                     false,
		"{limits: {rate: 1}}":                     false,
		"{a: {b: {c: {d: {image: x}}}}}":          false,
		"{a: {b: [{c: {image: x}}]}}":             true,
		"{version: x}":                            true,
		"{package: x}":                            true,
		"{web_image_pull_secrets: [x]}":           true,
		"{agent: {tolerations: []}}":              true,
		"{proxyResources: {limits: {memory: x}}}": true,
		"{template: {spec: {containers: []}}}":    true,
	} {
		if got := schemaLike(asObject(t, decode(t, "{metadata: {name: a}, spec: "+sample+"}")).Unstructured.Object).suggestsPods(); got != want {
			t.Errorf("%s: got %t", sample, got)
		}
	}
	for schema, want := range map[string]bool{
		"{x-kubernetes-preserve-unknown-fields: true}":                                             true,
		"properties: {spec: {x-kubernetes-preserve-unknown-fields: true}}":                         true,
		"properties: {spec: {x-kubernetes-preserve-unknown-fields: true, properties: {size: {}}}}": true,
		"properties: {value: {type: string}}":                                                      false,
	} {
		if got := (&field{decode(t, schema)}).suggestsPods(); got != want {
			t.Errorf("%s: got %t", schema, got)
		}
	}
}

// workloadWith is a Deployment, whose ServiceAccount has a ClusterRole of the same name.
func workloadWith(t *testing.T, name, role string) []map[string]any {
	t.Helper()
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	return []map[string]any{
		decode(t, fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: ops}, spec: {template: {spec: {serviceAccountName: %[1]s, "+
			"containers: [{name: proxy, image: 'r.example.test/kube-rbac-proxy:1'}, {name: main, image: 'r.example.test/%[1]s:1'}]}}}}", name)),
		decode(t, fmt.Sprintf("{%s, kind: ClusterRole, metadata: {name: %s}, %s}", rbac, name, role)),
		decode(t, fmt.Sprintf("{%s, kind: ClusterRoleBinding, metadata: {name: %[2]s}, roleRef: {kind: ClusterRole, name: %[2]s}, "+
			"subjects: [{kind: ServiceAccount, name: %[2]s, namespace: ops}]}", rbac, name)),
	}
}

func TestWhenToAsk(t *testing.T) {
	const (
		pods   = "{apiGroups: [apps], resources: [statefulsets], verbs: [create]}"
		crds   = "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}"
		status = "{apiGroups: [vault.example.test], resources: [safes/status], verbs: [patch]}"
		uses   = "{apiGroups: [vault.example.test], resources: [safes], verbs: [create, update]}"
		reads  = "{apiGroups: [vault.example.test], resources: [safes], verbs: [watch]}"
		all    = "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}"
	)
	rules := func(first string, more ...string) string {
		for _, rule := range more {
			first += ", " + rule
		}
		return "rules: [" + first + "]"
	}
	for _, test := range []struct {
		name       string
		workloads  map[string]string
		noCRD      bool
		starts     bool
		controller string
	}{
		{name: "it may create pods and patch the status", workloads: map[string]string{"keeper": rules(pods, status)}, starts: true, controller: "keeper"},
		{name: "it may not create pods", workloads: map[string]string{"keeper": rules(status)}, controller: "keeper"},
		{name: "it only reads the kind", workloads: map[string]string{"keeper": rules(pods, reads)}, controller: "keeper"},
		{name: "the rights are two workloads'", workloads: map[string]string{"keeper": rules(status), "other": rules(pods)}, controller: "keeper"},
		{name: "a right to every group does not count", workloads: map[string]string{"deployer": rules(all)}, starts: true},
		{name: "unless the workload is named like the group", workloads: map[string]string{"vault-operator": rules(all)}, starts: true, controller: "vault-operator"},
		{name: "the owner of the status comes before a user", workloads: map[string]string{"app": rules(pods, uses), "keeper": rules(pods, status)}, starts: true, controller: "keeper"},
		{
			name: "an aggregated role", starts: true, controller: "keeper",
			workloads: map[string]string{"keeper": "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: keeper}}]}"},
		},
		{name: "with no CRD, a user of the kind is not its controller", workloads: map[string]string{"app": rules(pods, uses, crds)}, noCRD: true},
		{name: "with no CRD, plain fields draw no question", workloads: map[string]string{"keeper": rules(pods, status)}, noCRD: true, controller: "keeper"},
		{name: "unless the operator installs its CRDs", workloads: map[string]string{"keeper": rules(pods, status, crds)}, noCRD: true, starts: true, controller: "keeper"},
		{name: "with neither, nothing is said", noCRD: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			e := example{Resource: decode(t, "{apiVersion: vault.example.test/v1, kind: Safe, spec: {size: 1}}")}
			e.Objects = append(e.Objects, decode(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: part, labels: {part: keeper}}, "+rules(pods, status)+"}"))
			for name, role := range test.workloads {
				e.Objects = append(e.Objects, workloadWith(t, name, role)...)
			}
			if !test.noCRD {
				e.Objects = append(e.Objects, crdFor(e.Resource, decode(t, "properties: {spec: {properties: {image: {type: string}}}}")))
			}
			result := e.result(t, blueprint.Images{})
			controller := ""
			if result.Controller != nil {
				controller = result.Controller.GetName()
				if want := "r.example.test/" + controller + ":1"; result.OperatorImage.String() != want {
					t.Errorf("the operator's image is %s, want %s", result.OperatorImage, want)
				}
			}
			if result.StartsPods != test.starts || controller != test.controller {
				t.Errorf("starts pods: %t, with the controller %q", result.StartsPods, controller)
			}
		})
	}
}
