package kube

import (
	"cmp"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
)

// Ref names an object of any kind, whatever its version.
type Ref struct{ Group, Kind, Namespace, Name string }

// RefOf names an object.
func RefOf(o *unstructured.Unstructured) Ref {
	return Ref{o.GroupVersionKind().Group, o.GetKind(), o.GetNamespace(), o.GetName()}
}

// RefTo names an object of a kind that rendering knows.
func RefTo(id object.ID) Ref { return Ref{id.Group(), id.Kind, id.Namespace, id.Name} }

// NamespaceRef names a Namespace.
func NamespaceRef(name string) Ref { return Ref{Kind: "Namespace", Name: name} }

// GroupKind is the object's type.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// ID leaves the group out.
func (r Ref) ID() object.ID { return object.ID{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name} }

// String is the object's address.
func (r Ref) String() string { return r.ID().String() }

// Compare orders references by address.
func (r Ref) Compare(other Ref) int { return cmp.Compare(r.String(), other.String()) }

// Inventory lists what a Kustomization or a ResourceSet applied last.
func Inventory(o *object.Object) (refs []Ref) {
	for _, entry := range entries(o, "status", "inventory", "entries") {
		id, _ := entry["id"].(string)
		if parsed, err := cliobject.ParseObjMetadata(id); err == nil {
			refs = append(refs, Ref{parsed.GroupKind.Group, parsed.GroupKind.Kind, parsed.Namespace, parsed.Name})
		}
	}
	return refs
}

// entries reads a list of maps.
func entries(o *object.Object, path ...string) (maps []map[string]any) {
	list, _ := o.Field(path...).([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			maps = append(maps, entry)
		}
	}
	return maps
}
