package kube

import (
	cliobject "github.com/fluxcd/cli-utils/pkg/object"

	"github.com/bundle/bundle/internal/object"
)

// Inventory lists what a Kustomization or a ResourceSet applied last.
func Inventory(o *object.Object) (refs []object.ID) {
	for _, entry := range entries(o, "status", "inventory", "entries") {
		id, _ := entry["id"].(string)
		if parsed, err := cliobject.ParseObjMetadata(id); err == nil {
			refs = append(refs, object.ID{Group: parsed.GroupKind.Group, Kind: parsed.GroupKind.Kind, Namespace: parsed.Namespace, Name: parsed.Name})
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
