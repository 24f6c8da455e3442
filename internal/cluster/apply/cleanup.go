package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// cleanUp runs once the release is Ready. It ends the holds, and deletes what the previous
// version left. It goes by the holds in the cluster, which an earlier run may have made.
func (ro *rollout) cleanUp(ctx context.Context) error {
	if err := ro.updateForecast(ctx); err != nil {
		return err
	}
	if err := ro.endHolds(ctx); err != nil {
		return err
	}
	if err := ro.AwaitEarlierDeletion(ctx, ro.forecast, &ro.result.Removal); err != nil {
		return err
	}
	if ro.removesNodes() {
		if err := ro.removeNodes(ctx); err != nil {
			return err
		}
		if err := ro.updateForecast(ctx); err != nil {
			return err
		}
	}
	if err := ro.RemoveUnused(ctx, ro.forecast, &ro.result.Removal); err != nil {
		return err
	}
	return ro.result.CheckNoneUnexpected()
}

// endHolds ends the holds of the nodes that are now a part of the release.
func (ro *rollout) endHolds(ctx context.Context) error {
	var waiting []string
	for _, n := range ro.Tree.Nodes {
		if !ro.Tree.IsHeld(n) || ro.forecast.Decisions.Removes(n.ID) {
			continue
		}
		if !ro.isTopLevel(n.Root().ID) {
			waiting = append(waiting, n.ID.String())
		} else if err := ro.Kube.EndHold(ctx, n); err != nil {
			return err
		}
	}
	if len(waiting) > 0 {
		ro.result.Warnings = append(ro.result.Warnings, fmt.Sprintf(
			"%d held objects stay suspended, as their new parent has not applied them yet; apply again once it has:\n  %s", len(waiting), strings.Join(waiting, "\n  ")))
	}
	return nil
}

func (ro *rollout) isTopLevel(id object.ID) bool { return ro.forecast.Decisions.Wanted.IsTopLevel(id) }

func (ro *rollout) removesNodes() bool {
	for id := range ro.forecast.Decisions.Holds {
		if ro.forecast.Decisions.Removes(id) {
			return true
		}
	}
	return false
}

// removeNodes deletes the retired nodes without their objects, and the dropped ones with theirs.
func (ro *rollout) removeNodes(ctx context.Context) error {
	// Someone may have resumed a node since it was held.
	running := slices.DeleteFunc(ro.forecast.NodesToHold(), func(n *kube.Node) bool {
		return n.SuspendedOrHeld() || !ro.forecast.Decisions.Removes(n.ID)
	})
	if err := ro.Hold(ctx, ro.forecast, running); err != nil {
		return err
	}
	for _, n := range ro.forecast.Snapshot.Tree.Nodes {
		if ro.forecast.Decisions.Holds[n.ID] == kube.Retire {
			if err := ro.retire(ctx, n); err != nil {
				return err
			}
		}
	}
	return ro.TearDown(ctx, ro.forecast, &ro.result.Removal)
}

// retire deletes a former owner while it is suspended, so that Flux deletes nothing with it.
// Its unread sources go first, since only its inventory would lead a later run to them.
func (ro *rollout) retire(ctx context.Context, n *kube.Node) error {
	for _, d := range ro.forecast.Deletions {
		if d.Owner != n.ID || ro.forecast.Decisions.Removes(d.ID) {
			continue
		}
		ro.result.LeaveIfOrphaned(d)
		if d.IsDeleted() {
			if err := ro.Remove(ctx, d.Object, &ro.result.Removal); err != nil {
				return err
			}
		}
	}
	if err := ro.Remove(ctx, n.Object, &ro.result.Removal); err != nil {
		return err
	}
	return ro.AwaitGone(ctx, n)
}
