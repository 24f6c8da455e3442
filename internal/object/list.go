package object

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// NewList wraps objects in a Kubernetes List.
func NewList(objects []*Object) *Object {
	items := make([]any, len(objects))
	for i, o := range objects {
		items[i] = o.Object
	}
	return New(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "List", "items": items}})
}

// Items returns the objects in a List.
func (o *Object) Items() (objects []*Object) {
	items, _ := o.Field("items").([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			objects = append(objects, New(&unstructured.Unstructured{Object: fields}))
		}
	}
	return objects
}
