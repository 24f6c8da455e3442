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

// surveyFollower stops the follower in a destroy, or it would make all anew. It
// goes with the blueprint, and is suspended if only a part does.
func (d *destroyer) surveyFollower(ctx context.Context, names []string) error {
	if len(names) > 0 && !d.whole {
		isRoot := func(n *kube.Node) bool { return n.Parent == nil }
		if follower := d.Tree.Follower; follower != nil && (len(d.steps) > 0 || slices.ContainsFunc(d.doomed, isRoot)) {
			d.pauseFollower = true
			d.Warnings = append(d.Warnings, fmt.Sprintf("the cluster takes no promotion until `flux resume kustomization -n %s %s`, which also brings back what is deleted now",
				follower.ID.Namespace, follower.ID.Name))
		}
		return nil
	}
	d.pauseFollower = d.Tree.Follower != nil
	for _, kind := range []string{object.Kustomization, object.OCIRepository, object.Secret, object.ConfigMap} {
		found, err := d.Kube.Find(ctx, object.NewID(kind, "", ""), client.MatchingLabels{emit.FollowsLabel: d.Blueprint})
		if err != nil {
			return err
		}
		for _, o := range found {
			d.unfollow, d.Direct = append(d.unfollow, o), append(d.Direct, plan.Change{Address: o.Address(), Action: plan.Delete})
			if held := d.Tree.Find(object.IDOf(o.Unstructured)); held != nil && held != d.Tree.Follower && kind == object.Kustomization {
				contents, err := d.Kube.Contents(ctx, held)
				if err != nil {
					return err
				}
				for _, content := range contents {
					d.Leave(object.IDOf(content.Unstructured), "a promotion dropped it while others took over the rest of "+held.ID.String())
				}
			}
		}
	}
	return nil
}

// stopFollower waits for a run that has begun. Once it is suspended, deleting the
// follower deletes nothing else, whatever its deletionPolicy has become.
func (d *destroyer) stopFollower(ctx context.Context) error {
	if d.pauseFollower {
		follower := d.Tree.Follower
		if err := d.Kube.Suspend(ctx, follower); err != nil {
			return err
		}
		d.Report(cluster.Held, follower.ID)
		if err := d.AwaitEach(ctx, []*kube.Node{follower}, "suspend", (*kube.Node).Stopped); err != nil {
			return err
		}
	}
	var going []*kube.Node
	for _, o := range d.unfollow {
		if err := d.Remove(ctx, o, &d.Removal); err != nil {
			return err
		}
		if o.GetKind() == object.Kustomization {
			going = append(going, &kube.Node{Object: o, ID: object.IDOf(o.Unstructured)})
		}
	}
	return d.AwaitEach(ctx, going, "finish deleting", func(*kube.Node) bool { return false })
}
