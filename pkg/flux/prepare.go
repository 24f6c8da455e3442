package flux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// What [Cluster.Apply] refuses, besides [ErrOwned].
var (
	ErrNoFlux    = errors.New("the cluster does not serve Flux's APIs")
	ErrDowngrade = errors.New("this would be a downgrade")
	ErrTags      = errors.New("the nodes would not pull this release's images")
)

// prepare makes every check that needs no write.
func (ro *rollout) prepare(ctx context.Context) error {
	record := ro.release.Record()
	ro.Installed, ro.Previous = installedAs(ro.release, ro.site), installedIn(ro.tree).Version
	if err := cmp.Or(ro.refuseFollowing(), checkDowngrade(ro.Installed, ro.Previous, ro.opts.AllowDowngrade)); err != nil {
		return err
	}
	cluster, err := emit.ClusterOf(record, ro.site.Cluster)
	if err != nil {
		return err
	}
	ro.site.Cluster = cluster.Name
	if ro.login, err = ro.pullLogin(ctx); err != nil {
		return err
	}
	if ro.want, err = desire(ctx, ro.release, ro.site, ro.Cluster); err != nil {
		return err
	}
	if err := ro.want.yieldNamespaces(ctx); err != nil {
		return err
	}
	ro.arrange()
	if err := ro.checkOwners(ctx); err != nil {
		return err
	}
	if ro.opts.Client != nil {
		ro.MovedTags, err = tagsToMove(ctx, ro.release, ro.opts.Client, ro.opts.Prefix, ro.opts.MoveTags)
	}
	return err
}

func installedAs(r *release.Release, site Site) Installed {
	installed := Installed{Name: r.Record().Name, Version: r.Record().Version, Digest: r.Digest(), Patches: []string{}}
	for _, patch := range site.Patches {
		installed.Patches = append(installed.Patches, patch.String())
	}
	return installed
}

func checkDowngrade(next Installed, previous string, allowed bool) error {
	if isOlder(next.Version, previous) && !allowed {
		return fmt.Errorf("%w, from %s %s to %s: add --allow-downgrade to roll back", ErrDowngrade, next.Name, previous, next.Version)
	}
	return nil
}

func (ro *rollout) serves(kind, version string) error {
	served, err := ro.kube.Serves(kind, version)
	if err == nil && !served {
		err = fmt.Errorf("%w: it lacks %s in %s/%s; install Flux 2.7 or later", ErrNoFlux, kind, object.NewID(kind, "", "").Group, version)
	}
	return err
}

func isOlder(version, than string) bool {
	a, errA := semver.NewVersion(version)
	b, errB := semver.NewVersion(than)
	return errA == nil && errB == nil && a.LessThan(b)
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
	ro.roots = kube.Ordered(ro.roots, func(o *unstructured.Unstructured) (first []*unstructured.Unstructured) {
		for _, id := range (&kube.Node{Object: object.New(o), ID: object.IDOf(o)}).DependsOn() {
			if roots[id] != nil {
				first = append(first, roots[id])
			}
		}
		return first
	})
}

func (ro *rollout) checkOwners(ctx context.Context) error {
	result, err := ro.want.render(ctx)
	if err != nil {
		return err
	}
	if err := ro.checkFlux(result); err != nil {
		return err
	}
	ro.placeLogin(result)
	if ro.handover, err = ro.Cluster.handover(ctx, ro.want, result, ro.tree); err != nil {
		return err
	}
	needsHelm := false
	for n := range result.All() {
		if needsHelm = needsHelm || n.ID.Kind == object.HelmRelease; n.Err != nil {
			ro.Warnings = append(ro.Warnings, fmt.Sprintf("%s could not be rendered here, so its objects were not checked for other owners; `bundle plan` says why", n.ID))
		}
	}
	if _, bringsHelm := ro.wanted[object.NewID(object.CRD, "", "helmreleases."+object.HelmGroup)]; needsHelm && !bringsHelm && len(ro.seed) == 0 {
		if err := ro.serves(object.HelmRelease, "v2"); err != nil {
			return err
		}
	}
	ro.Adopted = ro.claims
	return ro.refusal(ro.opts.Adopt)
}

// tagsToMove fails if there are any, and they may not be moved.
func tagsToMove(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, allowed bool) ([]release.TagConflict, error) {
	conflicts, err := r.TagConflicts(ctx, client, prefix)
	if err != nil || len(conflicts) == 0 || allowed {
		return conflicts, err
	}
	var lines strings.Builder
	for _, conflict := range conflicts {
		fmt.Fprintf(&lines, "  %s\n", conflict)
	}
	return nil, fmt.Errorf("%w:\n%sAdd --move-tags to point the tags at this release", ErrTags, &lines)
}

func moveTags(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, conflicts []release.TagConflict) error {
	if len(conflicts) == 0 {
		return nil
	}
	if _, err := release.Publish(ctx, r, client, prefix, release.PublishOptions{MoveTags: true}); err != nil {
		return fmt.Errorf("move the image tags: %w", err)
	}
	return nil
}
