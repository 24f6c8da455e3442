package transition

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// Sync is the spec.sync of a live FluxInstance, with what the Flux Operator has made for it.
//
// While the instance has the sync, the operator undoes any change to those objects. When
// the instance loses it, the operator deletes them, and Flux deletes every workload along
// with the Kustomization. So an adoption protects both, and then removes the sync.
type Sync struct {
	Instance *object.Object
	Root     *kube.Node
	// Source may be nil.
	Source *object.Object
}

// InstanceID identifies the FluxInstance.
func (s Sync) InstanceID() object.ID { return object.IDOf(s.Instance.Unstructured) }

// SourceID identifies the source that the sync makes.
func (s Sync) SourceID() object.ID {
	return object.NewID(s.Instance.Text("spec", "sync", "kind"), s.Root.ID.Namespace, s.Root.ID.Name)
}

// Exists reports whether the instance, which may be nil, still has the sync that made the root.
func (s Sync) Exists() bool {
	if s.Instance == nil || s.Instance.Field("spec", "sync") == nil {
		return false
	}
	return s.Root.ID.Name == SyncRootOf(s.Instance).Name
}

// SyncRootOf identifies the Kustomization that a FluxInstance makes if it has a sync.
func SyncRootOf(instance *object.Object) object.ID {
	namespace := instance.GetNamespace()
	return object.NewID(object.Kustomization, namespace, cmp.Or(instance.Text("spec", "sync", "name"), namespace))
}

// SyncRootsAtStake lists the Kustomizations that a FluxInstance has made, and that an apply takes
// over or retires. So is one whose instance the release has, since no release has a sync.
// [Snapshot.Syncs] needs the sync of each.
func (s *Snapshot) SyncRootsAtStake(decisions *Decisions) []*kube.Node {
	wanted := decisions.Wanted
	return slices.DeleteFunc(slices.Clone(s.Tree.Nodes), func(n *kube.Node) bool {
		if n.ID.Kind != object.Kustomization || wanted.Command != Apply {
			return true
		}
		instance := kube.InstanceOf(n.Object)
		isAtStake := wanted.Has(n.ID) || decisions.Holds[n.ID] != "" || wanted.Has(instance)
		return instance.Name == "" || !isAtStake
	})
}

func syncClaim(root, instance object.ID) Claim {
	return Claim{Address: root.String(), Owner: "the sync of " + instance.String()}
}

// decideSyncs holds each sync's Kustomization, and whatever would give the instance its sync back.
func (d decider) decideSyncs() {
	for _, sync := range d.Syncs {
		d.addClaim(syncClaim(sync.Root.ID, sync.InstanceID()))
		d.holdUntilAdopted(sync.Root)
		owner := d.Tree.Find(kube.OwnerOf(sync.Instance))
		switch {
		case owner == nil, d.Holds[owner.ID] != "":
		case d.Wanted.Has(owner.ID), sync.Root.IsAtOrAbove(owner):
			d.holdUntilAdopted(owner)
		case owner.ID.Kind != object.HelmRelease && !owner.SuspendedOrHeld():
			suspend := "flux suspend kustomization"
			if owner.IsOperators() {
				suspend = "flux-operator suspend resourceset"
			}
			d.syncRefusal = fmt.Errorf("%w: %s applies %s, and would give it back its sync of %s.\n"+
				"Run `%s %s -n %s`, and this again with --adopt. Then take `sync` out of that %s's source, and resume it",
				ErrOwned, owner.ID, sync.InstanceID(), sync.Root.ID, suspend, owner.ID.Name, owner.ID.Namespace, owner.ID.Kind)
		}
	}
}

func (d decider) holdUntilAdopted(n *kube.Node) {
	decision := kube.Retire
	if d.Wanted.Has(n.ID) {
		decision = kube.Resume
	}
	d.Holds[n.ID] = cmp.Or(d.Holds[n.ID], decision)
}

// SyncWarnings names, for each sync, what lies outside the release and may set it again.
func (s *Snapshot) SyncWarnings(decisions *Decisions) (warnings []string) {
	for _, sync := range s.Syncs {
		managers := kube.SyncManagers(sync.Instance)
		if decisions.Wanted.Has(sync.InstanceID()) {
			managers = slices.DeleteFunc(managers, sync.isReplacedByFlux)
		}
		if len(managers) > 0 {
			warnings = append(warnings, fmt.Sprintf("the sync of %s was set from outside the release, by %s. Once the cluster is adopted, take `sync` out there too, "+
				"or its next run returns the cluster to that sync", sync.InstanceID(), strings.Join(managers, " and ")))
		}
	}
	return warnings
}

// isReplacedByFlux reports whether one of the instance's field managers is Flux's own, or one whose work Flux has taken over.
func (s Sync) isReplacedByFlux(manager string) bool {
	if manager == "helm" {
		return kube.OwnerOf(s.Instance).Kind == object.HelmRelease
	}
	return slices.Contains([]string{kube.Owner.Field, "helm-controller", "flux-operator"}, manager) || strings.HasPrefix(manager, "kubectl")
}

// listSyncSources keeps the operator from deleting the source of a sync. Kustomizations
// read it until they have switched to the release, so the command deletes it afterwards.
func (l *lister) listSyncSources() {
	for _, sync := range l.Syncs {
		if sync.Source != nil {
			id := sync.SourceID()
			l.add(Deletion{ID: id, Object: sync.Source, Owner: sync.InstanceID(), Heir: l.Wanted.appliedBy[id], Stays: l.whySourceStays(id), Protect: true})
		}
	}
}

func (l *lister) whySourceStays(id object.ID) string {
	if reader := l.readerOf(id); reader != nil {
		return reader.ID.String() + " still reads it"
	}
	if l.Wanted.Has(id) || l.Wanted.isExternal(id) {
		return "the release needs it"
	}
	return ""
}
