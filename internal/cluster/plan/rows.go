package plan

import (
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/object"
)

// row is one Kustomization's part of a plan while it is being worked out. It still holds secret values.
type row struct {
	KustomizationPlan
	// picked says that the user asked for this row.
	picked bool
	steps  []step
	// opaque has the objects whose new content only the cluster can know.
	opaque []object.ID
	faults []string
}

// step is a change to one object or, if it has events, a Helm hook that runs.
type step struct {
	ref    object.ID
	action Action
	// by is the Kustomization, HelmRelease or ResourceSet that takes the step. It is zero for apply itself.
	by object.ID
	// pair has the object before and after an update.
	pair   diff.Pair
	note   string
	events []string
}

func (p *planner) newRow(id object.ID) *row {
	r := &row{KustomizationPlan: KustomizationPlan{Name: id.Name, Namespace: id.Namespace}}
	p.rows = append(p.rows, r)
	return r
}

func (r *row) merge(other *row) {
	r.steps = append(r.steps, other.steps...)
	r.opaque = append(r.opaque, other.opaque...)
	r.faults = append(r.faults, other.faults...)
	for _, warning := range other.Warnings {
		if !slices.Contains(r.Warnings, warning) { // one about a kind comes from each of its objects
			r.Warnings = append(r.Warnings, warning)
		}
	}
	for _, note := range other.Notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
}

func (r *row) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *row) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *row) failf(format string, args ...any) {
	r.faults = append(r.faults, fmt.Sprintf(format, args...))
}
