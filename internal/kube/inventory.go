package kube

import (
	"context"
	"fmt"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// Inventory lists what a Kustomization, a ResourceSet or a FluxInstance applied last.
func Inventory(o *object.Object) (refs []object.ID) {
	for _, entry := range entries(o, "status", "inventory", "entries") {
		if id, ok := idOfEntry(entry); ok {
			refs = append(refs, id)
		}
	}
	return refs
}

func idOfEntry(entry map[string]any) (object.ID, bool) {
	parsed, err := cliobject.ParseObjMetadata(textIn(entry, "id"))
	return object.ID{Group: parsed.GroupKind.Group, Kind: parsed.GroupKind.Kind, Namespace: parsed.Namespace, Name: parsed.Name}, err == nil
}

// Unlist takes some objects out of a node's inventory. It fails if their entries have moved since the node was read.
func (c *Client) Unlist(ctx context.Context, n *Node, ids []object.ID) error {
	var operations []map[string]any
	for i, entry := range slices.Backward(entries(n.Object, "status", "inventory", "entries")) {
		if id, _ := idOfEntry(entry); slices.Contains(ids, id) {
			path := fmt.Sprintf("/status/inventory/entries/%d", i)
			operations = append(operations, map[string]any{"op": "test", "path": path, "value": entry}, map[string]any{"op": "remove", "path": path})
		}
	}
	if len(operations) == 0 {
		return nil
	}
	return c.Status().Patch(ctx, n.DeepCopy(), client.RawPatch(types.JSONPatchType, []byte(object.Key(operations))), Manager)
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
