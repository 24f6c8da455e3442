package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/shortlist"
)

// This file decides nothing. It puts the deletions of package transition on the plan's rows.

// namedInWarning is how many objects a warning names. The plan's rows have them all.
const namedInWarning = 3

// loss is a kind whose deletion takes more along than the object.
type loss struct {
	kind       schema.GroupKind
	takesAlong string
}

var losses = []loss{
	{schema.GroupKind{Kind: "Namespace"}, "everything in it"},
	{schema.GroupKind{Kind: "PersistentVolumeClaim"}, "perhaps its data"},
	{object.NewID(object.CRD, "", "").GroupKind(), "every object of its kind"},
}

// addDeletions puts each deletion on the row of the nearest Kustomization above its object.
func (p *planner) addDeletions(ctx context.Context) error {
	rowOf := map[object.ID]*row{{}: p.direct}
	for _, o := range p.owners {
		if !o.runs { // Flux fails on it, or does not act on it, and so prunes nothing
			continue
		}
		rowOf[o.ID] = o.row
		isReinstalled := o.live != nil && o.helm != nil && !o.helm.isUpgrade()
		if isReinstalled {
			if err := p.addUninstallHooks(ctx, o.row, o.live); err != nil {
				return err
			}
		}
	}
	onRow := map[*row][]transition.Deletion{}
	for _, d := range p.deletions {
		p.live.secrets.AddSecret(d.Object.Unstructured)
		if d.Heir == nil && !d.Precaution {
			p.dropped[d.ID] = true
		}
		r := rowOf[d.Owner]
		if d.Owner.Kind == object.FluxInstance && d.ID.IsSource() { // a sync's, which apply deletes
			r = p.direct
		}
		if r == nil || d.Precaution {
			continue
		}
		p.addDeletion(r, d)
		onRow[r] = append(onRow[r], d)

		n := p.tree.Find(d.ID)
		switch {
		case n == nil || !d.IsDeleted():
		case n.ID.Kind == object.Kustomization:
			rowOf[n.ID] = p.rowOfDeleted(n.ID)
		default:
			rowOf[n.ID] = r
			if err := p.addUninstallHooks(ctx, r, n); err != nil {
				return err
			}
		}
	}
	for r, deletions := range onRow {
		r.warnOf(deletions)
	}
	return nil
}

// warnOf gives a row one warning for each kind of deletion that deserves a second look.
func (r *row) warnOf(deletions []transition.Deletion) {
	warn := func(consequence string, applies func(transition.Deletion) bool) {
		var addresses []string
		for _, d := range deletions {
			if applies(d) && d.Object.GetDeletionTimestamp() == nil {
				addresses = append(addresses, d.ID.String())
			}
		}
		switch count := len(addresses); {
		case count == 1:
			r.warnf("%s %s", addresses[0], consequence)
		case count > 1:
			r.warnf("each of %s %s", shortlist.Join(addresses, namedInWarning), consequence)
		}
	}
	for _, loss := range losses {
		warn("is deleted, and "+loss.takesAlong, func(d transition.Deletion) bool { return d.IsDeleted() && d.ID.GroupKind() == loss.kind })
	}
	warn("is deleted and then made anew", func(d transition.Deletion) bool { return d.IsDeleted() && d.Heir != nil })
	warn("moves to another owner, and Flux may delete it on the way", func(d transition.Deletion) bool { return d.Risk != "" })
	warn("can't be kept by a promotion, so promote needs --allow-delete", func(d transition.Deletion) bool { return d.Unsafe != "" })
}

func (p *planner) addDeletion(r *row, d transition.Deletion) {
	if d.Risk != "" {
		r.notef("%s", d.Risk)
	}
	if d.Unsafe != "" {
		r.notef("a promotion can't keep %s: %s", d.ID, d.Unsafe)
	}
	switch {
	case d.Object.GetDeletionTimestamp() != nil:
	case d.IsDeleted():
		p.addDelete(r, d)
	case p.decisions.HeldBecause[d.ID] != "":
		r.notef("%s is suspended, and deletes nothing, because %s", d.ID, p.decisions.HeldBecause[d.ID])
	case d.Heir == nil:
		r.notef("%s stays, though the release drops it: %s", d.ID, d.Stays)
	case d.Protect && d.Heir.ID == d.Owner:
		r.notef("%s is kept, though Helm would delete it when %s changes", d.ID, d.Owner)
	case d.Protect && d.Heir.ID.Name != "" && !p.decisions.Removes(d.Owner):
		r.notef("%s moves to %s, and apply keeps it from being deleted meanwhile", d.ID, d.Heir.ID.Name)
	}
}

func (p *planner) addDelete(r *row, d transition.Deletion) {
	deletion := step{ref: d.ID, action: Delete, by: d.Owner}
	if d.Heir != nil {
		key, value := kube.KeepMark(d.Owner.Kind)
		deletion.note = "made anew by " + d.Heir.ID.String()
		r.notef("%s is deleted before %s makes it anew; to keep it, first release a version that annotates it with %s: %s", d.ID, d.Heir.ID, key, value)
	}
	p.gone[d.ID] = true
	r.steps = append(r.steps, deletion)
}

// rowOfDeleted returns the row of a Kustomization that is deleted. It has one already if it is made anew.
func (p *planner) rowOfDeleted(id object.ID) *row {
	if i := slices.IndexFunc(p.rows, func(r *row) bool { return r.Name == id.Name && r.Namespace == id.Namespace }); i >= 0 {
		return p.rows[i]
	}
	r := p.newRow(id)
	r.Dropped = true
	return r
}

// addUninstallHooks lists the hooks that Helm runs when it uninstalls a node, if that is a HelmRelease.
func (p *planner) addUninstallHooks(ctx context.Context, r *row, n *kube.Node) error {
	isUninstalled := n.ID.Kind == object.HelmRelease && !n.SuspendedByUser() && p.decisions.Holds[n.ID] != kube.Retire
	if !isUninstalled || n.Field("spec", "uninstall", "disableHooks") == true {
		return nil
	}
	record, err := p.helmRecord(ctx, kube.InstalledHelmName(n.Object))
	if err != nil {
		return err
	}
	stored, err := p.storedIn(record)
	for id, manifest := range stored {
		r.addHook(n.ID, id, manifest, "delete")
	}
	return err
}
