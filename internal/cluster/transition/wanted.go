package transition

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// Command is what carries out a transition.
type Command int

const (
	// Apply can write to the cluster, so it can stop Flux from deleting an object.
	Apply Command = iota
	// Promote only changes what the clusters' followers apply. It can hold
	// Kustomizations, but it can't protect a single object.
	Promote
	// Destroy is the transition to nothing.
	Destroy
)

// Wanted is what is to run once a transition is over.
type Wanted struct {
	Command Command
	// Owners lists what applies objects, parents first.
	Owners []*Owner
	// KeepSources says that a promotion changes only the site's settings, and so
	// keeps the sources of the release before.
	KeepSources bool

	owners map[object.ID]*Owner
	// appliedBy has every wanted object. Its value is topLevel for those that emit prints.
	appliedBy map[object.ID]*Owner
	// exclusive lists the objects that can't be shared with another owner.
	exclusive []ownedObject
	// referenced has the objects that the release needs and does not bring, such as its pull secrets.
	referenced map[object.ID]bool
	isExternal func(object.ID) bool
	// copyOf is the blueprint's own name, if the release was packed under another.
	copyOf string

	// destroyed are the Kustomizations that destroy is to delete. With whole, the
	// blueprint's sources and settings go too.
	destroyed []object.ID
	whole     bool
	// impliedNamespaces is the result of [impliedNamespacesOf], if the whole blueprint goes.
	impliedNamespaces map[object.ID]time.Time
}

// Owner is a Kustomization, HelmRelease, ResourceSet or FluxInstance of the release.
type Owner struct {
	*render.Node
	// Unknown says that the owner's objects could not be rendered.
	Unknown bool
	// Incomplete says that it was rendered without values that may decide which objects it has.
	Incomplete bool
	// Unchanged says that helm-controller will not upgrade the release. Reinstall says
	// that it will uninstall the release and install it anew, as for a new release name.
	Unchanged, Reinstall bool
	// TakesOver says that it will upgrade a Helm release which it did not install, such as one from the Helm CLI.
	TakesOver bool

	parent *Owner
	// objects leaves out a chart's hooks and crds folder, as Helm's manifest does.
	objects map[object.ID]bool
}

// topLevel stands for the command itself, as the owner of what emit prints.
var topLevel = &Owner{Node: &render.Node{}}

type ownedObject struct {
	id    object.ID
	owner *Owner
}

// PlaceFunc identifies an object as the cluster will. It puts an object that names
// no namespace into the given one, and takes the namespace off a cluster-scoped object.
type PlaceFunc func(o *unstructured.Unstructured, namespace string) object.ID

// NewWanted describes a release by the objects that emit prints for it, and by their
// render. It passes over the roots of the render that only destroy runs.
func NewWanted(emitted []*unstructured.Unstructured, result *render.Result, place PlaceFunc) *Wanted {
	w := &Wanted{
		owners: map[object.ID]*Owner{}, appliedBy: map[object.ID]*Owner{},
		referenced: map[object.ID]bool{}, isExternal: result.External,
	}
	for _, content := range emitted {
		o := object.New(content)
		w.add(object.IDOf(content), o, topLevel)
		w.copyOf = cmp.Or(w.copyOf, o.GetAnnotations()[emit.CopyOfAnnotation])
		w.addPullSecret(o.GetNamespace(), o.Text("spec", "secretRef", "name"))
	}
	for _, root := range result.Roots {
		if w.IsTopLevel(root.ID) {
			w.addOwner(root, nil, place)
		}
	}
	return w
}

// Nothing describes a destroy of some live Kustomizations. With whole, the
// blueprint's sources and settings go too.
func Nothing(kustomizations []*kube.Node, whole bool) *Wanted {
	w := &Wanted{Command: Destroy, whole: whole, isExternal: func(object.ID) bool { return false }}
	for _, n := range kustomizations {
		w.destroyed = append(w.destroyed, n.ID)
	}
	if whole {
		w.impliedNamespaces = impliedNamespacesOf(kustomizations)
	}
	return w
}

func (w *Wanted) addOwner(n *render.Node, parent *Owner, place PlaceFunc) {
	if n.ID.Kind == object.FluxInstance {
		w.addPullSecret(n.ID.Namespace, n.Object.Text("spec", "distribution", "artifactPullSecret"))
	}
	if !appliesObjects(n.ID) || w.owners[n.ID] != nil { // a root may apply itself
		return
	}
	owner := &Owner{Node: n, Unknown: n.Err != nil || n.External, parent: parent, objects: map[object.ID]bool{}}
	w.Owners = append(w.Owners, owner)
	w.owners[n.ID] = owner
	if isRemote(n.Object) {
		return
	}
	for _, o := range n.Objects {
		id := place(o.Unstructured, n.DefaultNamespace())
		w.add(id, o, owner)
		owner.objects[id] = owner.objects[id] || !o.Hook && !o.Static
	}
	for _, child := range n.Children {
		w.addOwner(child, owner, place)
	}
}

func (w *Wanted) add(id object.ID, o *object.Object, owner *Owner) {
	if w.appliedBy[id] == nil {
		w.appliedBy[id] = owner
	}
	onlyCreated := o.Hook || o.Static || kube.Marked(o, object.SSAKey, "IfNotPresent")
	if !onlyCreated && !kube.Marked(o, object.SSAKey, "Ignore") {
		w.exclusive = append(w.exclusive, ownedObject{id, owner})
	}
}

func (w *Wanted) addPullSecret(namespace, name string) {
	if name != "" {
		w.referenced[object.NewID(object.Secret, namespace, name)] = true
	}
}

// Has reports whether the release has an object.
func (w *Wanted) Has(id object.ID) bool { return w.appliedBy[id] != nil }

// Owner returns the release's owner of an ID, or nil.
func (w *Wanted) Owner(id object.ID) *Owner { return w.owners[id] }

// IsTopLevel reports whether an object is one of those that emit prints.
func (w *Wanted) IsTopLevel(id object.ID) bool { return w.appliedBy[id] == topLevel }

// FindReinstalls sets [Owner.Reinstall] by comparing with the previous release. It is for
// promote, which can't ask a cluster what is installed.
func (w *Wanted) FindReinstalls(previous *Wanted) {
	for _, next := range w.Owners {
		old := previous.owners[next.ID]
		if old == nil || next.ID.Kind != object.HelmRelease {
			continue
		}
		isRenamed := kube.HelmNameOf(old.ID, old.Object) != kube.HelmNameOf(next.ID, next.Object)
		hasOtherChart := old.Chart != nil && next.Chart != nil && old.Chart.Name != next.Chart.Name
		upgradesInPlace := next.Object.Text("spec", "upgrade", "chartNameChangeStrategy") == "InPlaceUpdate"
		next.Reinstall = isRenamed || old.DefaultNamespace() != next.DefaultNamespace() || hasOtherChart && !upgradesInPlace
	}
}

// sourceID is the source that the owner's spec names.
func (o *Owner) sourceID() object.ID { return o.asApplied().SourceID() }

// asApplied is the owner as a node of the cluster, with its new spec and no status.
func (o *Owner) asApplied() *kube.Node { return &kube.Node{Object: o.Object, ID: o.ID} }

// isUncertain reports whether the owner may apply other objects than its render has.
func (o *Owner) isUncertain() bool { return o.Unknown || o.Incomplete }

// runsAfter reports whether an owner starts only once another has applied and pruned.
func (w *Wanted) runsAfter(later, earlier *Owner, tree *kube.Tree) bool {
	before := func(o *Owner) (owners []*Owner) {
		if o.parent != nil {
			owners = append(owners, o.parent)
		}
		for _, id := range o.DependsOn() {
			// Flux compares revisions only where both read one source. Otherwise the
			// dependency's old Ready condition lets the dependent start at once.
			dependency := w.owners[id]
			if dependency != nil && (dependency.Source == o.Source || tree.Find(id) == nil) {
				owners = append(owners, dependency)
			}
		}
		return owners
	}
	return slices.Contains(kube.TopologicalOrder(before(later), before), earlier)
}

func appliesObjects(id object.ID) bool {
	isKind := func(kind string) bool { return id == object.NewID(kind, id.Namespace, id.Name) }
	return isKind(object.Kustomization) || isKind(object.HelmRelease) || isKind(object.ResourceSet) || isKind(object.FluxInstance)
}

// isRemote reports whether a Kustomization or HelmRelease applies to another cluster.
func isRemote(o *object.Object) bool { return o.Field("spec", "kubeConfig") != nil }
