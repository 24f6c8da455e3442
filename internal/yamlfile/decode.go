package yamlfile

import (
	"encoding"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ExtensionPrefix starts the top-level keys that a [Reader] passes over. They
// give anchors a place to be defined.
const ExtensionPrefix = "x-"

// Ignored is the type of a field that may be written, and is not read.
type Ignored struct{}

// Decode fills the value that into points at. Fields go by their json tags, and
// an unknown field is a fault. A string takes any scalar as it was spelled.
func (r *Reader) Decode(n *Node, into any) { r.decode(n, reflect.ValueOf(into).Elem()) }

func (r *Reader) decode(n *Node, into reflect.Value) {
	pointer := into.Addr().Interface()
	if r.Custom != nil && r.Custom(n, pointer) {
		return
	}
	switch target := pointer.(type) {
	case *Ignored:
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(r.Text(n))); err != nil {
			r.Rejectf(n, "%v", err)
		}
	default:
		r.decodeByKind(n, into)
	}
}

func (r *Reader) decodeByKind(n *Node, into reflect.Value) {
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		r.decode(n, into.Elem())
	case reflect.Struct:
		r.decodeStruct(n, into)
	case reflect.Map:
		r.decodeMap(n, into)
	case reflect.Slice:
		r.decodeSlice(n, into)
	case reflect.Bool:
		into.SetBool(r.boolean(n))
	case reflect.Int, reflect.Int32, reflect.Int64:
		number, err := strconv.ParseInt(r.Text(n), 10, into.Type().Bits())
		if err != nil {
			r.Rejectf(n, "%q is not a whole number. Write it in plain digits.", n.Text)
		}
		into.SetInt(number)
	default:
		into.SetString(r.Text(n))
	}
}

// expect rejects a node of another kind.
func (r *Reader) expect(n *Node, kind yaml.Kind, fix string) bool {
	shapes := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a mapping"}
	if n.Kind != kind {
		r.Rejectf(n, "expected %s, found %s. %s", shapes[kind], shapes[n.Kind], fix)
	}
	return n.Kind == kind
}

// Text returns a scalar as it was spelled, and rejects any other node.
func (r *Reader) Text(n *Node) string {
	r.expect(n, yaml.ScalarNode, "If it is text, put it in quotes, or under | if it has several lines.")
	if n.Null && n.Text != "" {
		r.Rejectf(n, `%s could be text or nothing. Write "%[1]s" or "".`, n.Text)
	}
	return n.Text
}

func (r *Reader) boolean(n *Node) bool {
	// Kubernetes reads YAML 1.1, so its users may write any of these.
	switch strings.ToLower(r.Text(n)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		r.Rejectf(n, "%q is not a boolean. Write true or false.", n.Text)
	}
	return false
}

func (r *Reader) decodeSlice(n *Node, into reflect.Value) {
	if !r.expect(n, yaml.SequenceNode, `Put it in [ ], or start each entry with "- ".`) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(n.Children), len(n.Children)))
	for i, item := range n.Children {
		if item.Null {
			r.Rejectf(item, "the entry is empty. Fill it in or remove it.")
		}
		r.decode(item, into.Index(i))
	}
}

func (r *Reader) decodeMap(n *Node, into reflect.Value) {
	if !r.expect(n, yaml.MappingNode, `Write "key: value" pairs.`) {
		return
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, child := range n.Children {
		key, value := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
		r.decode(&Node{Parent: n, Key: child.Key, Line: child.Line, Kind: yaml.ScalarNode, Text: child.Key}, key)
		if !child.Null || value.Kind() == reflect.String {
			r.decode(child, value)
		}
		into.SetMapIndex(key, value)
	}
}

func (r *Reader) decodeStruct(n *Node, into reflect.Value) {
	if !r.expect(n, yaml.MappingNode, `Write "key: value" pairs.`) {
		return
	}
	fields := FieldsOf(into.Type(), r.Rules)
	names := slices.Sorted(maps.Keys(fields))
	for _, child := range n.Children {
		if _, known := fields[child.Key]; !known {
			r.reportUnknownField(child, names)
		}
		field, known := fields[child.Key]
		if !known || child.Null {
			continue
		}
		if field.Refusal != "" {
			r.Rejectf(child, "%s", field.Refusal)
			continue
		}
		r.decode(child, into.FieldByIndex(field.Index))
		r.checkChoice(child, field.Choices)
	}
	for _, name := range names {
		value := n.Get(name)
		empty := value == nil || value.Kind == yaml.ScalarNode && value.Text == ""
		if empty && fields[name].Required {
			r.Faultf(n.At(name), "%q is missing. Give it a value.", name)
		}
	}
}

// reportUnknownField also corrects n's key if that is plainly a typo. The value is
// then still checked, and the field that was meant is not reported as missing.
func (r *Reader) reportUnknownField(n *Node, known []string) {
	if n.Parent.Parent == nil && strings.HasPrefix(n.Key, ExtensionPrefix) {
		return
	}
	name, typo := nearest(n.Key, known)
	if !typo {
		r.Faultf(n, "unknown field. Remove it or check its indentation; the nearest known name is %q.", name)
		return
	}
	r.Faultf(n, "unknown field. Did you mean %q?", name)
	if !n.Parent.Has(name) {
		n.Key = name
	}
}

func (r *Reader) checkChoice(n *Node, choices []string) {
	if n.Kind == yaml.ScalarNode && len(choices) > 0 && !slices.Contains(choices, n.Text) {
		r.Rejectf(n, "%q is not known. Write one of: %s.", n.Text, strings.Join(choices, ", "))
	}
	if n.Kind == yaml.SequenceNode {
		for _, item := range n.Children {
			r.checkChoice(item, choices)
		}
	}
}
