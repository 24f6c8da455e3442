package plan

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Preflight is what a plan finds in the way of a release, sorted by cause and with each fault once.
type Preflight struct {
	// Rendered and Objects hold secret values, as may the names in Flux and Lacks.
	// Hide takes those out of a message. All other fields are masked already.
	Rendered *render.Result
	Hide     func(string) string
	// Objects has what the release applies to this cluster. Incomplete says that some could not be rendered here.
	Objects    map[object.ID]*object.Object
	Incomplete bool

	// Flux has what the flags or the CRDs of the cluster's Flux rule out.
	Flux []cluster.Finding
	// Lacks has the ConfigMaps and Secrets that Flux would not find, each with what takes values from it.
	Lacks map[object.ID][]object.ID
	// Unserved has a message for each kind that the cluster does not serve, and will not.
	Unserved []string
	// Refusals are the other causes for which apply or Flux would fail.
	Refusals      []string
	Warnings      []string
	MissingImages []string
	// Unfit has, for each of the release's images, the nodes' platforms that it lacks. UnfitInUse
	// has, for each such platform, those of the images that this cluster's objects name.
	Unfit      map[oci.Reference][]string
	UnfitInUse map[string][]string
}

// willRefuse begins the warnings of a plan that apply would not get past.
const willRefuse = "apply will refuse: "

// Check makes a plan for its faults alone. Unlike [Make], it also looks for
// what a cluster lacks if that has no Flux yet.
func Check(ctx context.Context, c *cluster.Cluster, r *release.Release, site emit.Site, opts Options) (*Preflight, error) {
	p := newPlanner(r, opts)
	p.isPreflight = true
	p.Adopt = true // so that objects with another owner hide no other fault
	planned, err := p.run(ctx, c, site)
	if err != nil {
		return nil, err
	}
	crds, err := c.ReadFluxCRDs(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	found := &Preflight{
		Rendered: p.result, Hide: p.live.secrets.Message, Objects: map[object.ID]*object.Object{}, Lacks: map[object.ID][]object.ID{},
		Flux:          slices.Concat(crds.Check(p.want.Objects(), p.result), p.flux.CheckFlags(p.result)),
		MissingImages: planned.MissingImages, Unfit: p.unfit(), UnfitInUse: p.unfitInUse(),
	}
	// explained has the beginnings of the plan's messages that a field other than Refusals stands for.
	var explained []string
	for _, finding := range found.Flux {
		explained = append(explained, finding.Cause)
	}
	for _, o := range p.owners {
		explained = append(explained, p.addNeeds(ctx, o, found)...)
	}
	if refusal := p.decisions.Refusal(opts.Adopt); refusal != nil {
		found.Refusals = append(found.Refusals, refusal.Error())
	}
	p.addMessages(found, explained)
	for _, messages := range []*[]string{&found.Unserved, &found.Refusals, &found.Warnings} {
		*messages = maskMessages(slices.Sorted(slices.Values(*messages)), p.live.secrets)
	}
	return found, nil
}

// addNeeds adds an owner's objects, and what the cluster lacks for them. It returns the faults that this accounts for.
func (p *planner) addNeeds(ctx context.Context, o *owner, found *Preflight) (explained []string) {
	for _, id := range o.Lacks {
		if !p.mayMake(id) {
			found.Lacks[id] = append(found.Lacks[id], o.ID)
			explained = append(explained, lackFault(o.ID, id))
		}
	}
	if !o.runs {
		found.Incomplete = found.Incomplete || o.Object.Field("spec", "kubeConfig") == nil
		return explained
	}
	var unserved row
	for i, wanted := range o.Objects {
		found.Objects[o.ids[i]] = wanted
		comesWithFlux := !p.hasFlux && strings.Contains(o.ids[i].Group, "fluxcd.")
		if !p.serves(wanted.GroupVersionKind()) && !comesWithFlux {
			p.explainUnserved(ctx, write{owner: o, id: o.ids[i], wanted: wanted}, &unserved)
		}
	}
	found.Unserved = append(found.Unserved, unserved.faults...)
	return append(explained, unserved.faults...)
}

// addMessages adds the plan's faults and warnings, apart from those that are explained.
func (p *planner) addMessages(found *Preflight, explained []string) {
	explained = slices.Compact(slices.Sorted(slices.Values(explained)))
	// The plan has masked some of its messages in place, so either form may be met.
	explained = append(explained, maskMessages(slices.Clone(explained), p.live.secrets)...)
	addRefusal := func(text string) {
		begins := func(start string) bool { return strings.HasPrefix(text, start) }
		if text != "" && !slices.ContainsFunc(explained, begins) {
			found.Refusals = append(found.Refusals, text)
		}
	}
	for _, r := range append([]*row{p.direct}, p.rows...) {
		for _, fault := range r.faults {
			addRefusal(fault)
		}
	}
	for _, k := range p.plan.Kustomizations {
		found.Warnings = append(found.Warnings, k.Warnings...)
	}
	for _, warning := range p.plan.Warnings {
		if cause, isRefusal := strings.CutPrefix(warning, willRefuse); isRefusal {
			addRefusal(cause)
		} else {
			found.Warnings = append(found.Warnings, warning)
		}
	}
}
