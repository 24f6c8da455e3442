package emit

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// fieldPath leads to a field of an object. A list index is written as a number.
type fieldPath []string

var (
	escapePointer   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapePointer = strings.NewReplacer("~0", "~", "~1", "/")
)

// parsePointer reads a JSON pointer, such as /spec/replicas.
func parsePointer(pointer string) fieldPath {
	path := strings.Split(pointer, "/")[1:]
	for i, segment := range path {
		path[i] = unescapePointer.Replace(segment)
	}
	return path
}

// pointer writes the path as a JSON pointer.
func (p fieldPath) pointer() string {
	var pointer strings.Builder
	for _, segment := range p {
		pointer.WriteString("/" + escapePointer.Replace(segment))
	}
	return pointer.String()
}

// isBelow reports whether the path leads to a field inside parent.
func (p fieldPath) isBelow(parent ...string) bool {
	return len(p) > len(parent) && slices.Equal(p[:len(parent)], parent)
}

// child returns a new path, which shares no memory with p.
func (p fieldPath) child(segment string) fieldPath { return append(slices.Clip(p), segment) }

// mapScalars copies a value, and replaces each string, number and boolean in it
// by what replace returns. at is the path of the value itself.
func mapScalars(value any, at fieldPath, replace func(fieldPath, any) any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		mapped := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			mapped[key] = mapScalars(value[key], at.child(key), replace)
		}
		return mapped
	case []any:
		mapped := make([]any, len(value))
		for i, item := range value {
			mapped[i] = mapScalars(item, at.child(strconv.Itoa(i)), replace)
		}
		return mapped
	}
	return replace(at, value)
}

// mapPatchValues is [mapScalars] for the values that a patch sets. replace gets
// the path that each value has in the patched object, whichever form body has.
func mapPatchValues(body any, replace func(fieldPath, any) any) any {
	skipDirectives := func(path fieldPath, value any) any {
		if len(path) > 0 && path[len(path)-1] == "$patch" {
			return value
		}
		return replace(path, value)
	}
	operations, isJSONPatch := body.([]any)
	if !isJSONPatch {
		return mapScalars(body, nil, skipDirectives)
	}
	mapped := slices.Clone(operations)
	for i, item := range operations {
		operation, _ := item.(map[string]any)
		if operation["value"] == nil {
			continue
		}
		pointer, _ := operation["path"].(string)
		operation = maps.Clone(operation)
		operation["value"] = mapScalars(operation["value"], parsePointer(pointer), skipDirectives)
		mapped[i] = operation
	}
	return mapped
}

// field is a string, a number or a boolean in an object or a patch.
type field struct {
	path  fieldPath
	value any
}

// patchValues lists the values that a patch sets.
func patchValues(body any) []field {
	var fields []field
	mapPatchValues(body, func(path fieldPath, value any) any {
		fields = append(fields, field{path, value})
		return value
	})
	return fields
}

// scalarsIn lists the strings, numbers and booleans in an object.
func scalarsIn(content map[string]any) []field {
	var fields []field
	mapScalars(content, nil, func(path fieldPath, value any) any {
		fields = append(fields, field{path, value})
		return value
	})
	return fields
}

// fieldAt follows a path through maps. It stops early at a list, and returns the
// whole list. The value is nil if the path leads nowhere.
func fieldAt(content map[string]any, path fieldPath) (reached fieldPath, value any) {
	value = content
	for i, segment := range path {
		if _, isList := value.([]any); isList {
			return path[:i], value
		}
		fields, _ := value.(map[string]any)
		value = fields[segment]
	}
	return path, value
}
