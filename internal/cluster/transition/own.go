package transition

import (
	"slices"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file decides about the objects that no Kustomization has, and that the command
// therefore deletes itself.

// listOwnObjects lists what emit made for an earlier release: the sources that nothing
// reads any more, and the Secrets that only those used. When the whole blueprint is
// destroyed, its accounts and settings go too. A Namespace that emit made goes only with a copy.
func (l *lister) listOwnObjects() {
	isDestroy := l.Wanted.Command == Destroy
	if isDestroy && !l.Wanted.whole {
		return
	}
	secretsInUse := map[object.ID]bool{}
	// Sources are sorted by address, so a HelmChart comes before the HelmRepository that it reads.
	for _, source := range l.Tree.Sources {
		d := Deletion{ID: source.ID, Object: source.Object}
		isKept := l.Wanted.Has(source.ID) || l.channelKeeps(source)
		if reader := l.readerOf(source.ID); reader != nil {
			d.Stays = reader.ID.String() + " still reads it"
		}
		if !isKept {
			l.add(d)
		}
		hasFinalSpec := l.RolledOut || !l.Wanted.Has(source.ID)
		if hasFinalSpec && !l.deleted[source.ID] {
			for _, secret := range source.Secrets() {
				secretsInUse[secret] = true
			}
		}
	}
	for _, n := range l.Tree.Nodes {
		// An instance that the release drops stays, and goes on pulling its manifests.
		if n.ID.Kind == object.FluxInstance && !l.Wanted.Has(n.ID) {
			for _, secret := range n.Secrets() {
				secretsInUse[secret] = true
			}
		}
	}
	for _, o := range l.Setup {
		id := object.IDOf(o.Unstructured)
		switch {
		case l.Wanted.Has(id), l.Wanted.referenced[id], secretsInUse[id]:
		case l.Wanted.Command == Promote && kube.OwnerOf(o).Name == "": // an apply made it, so the follower won't prune it
		case isDestroy, id.Kind == object.Secret:
			l.add(Deletion{ID: id, Object: o})
		case l.Wanted.Command == Apply:
			l.add(Deletion{ID: id, Object: o, Stays: "the release no longer has it: delete it by hand if nothing needs it"})
		}
	}
}

// channelKeeps reports whether a promotion keeps a source of the previous release, for
// the Kustomizations that have not switched yet.
func (l *lister) channelKeeps(source *kube.Node) bool {
	if l.Wanted.Command != Promote {
		return false
	}
	isOurReader := func(n *kube.Node) bool { return n.Source == source && l.Tree.Has(n) }
	return l.Wanted.KeepSources || slices.ContainsFunc(l.Tree.Nodes, isOurReader)
}

// readerOf finds a node that still reads a source after the transition, or returns nil.
func (l *lister) readerOf(source object.ID) *kube.Node {
	for _, n := range l.Tree.Nodes {
		isGoing := l.deleted[n.ID] || l.Removes(n.ID) || n.GetDeletionTimestamp() != nil
		if !isGoing && !l.goesWithFollower(n.Object) && l.nextSourceOf(n) == source {
			return n
		}
	}
	return nil
}

func (l *lister) nextSourceOf(n *kube.Node) object.ID {
	next := l.Wanted.owners[n.ID]
	if next == nil || l.RolledOut {
		return n.SourceID()
	}
	// A suspended node still gets its new spec, unless its parent does not apply that.
	if next.parent != nil && (l.Frozen[next.parent.ID] != "" || OwnerSkips(next.parent.ID, next.Object, n.Object)) {
		return n.SourceID()
	}
	return next.sourceID()
}

// listProtectedOrphans lists the objects that were protected from their owner, which has
// since let go of them. A Namespace or CRD among them is deleted if it is not in use.
func (l *lister) listProtectedOrphans() {
	isPartialDestroy := l.Wanted.Command == Destroy && !l.Wanted.whole
	if l.Wanted.Command == Promote || isPartialDestroy {
		return
	}
	for _, protection := range l.Protected {
		id := protection.ID
		o := l.Objects[id]
		isDecided := l.Wanted.Has(id) || l.Removes(id) || l.deleted[id]
		if o == nil || isDecided || !l.isOrphan(o, protection) {
			continue
		}
		d := Deletion{ID: id, Object: o}
		switch {
		case id.IsSource() && protection.Owner.Kind == object.FluxInstance:
			d.Stays = l.whySourceStays(id)
		case protection.Owner.Kind == object.FluxInstance: // a CRD that was in use
		case kube.IsPartOfFlux(o) || kube.IsFluxOperator(o):
			d.Stays = partOfFlux
		case protection.Owner.Kind == object.ResourceSet && grantsRights(id): // see [lister.delayRights]
		case !isNamespaceOrCRD(id):
			d.Stays = "it may still be needed, and nothing manages it now"
		}
		l.add(d)
	}
}

// isOrphan reports whether a protected object's owner has let go of it, and nothing has taken it over.
func (l *lister) isOrphan(o *object.Object, protection Protection) bool {
	if kube.ProtectedFor(o) != l.Tree.Blueprint || o.GetLabels()[emit.BlueprintLabel] != "" {
		return false
	}
	if owner := kube.OwnerOf(o); owner.Name != "" && owner != protection.Owner {
		return false
	}
	// An instance may list the source of its sync for a while after that is gone.
	wasSyncs := protection.Owner.Kind == object.FluxInstance && protection.ID.IsSource()
	former := l.Tree.Find(protection.Owner)
	return former == nil || wasSyncs || !slices.Contains(l.applied(former), protection.ID)
}

// goesWithFollower reports whether an object is there only to follow a channel, which a
// destroy of the whole blueprint stops.
func (l *lister) goesWithFollower(o *object.Object) bool {
	return l.Wanted.whole && o.GetLabels()[emit.FollowsLabel] == l.Tree.Blueprint
}
