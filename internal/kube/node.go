package kube

import (
	"cmp"
	"iter"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/bundle/bundle/internal/object"
)

// Node is a live Kustomization, HelmRelease, ResourceSet, FluxInstance or source.
type Node struct {
	*object.Object
	ID object.ID
	// Parent is the node that applied this one. A source and a top-level Kustomization have none.
	Parent *Node
	// Children are the nodes that this one applied, other than sources.
	Children []*Node
	// Source is nil if the node names none, or one that is not there.
	Source *Node
}

// HasName reports whether name is the node's name, or its namespace/name.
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

// Root returns the node's topmost ancestor, or the node itself if it has no parent.
func (n *Node) Root() *Node {
	for n.Parent != nil {
		n = n.Parent
	}
	return n
}

// Depth counts the nodes above this one.
func (n *Node) Depth() (levels int) {
	for ; n.Parent != nil; n = n.Parent {
		levels++
	}
	return levels
}

// IsAtOrAbove reports whether the node is the other, or one of its ancestors.
func (n *Node) IsAtOrAbove(other *Node) bool {
	return other != nil && (n == other || n.IsAtOrAbove(other.Parent))
}

// SourceID returns the source that the node's spec names, or the zero ID.
func (n *Node) SourceID() object.ID {
	for _, path := range [][]string{{"spec", "chartRef"}, {"spec", "chart", "spec", "sourceRef"}, {"spec", "sourceRef"}} {
		if ref, ok := n.Field(path...).(map[string]any); ok {
			return n.idIn(ref, "")
		}
	}
	return object.ID{}
}

// TargetNamespace is where the node's objects go if they name no namespace. It is
// empty for a Kustomization that sets none.
func (n *Node) TargetNamespace() string {
	target := n.Text("spec", "targetNamespace")
	if target == "" && n.ID.Kind == object.HelmRelease {
		return n.ID.Namespace
	}
	return target
}

// DependsOn lists what the node waits for. That is of its own kind, unless it is a ResourceSet.
func (n *Node) DependsOn() []object.ID { return n.References(n.ID.Kind, "dependsOn") }

// References reads a list of references, such as dependsOn, at a path below the node's spec.
func (n *Node) References(defaultKind string, path ...string) (ids []object.ID) {
	for _, entry := range entries(n.Object, append([]string{"spec"}, path...)...) {
		ids = append(ids, n.idIn(entry, defaultKind))
	}
	return ids
}

// idIn reads one reference. Without a namespace, it means the node's own.
func (n *Node) idIn(ref map[string]any, defaultKind string) object.ID {
	kind := cmp.Or(textIn(ref, "kind"), defaultKind)
	namespace := cmp.Or(textIn(ref, "namespace"), n.ID.Namespace)
	return object.NewID(kind, namespace, textIn(ref, "name"))
}

// ownerLabels has, for each kind that applies objects, the prefix of the labels in
// which it leaves its name and namespace on them.
var ownerLabels = []struct{ prefix, kind string }{
	{object.KustomizeGroup, object.Kustomization},
	{object.HelmGroup, object.HelmRelease},
	{"resourceset." + object.OperatorGroup, object.ResourceSet},
	{object.OperatorGroup, object.FluxInstance},
}

// OwnerOf returns the Flux object that applied an object last, or the zero ID.
func OwnerOf(o *object.Object) object.ID {
	labels := o.GetLabels()
	for _, owner := range ownerLabels {
		if name := labels[owner.prefix+"/name"]; name != "" {
			return object.NewID(owner.kind, labels[owner.prefix+"/namespace"], name)
		}
	}
	return object.ID{}
}

// OwnerLabels returns the labels with which an owner marks the objects that it applies.
func OwnerLabels(owner object.ID) map[string]string {
	for _, known := range ownerLabels {
		if known.kind == owner.Kind {
			return map[string]string{known.prefix + "/name": owner.Name, known.prefix + "/namespace": owner.Namespace}
		}
	}
	return nil
}

// HasLabelsOf reports whether an object bears an owner's labels. It may bear those of
// owners of several kinds, since a Kustomization leaves a former ResourceSet's in place.
func HasLabelsOf(o *object.Object, owner object.ID) bool {
	return k8slabels.SelectorFromSet(OwnerLabels(owner)).Matches(k8slabels.Set(o.GetLabels()))
}

// Secrets lists the Secrets with which a source, or a FluxInstance, logs in and verifies.
func (n *Node) Secrets() (refs []object.ID) {
	for _, path := range [][]string{
		{"spec", "secretRef", "name"}, {"spec", "certSecretRef", "name"}, {"spec", "verify", "secretRef", "name"},
		{"spec", "distribution", "artifactPullSecret"},
	} {
		if name := n.Text(path...); name != "" {
			refs = append(refs, object.ID{Kind: object.Secret, Namespace: n.ID.Namespace, Name: name})
		}
	}
	return refs
}
