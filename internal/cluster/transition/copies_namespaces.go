package transition

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file finds the Namespaces that were made for a copy, and that no inventory lists: those
// of Helm's createNamespace, and those of emit. Flux leaves them, but a copy is to leave nothing.

// impliedNamespacesOf gives the Namespaces that a copy's nodes may have had made, each with the time
// at which the first such node was created.
func impliedNamespacesOf(roots []*kube.Node) map[object.ID]time.Time {
	implied := map[object.ID]time.Time{}
	for n := range kube.Walk(roots...) {
		name := n.ID.Namespace
		switch {
		case CopyOf(n) == "":
			continue
		case isLocalHelmRelease(n.ID, n.Object) && n.Field("spec", "install", "createNamespace") == true:
			name = cmp.Or(n.Text("spec", "targetNamespace"), name)
		case n.Parent != nil:
			continue
		}
		id, created := object.NamespaceID(name), n.GetCreationTimestamp().Time
		first, isListed := implied[id]
		if name != emit.DefaultNamespace && (!isListed || created.Before(first)) {
			implied[id] = created
		}
	}
	return implied
}

// ImpliedNamespaces lists the Namespaces that may go with a destroyed copy. [Snapshot.Objects] needs them.
func (w *Wanted) ImpliedNamespaces() []object.ID {
	return slices.SortedFunc(maps.Keys(w.impliedNamespaces), object.ID.Compare)
}

// listImpliedNamespaces lists those that were in fact made for the copy. One that is in use is kept later on.
func (l *lister) listImpliedNamespaces() {
	for _, id := range l.Wanted.ImpliedNamespaces() {
		o := l.Objects[id]
		// A Namespace with an owner, or one that was kept from its owner, is decided elsewhere.
		if o == nil || kube.OwnerOf(o).Name != "" || kube.ProtectedFor(o) != "" {
			continue
		}
		// Helm gives a Namespace that it creates this label.
		isHelms := o.GetLabels()["name"] == id.Name && !o.GetCreationTimestamp().Time.Before(l.Wanted.impliedNamespaces[id])
		if isHelms || emit.IsBareNamespace(o) {
			l.add(Deletion{ID: id, Object: o})
		}
	}
}
