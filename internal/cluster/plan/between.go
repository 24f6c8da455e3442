package plan

import (
	"context"
	"maps"
	"strings"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// This file plans with no cluster: one render stands for what runs, and another for what is to run.

// renderPlanner plans the step from one render of a cluster to another.
type renderPlanner struct {
	*planner
	from, to *renderedCluster
	place    transition.PlaceFunc
	rowByID  map[object.ID]*row
}

// planBetween returns the plan, and what it deletes. A fault on the new side is an error
// on its row only if faultsCount is set. Otherwise it is a note.
func planBetween(ctx context.Context, from, to *renderedCluster, faultsCount bool) (*Plan, []Deleted) {
	p := &renderPlanner{
		planner: &planner{plan: &Plan{}, direct: &row{picked: true}, live: newLiveRender(nil), gone: map[object.ID]bool{}},
		from:    from, to: to, rowByID: map[object.ID]*row{},
		place: transition.PlaceByCRDs(transition.AssumeNamespaced, from.result, to.result),
	}
	from.index(p.place)
	to.index(p.place)
	p.addFaults(faultsCount)
	p.addDifferences(ctx)
	p.addRenderedDeletions()
	if len(p.rows)+len(p.direct.steps)+len(p.direct.Notes) == 0 {
		return p.plan, nil
	}
	p.learnRenderedSecrets(ctx)
	return p.maskedPlan(), p.deleted()
}

// rowOf returns the row of the nearest Kustomization at or above a node of either render.
func (p *renderPlanner) rowOf(n *render.Node) *row {
	for n != nil && n.ID.Kind != object.Kustomization {
		n = n.Parent
	}
	if n == nil {
		return p.direct
	}
	if p.rowByID[n.ID] == nil {
		r := p.newRow(n.ID)
		before, after := p.from.result.Find(n.ID), p.to.result.Find(n.ID)
		r.picked = true
		r.New = before == nil && !p.from.fails(n)
		r.Dropped = after == nil && !p.to.fails(n)
		r.Suspended = after != nil && after.Object.Field("spec", "suspend") == true
		p.rowByID[n.ID] = r
	}
	return p.rowByID[n.ID]
}

func (p *renderPlanner) addFaults(faultsCount bool) {
	for _, n := range p.to.nodes() {
		for _, fault := range p.to.result.FaultsOf(n) {
			if faultsCount {
				p.rowOf(n).failf("%s", fault)
			} else {
				p.rowOf(n).notef("%s", fault)
				p.rowOf(n).opaque = append(p.rowOf(n).opaque, n.ID)
			}
		}
	}
	for _, n := range p.from.nodes() {
		if n.Err != nil && !p.to.fails(n) {
			p.rowOf(n).notef("%s could not be rendered as it was before, so its objects are not compared", n.ID)
			p.rowOf(n).opaque = append(p.rowOf(n).opaque, n.ID)
		}
	}
	if faultsCount && len(p.rows) > 0 {
		p.direct.notef("the images, charts and files of what could not be rendered may be listed as new or as gone")
	}
}

// addDifferences adds the creates and updates.
func (p *renderPlanner) addDifferences(ctx context.Context) {
	for _, id := range p.to.order {
		after := p.to.objects[id]
		before, existed := p.from.objects[id]
		isSame := existed && before.Equal(after.Object)
		if isSame || !existed && p.from.fails(after.by) {
			continue
		}
		change := stepOf(id, after, Create)
		if existed {
			change.action = Update
			change.pair = diff.Pair{Old: p.from.comparable(before.Object), New: p.to.comparable(after.Object)}
		}
		switch {
		case existed && !change.pair.Differs():
			if after.Encrypted() {
				p.rowOf(after.by).opaque = append(p.rowOf(after.by).opaque, id.ID)
			}
		case existed && change.by.Kind == object.Kustomization && transition.SkipsApply(after.Object, before.Object):
			p.rowOf(after.by).notef("%s differs, but is marked so that Flux does not update it", id.ID)
		default:
			if existed {
				change.pair.Random = before.randomLines(ctx)
				maps.Copy(change.pair.Random, after.randomLines(ctx))
			}
			r := p.rowOf(after.by)
			r.steps = append(r.steps, change)
		}
	}
}

func stepOf(id renderedID, o renderedObject, action Action) step {
	s := step{ref: id.ID, action: action}
	if o.by != nil {
		s.by = o.by.ID
	}
	switch {
	case id.isHook:
		s.note = "a hook that runs at " + strings.Join(hookEvents(o.Object), ", ")
	case id.remoteBy != object.ID{}:
		s.note = "in another cluster"
	}
	return s
}
