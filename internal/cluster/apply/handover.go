package apply

import (
	"context"
	"maps"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/render"
)

// handover is what apply has decided about the objects that change hands or go.
type handover struct{ decisions *transition.Decisions }

// decide compares the release's render with the cluster. It writes nothing.
func (ro *rollout) decide(ctx context.Context, result *render.Result) (err error) {
	ro.decisions, err = transition.Decide(ctx, ro.Kube, ro.want, result, ro.Tree)
	return err
}

// checkClaims fails if the release has objects that apply may not take over.
func (ro *rollout) checkClaims() error {
	ro.Adopted = ro.decisions.Claims
	return ro.decisions.Refusal(ro.opts.Adopt)
}

// handOver suspends the nodes whose objects change hands, before the top-level
// Kustomizations get their new spec.
func (ro *rollout) handOver(ctx context.Context) error {
	holds := ro.decisions.Holds
	maps.DeleteFunc(holds, func(n *kube.Node, decision kube.Decision) bool { // an earlier run has got further with these
		return decision == kube.Resume && ro.Tree.Decision(n) == decision && !n.SuspendedOrHeld() && n.GetAnnotations()[emit.DigestAnnotation] == ro.Digest.String()
	})
	if err := ro.HoldAll(ctx, holds); err != nil || len(holds) == 0 {
		return err
	}
	// A former owner may have taken some objects back before it stopped.
	return ro.put(ctx, ro.base...)
}
