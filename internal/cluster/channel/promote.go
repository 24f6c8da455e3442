package channel

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// PromoteOptions adjust [Channel.Promote].
type PromoteOptions struct {
	// Previous is what the channel's clusters run. Without it nothing of an
	// earlier release is kept, and no version is too low.
	Previous       *Promotion
	AllowDowngrade bool
	// MoveTags points image tags that lead elsewhere at this release's images.
	MoveTags bool
	// Retire lets go of the Kustomizations that earlier promotions held.
	Retire bool
	// AllowDelete goes on though Flux may delete a Namespace, a CRD or a part of Flux.
	AllowDelete bool
}

// Promoted is what [Channel.Promote] did. It holds no secret value.
type Promoted struct {
	cluster.Installed
	// Ref has the channel's tag, and the digest of the promotion.
	Ref oci.Reference `json:"ref"`
	// Previous is the version that the channel had before, if any.
	Previous  string                `json:"previous,omitempty"`
	Changed   bool                  `json:"changed"`
	MovedTags []release.TagConflict `json:"movedTags,omitempty"`
	// Held are Kustomizations that the release has dropped, and that
	// stay suspended until [PromoteOptions.Retire].
	Held     []string `json:"held,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// promoter is one run of Promote.
type promoter struct {
	Promoted
	opts    PromoteOptions
	channel Channel
	client  *oci.Client
	want    *emit.Desired
	next    *Promotion
}

// Promote publishes what emit would print for a release, signed with the site's
// key, and moves the channel's tag to it last. A refusal comes before any write.
func (c Channel) Promote(ctx context.Context, client *oci.Client, r *release.Release, site emit.Site, signer *sign.Signer, opts PromoteOptions) (*Promoted, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	if r.Record().Name != c.Layout.Name {
		return nil, fmt.Errorf("%w: the channel belongs to %s, and the release to %s", blueprint.ErrInvalid, c.Layout.Name, r.Record().Name)
	}
	p := &promoter{Promoted: Promoted{Installed: cluster.InstalledAs(r, site)}, opts: opts, channel: c, client: client}
	p.Channel = c.String()
	var replaces digest.Digest
	if opts.Previous != nil {
		p.Previous = opts.Previous.record.Version
		replaces = opts.Previous.tagged
	}

	if err := p.checkDowngrade(); err != nil {
		return nil, err
	}
	if err := p.compose(ctx, r, site); err != nil {
		return nil, err
	}
	if err := p.stamp(ctx); err != nil {
		return nil, err
	}
	artifact, err := p.next.artifact()
	if err != nil {
		return nil, err
	}
	p.MovedTags, err = cluster.TagsToMove(ctx, r, client, c.Layout.Prefix, opts.MoveTags)
	if err != nil {
		return nil, err
	}

	if err := cluster.MoveTags(ctx, r, client, c.Layout.Prefix, p.MovedTags); err != nil {
		return nil, err
	}
	published, err := c.Layout.Promote(ctx, client, c.Name, c.tag(), artifact, replaces, signer)
	if err != nil {
		return nil, err
	}
	p.Ref = published.Ref
	p.Changed = published.Changed || len(p.MovedTags) > 0
	return &p.Promoted, nil
}

// checkDowngrade compares with the channel's latest promotion, even if its tag was set back.
func (p *promoter) checkDowngrade() error {
	err := cluster.CheckDowngrade(p.Installed, p.Previous, p.opts.AllowDowngrade)
	setBack := p.opts.Previous.SetBack()
	switch {
	case setBack == "":
	case err != nil:
		return fmt.Errorf("%w\nMind that %s", err, setBack)
	default:
		p.warnf("%s. This promotion goes on from the latest. Unless a promote was interrupted, find out what changed the tag", setBack)
	}
	return err
}

// stamp numbers the new promotion. One that changes nothing keeps its
// predecessor's stamp, so that promoting twice writes nothing.
func (p *promoter) stamp(ctx context.Context) error {
	next := stamp{Channel: p.channel.String(), Version: p.Version}
	var replaced []stamp
	if previous := p.opts.Previous; previous != nil {
		last := previous.record.Stamp
		isUnderTag := previous.tagged != "" && previous.setBackTo == nil
		allowsNewDowngrade := p.opts.AllowDowngrade && (last.Number == 0 || last.LastDowngrade != last.Number)
		if isUnderTag && !allowsNewDowngrade && p.next.sameContent(previous) {
			p.next.record.Stamp, p.next.stamps = last, previous.stamps
			return nil
		}
		next.Number, next.LastDowngrade = last.Number, last.LastDowngrade
		replaced = append(replaced, last)
		if previous.setBackTo != nil {
			replaced = append(replaced, *previous.setBackTo)
		}
	}
	_, latest, err := p.channel.Layout.LatestPromotion(ctx, p.client, p.channel.Name, p.channel.tag())
	if err != nil {
		return err
	}
	// The time keeps numbers growing when the registry has lost its latest promotions.
	next.Number = max(next.Number+1, latest+1, time.Now().Unix())
	if p.opts.AllowDowngrade {
		next.LastDowngrade = next.Number
	}
	p.next.record.Stamp = next
	p.next.stamps = stampObjects(p.Name, p.next.record.Site.NamespaceOrDefault(), next, replaced)
	return nil
}

// compose makes the new promotion's content in p.next, and writes nothing.
func (p *promoter) compose(ctx context.Context, r *release.Release, site emit.Site) (err error) {
	if p.want, err = emit.NewDesired(ctx, r, site, nil); err != nil {
		return err
	}
	if err := p.want.RefuseSecretPatches(); err != nil {
		return err
	}
	if err := p.checkUpgradeArrives(ctx, r); err != nil {
		return err
	}
	p.next = &Promotion{
		record:   promotionRecord{Folder: p.channel.folder(), Version: p.Version, MultiTenant: r.Record().MultiTenant, Site: site},
		releases: []digest.Digest{p.Digest}, objects: AsPromoted(p.want.Objects()),
	}
	for _, o := range p.next.objects {
		if ref := object.IDOf(o); ref.Namespace == site.NamespaceOrDefault() && ref.Name == emit.FollowerName(p.Name) {
			return fmt.Errorf("%w: %s has the name of the channel's follower: rename it in the blueprint", blueprint.ErrInvalid, ref)
		}
	}
	// Through this a plan knows the settings, with no key for the channel.
	p.next.objects = append(p.next.objects, emit.Unstructured(&corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.ConfigMap},
		ObjectMeta: metav1.ObjectMeta{Namespace: site.NamespaceOrDefault(), Name: emit.FollowerName(p.Name), Labels: map[string]string{emit.FollowsLabel: p.Name}},
		Data:       map[string]string{"site": object.Key(site)},
	}))
	p.advise()
	if p.opts.Previous == nil {
		return nil
	}
	p.retain()
	return p.hold(ctx)
}

// AsPromoted shields the Namespaces. No upgrade deletes one that emit made.
func AsPromoted(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	for i, o := range objects {
		if o.GetKind() == "Namespace" {
			objects[i] = emit.Annotated(o, kube.PruneKey, "disabled")
		}
	}
	return objects
}

// retain keeps what the previous release runs on. The follower prunes at once,
// and a child that has not switched yet would lose its source, or its account.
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

// advise says what the clusters need that a channel can't bring them.
func (p *promoter) advise() {
	now, previous := p.next.record, p.opts.Previous
	if previous != nil && followerNeeds(previous.record) != followerNeeds(now) {
		p.warnf("the settings of the follower itself have changed: give each cluster what `bundle emit --follow %s` prints now", p.channel.Name)
	}
	lacking := emit.PullSecretNamespaces(p.next.objects)
	if previous != nil && previous.record.Site.SecretRef == now.Site.SecretRef {
		had := emit.PullSecretNamespaces(previous.objects)
		lacking = slices.DeleteFunc(lacking, func(namespace string) bool { return slices.Contains(had, namespace) })
	}
	if len(lacking) > 0 {
		p.warnf("no login goes into a channel, so each cluster needs the pull secret %s in %s; `bundle emit --follow %s --pull-secret FILE` prints it",
			now.Site.SecretRef, strings.Join(lacking, ", "), p.channel.Name)
	}
	for _, patch := range p.Patches {
		p.warnf("the site patch %s is in the channel, for all who can pull it to read, until --drop-patch drops it", patch)
	}
}

func followerNeeds(r promotionRecord) string {
	return object.Key(r.MultiTenant, r.Site.NamespaceOrDefault(), r.Site.Registry, r.Site.PlainHTTP, string(r.Site.CA), r.Site.SecretRef, r.Site.ServiceAccount)
}

func (p *promoter) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
