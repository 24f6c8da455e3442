package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/bundle/bundle/internal/object"
)

// placeholder matches a variable that substitution has left in place.
var placeholder = regexp.MustCompile(`\$\{(\w+)\}`)

// decode reads a spec into Flux's type. A variable that only the site can fill
// may stand where a duration or a switch belongs; such a field is left unset.
func decode[T any](spec any, into *T) error {
	err := json.Unmarshal([]byte(object.Key(spec)), into)
	if err != nil {
		*into = *new(T)
		err = json.Unmarshal([]byte(object.Key(withoutPlaceholders(spec))), into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("spec.%s is a %s, where Flux takes a %s: correct it, or quote it", wrong.Field, wrong.Value, wrong.Type.Kind())
	}
	if err != nil {
		return fmt.Errorf("its spec is not one that Flux can read: %w", err)
	}
	return nil
}

type specKey struct {
	object *object.Object
	as     reflect.Type
}

// decodeSpec is decode with a cache. All passes and clusters share the lists and maps of
// the result, so the caller must not change them.
func decodeSpec[T any](p *pass, o *object.Object, into *T) error {
	spec, err := p.specs.Get(specKey{o, reflect.TypeFor[T]()}, func() (any, error) {
		spec := new(T)
		return spec, decode(o.Field("spec"), spec)
	})
	*into = *spec.(*T)
	return err
}

// withoutPlaceholders drops the fields that hold a variable. It keeps values and
// substitute, which take any text.
func withoutPlaceholders(value any) any {
	fields, ok := value.(map[string]any)
	if !ok {
		return value
	}
	kept := map[string]any{}
	for key, field := range fields {
		text, isText := field.(string)
		switch {
		case key == "values" || key == "substitute":
			kept[key] = field
		case !isText || !placeholder.MatchString(text):
			kept[key] = withoutPlaceholders(field)
		}
	}
	return kept
}

// checkDecided fails if one of the given fields of an object's spec holds a variable that
// only the site can fill. by is the node that made the object.
func checkDecided(by *Node, o *object.Object, fields ...string) error {
	for _, field := range fields {
		if err := checkValueDecided(by, "spec."+field, o.Field("spec", field)); err != nil {
			return err
		}
	}
	return nil
}

func checkValueDecided(by *Node, field string, value any) error {
	var faults []error
	switch value := value.(type) {
	case string:
		return by.Undecided(field, value)
	case []any:
		for _, item := range value {
			faults = append(faults, checkValueDecided(by, field, item))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "interval" { // an interval changes nothing that is rendered
				faults = append(faults, checkValueDecided(by, field+"."+key, value[key]))
			}
		}
	}
	return errors.Join(faults...)
}
