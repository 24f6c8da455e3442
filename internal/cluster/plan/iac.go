package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

// ErrNeedsApply says that an upgrade is safe only with the marks and holds that apply sets.
var ErrNeedsApply = errors.New("if Pulumi or Terraform made this upgrade, objects would be lost, or would keep fields that the release drops")

// IaCUpgrade is what becomes of a cluster's objects if a tool owns the list of [emit.ForIaC].
type IaCUpgrade struct {
	// LeftBehind has the objects that the release drops with a top-level Kustomization. They go on running.
	LeftBehind []string
	// Unchecked has the Namespaces and CRDs whose owners may prune them, for all that can be told.
	Unchecked []string
	lost      []string
}

// CheckIaC fails with [ErrNeedsApply] where apply would have to overrule Flux.
func CheckIaC(ctx context.Context, c *cluster.Cluster, r *release.Release, site emit.Site) (IaCUpgrade, error) {
	tree, err := c.Kube.ReadTree(ctx, r.Record().Name)
	isUpgrade := err == nil && len(tree.Roots) > 0 && tree.Follower == nil
	if !isUpgrade {
		return IaCUpgrade{}, err
	}
	p := newPlanner(r, Options{})
	if err := p.readAndRender(ctx, c, site); err != nil {
		return IaCUpgrade{}, err
	}
	if err := p.decide(ctx, c); err != nil {
		return IaCUpgrade{}, err
	}
	if err := p.learnSecrets(ctx, nil); err != nil {
		return IaCUpgrade{}, err
	}
	upgrade := p.withoutApply()
	if unsafe := slices.Concat(upgrade.lost, p.leftoverFields()); len(unsafe) > 0 {
		return upgrade, fmt.Errorf("%w:\n  %s\nMake this upgrade with `bundle apply`. Then run emit again, and give the tool its list",
			ErrNeedsApply, strings.Join(unsafe, "\n  "))
	}
	return upgrade, nil
}

// withoutApply sorts apply's deletions by what would happen in its absence.
func (p *planner) withoutApply() (upgrade IaCUpgrade) {
	// The tool deletes a top-level Kustomization alone, so nothing below it is deleted or upgraded.
	orphaned := map[object.ID]bool{}
	for _, d := range p.deletions {
		address := maskAddress(d.ID, p.live.secrets)
		isRoot := slices.ContainsFunc(p.tree.Roots, func(root *kube.Node) bool { return root.ID == d.ID })
		switch {
		case isRoot:
			orphaned[d.ID] = d.Object.Text("spec", "deletionPolicy") == kustomizev1.DeletionPolicyOrphan
		case orphaned[d.Owner] && d.Heir == nil:
			orphaned[d.ID] = true
			upgrade.LeftBehind = append(upgrade.LeftBehind, address)
		case orphaned[d.Owner]:
		case d.Precaution:
			upgrade.Unchecked = append(upgrade.Unchecked, address+": "+p.live.secrets.Message(d.Stays))
		default:
			if why := p.whyApplyKeeps(d); why != "" {
				upgrade.lost = append(upgrade.lost, address+" would be deleted, though "+p.live.secrets.Message(why))
			}
		}
	}
	return upgrade
}

// whyApplyKeeps is empty for an object that is deleted anyway, or that Flux leaves by itself.
func (p *planner) whyApplyKeeps(d transition.Deletion) string {
	switch {
	case d.ID.Kind == object.HelmRelease && p.decisions.Holds[d.ID] == kube.Retire:
		return "another HelmRelease takes over its Helm release"
	case d.Protect:
		return d.Stays
	}
	return ""
}

// leftoverFields names the fields that an earlier apply wrote to the top-level objects, and that
// the release lacks. The API server removes a field only for the field manager that wrote it.
func (p *planner) leftoverFields() (found []string) {
	for _, wanted := range p.want.Objects() {
		live := p.tree.Find(object.IDOf(wanted))
		if live == nil {
			continue
		}
		for _, entry := range live.GetManagedFields() {
			var written struct {
				Spec map[string]any `json:"f:spec"`
			}
			if entry.Manager != kube.Owner.Field || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &written) != nil {
				continue
			}
			for _, field := range lackedBy(wanted.Object["spec"], written.Spec, "spec") {
				found = append(found, fmt.Sprintf("%s would keep %s, which apply wrote", live.ID, field))
			}
		}
	}
	return found
}

// lackedBy lists the paths of a managedFields set that a value lacks. Flux's lists are replaced whole.
func lackedBy(value any, set map[string]any, path string) (paths []string) {
	fields, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		name, isField := strings.CutPrefix(key, "f:")
		below, _ := set[key].(map[string]any)
		switch {
		case !isField:
		case fields[name] == nil:
			paths = append(paths, path+"."+name)
		default:
			paths = append(paths, lackedBy(fields[name], below, path+"."+name)...)
		}
	}
	return paths
}
