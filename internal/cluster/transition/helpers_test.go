package transition

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// The tables describe a release as an outline. Each line is an address, perhaps followed by
// more of the object in YAML, and is indented by one space more than its owner:
//
//	Kustomization/apps {spec: {prune: false}}
//	 ConfigMap/shop/settings
//
// A Flux object with no namespace is in "flux", and a Kustomization prunes unless it says otherwise.

var testGroups = map[string]string{"Deployment": "apps", "ReplicaSet": "apps", "Widget": "example.test", "Lease": "coordination.k8s.io"}

const widgetCRD = "CustomResourceDefinition/widgets.example.test {spec: {group: example.test, names: {kind: Widget}}}"

func parseObject(t *testing.T, line string) *object.Object {
	t.Helper()
	address, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	content := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(cmp.Or(rest, "{}")), &content.Object); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	parts := strings.Split(address, "/")
	id := object.NewID(parts[0], "", parts[len(parts)-1])
	id.Group = cmp.Or(id.Group, testGroups[id.Kind])
	if len(parts) == 3 {
		id.Namespace = parts[1]
	} else if strings.Contains(id.Group, "fluxcd") {
		id.Namespace = "flux"
	}
	content.SetGroupVersionKind(id.GroupKind().WithVersion("v1"))
	content.SetNamespace(id.Namespace)
	content.SetName(id.Name)
	content.SetUID(types.UID(id.Name))
	o := object.New(content)
	if id.Kind == object.Kustomization && o.Field("spec", "prune") == nil {
		if err := unstructured.SetNestedField(content.Object, true, "spec", "prune"); err != nil {
			t.Fatal(err)
		}
	}
	return o
}

func parseObjects(t *testing.T, lines string) (objects []*object.Object) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		objects = append(objects, parseObject(t, line))
	}
	return objects
}

func placeAsWritten(o *unstructured.Unstructured, _ string) object.ID { return object.IDOf(o) }

// parseRelease reads an outline. A node with {broken: true} could not be rendered.
func parseRelease(t *testing.T, outline string) *Wanted {
	t.Helper()
	result := &render.Result{}
	var emitted []*unstructured.Unstructured
	var path []*render.Node
	for line := range strings.Lines(strings.TrimSpace(outline)) {
		line = strings.TrimLeft(line, "\t")
		level := len(line) - len(strings.TrimLeft(line, " "))
		o := parseObject(t, line)
		n := &render.Node{ID: object.IDOf(o.Unstructured), Object: o}
		if o.Field("broken") == true {
			n.Err = errors.New("broken")
		}
		path = append(path[:level], n)
		if level == 0 {
			result.Roots = append(result.Roots, n)
			emitted = append(emitted, o.Unstructured)
			continue
		}
		n.Parent = path[level-1]
		n.Parent.Objects = append(n.Parent.Objects, o)
		n.Parent.Children = append(n.Parent.Children, n)
	}
	return NewWanted(emitted, result, placeAsWritten)
}

// running is a cluster that runs a release, and has some more objects that no Flux object lists.
func running(t *testing.T, outline, others string) *Snapshot {
	t.Helper()
	s := Rendered("shop", parseRelease(t, outline), nil, placeAsWritten)
	all := parseObjects(t, others)
	for _, o := range s.Objects {
		all = append(all, o)
	}
	owners := map[types.UID]*object.Object{"gone": nil}
	for _, o := range all {
		owners[o.GetUID()] = o
	}
	for id, container := range s.Objects {
		if isNamespaceOrCRD(id) {
			inside := slices.DeleteFunc(slices.Clone(all), func(o *object.Object) bool { return !contains(container, object.IDOf(o.Unstructured)) })
			s.Occupants[id] = Occupants{Objects: inside, Owners: owners}
		}
	}
	return s
}

// withNodes adds live Flux objects to a snapshot's tree, or replaces those of their name.
func withNodes(s *Snapshot, objects ...*object.Object) {
	for _, n := range s.Tree.Nodes {
		if !slices.ContainsFunc(objects, func(o *object.Object) bool { return object.IDOf(o.Unstructured) == n.ID }) {
			objects = append(objects, n.Object)
		}
	}
	s.Tree = kube.NewTree("shop", objects)
}

func short(text string) string { return strings.ReplaceAll(text, "/flux/", "/") }

// describe gives a line for each hold, claim and deletion, sorted.
func describe(decisions *Decisions, deletions []Deletion) []string {
	var lines []string
	for id, decision := range decisions.Holds {
		lines = append(lines, fmt.Sprintf("%s %s", decision, id))
	}
	for _, claim := range decisions.Claims {
		lines = append(lines, "adopt "+claim.String())
	}
	for _, d := range deletions {
		line := "leave " + d.ID.String() + ": " + d.Stays
		switch {
		case decisions.Holds[d.ID] != "" && d.Heir == nil && !d.Protect:
			continue // its hold says it all
		case d.Unsafe != "":
			line = "refuse " + d.ID.String() + ": " + d.Unsafe
		case d.IsDeleted() && d.Protect:
			line = "delete later " + d.ID.String()
		case d.IsDeleted():
			line = "delete " + d.ID.String()
		case d.Protect && d.Heir != nil:
			line = "move " + d.ID.String()
		case d.Protect:
			line = "protect " + d.ID.String() + ": " + d.Stays
		case d.Heir != nil:
			continue
		}
		lines = append(lines, line)
	}
	for i := range lines {
		lines[i] = short(lines[i])
	}
	slices.Sort(lines)
	return lines
}

func assertOutcome(t *testing.T, s *Snapshot, wanted *Wanted, want string) {
	t.Helper()
	var wantLines []string
	for line := range strings.Lines(strings.TrimSpace(want)) {
		wantLines = append(wantLines, strings.TrimSpace(line))
	}
	slices.Sort(wantLines)
	decisions := Decide(s, wanted)
	if got := describe(decisions, Deletions(s, decisions)); !slices.Equal(got, wantLines) {
		t.Errorf("got:\n  %s\nwant:\n  %s", strings.Join(got, "\n  "), strings.Join(wantLines, "\n  "))
	}
}
