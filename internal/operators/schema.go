package operators

import (
	"maps"
	"regexp"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// definition is a CRD's schemas.
type definition struct {
	byVersion map[string]*field
	// stored is the schema of the storage version.
	stored *field
}

// field is a node of a kind's schema. A list stands for its items.
type field struct{ schema map[string]any }

func readDefinition(crd *object.Object) *definition {
	read := &definition{byVersion: map[string]*field{}, stored: &field{}}
	versions, _ := crd.Field("spec", "versions").([]any)
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		validation, _ := version["schema"].(map[string]any)
		root, _ := validation["openAPIV3Schema"].(map[string]any)
		read.byVersion[text(version["name"])] = &field{root}
		if version["storage"] == true {
			read.stored = &field{root}
		}
	}
	return read
}

// schemaLike gives a schema that has just the fields of a value.
func schemaLike(value any) *field {
	properties := map[string]any{}
	switch value := value.(type) {
	case int64:
		return &field{map[string]any{"type": "integer"}}
	case []any:
		for _, item := range value {
			maps.Copy(properties, schemaLike(item).properties())
		}
	case map[string]any:
		for name, child := range value {
			properties[name] = schemaLike(child).schema
		}
	}
	return &field{map[string]any{"properties": properties}}
}

// properties gives the fields of an object, or of a list's items. f may be nil.
func (f *field) properties() map[string]any {
	if f == nil {
		return nil
	}
	if items, isList := f.schema["items"].(map[string]any); isList {
		return (&field{items}).properties()
	}
	properties, _ := f.schema["properties"].(map[string]any)
	return properties
}

// child gives nil if the schema does not list the field. f may be nil.
func (f *field) child(name string) *field {
	if schema, listed := f.properties()[name].(map[string]any); listed {
		return &field{schema}
	}
	return nil
}

// maxDepth is how far below spec a field still says something about the kind.
const maxDepth = 4

// These are matched against a field's name in lower case, with no _ or -. A field
// named replicas is no sign, since a KafkaTopic has one.
var (
	podField = regexp.MustCompile(`(image|imagename|imagetag|imageregistry|imagerepository|tolerations|pullsecrets|pullpolicy|priorityclassname|securitycontext)$` +
		`|^(affinity|(init)?containers|container(options|spec|template)|pods|podspec|(pod|job|deployment|statefulset)template(spec)?)$`)
	topLevelField = regexp.MustCompile(`^(version|registry|repository|package)$`)
	imageField    = regexp.MustCompile(`^(image|imagename|dockerimage|containerimage)$`)
)

var separators = strings.NewReplacer("_", "", "-", "")

func squash(name string) string { return separators.Replace(strings.ToLower(name)) }

// suggestsPods reports whether a kind's schema has fields that only make sense for
// pods. A kind with no schema, or one that leaves its spec open, can't be ruled out.
func (f *field) suggestsPods() bool {
	spec := f.child("spec")
	if spec == nil {
		return len(f.properties()) == 0
	}
	if spec.schema["x-kubernetes-preserve-unknown-fields"] == true {
		return true
	}
	for name := range spec.properties() {
		child := spec.child(name)
		if child != nil && topLevelField.MatchString(squash(name)) && child.schema["type"] != "integer" {
			return true
		}
	}
	return spec.hasPodField(maxDepth)
}

func (f *field) hasPodField(depth int) bool {
	for name := range f.properties() {
		child := f.child(name)
		hasLimits := depth > 1 && strings.HasSuffix(squash(name), "resources") && child.child("limits") != nil
		if hasLimits || podField.MatchString(squash(name)) {
			return true
		}
		if depth > 1 && child.hasPodField(depth-1) {
			return true
		}
	}
	return false
}

// takesImage reports whether a part of a resource can be given an image of its own.
func (f *field) takesImage() bool {
	for name := range f.properties() {
		if imageField.MatchString(squash(name)) {
			return true
		}
	}
	return false
}

// normalize gives a resource as its operator sees it: the API server has filled in the
// schema's defaults, and an empty string or a null means the same as no field.
func normalize(resource *Object, schema *field) map[string]any {
	content := withDefaults(resource.Object.Object, schema).(map[string]any)
	if _, hasSpec := content["spec"].(map[string]any); !hasSpec {
		content["spec"] = withDefaults(map[string]any{}, schema.child("spec"))
	}
	if metadata, ok := content["metadata"].(map[string]any); ok && resource.Namespace != "" {
		metadata["namespace"] = resource.Namespace
	}
	return content
}

func withDefaults(value any, schema *field) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withDefaults(item, schema)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name := range schema.properties() {
			child := schema.child(name)
			if child != nil && value[name] == nil && !isEmpty(child.schema["default"]) {
				fields[name] = withDefaults(child.schema["default"], child)
			}
		}
		for name, own := range value {
			if !isEmpty(own) {
				fields[name] = withDefaults(own, schema.child(name))
			}
		}
		return fields
	}
	return value
}

func isEmpty(value any) bool { return value == nil || value == "" }
