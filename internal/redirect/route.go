package redirect

import (
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// Aim makes a patch for just one object, given as a patch meets it. No
// ancestor's substitution touches the result.
func Aim(patch any, seen *unstructured.Unstructured) kustomize.Patch {
	return kustomize.Patch{Patch: flow(patch) + "\n", Target: selector(targetOf(seen))}
}

func targetOf(seen *unstructured.Unstructured) release.Target {
	return release.Target{Group: seen.GroupVersionKind().Group, Kind: seen.GetKind(), Namespace: seen.GetNamespace(), Name: seen.GetName()}
}

// Route nests patches for nodes at any depth, as redirects are nested. It gives
// those to add to one node, after the patches that it has.
func Route(n *render.Node, patches map[*render.Node][]kustomize.Patch) (routed []kustomize.Patch, err error) {
	for _, child := range n.Children {
		below, err := Route(child, patches)
		if err != nil {
			return nil, err
		}
		if len(below) == 0 {
			continue
		}
		list := map[string]string{object.Kustomization: "patches", object.HelmRelease: "postRenderers"}[child.ID.Kind]
		if list == "" {
			return nil, fmt.Errorf("it matches what %s makes, where no patch reaches: patch that object itself", child.ID)
		}
		var ops operations
		ops.append("/spec/"+list, child.Object.Field("spec", list) != nil, below)
		routed = append(routed, kustomize.Patch{Patch: ops.String(), Target: selector(targetOf(child.Object.Patchable()))})
	}
	return append(routed, patches[n]...), nil
}
