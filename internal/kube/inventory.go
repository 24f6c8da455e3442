package kube

import (
	cliobject "github.com/fluxcd/cli-utils/pkg/object"

	"github.com/bundle/bundle/internal/object"
)

// Inventory lists what a Kustomization, a ResourceSet or a FluxInstance applied last.
func Inventory(o *object.Object) (refs []object.ID) {
	for _, entry := range entries(o, "status", "inventory", "entries") {
		if parsed, err := cliobject.ParseObjMetadata(textIn(entry, "id")); err == nil {
			refs = append(refs, object.ID{Group: parsed.GroupKind.Group, Kind: parsed.GroupKind.Kind, Namespace: parsed.Namespace, Name: parsed.Name})
		}
	}
	return refs
}

// textIn returns a map's value if it is a string, and otherwise "".
func textIn(entry map[string]any, key string) string {
	text, _ := entry[key].(string)
	return text
}

// entries returns the maps in the list at a path of an object.
func entries(o *object.Object, path ...string) (maps []map[string]any) {
	list, _ := o.Field(path...).([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			maps = append(maps, entry)
		}
	}
	return maps
}
