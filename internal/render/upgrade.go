package render

import (
	"context"
	"errors"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// A chart may make other objects in an upgrade than in an install. Mostly that is a Job,
// and [Node.OnUpgrade] is enough to find its image. But it may be a HelmRelease, or a
// ConfigMap that another HelmRelease takes its values from. Then the whole cluster is
// rendered again with its charts upgraded, which gives [Result.Upgraded].

// followUpgrades sets result.Upgraded where it is needed. It repeats that while an
// upgrade installs charts whose own upgrade changes what Flux builds.
func (r *Renderer) followUpgrades(ctx context.Context, result *Result) error {
	for count := 1; count <= MaxDepth; count++ {
		if !result.upgradeChangesTheTree() || len(result.Faults()) > 0 {
			break
		}
		upgraded, err := r.renderUntilSettled(ctx, result.in, result)
		if err != nil {
			return err
		}
		for n := range upgraded.All() {
			n.upgrades = count
		}
		result.Upgraded = upgraded
		result = upgraded
	}
	return nil
}

// Counterpart finds the node that stands where n does in another render of the same
// cluster: the one with n's ID, after as many upgrades. It returns nil if there is none.
func (r *Result) Counterpart(n *Node) *Node {
	for count := 0; count < n.upgrades && r.Upgraded != nil; count++ {
		r = r.Upgraded
	}
	return r.index[n.ID]
}

// upgradeChangesTheTree reports whether the upgrade of some chart adds or changes a Flux
// object, or an object that a node has read.
func (r *Result) upgradeChangesTheTree() bool {
	for n := range r.All() {
		for _, id := range n.changedByUpgrade {
			if becomesNode(id) || r.lookedUp[id.String()] {
				return true
			}
		}
	}
	return false
}

// definitionOf finds an object in this render or an earlier one. What a chart makes only
// in an install is often kept, so an upgraded cluster may still read it. r may be nil.
func (r *Result) definitionOf(id object.ID) definition {
	for ; r != nil; r = r.beforeUpgrade {
		if found, ok := r.state.objects[id]; ok {
			return found
		}
	}
	return definition{}
}

// renderUpgrade renders the upgrade of a chart whose install req describes. If the
// HelmRelease was there before this pass's upgrade, the result takes the install's place.
func (p *pass) renderUpgrade(ctx context.Context, n *Node, release *helmv2.HelmRelease, req helm.Request) error {
	installed, output, err := p.upgradeOutput(ctx, n.Chart, req)
	var objects []*object.Object
	if err == nil {
		objects, err = p.postRendered(output, release)
	}
	switch {
	case errors.Is(err, yamlfile.ErrLimit):
		return err
	case err != nil:
		// Many charts demand what only a real cluster has, so this can't be a fault.
		n.UpgradeErr = err
	case p.beforeUpgrade.definitionOf(n.ID).object != nil:
		n.Objects = objects
	default:
		n.OnUpgrade = objects
		n.changedByUpgrade = changedObjects(installed, output, n.DefaultNamespace())
	}
	return nil
}

// upgradeOutput renders a chart's install and then its upgrade, before post-renderers.
//
// In the upgrade, lookup finds what the install made, as it would in a cluster. Those
// objects have no status, so a chart that fails on them gets a lookup that finds nothing.
func (p *pass) upgradeOutput(ctx context.Context, chart *source.Chart, install helm.Request) (installed, upgraded []*object.Object, err error) {
	installed, err = p.chartOutput(ctx, chart, install)
	if err != nil {
		return nil, nil, err
	}
	upgrade := install
	upgrade.Upgrade = true
	upgrade.Revision = 2

	withLookup := upgrade
	withLookup.Installed = installed
	withLookup.Variant = "after an install"
	upgraded, err = p.chartOutput(ctx, chart, withLookup)
	if err != nil && !errors.Is(err, yamlfile.ErrLimit) {
		upgraded, err = p.chartOutput(ctx, chart, upgrade)
	}
	return installed, upgraded, err
}

// changedObjects lists the objects in after that before lacks or has with other content.
// It looks only at the kinds that a render reads.
func changedObjects(before, after []*object.Object, namespace string) []object.ID {
	known := map[object.ID]*object.Object{}
	for _, o := range slices.Backward(before) {
		if id, ok := o.ID(namespace); ok {
			known[id] = o
		}
	}
	var changed []object.ID
	for _, o := range after {
		id, ok := o.ID(namespace)
		if ok && id.Kind != object.CRD && !o.Equal(known[id]) {
			changed = append(changed, id)
		}
	}
	return changed
}
