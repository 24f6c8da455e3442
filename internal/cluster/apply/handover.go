package apply

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// handOver makes it safe to give the top-level Kustomizations their new spec, upon which
// Flux starts to prune. It holds the nodes whose objects change hands, and protects the
// objects that Flux must not delete.
func (ro *rollout) handOver(ctx context.Context) error {
	held := map[object.ID]kube.Decision{}
	nodes := ro.stillToHold(held)
	// Flux goes on applying until a hold takes effect. So look at the cluster again after
	// each round of holds, until that shows nothing more to hold.
	for {
		if err := ro.holdAndReapply(ctx, nodes); err != nil {
			return err
		}
		for _, n := range nodes {
			held[n.ID] = ro.forecast.Decisions.Holds[n.ID]
		}
		if err := ro.updateForecast(ctx); err != nil {
			return err
		}
		nodes = ro.stillToHold(held)
		if len(nodes) == 0 {
			return ro.Protect(ctx, ro.forecast)
		}
	}
}

// endSyncs takes the roots that handOver has held out of the Flux Operator's hands.
func (ro *rollout) endSyncs(ctx context.Context) error {
	for _, sync := range ro.forecast.Snapshot.Syncs {
		if err := ro.EndSync(ctx, sync); err != nil {
			return err
		}
	}
	return nil
}

// takeOverCharts lets Flux replace the spec.chart of the HelmReleases that were made by hand.
func (ro *rollout) takeOverCharts(ctx context.Context) error {
	for _, n := range chartsToTakeOver(ro.Tree, ro.change.rendered) {
		if err := ro.Kube.TakeOverChart(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func chartsToTakeOver(tree *kube.Tree, rendered *render.Result) []*kube.Node {
	return slices.DeleteFunc(slices.Clone(tree.Nodes), func(live *kube.Node) bool {
		wanted := rendered.Find(live.ID)
		isFromKustomization := wanted != nil && wanted.Parent != nil && wanted.Parent.ID.Kind == object.Kustomization
		return !isFromKustomization || !kube.NeedsChartTakenOver(live.Object, wanted.Object)
	})
}

// stillToHold lists the nodes that the forecast holds, less those that this run has held to the same end.
func (ro *rollout) stillToHold(held map[object.ID]kube.Decision) []*kube.Node {
	return slices.DeleteFunc(ro.forecast.NodesToHold(), func(n *kube.Node) bool {
		decision := ro.forecast.Decisions.Holds[n.ID]
		return held[n.ID] == decision || ro.isResumedAlready(n, decision)
	})
}

// holdAndReapply holds some nodes, and then applies the sources and their Secrets again,
// since a former owner may have taken some of those back before it stopped.
func (ro *rollout) holdAndReapply(ctx context.Context, nodes []*kube.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	if err := ro.Hold(ctx, ro.forecast, nodes); err != nil {
		return err
	}
	return ro.putSources(ctx)
}

// isResumedAlready reports whether an earlier run has held a top-level Kustomization,
// given it this release, and resumed it.
func (ro *rollout) isResumedAlready(n *kube.Node, decision kube.Decision) bool {
	isResumed := decision == kube.Resume && ro.Tree.Decision(n) == kube.Resume && !n.SuspendedOrHeld()
	return isResumed && n.GetAnnotations()[emit.DigestAnnotation] == ro.result.Digest.String()
}
