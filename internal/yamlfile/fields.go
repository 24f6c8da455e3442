package yamlfile

import (
	"reflect"
	"strings"
)

// Field is a field of a struct, with the rules for writing it in a file.
type Field struct {
	// Index is for [reflect.Value.FieldByIndex].
	Index    []int
	Required bool
	// Choices, if any, are the only values that the field takes.
	Choices []string
	// Refusal, if set, says why the field may not be written.
	Refusal string
}

// Rules adjusts a field of a struct whose tags we can't change, such as one of
// Flux's. tagOptions is what follows the name in the field's json tag.
type Rules func(owner reflect.Type, name, tagOptions string, field *Field)

// FieldsOf returns a struct's fields by their names in a file, those of embedded
// structs included. A field is required if its jsonschema tag says so.
func FieldsOf(t reflect.Type, rules Rules) map[string]Field {
	fields := map[string]Field{}
	for i := range t.NumField() {
		declared := t.Field(i)
		name, options, _ := strings.Cut(declared.Tag.Get("json"), ",")
		if declared.Anonymous && name == "" {
			for name, inner := range FieldsOf(declared.Type, rules) {
				inner.Index = append([]int{i}, inner.Index...)
				fields[name] = inner
			}
			continue
		}
		if name == "" || name == "-" {
			continue
		}
		field := Field{Index: []int{i}, Required: strings.HasPrefix(declared.Tag.Get("jsonschema"), "required")}
		if rules != nil {
			rules(t, name, options, &field)
		}
		fields[name] = field
	}
	return fields
}
