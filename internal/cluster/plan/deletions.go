package plan

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// This file decides nothing. It puts the deletions of package transition on the plan's rows.

// lostWith says what else is lost with an object of a kind.
var lostWith = map[string]string{
	"Namespace":             "and everything in it",
	object.CRD:              "and every object of that kind",
	"PersistentVolumeClaim": "and perhaps its data",
}

// addDeletions puts each deletion on the row of the nearest Kustomization above its object.
func (p *planner) addDeletions(ctx context.Context) error {
	rowOf := map[object.ID]*row{{}: p.direct}
	for _, o := range p.owners {
		if !o.runs { // Flux fails on it, or does not act on it, and so prunes nothing
			continue
		}
		rowOf[o.ID] = o.row
		if o.live != nil && o.helm != nil && !o.helm.upgrade {
			if err := p.addUninstallHooks(ctx, o.row, o.live); err != nil {
				return err
			}
		}
	}
	for _, d := range p.deletions {
		p.live.secrets.AddSecret(d.Object.Unstructured)
		if d.Heir == nil && !d.Precaution {
			p.dropped[d.ID] = true
		}
		r := rowOf[d.Owner]
		if r == nil || d.Precaution {
			continue
		}
		p.addDeletion(r, d)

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
	return nil
}

func (p *planner) addDeletion(r *row, d transition.Deletion) {
	if d.Warning != "" {
		r.warnf("%s", d.Warning)
	}
	if d.Unsafe != "" {
		r.warnf("a promotion can't keep %s, though %s, so promote needs --allow-delete", d.ID, d.Unsafe)
	}
	switch {
	case d.Object.GetDeletionTimestamp() != nil:
	case d.IsDeleted():
		p.addDelete(r, d)
	case p.decisions.HeldBecause[d.ID] != "":
		r.notef("%s is suspended, and deletes nothing, because %s", d.ID, p.decisions.HeldBecause[d.ID])
	case d.Heir == nil:
		r.notef("%s stays, though the release drops it: %s", d.ID, d.Stays)
	case d.Protect && d.Heir.ID.Name != "" && !p.decisions.Removes(d.Owner):
		r.notef("%s moves to %s, and apply keeps it from being deleted meanwhile", d.ID, d.Heir.ID.Name)
	}
}

func (p *planner) addDelete(r *row, d transition.Deletion) {
	deletion := step{ref: d.ID, action: Delete, by: d.Owner}
	if d.Heir != nil {
		key, value := kube.KeepMark(d.Owner.Kind)
		deletion.note = "made anew by " + d.Heir.ID.String()
		r.warnf("%s is deleted before %s makes it anew; to keep it, first release a version that annotates it with %s: %s", d.ID, d.Heir.ID, key, value)
	}
	p.gone[d.ID] = true
	r.steps = append(r.steps, deletion)
	if loss := lostWith[d.ID.Kind]; loss != "" && d.ID == object.NewID(d.ID.Kind, d.ID.Namespace, d.ID.Name) {
		r.warnf("%s is deleted, %s", d.ID, loss)
	}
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
	stored, err := p.stored(ctx, n)
	for id, manifest := range stored {
		r.hook(n.ID, id, manifest, "delete")
	}
	return err
}
