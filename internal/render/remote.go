package render

import (
	"fmt"

	"github.com/bundle/bundle/internal/object"
)

// remoteError is the fault of a Flux object that n applies through its kubeConfig.
func remoteError(n *Node) error {
	err := fmt.Errorf("%s applies it to another cluster, which would lack the release's sources: list that cluster under `clusters` instead", n.ID)
	root, patch, ok := deletionPatch(n)
	if !ok {
		return fmt.Errorf("%w, and take %s out of this one", err, n.ID.Name)
	}
	return fmt.Errorf("%w.\nTo take %s out of this one, add this to the `patches` of %s in the blueprint:\n  - %s", err, n.ID.Name, root.ID.Name, object.Key(patch))
}

// deletionPatch makes a patch for a node's root that takes the node out of the cluster. Each
// Kustomization on the way hands it down. ok is false if a chart or a ResourceSet is on that way.
func deletionPatch(n *Node) (root *Node, patch map[string]any, ok bool) {
	patchOf := func(n *Node, operations any) map[string]any {
		written := n.Object.Patchable()
		target := map[string]any{"group": n.ID.Group, "kind": n.ID.Kind, "name": written.GetName()}
		if written.GetNamespace() != "" {
			target["namespace"] = written.GetNamespace()
		}
		return map[string]any{"target": target, "patch": object.Key(operations)}
	}
	if n.Parent == nil {
		return nil, nil, false
	}
	patch = patchOf(n, map[string]any{"$patch": "delete", "kind": n.ID.Kind, "metadata": map[string]any{"name": n.ID.Name}})
	for root = n.Parent; root.Parent != nil; root = root.Parent {
		if root.ID.Kind != object.Kustomization {
			return nil, nil, false
		}
		add := map[string]any{"op": "add", "path": "/spec/patches/-", "value": patch}
		if root.Object.Field("spec", "patches") == nil {
			add["path"], add["value"] = "/spec/patches", []any{patch}
		}
		patch = patchOf(root, []any{add})
	}
	return root, patch, true
}
