package plan

import (
	"context"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// Wanted describes a release as [Make] sees it, so that apply decides from the same input.
// It is given the release's ordinary render. If a chart is installed already, it renders
// again against the cluster, since an upgrade may make other objects than an install.
func Wanted(ctx context.Context, c *cluster.Cluster, flux cluster.Flux, tree *kube.Tree, want *emit.Desired, result *render.Result) (*transition.Wanted, error) {
	v := &view{kube: c.Kube, flux: flux, tree: tree}
	if err := v.discover(); err != nil {
		return nil, err
	}
	live := newLiveRender(v)
	live.objectsOnly = true
	upgradesChart, err := v.hasAnyChartOf(ctx, result)
	if err == nil && upgradesChart {
		result, err = live.render(ctx, want)
	}
	if err != nil {
		return nil, err
	}
	return live.wanted(want.Objects(), result, newProvided(live, want.Objects(), result)), nil
}

// hasAnyChartOf reports whether the cluster has one of a render's HelmReleases, or a Helm release that one would take over.
func (v *view) hasAnyChartOf(ctx context.Context, result *render.Result) (bool, error) {
	releases := slices.DeleteFunc(slices.Collect(result.All()), func(n *render.Node) bool { return n.ID.Kind != object.HelmRelease })
	if slices.ContainsFunc(releases, func(n *render.Node) bool { return v.tree.Find(n.ID) != nil }) {
		return true, nil
	}
	isStored := make([]bool, len(releases))
	err := kube.Each(releases, func(i int, n *render.Node) error {
		record, err := v.helmRecord(ctx, kube.HelmNameOf(n.ID, n.Object))
		isStored[i] = record != nil
		return err
	})
	return slices.Contains(isStored, true), err
}

// wanted adds to a render what was learnt about its HelmReleases on the way.
func (l *liveRender) wanted(topLevel []*unstructured.Unstructured, result *render.Result, provided *providedByRelease) *transition.Wanted {
	wanted := transition.NewWanted(topLevel, result, provided.place)
	for _, owner := range wanted.Owners {
		if action := l.helmActionOf(owner.Node); action != nil {
			owner.Unchanged = action.unchanged
			owner.Reinstall = !action.isUpgrade()
			owner.TakesOver = action.takesOver
			owner.Incomplete = lacksValues(owner.Node)
		}
	}
	return wanted
}

// helmActionOf returns nil for a node that is no HelmRelease, or whose chart was not rendered.
func (l *liveRender) helmActionOf(n *render.Node) *helmAction {
	stored, _ := l.helmActions.Load(n)
	action, _ := stored.(*helmAction)
	return action
}

// lacksValues reports whether a node was rendered without some of the values that Flux will have.
func lacksValues(n *render.Node) bool {
	hasEncryptedSpec := n.ID.Kind == object.HelmRelease && object.IsCiphertext(n.Object.JSON())
	return len(n.Lacks) > 0 || len(n.Encrypted) > 0 || hasEncryptedSpec
}

// topLevel is what emit prints, as the follower would apply it if the cluster has one.
func (p *planner) topLevel() []*unstructured.Unstructured {
	objects := p.want.Objects()
	if follower := p.tree.Follower; follower != nil {
		for i, o := range channel.AsPromoted(objects) {
			objects[i] = o.DeepCopy()
		}
		ssa.NewResourceManager(nil, nil, kube.Owner).SetOwnerLabels(objects, follower.ID.Name, follower.ID.Namespace)
	}
	return objects
}

// decide takes the forecast that apply would act on, or promote if the cluster follows a channel.
func (p *planner) decide(ctx context.Context, c *cluster.Cluster) error {
	wanted := p.live.wanted(p.topLevel(), p.result, p.providedByRelease)
	if !p.hasFlux {
		if c == nil {
			p.notef("no kubeconfig names a cluster, so everything is new, and the site's ConfigMaps and Secrets were not read")
		} else {
			p.notef("the cluster at %s does not serve Flux's CRDs, so everything is new", c.Server())
		}
		p.decisions = transition.Decide(transition.NewSnapshot(p.tree), wanted)
		return nil
	}

	if p.tree.Follower != nil {
		p.notef("the cluster follows the channel %s, so this is what `bundle promote` would change", cluster.ChannelOf(p.tree))
		wanted.Command = transition.Promote
		wanted.KeepSources = cluster.InstalledIn(p.tree).Digest == p.release.Digest()
	}
	forecast, err := c.Forecast(ctx, p.tree, wanted)
	if err != nil {
		return err
	}
	p.decisions = forecast.Decisions
	p.deletions = forecast.Deletions
	p.plan.Adopted = p.decisions.Claims
	for _, sync := range forecast.Snapshot.Syncs {
		p.notef("apply removes the sync of %s, and keeps the Flux Operator from deleting what it synced", sync.InstanceID())
	}
	p.plan.Warnings = append(p.plan.Warnings, forecast.Snapshot.SyncWarnings(p.decisions)...)
	if len(p.tree.Roots) == 0 && len(p.decisions.Claims) == 0 {
		p.notef("%s is not installed in the cluster at %s, so its Kustomizations are new", p.plan.Name, c.Server())
	}
	return nil
}
