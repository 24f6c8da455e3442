package render

import (
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
)

// Result is all that one cluster runs after a first install.
type Result struct {
	Roots []*Node
	// Upgraded is the same cluster once its HelmReleases have been upgraded. It is set
	// only under [Input.Upgrades], and only if an upgrade changes what Flux goes on to
	// build. An upgrade may install further charts, so it can have an Upgraded too.
	Upgraded *Result

	// beforeUpgrade is the result whose Upgraded this one is.
	beforeUpgrade *Result
	index         map[object.ID]*Node
	external      []object.ID
	secrets       *secrets
	in            Input
	state         clusterState
	// lookedUp has the address of each object that some node read.
	lookedUp map[string]bool
}

// Node is a Flux object, with what Flux makes of it.
type Node struct {
	ID     object.ID
	Object *object.Object
	// Parent is the node that made the object. A root has none.
	Parent *Node
	// Objects is what the node applies.
	Objects []*object.Object
	// Children has a node for each Flux object among Objects.
	Children []*Node

	// Source is what the node builds from.
	Source object.ID
	// External marks a source that the site serves, and whatever builds from one.
	External bool
	// Fetched lists what the node's tree or chart was made from.
	Fetched []Fetched

	// Tree holds the files that a Kustomization builds from, and Build is its output.
	Tree  *source.Tree
	Build *kustomize.Output
	// Folder is where Tree begins in the repository's own tree, which is "." for its top.
	// It is "" for the files of another source.
	Folder string
	// CopyOf is the root that this Kustomization repeats, as gotk-sync.yaml does. Such a
	// copy is not built.
	CopyOf *Node

	// Chart is the chart of a HelmRelease or a HelmChart.
	Chart *source.Chart
	// ListedImages are those in the annotations of a HelmRelease's chart.
	ListedImages []helm.ListedImage
	// GainsSuffix says that Flux adds a suffix to the chart's version at the site, and none in the repository.
	GainsSuffix bool
	// PlainCopy is a copy of Chart whose templates don't see the suffix, if one has to travel.
	// UsesPlainCopy says that the HelmRelease gets it.
	PlainCopy     *source.Chart
	UsesPlainCopy bool
	// OnUpgrade is what the chart applies in an upgrade, if it can tell one from an
	// install. UpgradeErr says why that could not be rendered.
	OnUpgrade  []*object.Object
	UpgradeErr error
	// RenderLater gives a chart's Objects with other random values, and with the clock ahead.
	// Only a renderer from [NewComparing] sets it.
	RenderLater func(context.Context, time.Duration) ([]*object.Object, error)

	// Distribution is the Flux that a FluxInstance installs.
	Distribution *Distribution
	// Providers are the input providers that a ResourceSet could choose from.
	Providers []*object.Object
	// SiteProviders are those that it has chosen, and that only [Input.Site] has.
	SiteProviders []object.ID

	// Lacks lists the ConfigMaps and Secrets that the node needs and that were not found.
	Lacks []object.ID
	// Encrypted lists those that were found, with values that SOPS hides.
	Encrypted []object.ID

	// variableFields has the fields that [Node.VariableVersions] picks from.
	variableFields []VariableVersion

	// Warnings need the user's attention. Notes only inform.
	Warnings, Notes []string
	Err             error

	// specFrom is the copy in the tree from which a root has its spec, if any.
	specFrom *object.Object
	// selfSource is the source that a root with no sourceRef builds from, if one means the tree.
	selfSource object.ID
	// trees has the files of each source that the node read, includes too.
	trees []sourceTree
	// variables is what a Kustomization substitutes, or nil.
	variables *variables
	// unfilled has the variables that were left as ${NAME}, with where each comes from.
	unfilled map[string]string
	// changedByUpgrade lists the objects that OnUpgrade adds or changes, as far as they
	// are of a kind that a render reads.
	changedByUpgrade []object.ID
	// upgrades counts the steps through [Result.Upgraded] that lead to the node's result.
	upgrades int
}

// All visits every node, parents first, and then those of [Result.Upgraded].
func (r *Result) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for result := r; result != nil; result = result.Upgraded {
			for _, root := range result.Roots {
				if !root.visit(yield) {
					return
				}
			}
		}
	}
}

// All visits the node and all below it, parents first.
func (n *Node) All() iter.Seq[*Node] { return func(yield func(*Node) bool) { n.visit(yield) } }

func (n *Node) visit(yield func(*Node) bool) bool {
	if !yield(n) {
		return false
	}
	for _, child := range n.Children {
		if !child.visit(yield) {
			return false
		}
	}
	return true
}

// Find gives the first node of an ID, or nil.
func (r *Result) Find(id object.ID) *Node {
	if r.index[id] == nil && r.Upgraded != nil {
		return r.Upgraded.Find(id)
	}
	return r.index[id]
}

// External reports whether the site serves a source itself.
func (r *Result) External(id object.ID) bool {
	if slices.Contains(r.external, id) {
		return true
	}
	n := r.Find(id)
	return n != nil && n.External
}

// Chain is the way from the root to the node, as in "apps → HelmRelease/shop/db".
// Kustomizations go by their name alone.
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

// locate gives the file that defines one of the node's objects, in parentheses, or "".
func (n *Node) locate(o *object.Object) string {
	place := o.Template
	if n.Build != nil {
		place = n.Build.Locate(o)
		if place != "" && n.Folder == "" {
			place += " in " + n.Source.String()
		} else if place != "" {
			place = path.Join(n.Folder, place)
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

// Undecided returns an error if text still holds a variable that only the site can
// fill. what names the field for the message. n may be nil.
func (n *Node) Undecided(what, text string) error {
	var needs []string
	for ; n != nil; n = n.Parent {
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			origin, isUnfilled := n.unfilled[match[1]]
			if need := match[1] + ", which comes from " + origin; isUnfilled && !slices.Contains(needs, need) {
				needs = append(needs, need)
			}
		}
	}
	if len(needs) == 0 {
		return nil
	}
	return fmt.Errorf("%s %q needs %s.\n%s", what, text, strings.Join(needs, "; and "), standInAdvice)
}

const standInAdvice = "Give a value for rendering: write a ConfigMap or Secret of that name into a file, and list the file under `standIns` in the blueprint"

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
