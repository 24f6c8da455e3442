package render

import (
	"context"
	"fmt"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

// rootNode makes the node of a root. If the previous pass met a copy of the root in the
// tree, the root takes that copy's spec, since under Git the copy would overwrite it.
func (p *pass) rootNode(root Root) *Node {
	n := &Node{ID: object.NewID(object.Kustomization, root.Namespace, root.Name)}
	spec := root.Spec
	if root.Over != nil {
		var copied *object.Object
		if p.previous != nil {
			copied = p.previous.state.rootCopies[n.ID].objectOrNil()
		}
		p.recordLookup("the spec of "+n.ID.String(), func() bool { return copied.Equal(p.state.rootCopies[n.ID].objectOrNil()) })
		if copied != nil {
			var err error
			spec, err = specOfCopy(copied, root)
			if err != nil {
				n.Err = fmt.Errorf("its copy in the tree: %w", err)
			}
			spec.SourceRef = root.Spec.SourceRef
		}
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		n.Err = err
	}
	n.Object = object.New(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": kustomizev1.GroupVersion.String(),
		"kind":       object.Kustomization,
		"metadata":   map[string]any{"namespace": root.Namespace, "name": root.Name},
		"spec":       fields,
	}})
	return n
}

func (n *Node) objectOrNil() *object.Object {
	if n == nil {
		return nil
	}
	return n.Object
}

// specOfCopy gives a root's spec, based on its copy in the tree. That spec goes into the
// release, so it must hold no value from a ConfigMap, a Secret or a stand-in. Only inline
// variables are filled in. The others stay, for the root to fill at the site.
func specOfCopy(copied *object.Object, root Root) (kustomizev1.KustomizationSpec, error) {
	written := object.New(copied.Patchable())
	if written.Field("spec", "postBuild") != nil {
		used, err := kustomize.VariablesOf(written)
		if err != nil {
			return root.Spec, err
		}
		values := map[string]string{}
		for name := range used {
			values[name] = "${" + name + "}"
			if inline := written.Text("spec", "postBuild", "substitute", name); inline != "" {
				values[name] = inline
			}
		}
		if used != nil {
			written, err = kustomize.Substitute(context.Background(), written, values)
			if err != nil {
				return root.Spec, err
			}
		}
	}
	var spec kustomizev1.KustomizationSpec
	if err := decode(written.Field("spec"), &spec); err != nil {
		return root.Spec, err
	}
	return root.Over(spec)
}

// matchRoot sets CopyOf if a Kustomization repeats a root. It does if it has a root's
// name, or if it builds the same folder of the repository as the root above it.
func (p *pass) matchRoot(n *Node) {
	top := n
	for top.Parent != nil {
		top = top.Parent
	}
	for _, root := range p.roots {
		samePath := cleanPath(root.Object.Text("spec", "path")) == cleanPath(n.Object.Text("spec", "path"))
		sameSource := root.Self && p.isSelf(sourceOf(n.Object, n.ID))
		switch {
		case root.ID == n.ID && !samePath:
			n.Err = fmt.Errorf("the blueprint has a Kustomization of this name too, with the path %q and not %q: rename one, or make the paths agree",
				root.Object.Text("spec", "path"), n.Object.Text("spec", "path"))
			return
		case root.ID == n.ID, root == top && sameSource && samePath:
			n.CopyOf = root
			if p.state.rootCopies[root.ID] == nil {
				p.state.rootCopies[root.ID] = n
			}
			return
		}
	}
}

// cleanPath spells a Kustomization's path in one way, for comparing.
func cleanPath(specPath string) string {
	if name, err := source.Clean(specPath); err == nil {
		return name
	}
	return specPath
}
