package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// row is a Kustomization's part of a plan, with secret values still in it.
type row struct {
	KustomizationPlan
	picked bool
	steps  []step
	opaque []object.ID
	faults []string
}

// step is a change or, if it has events, a hook.
type step struct {
	ref    object.ID
	action Action
	// by is the Kustomization, HelmRelease or ResourceSet, if Flux takes the step.
	by     object.ID
	pair   diff.Pair
	note   string
	events []string
}

func (r *row) add(other *row) {
	r.steps, r.opaque, r.faults = append(r.steps, other.steps...), append(r.opaque, other.opaque...), append(r.faults, other.faults...)
	r.Warnings, r.Notes = append(r.Warnings, other.Warnings...), append(r.Notes, other.Notes...)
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

// owner is what applies objects: a Kustomization, a HelmRelease or a
// ResourceSet of the release or, with an empty node, the command itself.
type owner struct {
	*render.Node
	row  *row
	live *kube.Node
	// refs name the node's Objects.
	refs []object.ID
	// runs is false if the owner will apply nothing, or nothing that can be told.
	runs bool
	// blind says that it was rendered without some of its values.
	blind bool
	helm  *helmStep
}

func (p *planner) findOwners() {
	command := &owner{Node: &render.Node{Object: object.New(&unstructured.Unstructured{})}, row: p.direct, runs: true}
	for _, o := range p.topLevel() {
		command.Objects = append(command.Objects, object.New(o))
	}
	p.addOwner(command)
	for _, root := range p.result.Roots {
		p.visit(root, nil)
	}
}

func (p *planner) visit(n *render.Node, r *row) {
	if n.ID.IsSource() || n.ID.Kind == object.FluxInstance || p.result.Find(n.ID) != n {
		return
	}
	o := &owner{Node: n, row: r, live: p.tree.Find(n.ID), helm: p.live.helmStepOf(n)}
	if n.ID.Kind == object.Kustomization {
		o.row = p.newRow(n.ID)
		o.row.New = o.live == nil
	}
	frozen := p.decisions.Frozen[n.ID]
	switch {
	case frozen != "" && n.ID.Kind == object.Kustomization:
		o.row.Suspended = true
		o.row.notef("%s, so nothing changes here", frozen)
	case frozen != "":
		if p.decisions.Frozen[n.Parent.ID] == "" {
			o.row.notef("%s, so nothing in it changes", frozen)
		}
	case n.External:
		o.row.notef("%s builds from what the site serves itself, which is not compared", n.ID)
	case n.Object.Field("spec", "kubeConfig") != nil:
		o.row.notef("%s applies to another cluster, which is not compared", n.ID)
	default:
		o.runs = p.rendered(o)
	}
	p.addOwner(o)
	for _, child := range n.Children {
		p.visit(child, o.row)
	}
}

func (p *planner) newRow(id object.ID) *row {
	p.rows = append(p.rows, &row{KustomizationPlan: KustomizationPlan{Name: id.Name, Namespace: id.Namespace}})
	return p.rows[len(p.rows)-1]
}

func (p *planner) addOwner(o *owner) {
	p.owners = append(p.owners, o)
	for _, wanted := range o.Objects {
		ref := p.place(wanted.Unstructured, o.DefaultNamespace())
		o.refs = append(o.refs, ref)
		// Of two that apply one object, the one that has it now counts as its owner.
		if first := p.wantedBy[ref]; first == nil || first.ID.Kind == "" || o.live != nil && slices.Contains(kube.Inventory(o.live.Object), ref) && first.live == nil {
			p.wantedBy[ref] = o
		}
	}
}

// rendered reports the node's faults, and whether Flux could go on with it.
func (p *planner) rendered(o *owner) bool {
	o.blind = lacksValues(o.Node)
	for _, id := range o.Encrypted {
		o.row.notef("%s was rendered without %s, which only the cluster can decrypt", o.ID, id)
	}
	for _, id := range slices.Compact(o.Lacks) {
		if p.hasFlux && !p.mayMake(id) {
			o.row.failf("%s needs %s, which neither the cluster nor the release has: create it first", o.ID, id)
			return false
		}
		o.row.notef("%s was rendered without %s, which must exist before it can run", o.ID, id)
	}
	if o.blind && o.helm != nil && o.helm.upgrade { // any value may decide which objects there are
		o.row.opaque = append(o.row.opaque, o.ID)
		return false
	}
	for _, fault := range p.result.FaultsOf(o.Node) {
		if o.blind {
			o.row.warnf("%s can't be planned without those values: %s", o.ID, fault)
		} else {
			o.row.failf("%s", fault)
		}
	}
	return o.Err == nil
}
