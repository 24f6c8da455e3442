package operator

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/template"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	sprig "github.com/go-task/slim-sprig/v3"
	"github.com/gosimple/slug"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/render/budget"
	"github.com/bundle/bundle/internal/yamlfile"
)

// The operator cuts a slug to the length of a label's value, and the library
// takes that setting only as a global.
func init() { slug.MaxLength = 63 }

// functions returns the operator's template functions. `inputs` gives what current points at.
func functions(current *input) template.FuncMap {
	toYAML := func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return string(text), err
	}
	all := sprig.HermeticTxtFuncMap()
	all["inputs"] = func() any { return *current }
	all["slugify"] = slug.Make
	all["mustToYaml"] = toYAML
	all["toYaml"] = func(value any) string {
		text, _ := toYAML(value) // failing is what mustToYaml is for
		return text
	}
	return all
}

// renderResource runs an entry of spec.resources. As in the operator, the entry's whole
// YAML is the template, so an action can put a number or a block where a string stood.
func renderResource(work *budget.Budget, field string, resource map[string]any, inputs []input) ([]*unstructured.Unstructured, error) {
	text, err := yaml.Marshal(resource)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	return render(work, field, string(text), inputs, func(r io.Reader) ([]*unstructured.Unstructured, error) {
		obj, err := ssautil.ReadObject(r)
		return []*unstructured.Unstructured{obj}, err
	})
}

// render runs a template once for each input, or once if there are none.
func render(work *budget.Budget, field, text string, inputs []input, read func(io.Reader) ([]*unstructured.Unstructured, error)) ([]*unstructured.Unstructured, error) {
	var current input
	funcs := functions(&current)
	parsed, err := template.New(field).Delims("<<", ">>").Option("missingkey=error").
		Funcs(funcs).Funcs(work.Funcs(funcs)).Parse(budget.Instrument(text, "<<", ">>"))
	if err != nil {
		return nil, err
	}
	if len(inputs) == 0 {
		inputs = []input{nil}
	}
	var objects []*unstructured.Unstructured
	for i := range inputs {
		current = inputs[i]
		var out bytes.Buffer
		err := parsed.Execute(&out, nil)
		if limit := cmp.Or(work.Err(), yamlfile.Check(out.Bytes())); limit != nil {
			return nil, fmt.Errorf("input %d of %d: %s: %w", i+1, len(inputs), field, limit)
		}
		if err != nil {
			return nil, fmt.Errorf("input %d of %d: %s", i+1, len(inputs), budget.Uninstrument(err.Error()))
		}
		rendered, err := read(&out)
		if err != nil {
			// The decoder goes on to quote the whole document, which may be a Secret.
			cause, _, _ := strings.Cut(err.Error(), " in '")
			return nil, fmt.Errorf("input %d of %d: %s does not render to Kubernetes objects: %s", i+1, len(inputs), field, cause)
		}
		objects = append(objects, rendered...)
	}
	return objects, nil
}

// Literal escapes obj for use as an entry of spec.resources, so that the operator's
// templating turns it back into obj.
func Literal(obj *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: escapeFields(obj.Object)}
}

// delimiters replaces each "<<" by an action that prints it. That action has no space at
// which YAML could fold the line, and no quote that YAML would escape.
var delimiters = strings.NewReplacer("<<", "<<`<<`>>")

func escapeFields(fields map[string]any) map[string]any {
	escaped := make(map[string]any, len(fields))
	for key, value := range fields {
		escaped[delimiters.Replace(key)] = escape(value)
	}
	return escaped
}

func escape(value any) any {
	switch value := value.(type) {
	case string:
		return delimiters.Replace(value)
	case map[string]any:
		return escapeFields(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = escape(item)
		}
		return items
	}
	return value
}
