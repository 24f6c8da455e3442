package apply

import (
	"context"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// decideAgain replaces the forecast with one of the cluster as it is now.
func (ro *rollout) decideAgain(ctx context.Context, rolledOut bool) error {
	forecast, err := ro.Reforecast(ctx, ro.forecast, rolledOut)
	if err == nil {
		ro.forecast = forecast
	}
	return err
}

// handOver makes it safe to give the top-level Kustomizations their new spec, upon which
// Flux starts to prune. It holds the nodes whose objects change hands, and protects the
// objects that Flux must not delete.
func (ro *rollout) handOver(ctx context.Context) error {
	held := map[object.ID]kube.Decision{}
	needsHold := func(n *kube.Node, decision kube.Decision) bool {
		isNew := held[n.ID] != decision && !ro.isResumedAlready(n, decision)
		held[n.ID] = decision
		return isNew
	}
	// Flux has kept running since the last forecast, and does so until the holds take effect.
	for round := 0; ; round++ {
		heldAny, err := ro.Hold(ctx, ro.forecast, needsHold)
		if err != nil {
			return err
		}
		if !heldAny && round > 0 {
			break
		}
		if heldAny { // a former owner may have taken some of these back before it stopped
			if err := ro.put(ctx, ro.change.setupAndSources...); err != nil {
				return err
			}
		}
		if err := ro.decideAgain(ctx, false); err != nil {
			return err
		}
	}
	return ro.Protect(ctx, ro.forecast)
}

// isResumedAlready reports whether an earlier run has held a top-level Kustomization,
// given it this release, and resumed it.
func (ro *rollout) isResumedAlready(n *kube.Node, decision kube.Decision) bool {
	isResumed := decision == kube.Resume && ro.Tree.Decision(n) == kube.Resume && !n.SuspendedOrHeld()
	return isResumed && n.GetAnnotations()[emit.DigestAnnotation] == ro.result.Digest.String()
}
