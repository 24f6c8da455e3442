package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// owner is what applies objects: a Kustomization, HelmRelease, ResourceSet or FluxInstance
// of the release. The owner with an empty node stands for the apply command itself.
type owner struct {
	*render.Node
	// row is that of the nearest Kustomization.
	row *row
	// live is nil for an owner that the cluster lacks.
	live *kube.Node
	// ids has the ID in the cluster of each of the node's Objects.
	ids []object.ID
	// runs is false if Flux will not apply the owner's objects, or if they are not known.
	runs bool
	// helm is set for a HelmRelease whose chart could be loaded.
	helm *helmAction
}

func (o *owner) isCommand() bool { return o.ID == object.ID{} }

// findOwners fills p.owners and p.rows from the render.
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

// visit adds a node and all below it. A node that is no Kustomization goes on its parent's row.
func (p *planner) visit(n *render.Node, parentRow *row) {
	isRepeat := p.result.Find(n.ID) != n // as where a root applies itself
	if isRepeat || n.ID.IsSource() {
		return
	}
	o := &owner{Node: n, row: parentRow, live: p.tree.Find(n.ID), helm: p.live.helmActionOf(n)}
	if n.ID.Kind == object.Kustomization {
		o.row = p.newRow(n.ID)
		o.row.New = o.live == nil
	}
	switch frozen := p.decisions.Frozen[n.ID]; {
	case frozen != "" && n.ID.Kind == object.Kustomization:
		o.row.Suspended = true
		o.row.notef("%s, so nothing changes here", frozen)
	case frozen != "":
		if p.decisions.Frozen[n.Parent.ID] == "" {
			o.row.notef("%s, so nothing in it changes", frozen)
		}
	case n.External:
		o.row.notef("%s builds from a source that the site serves itself, so its objects are not compared", n.ID)
	case n.Object.Field("spec", "kubeConfig") != nil:
		o.row.notef("%s applies to another cluster, so its objects are not compared", n.ID)
	case o.helm != nil && o.helm.hasGivenUp && o.Err == nil:
		o.row.failf("%s has failed, and Flux does not try the same chart and values again: mend the cause, and run `flux reconcile helmrelease %s -n %s --reset`",
			n.ID, n.ID.Name, n.ID.Namespace)
	default:
		o.runs = p.checkRender(o)
	}
	p.addOwner(o)
	for _, child := range n.Children {
		p.visit(child, o.row)
	}
}

func (p *planner) addOwner(o *owner) {
	p.owners = append(p.owners, o)
	for _, wanted := range o.Objects {
		id := p.place(wanted.Unstructured, o.DefaultNamespace())
		o.ids = append(o.ids, id)
		// Where two owners apply one object, the plan shows it under the one that has it now.
		first := p.wantedBy[id]
		isFirstOwner := first == nil || first.isCommand()
		if isFirstOwner || first.live == nil && o.hasNow(id) {
			p.wantedBy[id] = o
		}
	}
}

func (o *owner) hasNow(id object.ID) bool {
	return o.live != nil && slices.Contains(kube.Inventory(o.live.Object), id)
}

// checkRender puts an owner's faults on its row, and reports whether its objects can be compared.
func (p *planner) checkRender(o *owner) bool {
	for _, id := range o.Encrypted {
		o.row.notef("%s was rendered without %s, which only the cluster can decrypt", o.ID, id)
	}
	for _, id := range slices.Compact(o.Lacks) {
		if p.hasFlux && !p.mayMake(id) {
			o.row.failf("%s", lackFault(o.ID, id))
			return false
		}
		o.row.notef("%s was rendered without %s, which must exist before it can run", o.ID, id)
	}
	isIncomplete := lacksValues(o.Node)
	isChartUpgrade := o.helm != nil && o.helm.isUpgrade()
	if isIncomplete && isChartUpgrade { // any value may decide which objects a chart has
		o.row.opaque = append(o.row.opaque, o.ID)
		return false
	}
	for _, fault := range p.result.FaultsOf(o.Node) {
		if isIncomplete {
			o.row.warnf("%s can't be planned without those values: %s", o.ID, fault)
		} else {
			o.row.failf("%s", fault)
		}
	}
	return o.Err == nil
}

func lackFault(reader, lacked object.ID) string {
	return reader.String() + " needs " + lacked.String() + ", which neither the cluster nor the release has: create it first"
}
