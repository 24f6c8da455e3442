package plan

import (
	"cmp"
	"slices"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/object"
)

// This file finds what the step from one render to another deletes.

// addRenderedDeletions adds what package transition says that an apply would delete.
func (p *renderPlanner) addRenderedDeletions() {
	running := transition.NewWanted(p.from.topLevel, p.from.result, p.place)
	wanted := transition.NewWanted(p.to.topLevel, p.to.result, p.place)
	wanted.FindReinstalls(running)
	lost := slices.DeleteFunc(slices.Clone(p.from.order), func(id renderedID) bool {
		_, isWanted := p.to.objects[id]
		return isWanted || p.to.fails(p.from.objects[id].by)
	})
	if len(lost) == 0 && !slices.ContainsFunc(wanted.Owners, func(o *transition.Owner) bool { return o.Reinstall }) {
		return
	}
	snapshot := transition.Rendered("blueprint", running, nil, p.place)
	p.decisions = transition.Decide(snapshot, wanted)
	// What else a cluster has in a Namespace is not known, so the plan shows the most that may go.
	for _, d := range transition.LackingOccupants(transition.Deletions(snapshot, p.decisions)) {
		snapshot.Occupants[d.ID] = transition.Occupants{}
	}
	decided := map[renderedID]bool{}
	stays := map[object.ID]bool{}
	for _, d := range transition.Deletions(snapshot, p.decisions) {
		if d.Precaution {
			continue
		}
		decided[renderedID{ID: d.ID}] = true
		stays[d.ID] = !d.IsDeleted() && d.Heir == nil
		r := p.rowOf(p.from.result.Find(d.Owner))
		p.addDeletion(r, d)
		if after, isMadeAnew := p.to.objects[renderedID{ID: d.ID}]; isMadeAnew && d.IsDeleted() {
			r.steps = append(r.steps, stepOf(renderedID{ID: d.ID}, after, Create))
		}
	}
	for _, id := range lost {
		before := p.from.objects[id]
		switch {
		case decided[id]:
		case before.liesBelow(stays): // the note on its owner says why
		case id.isHook:
			p.rowOf(before.by).notef("the hook %s no longer runs", id.ID)
		case id.remoteBy != object.ID{}:
			r := p.rowOf(before.by)
			r.steps = append(r.steps, stepOf(id, before, Delete))
		default: // it is in a chart's crds folder, or its owner is suspended
			p.rowOf(before.by).notef("%s stays for now, though the release drops it", id.ID)
		}
	}
}

// liesBelow reports whether one of the Flux objects made the object, directly or through others.
func (o renderedObject) liesBelow(owners map[object.ID]bool) bool {
	for n := o.by; n != nil; n = n.Parent {
		if owners[n.ID] {
			return true
		}
	}
	return false
}

// deleted lists the deletions on the rows.
func (p *renderPlanner) deleted() (list []Deleted) {
	for _, r := range append(p.rows, p.direct) {
		for _, s := range r.steps {
			if s.action != Delete {
				continue
			}
			d := Deleted{Address: maskAddress(s.ref, p.live.secrets), rank: len(losses)}
			if i := slices.IndexFunc(losses, func(l loss) bool { return l.kind == s.ref.GroupKind() }); i >= 0 {
				d.TakesAlong, d.rank = losses[i].takesAlong, i
			}
			list = append(list, d)
		}
	}
	return list
}

// compare puts first the deletions that take more along.
func (d Deleted) compare(other Deleted) int {
	return cmp.Or(cmp.Compare(d.rank, other.rank), cmp.Compare(d.Address, other.Address))
}
