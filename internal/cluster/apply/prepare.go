package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// ErrNoFlux says that the cluster lacks Flux, or has one that is too old.
var ErrNoFlux = errors.New("the cluster does not serve Flux's APIs")

// prepare makes every check that needs no write.
func (ro *rollout) prepare(ctx context.Context) error {
	record := ro.release.Record()
	ro.Installed, ro.Previous = cluster.InstalledAs(ro.release, ro.site), cluster.InstalledIn(ro.Tree).Version
	if err := cmp.Or(ro.refuseFollowing(), cluster.CheckDowngrade(ro.Installed, ro.Previous, ro.opts.AllowDowngrade)); err != nil {
		return err
	}
	target, err := emit.ClusterOf(record, ro.site.Cluster)
	if err != nil {
		return err
	}
	ro.site.Cluster = target.Name
	if ro.login, err = ro.pullLogin(ctx); err != nil {
		return err
	}
	if ro.want, err = emit.Desire(ctx, ro.release, ro.site, ro.SiteValues()); err != nil {
		return err
	}
	ro.Installed = cluster.InstalledAs(ro.release, ro.want.Site) // it now knows which patches have secret values
	ro.arrange()
	if err := ro.checkOwners(ctx); err != nil {
		return err
	}
	if ro.opts.Client != nil {
		ro.MovedTags, err = cluster.TagsToMove(ctx, ro.release, ro.opts.Client, ro.opts.Prefix, ro.opts.MoveTags)
	}
	return err
}

func (ro *rollout) serves(kind, version string) error {
	served, err := ro.Kube.Serves(kind, version)
	if err == nil && !served {
		err = fmt.Errorf("%w: it lacks %s in %s/%s; install Flux 2.7 or later", ErrNoFlux, kind, object.NewID(kind, "", "").Group, version)
	}
	return err
}

// arrange puts a dependency before its dependents, so that its old Ready is
// void by the time that they look at it.
func (ro *rollout) arrange() {
	roots := map[object.ID]*unstructured.Unstructured{}
	for _, o := range ro.want.Objects() {
		if id := object.IDOf(o); id.Kind == object.Kustomization {
			roots[id], ro.roots = o, append(ro.roots, o)
		} else {
			ro.base = append(ro.base, o)
		}
	}
	ro.roots = kube.TopologicalOrder(ro.roots, func(o *unstructured.Unstructured) (first []*unstructured.Unstructured) {
		for _, id := range (&kube.Node{Object: object.New(o), ID: object.IDOf(o)}).DependsOn() {
			if roots[id] != nil {
				first = append(first, roots[id])
			}
		}
		return first
	})
}

func (ro *rollout) checkOwners(ctx context.Context) error {
	result, err := ro.want.Render(ctx)
	if err != nil {
		return err
	}
	if err := ro.checkRender(result); err != nil {
		return err
	}
	if err := ro.checkFlux(result); err != nil {
		return err
	}
	if err := cluster.CheckUpgradeArrives(ro.Tree, result); err != nil {
		return err
	}
	ro.placeLogin(result)
	if err := ro.decide(ctx, result); err != nil {
		return err
	}
	needsHelm := false
	for n := range result.All() {
		needsHelm = needsHelm || n.ID.Kind == object.HelmRelease
	}
	bringsHelm := ro.wants(object.NewID(object.CRD, "", "helmreleases."+object.HelmGroup))
	if needsHelm && !bringsHelm && len(ro.seed) == 0 {
		if err := ro.serves(object.HelmRelease, "v2"); err != nil {
			return err
		}
	}
	return ro.checkClaims()
}

// ErrFollowing says that a channel decides what the cluster runs.
var ErrFollowing = errors.New("the cluster follows a channel")

func (ro *rollout) refuseFollowing() error {
	if ro.Tree.Follower == nil {
		return nil
	}
	return fmt.Errorf("%w, %s, and %s would undo an apply: use `bundle promote`.\n"+
		"To stop following, with all workloads left running: kubectl delete kustomizations,ocirepositories,secrets,configmaps -A -l %s=%s",
		ErrFollowing, cluster.ChannelOf(ro.Tree), ro.Tree.Follower.ID, emit.FollowsLabel, ro.Blueprint)
}
