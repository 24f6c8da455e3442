package redact

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Lines is a set of the scalar values in some objects, as trimmed text. A value
// of many lines, such as a configuration file, is in it line by line, so that one
// secret line does not hide the whole file.
type Lines map[string]bool

// LinesOnlyIn gives the values of an object that another version of it lacks.
func LinesOnlyIn(o, other *unstructured.Unstructured) Lines {
	only := Lines{}
	only.addValues(o.Object)
	eachLine(other.Object, nil, func(_ []string, line string) { delete(only, line) })
	return only
}

func (l Lines) addValues(value any) {
	eachLine(value, nil, func(_ []string, line string) { l[line] = true })
}

// addOutput adds the objects' keys and values. It leaves out a Secret's data,
// which is not public just because both renders have it.
func (l Lines) addOutput(output Output) {
	for _, o := range output.Objects {
		l.addKeys(o.Object)
		fields := o.Object
		if IsSecret(o.Unstructured) {
			fields = maps.Clone(fields)
			for _, field := range dataFields {
				delete(fields, field)
			}
		}
		l.addValues(fields)
	}
	for _, value := range output.Composed {
		l[value] = true
	}
}

func (l Lines) addKeys(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, nested := range value {
			l[key] = true
			l.addKeys(nested)
		}
	case []any:
		for _, nested := range value {
			l.addKeys(nested)
		}
	}
}

// eachLine visits each trimmed line of each scalar in value, with the keys that
// lead to the scalar. visit must not keep the keys.
func eachLine(value any, keys []string, visit func(keys []string, line string)) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, nested := range value {
			eachLine(nested, append(keys, key), visit)
		}
	case []any:
		for _, nested := range value {
			eachLine(nested, keys, visit)
		}
	default:
		for line := range strings.SplitSeq(Scalar(value), "\n") {
			visit(keys, strings.TrimSpace(line))
		}
	}
}

// mapLines copies value, passing each map key through editKey and each line of
// each scalar through editLine. A scalar that comes out unchanged keeps its type.
func mapLines(value any, keys []string, editKey func(string) string, editLine func(keys []string, line string) string) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		edited := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) { // of two keys that are both hidden, the last one stays
			edited[editKey(key)] = mapLines(value[key], append(slices.Clip(keys), key), editKey, editLine)
		}
		return edited
	case []any:
		edited := make([]any, len(value))
		for i, nested := range value {
			edited[i] = mapLines(nested, keys, editKey, editLine)
		}
		return edited
	}
	text := Scalar(value)
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = editLine(keys, line)
	}
	if edited := strings.Join(lines, "\n"); edited != text {
		return edited
	}
	return value
}
