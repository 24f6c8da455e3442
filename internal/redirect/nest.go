package redirect

import (
	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// PatchFor makes a Flux patch that applies body to exactly one object. Give the
// object as a patch meets it: see [object.Object.Patchable].
func PatchFor(target *unstructured.Unstructured, body any) kustomize.Patch {
	return kustomize.Patch{Patch: inlineJSON(body) + "\n", Target: exactSelector(targetOf(target))}
}

func targetOf(o *unstructured.Unstructured) release.Target {
	return release.Target{Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// patchLists names, for each kind that takes patches, the list in its spec that holds them.
var patchLists = map[string]string{object.Kustomization: "patches", object.HelmRelease: "postRenderers"}

// Nest returns the patches to append to n so that every node at or below n gets
// its entry of byNode. A child's patches are wrapped in a patch on that child.
// A ResourceSet takes no patches, so there it is the set's own text that is patched.
func Nest(n *render.Node, byNode map[*render.Node][]kustomize.Patch) ([]kustomize.Patch, error) {
	var nested []kustomize.Patch
	for _, child := range n.Children {
		forChild, err := Nest(child, byNode)
		if err != nil {
			return nil, err
		}
		if len(forChild) == 0 {
			continue
		}
		if child.ID.Kind == object.ResourceSet {
			operations, err := patchInSet(child, forChild)
			if err != nil {
				return nil, err
			}
			if len(operations) > 0 {
				nested = append(nested, PatchFor(child.Object.Patchable(), operations))
			}
			continue
		}
		list := patchLists[child.ID.Kind]
		var patch jsonPatch
		patch.appendPatches("/spec/"+list, child.Object.Field("spec", list) != nil, forChild)
		nested = append(nested, kustomize.Patch{Patch: patch.String(), Target: exactSelector(targetOf(child.Object.Patchable()))})
	}
	return append(nested, byNode[n]...), nil
}
