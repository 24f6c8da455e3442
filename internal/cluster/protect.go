package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// NodesToHold lists the live nodes that the forecast says to hold, whether or not they are held already.
func (f *Forecast) NodesToHold() []*kube.Node {
	return slices.DeleteFunc(slices.Clone(f.Snapshot.Tree.Nodes), func(n *kube.Node) bool { return f.Decisions.Holds[n.ID] == "" })
}

// Hold suspends some of a forecast's [Forecast.NodesToHold], and waits until Flux has stopped applying them.
func (s *Session) Hold(ctx context.Context, f *Forecast, nodes []*kube.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	// Children come first. Once its parent lets go of a child, only its hold leads a later run to it.
	byDepth := map[int][]*kube.Node{}
	for _, n := range nodes {
		byDepth[n.Depth()] = append(byDepth[n.Depth()], n)
	}
	for _, depth := range slices.Backward(slices.Sorted(maps.Keys(byDepth))) {
		err := kube.Each(byDepth[depth], func(_ int, n *kube.Node) error {
			err := s.Kube.Hold(ctx, n, s.Blueprint, f.Decisions.Holds[n.ID])
			if err == nil {
				s.Report(Held, n.ID)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.AwaitEach(ctx, nodes, "suspend", (*kube.Node).Stopped)
}

// Protect stops Flux from pruning the objects that have to outlive an upgrade. The objects
// of a dropped node are not at risk yet, and are protected when that node is deleted.
func (s *Session) Protect(ctx context.Context, f *Forecast) error {
	return s.protect(ctx, f, func(d transition.Deletion) bool { return !f.Decisions.Removes(d.Owner) })
}

// protection is a way to stop an owner from deleting an object.
type protection int

const (
	// byMark annotates the live object. The mark comes off when the owner has let go.
	byMark protection = iota
	// byDisowning takes the labels of a held Kustomization or ResourceSet off the object. A running one would put them back.
	byDisowning
	// byHelmRecord annotates the object in Helm's record, which is all that an uninstall looks at.
	byHelmRecord
)

func (f *Forecast) protectionOf(d transition.Deletion) protection {
	next := f.Decisions.Wanted.Owner(d.Owner)
	isReinstalled := next != nil && next.Reinstall && !f.Snapshot.RolledOut
	isHeldForReinstall := isReinstalled && f.Decisions.Holds[d.Owner] != ""
	isUninstalled := f.Decisions.Removes(d.Owner) || isHeldForReinstall
	switch {
	case d.Owner.Kind == object.HelmRelease && isUninstalled:
		return byHelmRecord
	case d.Owner.Kind != object.HelmRelease && f.Decisions.Removes(d.Owner):
		return byDisowning
	}
	return byMark
}

// protect carries out [transition.Deletion.Protect] for some deletions. It also takes an
// earlier run's mark off an object that may go now.
func (s *Session) protect(ctx context.Context, f *Forecast, include func(transition.Deletion) bool) error {
	deletions := slices.DeleteFunc(slices.Clone(f.Deletions), func(d transition.Deletion) bool { return !include(d) })
	inHelmRecord := map[object.ID][]object.ID{}
	marks := map[object.ID][]string{}
	for _, d := range deletions {
		switch {
		case !d.Protect:
		case f.protectionOf(d) == byHelmRecord:
			inHelmRecord[d.Owner] = append(inHelmRecord[d.Owner], d.ID)
		case f.protectionOf(d) == byMark:
			marks[d.ID] = append(marks[d.ID], d.Owner.Kind)
			if record := (transition.Protection{ID: d.ID, Owner: d.Owner}); !slices.Contains(f.unfinished.Protected, record) {
				f.unfinished.Protected = append(f.unfinished.Protected, record)
			}
		}
	}
	// The record comes before the marks, so that an interrupted run leaves none unlisted.
	if err := s.writeUnfinished(ctx, f.unfinished); err != nil {
		return err
	}

	for release, ids := range inHelmRecord {
		if err := s.Kube.KeepOnUninstall(ctx, f.Snapshot.Tree.Find(release).Object, ids); err != nil {
			return err
		}
	}
	err := kube.Each(deletions, func(_ int, d transition.Deletion) error {
		switch {
		case d.Protect && f.protectionOf(d) == byDisowning:
			return s.Kube.Disown(ctx, d.ID, d.Owner)
		case marks[d.ID] != nil:
			return s.Kube.Protect(ctx, d.Object, s.Blueprint, marks[d.ID])
		case d.IsDeleted() && !d.ByCommand():
			return s.unprotect(ctx, d.Object)
		}
		return nil
	})
	if err == nil {
		s.unlistFromSets(ctx, f, deletions)
	}
	return err
}

// unlistFromSets takes the protected Kustomizations and HelmReleases out of their ResourceSets'
// inventories. The Flux Operator would leave them, and then wait a minute for them to be gone.
func (s *Session) unlistFromSets(ctx context.Context, f *Forecast, deletions []transition.Deletion) {
	bySet := map[object.ID][]object.ID{}
	for _, d := range deletions {
		isAwaited := d.ID.Group == object.KustomizeGroup || d.ID.Group == object.HelmGroup
		if d.Protect && !d.Precaution && isAwaited && d.Owner.Kind == object.ResourceSet {
			bySet[d.Owner] = append(bySet[d.Owner], d.ID)
		}
	}
	for set, ids := range bySet {
		_ = s.Kube.Unlist(ctx, f.Snapshot.Tree.Find(set), ids) // if this fails, it costs only that minute
	}
}

// unprotect takes this blueprint's mark off an object, which may be nil.
func (s *Session) unprotect(ctx context.Context, o *object.Object) error {
	if o == nil || kube.ProtectedFor(o) != s.Blueprint {
		return nil
	}
	return s.Kube.Unprotect(ctx, o)
}

// endProtection takes the marks off the objects that their owner has let go of. The rest
// stay marked and recorded for a later run, such as those of a chart that is still upgrading.
func (s *Session) endProtection(ctx context.Context, f *Forecast) error {
	atRisk := map[object.ID]bool{}
	for _, d := range f.Deletions {
		atRisk[d.ID] = atRisk[d.ID] || d.Protect
	}
	var remaining, ended []transition.Protection
	for _, protection := range f.unfinished.Protected {
		// A destroy does not know what the nodes that it spares are about to prune.
		isSpared := f.Decisions.Wanted.Command == transition.Destroy && f.Snapshot.Tree.Find(protection.Owner) != nil
		if atRisk[protection.ID] || isSpared {
			remaining = append(remaining, protection)
		} else {
			ended = append(ended, protection)
		}
	}
	err := kube.Each(ended, func(_ int, protection transition.Protection) error {
		return s.unprotect(ctx, f.Snapshot.Objects[protection.ID])
	})
	if err != nil {
		return err
	}
	f.unfinished.Protected = remaining
	return s.writeUnfinished(ctx, f.unfinished)
}

// Rights lists what a user must be allowed to do to hold, protect and delete as forecast.
func (f *Forecast) Rights() []kube.Right {
	var rights []kube.Right
	for id := range f.Decisions.Holds {
		rights = append(rights, kube.RightsTo(id, "patch")...)
	}
	for _, sync := range f.Snapshot.Syncs {
		rights = append(rights, kube.RightsTo(sync.InstanceID(), "patch")...)
	}
	nodes := transition.TeardownOrder(f.Snapshot, f.Decisions, f.Deletions)
	for _, n := range nodes {
		rights = append(rights, kube.RightsTo(n.ID, "delete")...)
	}
	needsRecord := len(nodes) > 0 || f.IsUnfinished() || len(f.unfinished.Protected) > 0
	for _, d := range f.Deletions {
		isRetired := f.Decisions.Holds[d.ID] == kube.Retire || f.Decisions.Holds[d.Owner] == kube.Retire
		isLeftToFlux := !d.ByCommand() && !d.Protect && !isRetired
		if d.IsDeleted() && !isLeftToFlux {
			rights = append(rights, kube.RightsTo(d.ID, "delete")...)
		}
		switch {
		case !d.Protect:
		case f.protectionOf(d) == byHelmRecord:
			release := f.Snapshot.Tree.Find(d.Owner)
			storage := cmp.Or(release.Text("status", "storageNamespace"), release.ID.Namespace)
			rights = append(rights, kube.RightsTo(object.NewID(object.Secret, storage, ""), "update")...)
		default:
			rights = append(rights, kube.RightsTo(d.ID, "patch")...)
			needsRecord = true
		}
	}
	if needsRecord {
		rights = append(rights, f.unfinished.rights()...)
	}
	return rights
}
