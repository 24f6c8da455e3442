package redirect

import (
	"fmt"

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
		list, takesPatches := patchLists[child.ID.Kind]
		if !takesPatches {
			return nil, fmt.Errorf("it concerns an object that %s makes, and no patch reaches those: patch %[1]s itself", child.ID)
		}
		var patch jsonPatch
		patch.appendPatches("/spec/"+list, child.Object.Field("spec", list) != nil, forChild)
		nested = append(nested, kustomize.Patch{Patch: patch.String(), Target: exactSelector(targetOf(child.Object.Patchable()))})
	}
	return append(nested, byNode[n]...), nil
}
