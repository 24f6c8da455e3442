package operators

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// crdFor makes the CRD of a resource's kind.
func crdFor(resource, openAPI map[string]any) map[string]any {
	group, version, _ := strings.Cut(text(resource["apiVersion"]), "/")
	return map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": map[string]any{
		"group": group, "names": map[string]any{"kind": resource["kind"], "plural": strings.ToLower(text(resource["kind"])) + "s"},
		"versions": []any{map[string]any{"name": version, "storage": true, "schema": map[string]any{"openAPIV3Schema": openAPI}}},
	}}
}

// result runs an example as pack does, and gives the result for its resource.
func (e example) result(t *testing.T, settings blueprint.Images) *Result {
	t.Helper()
	finder, err := New(settings, e)
	if err != nil {
		t.Fatal(err)
	}
	results := finder.Find(t.Context(), e.objects(t), func(name string) bool { return strings.Contains(name, "hunter2") })
	return results[len(results)-1]
}

func TestSearch(t *testing.T) {
	data, err := os.ReadFile("testdata/search.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var tests []struct {
		Example example `yaml:",inline"`
		Schema  map[string]any
		Include []oci.Reference
		By      Evidence
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&tests); err != nil {
		t.Fatal(err)
	}
	for _, test := range tests {
		t.Run(test.Example.Name, func(t *testing.T) {
			e := test.Example
			e.Objects = append(e.Objects, crdFor(e.Resource, schemaLike(map[string]any{"spec": test.Schema}).schema))
			result := e.result(t, blueprint.Images{Include: test.Include})
			e.check(t, result)
			if test.By != "" && result.AnsweredBy != test.By {
				t.Errorf("answered by %q, want %q", result.AnsweredBy, test.By)
			}
		})
	}
}

func TestSchemaDefaultsCount(t *testing.T) {
	e := example{Resource: decode(t, "{apiVersion: db.example.test/v1, kind: Database}"), Images: []string{"r.example.test/db/server:17"}}
	e.Operator.Image = "r.example.test/db/operator:1"
	e.Objects = append(e.Objects, crdFor(e.Resource, decode(t, "properties: {spec: {properties: {image: {default: 'r.example.test/db/server:17'}}}}")))
	e.check(t, e.result(t, blueprint.Images{}))
}

func decode(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func TestSuggestedRuleKeepsWhatWasFound(t *testing.T) {
	e := database(t)
	e.Operator.Strings = []string{"r.example.test/db/backup:1.5.0", "r.example.test/db/server"}
	e.Registry = []string{"r.example.test/db/backup:1.5.0", "r.example.test/db/server:16.3-r0"}
	want := []string{"'r.example.test/db/backup:' + operator.tag", "'r.example.test/db/server:' + resource.spec.version"}
	if got := e.result(t, blueprint.Images{}).Suggestions; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// Built-in rules hold for these two. Neither is a matter for a further rule.
func TestNoQuestion(t *testing.T) {
	e := example{Resource: decode(t, "{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, spec: {image: 'r.example.test/mistyped:1'}}")}
	e.Operator.Image = "ghcr.io/rabbitmq/cluster-operator:2.22.3"
	if result := e.result(t, blueprint.Images{}); result.AnsweredBy != BuiltInRule {
		t.Errorf("an absent image that the resource names: %v", result.Tried)
	}
	e = example{Resource: decode(t, "{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster}"), Objects: workloadWith(t, "rabbitmq/cluster-operator", "rules: []")[:1]}
	if result := e.result(t, blueprint.Images{}); !result.Unanswered() || result.Controller != nil {
		t.Errorf("a workload with the operator's image and no rights: %+v", result)
	}
}
