package destroy

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// findFollower decides about a channel's follower, which would bring back the top-level
// Kustomizations that destroy deletes. It is deleted with the blueprint, and only
// suspended if named Kustomizations go and others stay.
func (d *destroyer) findFollower(ctx context.Context, names []string, picked []*kube.Node) error {
	follower := d.Tree.Follower
	if len(names) > 0 && !d.whole {
		picksTopLevel := slices.ContainsFunc(picked, func(n *kube.Node) bool { return n.Parent == nil })
		d.suspendFollower = follower != nil && (picksTopLevel || len(d.steps) > 0)
		if d.suspendFollower {
			d.Warnings = append(d.Warnings, fmt.Sprintf("the cluster takes no promotion until `flux resume kustomization -n %s %s`, which also brings back what is deleted now",
				follower.ID.Namespace, follower.ID.Name))
		}
		return nil
	}

	d.suspendFollower = follower != nil
	for _, kind := range []string{object.Kustomization, object.ResourceSet, object.OCIRepository, object.Secret, object.ConfigMap} {
		if kind == object.ResourceSet && !slices.ContainsFunc(d.Tree.Nodes, (*kube.Node).IsOperators) {
			continue
		}
		found, err := d.Kube.Find(ctx, object.NewID(kind, "", ""), client.MatchingLabels{emit.FollowsLabel: d.Blueprint})
		if err != nil {
			return err
		}
		d.following = append(d.following, found...)
	}
	for _, o := range d.following {
		d.Direct = append(d.Direct, plan.Change{Address: o.Address(), Action: plan.Delete})
		if n := d.Tree.Find(object.IDOf(o.Unstructured)); n != nil && n != follower {
			if err := d.leaveObjectsOf(ctx, n); err != nil {
				return err
			}
		}
	}
	return nil
}

// leaveObjectsOf lists what a node that a promotion holds still owns. It is
// deleted while it is suspended, so those objects stay.
func (d *destroyer) leaveObjectsOf(ctx context.Context, held *kube.Node) error {
	live, err := d.Kube.ReadAll(ctx, kube.Inventory(held.Object))
	for _, o := range live {
		if o != nil && kube.OwnerOf(o) == held.ID {
			d.Leave(object.IDOf(o.Unstructured), "a promotion dropped it while others took over the rest of "+held.ID.String())
		}
	}
	return err
}

// stopFollower suspends the follower and waits for a run that it has begun. Deleting a
// suspended follower deletes nothing else, whatever its deletionPolicy has become.
func (d *destroyer) stopFollower(ctx context.Context) error {
	if follower := d.Tree.Follower; d.suspendFollower {
		if err := d.Kube.Suspend(ctx, follower); err != nil {
			return err
		}
		d.Report(cluster.Held, follower.ID)
		if err := d.AwaitEach(ctx, []*kube.Node{follower}, "suspend", (*kube.Node).Stopped); err != nil {
			return err
		}
	}
	var kustomizations []*kube.Node
	for _, o := range d.following {
		if err := d.Remove(ctx, o, &d.Removal); err != nil {
			return err
		}
		if o.GetKind() == object.Kustomization {
			kustomizations = append(kustomizations, &kube.Node{Object: o, ID: object.IDOf(o.Unstructured)})
		}
	}
	return d.AwaitEach(ctx, kustomizations, "finish deleting", func(*kube.Node) bool { return false })
}
