package channel

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// compose makes the new promotion's content in p.next: the release's objects, and what
// clusters still need of the previous promotion. It writes nothing.
func (p *promoter) compose(ctx context.Context, r *release.Release, site emit.Site) (err error) {
	site.KeptCharts, err = p.keptCharts(ctx, r.Record())
	if err != nil {
		return err
	}
	p.want, err = emit.NewDesired(ctx, r, site, nil)
	if err != nil {
		return err
	}
	if err := p.want.RefuseSecretPatches(); err != nil {
		return err
	}
	if err := p.checkNoChildIsSkipped(ctx, r); err != nil {
		return err
	}
	if err := p.checkCopyIsApart(ctx, r.Record().CopyOf); err != nil {
		return err
	}
	if err := p.pinImages(ctx); err != nil {
		return err
	}
	syncs, err := p.want.WaitForSyncs(ctx)
	if err != nil {
		return err
	}
	site = p.want.Site // it now lists the images that were pinned
	objects := AsPromoted(p.want.Objects())
	for _, o := range objects {
		if o.GetNamespace() == site.NamespaceOrDefault() && o.GetName() == emit.FollowerName(p.Name) {
			return fmt.Errorf("%w: %s has the name of the channel's follower: rename it in the blueprint", blueprint.ErrInvalid, object.IDOf(o))
		}
	}
	p.next = &Promotion{
		record:   promotionRecord{Format: promotionFormat, Folder: p.channel.folder(), Version: p.Version, MultiTenant: r.Record().MultiTenant, Site: site},
		releases: []digest.Digest{p.Digest},
		objects:  append(objects, settingsConfigMap(p.Name, site)),
	}
	p.warnOfManualSteps()
	if p.opts.Previous != nil {
		p.retain()
		if err := p.hold(ctx); err != nil {
			return err
		}
	}
	for _, sync := range syncs {
		if !has(p.next.held, sync) {
			sync.SetLabels(map[string]string{emit.FollowsLabel: p.Name})
			p.next.syncs = append(p.next.syncs, sync)
			p.retainNamespaceOf(sync)
		}
	}
	return nil
}

// retainNamespaceOf is for a cluster that lacks an object's Namespace, in which the follower would apply nothing at all.
func (p *promoter) retainNamespaceOf(o *unstructured.Unstructured) {
	if !hasNamespaceOf(slices.Concat(p.next.objects, p.next.retained), o) {
		p.next.retained = append(p.next.retained, emit.BareNamespace(o.GetNamespace()))
	}
}

// AsPromoted marks the Namespaces among objects so that the follower never prunes them.
// It changes the list in place, and returns it.
func AsPromoted(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	for i, o := range objects {
		if o.GetKind() == "Namespace" {
			objects[i] = emit.Annotated(o, kube.PruneKey, "disabled")
		}
	}
	return objects
}

// settingsConfigMap puts the site's settings into the cluster, where plan can read
// them without the channel's key.
func settingsConfigMap(blueprint string, site emit.Site) *unstructured.Unstructured {
	return emit.Unstructured(&corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.ConfigMap},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: site.NamespaceOrDefault(), Name: emit.FollowerName(blueprint),
			Labels: map[string]string{emit.FollowsLabel: blueprint},
		},
		Data: map[string]string{"site": object.Key(site)},
	})
}

// retain keeps the previous release's sources, keys and accounts in the channel. The
// follower prunes at once, so without this a child Kustomization that has not switched
// to the new release yet would lose its source, or its account.
func (p *promoter) retain() {
	previous := p.opts.Previous
	candidates := previous.objects
	needed := previous.releases[:1]
	// If only settings change, the release before may still be in use. After a
	// setback, clusters may run either of two releases.
	if previous.releases[0] == p.Digest || previous.setBackTo != nil {
		candidates = appendMissing(slices.Clone(candidates), previous.retained)
		needed = previous.releases
	}
	for _, sum := range needed {
		if sum != p.Digest {
			p.next.releases = append(p.next.releases, sum)
		}
	}
	for _, o := range candidates {
		if o.GetKind() != object.Kustomization && !has(p.next.objects, o) {
			p.next.retained = append(p.next.retained, o)
		}
	}
}

// warnOfManualSteps says what the clusters need that a channel can't bring them.
func (p *promoter) warnOfManualSteps() {
	next, previous := p.next.record, p.opts.Previous
	if previous != nil && followerSettings(previous.record) != followerSettings(next) {
		p.warnf("the settings of the follower itself have changed: give each cluster what `bundle emit --follow %s` prints now", p.channel.Name)
	}

	needPullSecret := emit.PullSecretNamespaces(p.next.objects)
	if previous != nil && previous.record.Site.SecretRef == next.Site.SecretRef {
		haveIt := emit.PullSecretNamespaces(previous.objects)
		needPullSecret = slices.DeleteFunc(needPullSecret, func(namespace string) bool { return slices.Contains(haveIt, namespace) })
	}
	if len(needPullSecret) > 0 {
		p.warnf("no login goes into a channel, so each cluster needs the pull secret %s in %s; `bundle emit --follow %s --pull-secret FILE` prints it",
			next.Site.SecretRef, strings.Join(needPullSecret, ", "), p.channel.Name)
	}

	if len(p.Patches) > 0 {
		p.warnf("whoever can pull the channel can read its site patches (%d). Each stays until --drop-patch drops it:\n  %s", len(p.Patches), strings.Join(p.Patches, "\n  "))
	}
}

// followerSettings encodes the settings that go into the follower's own objects, for comparison.
func followerSettings(r promotionRecord) string {
	return object.Key(r.MultiTenant, r.Site.NamespaceOrDefault(), r.Site.Registry, r.Site.PlainHTTP, string(r.Site.CA), r.Site.SecretRef, r.Site.Provider, r.Site.ServiceAccount)
}
