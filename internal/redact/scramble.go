package redact

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Scramble changes every letter and digit of a secret value and keeps its shape.
// So whatever is made from the value still renders, but comes out differently.
// A YAML or JSON map keeps its keys. Booleans stay, since they decide what is
// rendered at all.
//
// Scrambling is easy to undo, so a scrambled value is as secret as the original.
func Scramble(value string) string {
	if fields := parseMap(value); fields != nil {
		return object.Key(scrambleNested(fields))
	}
	return scrambleText(value)
}

// ScrambleData returns a copy of data with [Scramble] done to each value.
func ScrambleData(data map[string]string) map[string]string {
	scrambled := make(map[string]string, len(data))
	for key, value := range data {
		scrambled[key] = Scramble(value)
	}
	return scrambled
}

// ScrambleSecret does [Scramble] to a Secret's data, in place.
func ScrambleSecret(secret map[string]any) {
	for _, field := range dataFields {
		entries, _ := secret[field].(map[string]any)
		for key, entry := range entries {
			value, wasBase64 := decodeEntry(field, entry)
			value = Scramble(value)
			if wasBase64 {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			entries[key] = value
		}
	}
	// kubectl keeps a copy of the data here.
	unstructured.RemoveNestedField(secret, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}

func scrambleNested(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, nested := range value {
			value[key] = scrambleNested(nested)
		}
	case []any:
		for i, nested := range value {
			value[i] = scrambleNested(nested)
		}
	case float64:
		number, _ := strconv.ParseFloat(scrambleText(Scalar(value)), 64) // digits stay digits
		return number
	case string:
		return scrambleText(value)
	}
	return value
}

func scrambleText(text string) string {
	if isTrivial(text) {
		return text
	}
	changed := strings.Map(nextCharacter, text)
	if changed == text { // it is all punctuation
		return "x" + text
	}
	return changed
}

// nextCharacter steps a letter or a digit on by one. Hexadecimal stays
// hexadecimal, and no number comes to start with a zero.
func nextCharacter(r rune) rune {
	for _, cycle := range []struct{ first, last rune }{{'1', '9'}, {'a', 'f'}, {'g', 'z'}, {'A', 'F'}, {'G', 'Z'}} {
		if r == cycle.last {
			return cycle.first
		}
		if cycle.first <= r && r < cycle.last {
			return r + 1
		}
	}
	if r == '0' || unicode.IsLetter(r) {
		return '7'
	}
	return r
}
