package render

import (
	"fmt"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// rootNode makes the node of the root at an index. If the previous pass met a copy of the root
// in the tree, the root takes that copy's spec, since under Git the copy would overwrite it.
func (p *pass) rootNode(index int, root Root) *Node {
	n := &Node{ID: object.NewID(object.Kustomization, root.Namespace, root.Name)}
	spec := root.Spec
	if root.Over != nil {
		if p.previous != nil {
			n.specFrom = p.previous.copyOfRoot(index)
		}
		p.recordLookup("the spec of "+n.ID.String(), func() bool { return n.specFrom.Equal(p.copyOfRoot(index)) })
	}
	if n.specFrom != nil {
		var err error
		spec, err = p.specOfCopy(n.specFrom, root)
		if err != nil {
			n.Err = fmt.Errorf("its copy in the tree: %w", err)
		}
		spec.SourceRef = root.Spec.SourceRef
	}
	if spec.SourceRef.Name == "" {
		n.selfSource, spec.Path = p.in.sourceOfRoot(root.Spec.Path)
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

// copyOfRoot gives the copy of a root that the pass met, or nil. A root that failed may not
// have got as far as its copy, and then keeps the one that it had.
func (p *pass) copyOfRoot(index int) *object.Object {
	root := p.roots[index]
	if copied := p.state.rootCopies[root.ID]; copied != nil {
		return copied.Object
	}
	if root.Err != nil {
		return root.specFrom
	}
	return nil
}

// matchRoot sets CopyOf if a Kustomization repeats a root. It does if it has a root's
// name, or if it builds the same folder of the repository as the root above it.
func (p *pass) matchRoot(n *Node) {
	top := n
	for top.Parent != nil {
		top = top.Parent
	}
	for _, root := range p.roots {
		samePath := source.Clean(root.Object.Text("spec", "path")) == source.Clean(n.Object.Text("spec", "path"))
		sameSource := root.Folder != "" && root.Folder == p.selfFolder(sourceOf(n.Object, n.ID))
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
