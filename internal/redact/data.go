package redact

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// IsSecret reports whether an object, which may be nil, is a Kubernetes Secret.
func IsSecret(o *unstructured.Unstructured) bool {
	return o != nil && o.GetKind() == object.Secret && o.GroupVersionKind().Group == ""
}

// PlainData is a Secret's decoded data, without the entries that are empty or
// that SOPS encrypted. It is empty for any other object.
func PlainData(o *unstructured.Unstructured) map[string]string {
	data := secretData(o)
	maps.DeleteFunc(data, func(key, value string) bool {
		isSOPSMetadata := strings.HasPrefix(key, "sops_") // from an encrypted .env file
		return value == "" || isSOPSMetadata || object.IsCiphertext(value)
	})
	return data
}

// HoldsCiphertext reports whether SOPS encrypted some of a Secret's data. That
// is so where a generator made the Secret from an encrypted file.
func HoldsCiphertext(secret *unstructured.Unstructured) bool {
	for _, value := range secretData(secret) {
		if object.IsCiphertext(value) {
			return true
		}
	}
	return false
}

// WithoutData returns a copy of a Secret in which every value is hidden.
func WithoutData(secret *unstructured.Unstructured) *unstructured.Unstructured {
	hidden := secret.DeepCopy()
	for _, field := range dataFields {
		entries, _ := hidden.Object[field].(map[string]any)
		for key := range entries {
			entries[key] = Hidden
		}
	}
	return hidden
}

// dataFields are the fields of a Secret that hold its values.
var dataFields = []string{"data", "stringData"}

func secretData(o *unstructured.Unstructured) map[string]string {
	if !IsSecret(o) {
		return nil
	}
	data := map[string]string{}
	for _, field := range dataFields {
		entries, _ := o.Object[field].(map[string]any)
		for key, entry := range entries {
			data[key], _ = decodeEntry(field, entry)
		}
	}
	return data
}

// decodeEntry gives the value of one entry of a Secret's data or stringData.
func decodeEntry(field string, entry any) (value string, wasBase64 bool) {
	if entry == nil {
		return "", false
	}
	value = Scalar(entry)
	if field != "data" {
		return value, false
	}
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return value, false
	}
	return string(decoded), true
}

// Scalar spells a string, a number or a boolean as a manifest would, without quotes.
func Scalar(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// parseMap opens a value that is a map in YAML or JSON, such as a values.yaml.
// It gives nil for any other value.
func parseMap(text string) map[string]any {
	var fields map[string]any
	if !strings.Contains(text, ":") || yamlfile.Unmarshal([]byte(text), &fields) != nil {
		return nil
	}
	return fields
}
