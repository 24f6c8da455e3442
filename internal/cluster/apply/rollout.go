package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// rollout makes a change. Its phases are the methods that [Run] lists.
type rollout struct {
	// Session has the connection, and in Tree the latest reading of the cluster.
	*cluster.Session
	change *change
	// forecast starts as the change's. Objects move while a rollout waits, so it is
	// made anew before each phase that lets anything be deleted.
	forecast *cluster.Forecast
	// state is the ConfigMap with the site's settings and the history. It is nil
	// until recordAttempt has succeeded.
	state *cluster.SiteState
	// hasMovedTags is set by moveTags, which installFlux may call ahead of its turn.
	hasMovedTags bool
	// rolledOut says that the roots are Ready at the new release.
	rolledOut bool
	result    *Result
}

func newRollout(s *cluster.Session, c *change) *rollout {
	return &rollout{Session: s, change: c, forecast: c.forecast, result: &Result{
		Installed: cluster.InstalledAs(c.target.Release, c.desired.Site),
		Previous:  c.previous.Version,
		Adopted:   c.forecast.Decisions.Claims,
		Warnings:  c.warnings,

		PinnedImages: c.pins.Images,
	}}
}

// updateForecast replaces the forecast with one of the cluster as it is now.
func (ro *rollout) updateForecast(ctx context.Context) error {
	forecast, err := ro.Reforecast(ctx, ro.forecast, cluster.ReforecastOptions{RolledOut: ro.rolledOut})
	if err == nil {
		ro.forecast = forecast
	}
	return err
}

// applySources changes nothing that runs. Sources are named after their content, so
// the new ones stand beside the old, and no Kustomization reads them yet.
func (ro *rollout) applySources(ctx context.Context) error {
	err := ro.despiteOwnPolicies(ctx, func() error {
		if err := ro.putSources(ctx); err != nil {
			return err
		}
		return ro.awaitSources(ctx)
	})
	if err != nil {
		return fmt.Errorf("%w\nNo Kustomization was changed", err)
	}
	return nil
}

func (ro *rollout) moveTags(ctx context.Context) error {
	if ro.hasMovedTags {
		return nil
	}
	if err := ro.change.images.MoveTags(ctx, ro.change.pins); err != nil {
		return err
	}
	ro.hasMovedTags = true
	ro.result.MovedTags = ro.change.pins.TagsToMove
	return nil
}

// switchRoots gives the roots their new spec, and so starts Flux on the new release.
//
// A root that handOver has suspended still shows its old Ready condition, which would
// let its dependents start too early. So all held roots get their spec first, while
// they are suspended. Then each root is started, dependencies first: a held one by
// resuming it, and any other by applying it.
func (ro *rollout) switchRoots(ctx context.Context) error {
	held := map[object.ID]*kube.Node{}
	for _, root := range ro.change.roots {
		live := ro.Tree.Find(object.IDOf(root))
		if !ro.awaitsResume(live) {
			continue
		}
		if err := ro.put(ctx, root); err != nil {
			return err
		}
		held[live.ID] = live
	}
	for _, root := range ro.change.roots {
		var err error
		if live := held[object.IDOf(root)]; live != nil {
			err = ro.Kube.ResumeHeld(ctx, live, ro.Blueprint)
		} else {
			err = ro.put(ctx, root)
		}
		if err != nil {
			return err
		}
	}
	return ro.recordSwitched(ctx)
}

// awaitsResume reports whether a node, which may be nil, is suspended under a hold and can be resumed.
func (ro *rollout) awaitsResume(live *kube.Node) bool {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return false
	}
	return live.SuspendedOrHeld() && ro.Tree.IsHeld(live)
}

// putSources applies the setup in its order, which has Namespaces first, and then all sources at once.
func (ro *rollout) putSources(ctx context.Context) error {
	for _, o := range ro.change.setup {
		if err := ro.put(ctx, o); err != nil {
			return err
		}
	}
	return ro.put(ctx, ro.change.sources...)
}

// put applies objects server-side, side by side.
func (ro *rollout) put(ctx context.Context, objects ...*unstructured.Unstructured) error {
	for _, o := range objects {
		live := ro.Tree.Find(object.IDOf(o))
		// Applying an object that is being deleted would not bring it back.
		if live != nil && live.GetDeletionTimestamp() != nil {
			if err := ro.AwaitGone(ctx, live); err != nil {
				return err
			}
		}
	}
	changed := make([]bool, len(objects))
	err := kube.Each(objects, func(i int, o *unstructured.Unstructured) (err error) {
		changed[i], err = ro.Kube.Put(ctx, o, ro.needsAdoption(ro.Tree.Find(object.IDOf(o))))
		return err
	})
	for i, o := range objects {
		if changed[i] {
			ro.Report(cluster.Applied, object.IDOf(o))
		}
	}
	return err
}

// needsAdoption reports whether a node, which may be nil, is not the blueprint's yet.
func (ro *rollout) needsAdoption(live *kube.Node) bool {
	if live == nil {
		return false
	}
	return live.GetLabels()[emit.BlueprintLabel] != ro.Blueprint && !ro.Tree.Has(live)
}
