package plan

import (
	"context"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// comparison finds out what happens to one object. Comparisons run side by side, so each
// writes to an empty row of its own, which is then merged into the real one.
type comparison struct {
	row *row
	run func(out *row) error
}

// addChanges adds the creates and updates of the rows that were asked for.
func (p *planner) addChanges(ctx context.Context) error {
	p.readInBulk(ctx)
	var comparisons []comparison
	for _, o := range p.owners {
		switch {
		case !o.row.picked || !o.runs:
		case o.helm != nil:
			comparisons = append(comparisons, p.chartComparisons(ctx, o)...)
		case o.ID.Kind == object.ResourceSet:
			comparisons = append(comparisons, comparison{o.row, func(out *row) error { return p.checkSetNeeds(ctx, o, out) }})
			comparisons = append(comparisons, p.comparisons(ctx, o)...)
		default:
			comparisons = append(comparisons, p.comparisons(ctx, o)...)
		}
	}
	outcomes := make([]row, len(comparisons))
	err := kube.Each(comparisons, func(i int, c comparison) error { return c.run(&outcomes[i]) })
	for i, c := range comparisons {
		c.row.merge(&outcomes[i])
	}
	return err
}

func (p *planner) comparisons(ctx context.Context, o *owner) (comparisons []comparison) {
	for i, wanted := range o.Objects {
		id := o.ids[i]
		if shownUnder := p.wantedBy[id]; shownUnder == o || shownUnder.helm != nil {
			comparisons = append(comparisons, comparison{o.row, func(out *row) error { return p.compare(ctx, write{owner: o, id: id, wanted: wanted}, out) }})
		}
	}
	return comparisons
}

// existing returns the live object that an owner will find, or nil if there is none or it is deleted first.
func (p *planner) existing(ctx context.Context, id object.ID) (*object.Object, error) {
	if p.gone[id] || p.lacksNamespaceOf(ctx, id) {
		return nil, nil
	}
	live, err := p.read(ctx, id)
	if live != nil {
		p.live.secrets.AddSecret(live.Unstructured)
	}
	return live, err
}

// isOpaque reports whether only the cluster can know what an object will hold.
func isOpaque(o *owner, wanted *object.Object) bool {
	isEncrypted := wanted.Encrypted() || object.IsCiphertext(wanted.JSON())
	holdsCiphertext := wanted.GetKind() == object.Secret && redact.HoldsCiphertext(wanted.Unstructured)
	isCopy := wanted.Text("metadata", "annotations", object.CopyFromKey) != ""
	needsSiteValues := o.helm != nil && lacksValues(o.Node) || o.Undecided("", wanted.JSON()) != nil
	return isEncrypted || holdsCiphertext || isCopy || needsSiteValues
}

// compare adds the step that applying one object would be, as a server-side dry run shows it.
func (p *planner) compare(ctx context.Context, w write, out *row) (err error) {
	o, id := w.owner, w.id
	w.live, err = p.existing(ctx, id)
	if err != nil {
		return err
	}
	switch {
	case transition.OwnerSkips(o.ID, w.wanted, w.live), o.helm != nil && p.helmLeavesAlone(w):
		return nil
	case o.helm != nil:
		checkHelmOwnership(w, out)
	}
	create := step{ref: id, action: Create, by: o.ID}
	if strings.HasSuffix(id.Name, unknownHash) {
		create.note = "its name ends in a hash of the decrypted data"
	}
	opaque := isOpaque(o, w.wanted)
	if filled := p.filledCopy(ctx, w); filled != nil {
		w.wanted, opaque = filled, false
	}
	switch {
	case opaque && w.live != nil:
		out.opaque = append(out.opaque, id)
		return nil
	case opaque, !p.hasFlux, p.gone[id]: // a dry run could not show this create
		out.steps = append(out.steps, create)
		return nil
	}

	if o.ID.Kind == object.Kustomization && kube.NeedsChartTakenOver(w.live, w.wanted) {
		// A dry run would be refused, since it comes before apply has taken over spec.chart.
		out.addUpdate(o, id, w.live, diff.Pair{Old: w.live.Unstructured, New: withSpecOf(w.live, w.asApplied(w.wanted))})
		return nil
	}
	action, pair, failure := p.dryRun(ctx, w)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failure != nil && !p.explainFailure(ctx, w, failure, out):
	case w.live == nil:
		out.steps = append(out.steps, create)
	case failure != nil:
		if estimate := w.estimateAfterFailure(); estimate.Differs() {
			out.addUpdate(o, id, w.live, estimate)
		}
	case action == ssa.CreatedAction:
		out.warnf("%s is deleted and made anew, as force is set and it can't be changed in place", id)
		out.steps = append(out.steps, step{ref: id, action: Delete, by: o.ID, note: "made anew"}, create)
	case action == ssa.ConfiguredAction:
		out.addUpdate(o, id, w.live, pair)
	}
	return nil
}

// withSpecOf estimates an apply that replaces all of an object's spec but its suspension.
func withSpecOf(live *object.Object, applied *unstructured.Unstructured) *unstructured.Unstructured {
	kept := live.DeepCopy()
	kept.Object["spec"] = map[string]any{}
	if suspend := live.Field("spec", "suspend"); suspend != nil {
		kept.Object["spec"] = map[string]any{"suspend": suspend}
	}
	return overlaid(kept, applied)
}

func (r *row) addUpdate(o *owner, id object.ID, live *object.Object, pair diff.Pair) {
	update := step{ref: id, action: Update, by: o.ID, pair: pair}
	former := kube.OwnerOf(live)
	changesOwner := former.Name != "" && former != o.ID
	if changesOwner && !o.isCommand() {
		update.note = "taken over from " + former.String()
	}
	r.steps = append(r.steps, update)
}
