package kube

import (
	"cmp"
	"iter"

	"github.com/bundle/bundle/internal/object"
)

// Node is a live Kustomization, HelmRelease, ResourceSet or source.
type Node struct {
	*object.Object
	ID object.ID
	// Parent applied the object, and Children are the nodes that it applied,
	// other than sources.
	Parent   *Node
	Children []*Node
	// Source is nil if the node names none, or one that is not there.
	Source *Node
}

// Called reports whether name is the node's name, or its namespace/name.
func (n *Node) HasName(name string) bool {
	return name == n.ID.Name || name == n.ID.Namespace+"/"+n.ID.Name
}

// Walk visits nodes and all below them, parents first.
func Walk(nodes ...*Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range nodes {
			if !yield(n) {
				return
			}
			for below := range Walk(n.Children...) {
				if !yield(below) {
					return
				}
			}
		}
	}
}

// Root is the topmost node above this one, or itself.
func (n *Node) Root() *Node {
	for n.Parent != nil {
		n = n.Parent
	}
	return n
}

// Above reports whether the node is the other, or one of its ancestors.
func (n *Node) IsAtOrAbove(other *Node) bool {
	return other != nil && (n == other || n.IsAtOrAbove(other.Parent))
}

// SourceID is what the node builds from, if anything.
func (n *Node) SourceID() object.ID {
	for _, path := range [][]string{{"spec", "chartRef"}, {"spec", "chart", "spec", "sourceRef"}, {"spec", "sourceRef"}} {
		if ref, ok := n.Field(path...).(map[string]any); ok {
			return n.idIn(ref, "")
		}
	}
	return object.ID{}
}

// DependsOn lists the nodes of its own kind for which the node waits.
func (n *Node) DependsOn() []object.ID { return n.References(n.ID.Kind, "dependsOn") }

// References reads a list in the node's spec. An entry with no kind has the given one.
func (n *Node) References(kind string, path ...string) (ids []object.ID) {
	for _, entry := range entries(n.Object, append([]string{"spec"}, path...)...) {
		ids = append(ids, n.idIn(entry, kind))
	}
	return ids
}

func (n *Node) idIn(ref map[string]any, kind string) object.ID {
	text := func(key string) string { value, _ := ref[key].(string); return value }
	return object.NewID(cmp.Or(text("kind"), kind), cmp.Or(text("namespace"), n.ID.Namespace), text("name"))
}

// OwnerOf reads from an object's labels what applied it last, if Flux did.
func OwnerOf(o *object.Object) object.ID {
	labels := o.GetLabels()
	for _, owner := range [][2]string{
		{object.KustomizeGroup, object.Kustomization}, {object.HelmGroup, object.HelmRelease},
		{"resourceset." + object.OperatorGroup, object.ResourceSet}, {object.OperatorGroup, object.FluxInstance},
	} {
		if name := labels[owner[0]+"/name"]; name != "" {
			return object.NewID(owner[1], labels[owner[0]+"/namespace"], name)
		}
	}
	return object.ID{}
}

// Secrets lists the Secrets with which a source logs in and verifies.
func (n *Node) Secrets() (refs []object.ID) {
	for _, path := range [][]string{{"spec", "secretRef", "name"}, {"spec", "certSecretRef", "name"}, {"spec", "verify", "secretRef", "name"}} {
		if name := n.Text(path...); name != "" {
			refs = append(refs, object.ID{Kind: object.Secret, Namespace: n.ID.Namespace, Name: name})
		}
	}
	return refs
}
