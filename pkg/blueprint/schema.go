package blueprint

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/invopop/jsonschema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/yamlfile"
)

// Schema returns a JSON Schema of the blueprint, for editors. It covers fields
// and types; [Load] checks more.
func Schema() []byte {
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true, Mapper: specialSchema}
	schema := reflector.Reflect(document{})
	applyFieldRules(schema, reflect.TypeFor[document]())
	schema.Title = "Blueprint"
	schema.PatternProperties = map[string]*jsonschema.Schema{"^" + yamlfile.ExtensionPrefix: jsonschema.TrueSchema}

	// An entry of `kustomize` is most of the schema and occurs three times, so it is
	// defined once and referred to.
	shared := schema.Properties.Value("kustomize")
	schema.Definitions = jsonschema.Definitions{"kustomization": shared.Items}
	shared.Items = &jsonschema.Schema{Ref: "#/$defs/kustomization"}
	for _, owner := range []string{"clusters", "tenants"} {
		schema.Properties.Value(owner).Items.Properties.Value("kustomize").Items = shared.Items
	}
	data, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		panic(err) // no input is involved
	}
	return append(data, '\n')
}

// specialSchema describes the types that are written differently than Go declares them.
func specialSchema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[metav1.Duration]():
		return &jsonschema.Schema{Type: "string", Pattern: `^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`}
	case reflect.TypeFor[map[string]string]():
		scalar := &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}}
		return &jsonschema.Schema{Type: "object", AdditionalProperties: scalar}
	default:
		return nil
	}
}

// applyFieldRules gives the schema of t the rules that the reader goes by.
func applyFieldRules(schema *jsonschema.Schema, t reflect.Type) {
	switch {
	case t.Kind() == reflect.Pointer:
		applyFieldRules(schema, t.Elem())
	case t.Kind() == reflect.Slice:
		applyFieldRules(schema.Items, t.Elem())
	case schema.Properties != nil:
		fields := yamlfile.FieldsOf(t, fluxFieldRules)
		schema.Required = nil
		for pair := schema.Properties.Oldest(); pair != nil; pair = pair.Next() {
			f := fields[pair.Key]
			applyFieldRules(pair.Value, t.FieldByIndex(f.Index).Type)
			if f.Required {
				schema.Required = append(schema.Required, pair.Key)
			}
			if f.Refusal != "" {
				reason, _, _ := strings.Cut(f.Refusal, ". ")
				pair.Value = &jsonschema.Schema{Not: jsonschema.TrueSchema, Description: "Not allowed: " + reason + "."}
			}
			for _, choice := range f.Choices {
				chosen := cmp.Or(pair.Value.Items, pair.Value)
				chosen.Enum = append(chosen.Enum, choice)
			}
		}
	}
	if t == reflect.TypeFor[meta.DependencyReference]() {
		object := *schema
		*schema = jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "string"}, &object}}
	}
}
