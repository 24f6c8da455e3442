package operators

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// example is a test made of data: an operator, one resource, and what is to be found.
// rules/README.md describes its fields. It also plays the upstream.
type example struct {
	Name     string
	Operator struct {
		Image         string
		Env           map[string]string
		Args          []string
		Config        map[string]string
		Annotations   map[string]string
		Strings       []string
		ProgramImages []string `yaml:"programImages"`
		Files         map[string]string
		ImageEnv      map[string]string `yaml:"imageEnv"`
	}
	Registry []string
	Packages map[string]string
	Objects  []map[string]any
	Resource map[string]any
	Images   []string
	Question string
}

func asObject(t *testing.T, content any) *Object {
	t.Helper()
	encoded, err := yaml.Marshal(content)
	if err != nil {
		t.Fatal(err)
	}
	documents, err := parseYAML(string(encoded))
	if err != nil {
		t.Fatal(err)
	}
	o := object.New(&unstructured.Unstructured{Object: documents[0].(map[string]any)})
	if o.GetName() == "" {
		o.SetName("sample")
	}
	return &Object{Object: o, Namespace: o.GetNamespace()}
}

// objects lists the operator with its rights and settings, the other objects, and last the resource.
func (e example) objects(t *testing.T) (objects []*Object) {
	t.Helper()
	type fields = map[string]any
	resource := asObject(t, e.Resource)
	var env []fields
	for _, name := range slices.Sorted(maps.Keys(e.Operator.Env)) {
		env = append(env, fields{"name": name, "value": e.Operator.Env[name]})
	}
	own := fields{"name": "operator", "namespace": "operators"}
	const rbac = "rbac.authorization.k8s.io/v1"
	var contents []fields
	if e.Operator.Image != "" {
		contents = []fields{
			{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": own, "spec": fields{"template": fields{"metadata": fields{"annotations": e.Operator.Annotations}, "spec": fields{
				"serviceAccountName": "operator",
				"containers":         []fields{{"name": "operator", "image": e.Operator.Image, "env": env, "args": e.Operator.Args}},
				"volumes":            []fields{{"name": "config", "configMap": fields{"name": "operator"}}},
			}}}},
			{"apiVersion": "v1", "kind": "ConfigMap", "metadata": own, "data": e.Operator.Config},
			{"apiVersion": rbac, "kind": "ClusterRole", "metadata": own, "rules": []fields{
				{"apiGroups": []string{"apps", resource.GroupVersionKind().Group}, "resources": []string{"*"}, "verbs": []string{"*"}},
			}},
			{"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": own, "roleRef": fields{"kind": "ClusterRole", "name": "operator"},
				"subjects": []fields{{"kind": "ServiceAccount", "name": "operator", "namespace": "operators"}}},
		}
	}
	for _, content := range append(contents, e.Objects...) {
		objects = append(objects, asObject(t, content))
	}
	return append(objects, resource)
}

func (e example) cluster(t *testing.T, settings blueprint.Images) (*cluster, *registry) {
	t.Helper()
	finder, err := New(settings, e)
	if err != nil {
		t.Fatal(err)
	}
	isPrivate := func(name string) bool { return strings.Contains(name, "hunter2") }
	return finder.newCluster(e.objects(t), isPrivate), &registry{ctx: t.Context(), upstream: e, ignores: settings.Ignores}
}

func (e example) check(t *testing.T, result *Result) {
	t.Helper()
	tried := strings.Join(result.Tried, "\n")
	switch {
	case result.Err != nil:
		t.Fatal(result.Err)
	case e.Question != "":
		if !result.Unanswered() || !strings.Contains(tried, e.Question) {
			t.Fatalf("want a question with %q; answered by %q with %v, tried:\n%s", e.Question, result.AnsweredBy, result.Images, tried)
		}
		return
	case result.Unanswered():
		t.Fatalf("it is a question:\n%s", tried)
	}
	var found []string
	for _, image := range result.Images {
		found = append(found, image.Name)
	}
	if got, want := sortedSet(found), sortedSet(e.Images); !slices.Equal(got, want) {
		t.Errorf("found\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

// published lists what the example's registries hold.
func (e example) published() (all []oci.Reference) {
	for _, name := range slices.Concat(e.Registry, e.Images, []string{e.Operator.Image}, slices.Collect(maps.Keys(e.Packages))) {
		if image, err := oci.ParseImage(name); err == nil {
			all = append(all, image)
		}
	}
	return all
}

func (e example) Check(_ context.Context, image oci.Reference) error {
	switch {
	case strings.Contains(image.String(), "hunter2"):
		return fmt.Errorf("the secret in %s was sent to a registry", image)
	case strings.Contains(image.Repository, "private"):
		return fmt.Errorf("%w: %w", ErrAbsent, oci.ErrDenied)
	case strings.Contains(image.Repository, "unreachable"):
		return ErrOutOfReach
	case !slices.Contains(e.published(), image):
		return ErrAbsent
	}
	return nil
}

func (e example) Pin(ctx context.Context, image oci.Reference) (oci.Reference, error) {
	return image, e.Check(ctx, image)
}

func (e example) Tags(_ context.Context, repository oci.Reference) (tags []string, _ error) {
	if strings.Contains(repository.Repository, "private") {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, oci.ErrDenied)
	}
	for _, image := range e.published() {
		if image.Name() == repository.Name() && image.Tag != "" {
			tags = append(tags, image.Tag)
		}
	}
	if tags == nil {
		return nil, ErrAbsent
	}
	return sortedSet(tags), nil
}

func (e example) Remember(_ oci.Reference, _ string, find func() ([]string, error)) ([]string, error) {
	return find()
}

func (e example) Read(_ context.Context, image oci.Reference) (*imagescan.Contents, error) {
	if own, _ := oci.ParseImage(e.Operator.Image); image != own {
		return &imagescan.Contents{Files: []imagescan.File{{Path: "/package.yaml", Text: e.Packages[image.String()]}}}, nil
	}
	program := imagescan.Program{Path: "/manager", Strings: sortedSet(e.Operator.Strings), Images: slices.Clone(e.Operator.ProgramImages)}
	for _, text := range e.Operator.Strings {
		if image, err := oci.ParseImage(text); err == nil && images.HasVersion(text) && strings.ContainsAny(text, "/.") {
			program.Images = append(program.Images, image.String())
		}
	}
	contents := &imagescan.Contents{Env: e.Operator.ImageEnv, Programs: []imagescan.Program{program}}
	for _, name := range slices.Sorted(maps.Keys(e.Operator.Files)) {
		file := imagescan.File{Path: name, Text: e.Operator.Files[name]}
		for _, mention := range images.FindInValue(file.Text) {
			if image, err := oci.ParseImage(mention.Text); err == nil {
				file.Images = append(file.Images, image.String())
			}
		}
		contents.Files = append(contents.Files, file)
	}
	slices.SortFunc(contents.Files, func(a, b imagescan.File) int { return cmp.Compare(a.Path, b.Path) })
	return contents, nil
}
