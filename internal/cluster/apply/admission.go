package apply

import (
	"context"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/object"
)

// despiteOwnPolicies runs a step that writes to the release's sources. If an admission
// policy of the repository refuses one, the policy gets the match condition that the
// release gives it too, and the step is run again.
func (ro *rollout) despiteOwnPolicies(ctx context.Context, step func() error) error {
	changed := map[object.ID]bool{}
	return ro.Poll(ctx, func() (bool, error) {
		refusal := step()
		if refusal == nil {
			return true, nil
		}
		policy, isOwn := cluster.OwnPolicyBehind(refusal, ro.Tree, ro.change.rendered)
		if !isOwn {
			return true, refusal
		}
		if changed[policy] {
			return false, refusal // the API server takes up a change a moment after storing it
		}
		if err := ro.Kube.AddMatchCondition(ctx, policy.Name, ro.change.desired.Exemption()); err != nil {
			return true, err
		}
		changed[policy] = true
		ro.Report(cluster.Applied, policy)
		return false, nil
	})
}
