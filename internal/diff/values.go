package diff

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
)

// Values is a set of scalars as text. A text of many lines is in it line by line.
type Values map[string]bool

// Changed has the values of an object that another render of it lacks.
func Changed(o, again *unstructured.Unstructured) Values {
	changed, repeated := Values{}, Values{}
	changed.add(o.Object, false)
	repeated.add(again.Object, false)
	for value := range repeated {
		delete(changed, value)
	}
	return changed
}

func (v Values) add(value any, keys bool) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, nested := range value {
			if keys {
				v[key] = true
			}
			v.add(nested, keys)
		}
	case []any:
		for _, nested := range value {
			v.add(nested, keys)
		}
	default:
		for line := range strings.SplitSeq(scalar(value), "\n") {
			v[strings.TrimSpace(line)] = true
		}
	}
}

func scalar(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func isSecret(o *unstructured.Unstructured) bool {
	id, _ := object.New(o).ID("")
	return id.Kind == object.Secret
}

// editData replaces each of a Secret's values, which edit sees decoded.
func editData(secret map[string]any, edit func(string) string) {
	for _, field := range []string{"data", "stringData"} {
		entries, _ := secret[field].(map[string]any)
		for key, entry := range entries {
			if decoded, err := base64.StdEncoding.DecodeString(scalar(entry)); err == nil && field == "data" {
				entries[key] = base64.StdEncoding.EncodeToString([]byte(edit(string(decoded))))
			} else {
				entries[key] = edit(scalar(entry))
			}
		}
	}
}

// HoldsCiphertext reports whether SOPS hides some of a Secret's data, as it does
// where a generator made the Secret from an encrypted file.
func HoldsCiphertext(secret *unstructured.Unstructured) (found bool) {
	editData(secret.DeepCopy().Object, func(value string) string { found = found || object.IsCiphertext(value); return "" })
	return found
}

// document opens a value that is a map in YAML or JSON, such as a values.yaml.
func document(text string) (fields map[string]any) {
	if !strings.Contains(text, ":") || yaml.Unmarshal([]byte(text), &fields) != nil {
		return nil
	}
	return fields
}

// ScrambleSecret does [Scramble] to a Secret's data, in place.
func ScrambleSecret(secret map[string]any) {
	editData(secret, Scramble)
	unstructured.RemoveNestedField(secret, "metadata", "annotations", lastApplied)
}

// Scramble changes every letter and digit of a secret value and keeps its shape,
// so that what is made from it still renders, and comes out differently. A
// document keeps its keys. Booleans stay, as they decide what is rendered at all.
func Scramble(text string) string {
	if fields := document(text); fields != nil {
		return object.Key(scrambled(fields))
	}
	return scrambled(text).(string)
}

func scrambled(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, nested := range value {
			value[key] = scrambled(nested)
		}
	case []any:
		for i, nested := range value {
			value[i] = scrambled(nested)
		}
	case float64:
		number, _ := strconv.ParseFloat(strings.Map(nextOfItsKind, scalar(value)), 64) // still digits
		return number
	case string:
		if value == "" || value == "true" || value == "false" {
			return value
		}
		if changed := strings.Map(nextOfItsKind, value); changed != value {
			return changed
		}
		return "x" + value
	}
	return value
}

// nextOfItsKind keeps hex as hex, and starts no number with a zero.
func nextOfItsKind(r rune) rune {
	for _, span := range [][2]rune{{'1', '9'}, {'a', 'f'}, {'g', 'z'}, {'A', 'F'}, {'G', 'Z'}} {
		if r == span[1] {
			return span[0]
		} else if span[0] <= r && r < span[1] {
			return r + 1
		}
	}
	if r == '0' || unicode.IsLetter(r) {
		return '7'
	}
	return r
}
