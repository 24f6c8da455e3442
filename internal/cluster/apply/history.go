package apply

import (
	"context"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/object"
)

// recordAttempt adds this run to the history, as unfinished. It stays so if the run is killed.
func (ro *rollout) recordAttempt(ctx context.Context) error {
	state, err := ro.ReadState(ctx, ro.Blueprint)
	if err != nil {
		return err
	}
	attempt := cluster.Attempt{
		Time: time.Now().UTC().Truncate(time.Second), User: ro.Kube.User(ctx),
		Version: ro.result.Version, Digest: ro.result.Digest, Patches: ro.result.Patches,
		Outcome: cluster.OutcomeUnfinished, Prefix: ro.change.target.Prefix, Rollback: ro.change.isRollback,
	}
	for _, key := range ro.change.target.Release.Signers(ctx) {
		attempt.Keys = append(attempt.Keys, key.Fingerprint())
	}
	if len(state.History) > 0 {
		// Roots that the last run left half switched stay so until this run has switched them.
		attempt.Pending = state.History[len(state.History)-1].Pending
	}
	state.History = append(state.History, attempt)
	if err := ro.WriteState(ctx, state); err != nil {
		return err
	}
	ro.state = state
	return nil
}

// attempt is this run's entry in the history.
func (ro *rollout) attempt() *cluster.Attempt { return &ro.state.History[len(ro.state.History)-1] }

// pendingSwitch tells status which roots the rollout is about to create or change.
func (ro *rollout) pendingSwitch() *cluster.PendingSwitch {
	pending := &cluster.PendingSwitch{Version: ro.result.Version, To: ro.result.Digest, From: ro.change.previous.Digest}
	for _, root := range ro.change.roots {
		pending.Roots = append(pending.Roots, object.IDOf(root).String())
	}
	return pending
}

// recordSwitched notes that all roots have their new spec. From then on, Flux's own
// conditions tell status how the release stands.
func (ro *rollout) recordSwitched(ctx context.Context) error {
	ro.attempt().Pending = nil
	return ro.WriteState(ctx, ro.state)
}

// recordOutcome completes this run's entry in the history, if it has one and was not interrupted.
func (ro *rollout) recordOutcome(ctx context.Context, failure error) error {
	if ro.state == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	ro.attempt().Outcome = cluster.OutcomeReady
	if failure != nil {
		ro.attempt().Outcome = cluster.OutcomeFailed
	}
	return ro.WriteState(ctx, ro.state)
}
