package render

import (
	"fmt"

	"github.com/bundle/bundle/internal/object"
)

// PatchAdvice says how the blueprint can change a node's object, so that no manifest need be
// edited. change is a list of JSON patch operations, or a strategic merge patch. The text
// starts a line, and is "" if a chart or a ResourceSet lies between the node and its root.
func (n *Node) PatchAdvice(purpose string, change any) string {
	if n.Parent == nil {
		return ""
	}
	patch := n.patchWith(change)
	root := n.Parent
	// Each Kustomization on the way hands the patch down.
	for ; root.Parent != nil; root = root.Parent {
		if root.ID.Kind != object.Kustomization {
			return ""
		}
		add := map[string]any{"op": "add", "path": "/spec/patches/-", "value": patch}
		if root.Object.Field("spec", "patches") == nil {
			add["path"], add["value"] = "/spec/patches", []any{patch}
		}
		patch = root.patchWith([]any{add})
	}
	return fmt.Sprintf("\nTo %s, add this to the `patches` of %s in the blueprint:\n  - %s", purpose, root.ID.Name, object.Key(patch))
}

// patchWith is an entry of a Kustomization's patches that targets the node's object.
func (n *Node) patchWith(change any) map[string]any {
	written := n.Object.Patchable()
	target := map[string]any{"kind": n.ID.Kind, "name": written.GetName()}
	if written.GetNamespace() != "" {
		target["namespace"] = written.GetNamespace()
	}
	return map[string]any{"target": target, "patch": object.Key(change)}
}

// remoteError is the fault of a Flux object that n applies through its kubeConfig.
func remoteError(n *Node) error {
	deletion := map[string]any{"$patch": "delete", "kind": n.ID.Kind, "metadata": map[string]any{"name": n.ID.Name}}
	return fmt.Errorf("%s applies it to another cluster, which would lack the release's sources: list that cluster under `clusters` instead, and take %s out of this one.%s",
		n.ID, n.ID.Name, n.PatchAdvice("take it out", deletion))
}
