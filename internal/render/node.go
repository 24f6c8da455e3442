package render

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

// Result is all that one cluster runs.
type Result struct {
	Roots    []*Node
	index    map[object.ID]*Node
	external []object.ID
	secrets  *secrets
	in       Input
	world    world
}

// Node is a Flux object, with what Flux makes of it.
type Node struct {
	ID     object.ID
	Object *object.Object
	// Parent made the object. A root has none.
	Parent *Node
	// Objects is what the node applies.
	Objects []*object.Object
	// OnUpgrade is what a chart applies in an upgrade, where it can tell one
	// from an install.
	OnUpgrade []*object.Object
	// Children has a node for each Flux object among Objects.
	Children []*Node

	// Source is what the node builds from.
	Source object.ID
	// External marks a source that the site serves, and whatever builds from one.
	External bool
	// CopyOf is the root that this Kustomization repeats, as gotk-sync.yaml does.
	CopyOf *Node
	// Tree and Build belong to a Kustomization. Self says that the tree is the input's.
	Tree  *source.Tree
	Self  bool
	Build *kustomize.Output
	// Chart belongs to a HelmRelease or a HelmChart.
	Chart *source.Chart
	// Fetched is what the node's tree or chart was made from.
	Fetched []Fetched
	// Unsuffixed says why a carried chart can't bear an OCIRepository's suffix
	// on its version, if so.
	Unsuffixed string
	// Distribution belongs to a FluxInstance.
	Distribution *Distribution
	// Providers are those that a ResourceSet could choose from.
	Providers []*object.Object

	// Lacks lists the ConfigMaps and Secrets that the node needs and nothing
	// has, and Encrypted those whose values it needs and SOPS hides.
	Lacks, Encrypted []object.ID

	// Warnings need the user's attention. Notes only inform.
	Warnings, Notes []string
	Err             error

	// unknown gives the origin of each variable that was left as ${NAME}.
	unknown map[string]string
}

// All visits every node, parents first.
func (r *Result) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, root := range r.Roots {
			if !root.visit(yield) {
				return
			}
		}
	}
}

// All visits the node and all below it, parents first.
func (n *Node) All() iter.Seq[*Node] { return func(yield func(*Node) bool) { n.visit(yield) } }

func (n *Node) visit(yield func(*Node) bool) bool {
	return yield(n) && !slices.ContainsFunc(n.Children, func(child *Node) bool { return !child.visit(yield) })
}

// Find gives the first node of an ID, or nil.
func (r *Result) Find(id object.ID) *Node { return r.index[id] }

// External reports whether the site serves a source itself.
func (r *Result) External(id object.ID) bool {
	return slices.Contains(r.external, id) || r.index[id] != nil && r.index[id].External
}

// Chain is the way from the root to the node. Kustomizations go by name alone.
func (n *Node) Chain() string {
	var links []string
	for ; n != nil; n = n.Parent {
		if n.ID.Kind == object.Kustomization {
			links = append(links, n.ID.Name)
		} else {
			links = append(links, n.ID.String())
		}
	}
	slices.Reverse(links)
	return strings.Join(links, " → ")
}

// Where is the chain to the node, with the file and line that define it.
func (n *Node) Where() string {
	if n.Parent == nil {
		return n.Chain()
	}
	return n.Chain() + n.Parent.locate(n.Object)
}

// WhereIs is [Node.Where] for one of the node's objects.
func (n *Node) WhereIs(o *object.Object) string {
	return n.Where() + " → " + o.Address() + n.locate(o)
}

func (n *Node) locate(o *object.Object) string {
	place := o.Template
	if n.Build != nil {
		place = n.Build.Locate(o)
		if place != "" && !n.Self {
			place += " in " + n.Source.String()
		}
	}
	if place == "" {
		return ""
	}
	return " (" + place + ")"
}

// DefaultNamespace is where the node's objects go if they name no namespace.
// A Kustomization has no such place.
func (n *Node) DefaultNamespace() string {
	switch target := n.Object.Text("spec", "targetNamespace"); {
	case n.ID.Kind != object.HelmRelease:
		return ""
	case target != "":
		return target
	}
	return n.ID.Namespace
}

// DependsOn lists the node's dependencies, in the order of its spec.
func (n *Node) DependsOn() (dependencies []object.ID) {
	if n.ID.Kind != object.Kustomization && n.ID.Kind != object.HelmRelease {
		return nil
	}
	for _, id := range n.References("dependsOn") {
		dependencies = append(dependencies, object.NewID(n.ID.Kind, id.Namespace, id.Name))
	}
	return dependencies
}

// Undecided fails if text, which decides something, still holds a variable
// that only the site can fill.
func (n *Node) Undecided(what, text string) error {
	for ; n != nil; n = n.Parent {
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			if origin, ok := n.unknown[match[1]]; ok {
				return fmt.Errorf("%s %q needs %s, which comes from %s.\nGive it a value for rendering under `standIns`", what, text, match[1], origin)
			}
		}
	}
	return nil
}

func (n *Node) notef(format string, args ...any) {
	n.Notes = append(n.Notes, fmt.Sprintf(format, args...))
}

func (n *Node) warnf(format string, args ...any) {
	n.Warnings = append(n.Warnings, fmt.Sprintf(format, args...))
}

// referenceIn reads a reference such as a sourceRef.
func referenceIn(value any, namespace string) object.ID {
	fields, _ := value.(map[string]any)
	kind, _ := fields["kind"].(string)
	name, _ := fields["name"].(string)
	if named, _ := fields["namespace"].(string); named != "" {
		namespace = named
	}
	return object.NewID(kind, namespace, name)
}

// References reads a list of references in the node's spec.
func (n *Node) References(path ...string) (ids []object.ID) {
	entries, _ := n.Object.Field(append([]string{"spec"}, path...)...).([]any)
	for _, entry := range entries {
		ids = append(ids, referenceIn(entry, n.ID.Namespace))
	}
	return ids
}
