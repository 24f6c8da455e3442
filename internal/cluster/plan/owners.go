package plan

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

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
	// stuck says that it keeps the spec that it has.
	stuck bool
	// blind says that it was rendered without some of its values.
	blind bool
	helm  *helmStep
}

func (p *planner) findOwners() {
	command := &owner{Node: &render.Node{Object: object.New(&unstructured.Unstructured{})}, row: p.direct, runs: true}
	for _, o := range p.topLevel() {
		command.Objects = append(command.Objects, object.New(o))
	}
	all := []*render.Node{command.Node}
	for n := range p.result.All() {
		p.addCRDs(n.Objects)
		all = append(all, n)
	}
	for _, n := range all {
		for _, o := range n.Objects {
			p.brought[p.place(o, n.DefaultNamespace())] = o
		}
	}
	p.addOwner(command)
	for _, root := range p.result.Roots {
		p.visit(root, nil, "")
	}
}

// visit is told why a node keeps the spec that it has, if it does.
func (p *planner) visit(n *render.Node, r *row, frozen string) {
	if n.ID.IsSource() || n.ID.Kind == object.FluxInstance || p.result.Find(n.ID) != n {
		return
	}
	o := &owner{Node: n, row: r, live: p.tree.Find(n.ID), stuck: frozen != ""}
	if step, ok := p.live.steps.Load(n); ok {
		o.helm = step.(*helmStep)
	}
	if n.ID.Kind == object.Kustomization {
		o.row = p.newRow(n.ID)
		o.row.New = o.live == nil
	}
	if frozen == "" {
		if frozen = frozenBy(o); frozen != "" && n.ID.Kind != object.Kustomization {
			o.row.notef("%s, so nothing in it changes", frozen)
		}
	}
	switch {
	case frozen != "" && n.ID.Kind == object.Kustomization:
		o.row.Suspended = true
		o.row.notef("%s, so nothing changes here", frozen)
	case frozen != "":
	case n.External:
		o.row.notef("%s builds from what the site serves itself, which is not compared", n.ID)
	case n.Object.Field("spec", "kubeConfig") != nil:
		o.row.notef("%s applies to another cluster, which is not compared", n.ID)
	default:
		o.runs = p.rendered(o)
	}
	p.addOwner(o)
	for _, child := range n.Children {
		p.visit(child, o.row, frozen)
	}
}

func (p *planner) newRow(id object.ID) *row {
	p.rows = append(p.rows, &row{KustomizationPlan: KustomizationPlan{Name: id.Name, Namespace: id.Namespace}})
	return p.rows[len(p.rows)-1]
}

func (p *planner) addOwner(o *owner) {
	p.owners = append(p.owners, o)
	for _, wanted := range o.Objects {
		ref := p.place(wanted, o.DefaultNamespace())
		o.refs = append(o.refs, ref)
		// Of two that apply one object, the one that has it now counts as its owner.
		if first := p.wantedBy[ref]; first == nil || first.ID.Kind == "" || o.live != nil && slices.Contains(kube.Inventory(o.live.Object), ref) && first.live == nil {
			p.wantedBy[ref] = o
		}
	}
}

// rendered reports the node's faults, and whether Flux could go on with it.
func (p *planner) rendered(o *owner) bool {
	o.blind = len(o.Lacks)+len(o.Encrypted) > 0 || o.helm != nil && object.IsCiphertext(o.Object.JSON())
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

// frozenBy says why Flux will not act on an owner's new spec, if it will not.
func frozenBy(o *owner) string {
	suspend := o.Object.Field("spec", "suspend")
	switch {
	case suspend == true, suspend == nil && o.live != nil && o.live.SuspendedByUser() && suspendedByHand(o):
		return o.ID.String() + " is suspended"
	case o.Parent != nil && o.Parent.ID.Kind == object.Kustomization && o.live != nil && skipped(o.Object, o.live.Object):
		return o.ID.String() + " is marked so that its parent does not update it"
	}
	return ""
}

// suspendedByHand tells a suspension that lasts from one that the next apply
// takes away: Flux's own, or kubectl's, whose fields Flux takes over.
func suspendedByHand(o *owner) bool {
	for _, entry := range o.live.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:suspend"`)) {
			return entry.Manager != kube.Owner.Field && (o.Parent == nil || !strings.HasPrefix(entry.Manager, "kubectl"))
		}
	}
	return true
}

// skipped reports whether a Kustomization leaves an object as it is, be it there or not.
func skipped(wanted, live *object.Object) bool {
	ignored := func(o *object.Object) bool {
		return kube.Marked(o, object.SSAKey, "Ignore") || kube.Marked(o, object.KustomizeGroup+"/reconcile", "disabled")
	}
	return ignored(wanted) || live != nil && (ignored(live) || kube.Marked(wanted, object.SSAKey, "IfNotPresent"))
}

// precedes reports whether one node has applied and pruned before another starts.
func (p *planner) precedes(first, then *render.Node, seen map[*render.Node]bool) bool {
	if then == nil || seen[then] {
		return false
	}
	seen[then] = true
	earlier := []*render.Node{then.Parent}
	for _, id := range then.DependsOn() {
		// With another source, the dependency's old Ready lets the dependent pass.
		if dependency := p.result.Find(id); dependency != nil && (dependency.Source == then.Source || p.tree.Find(id) == nil) {
			earlier = append(earlier, dependency)
		}
	}
	return slices.ContainsFunc(earlier, func(n *render.Node) bool { return n == first || p.precedes(first, n, seen) })
}
