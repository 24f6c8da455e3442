// Package object has the two types with which all other packages handle
// Kubernetes objects. [ID] identifies one, and is the key of every map of
// objects. [Object] holds one's content, with accessors for its fields.
//
// The renders of different clusters share their objects, so an Object is never
// changed once it is made. [Object.With] gives a changed copy.
package object

import (
	"encoding/json"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Object is a rendered object, and where it came from.
type Object struct {
	*unstructured.Unstructured
	// AsPatched is the object as it was when kustomize ran the patches. The
	// namespace, the name prefix and variables come later, so a patch must target
	// this form. It is set for Flux objects only, and is nil if nothing came later.
	AsPatched *unstructured.Unstructured
	// Template is the chart's file that made the object.
	Template string
	// Hook marks a Helm hook.
	Hook bool
	// Static marks a file of a chart's crds folder, which no post-renderer sees.
	Static bool
}

// New wraps content that nothing will change any more.
func New(content *unstructured.Unstructured) *Object { return &Object{Unstructured: content} }

// With is the same object with other content.
func (o *Object) With(content *unstructured.Unstructured) *Object {
	return &Object{Unstructured: content, AsPatched: o.AsPatched, Template: o.Template, Hook: o.Hook, Static: o.Static}
}

// Patchable is the form of the object that an added patch has to target.
func (o *Object) Patchable() *unstructured.Unstructured {
	if o.AsPatched != nil {
		return o.AsPatched
	}
	return o.Unstructured
}

// JSON is the content with sorted keys, so equal content gives equal text.
func (o *Object) JSON() string { return Key(o.Object) }

// Equal reports whether two objects, either of which may be nil, hold the same.
func (o *Object) Equal(other *Object) bool {
	return o == other || o != nil && other != nil && equal(o.Object, other.Object)
}

// Field is the value at a path, or nil. It is not a copy.
func (o *Object) Field(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	return value
}

// Text is the string at a path, or "".
func (o *Object) Text(path ...string) string {
	text, _ := o.Field(path...).(string)
	return text
}

// Address is Kind/namespace/name, or Kind/name with no namespace.
func (o *Object) Address() string { return IDOf(o.Unstructured).String() }

// Encrypted reports whether SOPS hides any of the object's values.
func (o *Object) Encrypted() bool { return o.Object["sops"] != nil }

// IsCiphertext reports whether text is, or holds, a value that SOPS encrypted.
func IsCiphertext(text string) bool { return strings.Contains(text, "ENC[AES256_GCM,") }

// Key turns data that came from YAML or JSON into text that can key a map.
func Key(values ...any) string {
	var value any = values
	if len(values) == 1 {
		value = values[0]
	}
	data, err := json.Marshal(value)
	if err != nil {
		panic("object: data that was decoded from JSON does not encode: " + err.Error())
	}
	return string(data)
}

// WithMetadata adds a commonMetadata's labels and annotations, which win over
// the objects' own.
func WithMetadata(objects []*Object, labels, annotations map[string]string) []*Object {
	if len(labels)+len(annotations) == 0 {
		return objects
	}
	marked := make([]*Object, len(objects))
	for i, o := range objects {
		content := o.DeepCopy()
		for field, pairs := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
			for key, value := range pairs {
				if existing, _, _ := unstructured.NestedFieldNoCopy(content.Object, "metadata", field); existing == nil {
					unstructured.RemoveNestedField(content.Object, "metadata", field)
				}
				// Metadata that is no map is the API server's to refuse.
				_ = unstructured.SetNestedField(content.Object, value, "metadata", field, key)
			}
		}
		marked[i] = o.With(content)
	}
	return marked
}

// Scalar gives a string or a number as text. An unquoted tag or version is a number.
func Scalar(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case int64:
		return strconv.FormatInt(value, 10), true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	}
	return "", false
}
