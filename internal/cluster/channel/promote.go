package channel

import (
	"context"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// PromoteOptions adjust [Channel.Promote].
type PromoteOptions struct {
	// Previous is the promotion that this one replaces. If it is nil, nothing of an
	// earlier release is kept, and no version counts as a downgrade.
	Previous *Promotion
	// AllowDowngrade accepts a lower version than Previous has.
	AllowDowngrade bool
	// MoveTags points image tags that lead elsewhere at this release's images.
	MoveTags bool
	// Retire removes the dropped Kustomizations that earlier promotions kept suspended.
	Retire bool
	// AllowDelete goes on though Flux may delete a Namespace, a CRD or a part of Flux.
	AllowDelete bool
	// Joining is a cluster that is about to follow the channel, and has the Jobs of an
	// earlier apply. It may be nil.
	Joining *cluster.Cluster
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
	// PinnedImages have gained their digests, because their tags have meant two things.
	PinnedImages []oci.Reference `json:"pinnedImages,omitempty"`
	// Held are Kustomizations that the release has dropped, and that
	// stay suspended until [PromoteOptions.Retire].
	Held     []string `json:"held,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// promoter is one run of [Channel.Promote]. It builds next, and the result in Promoted.
type promoter struct {
	Promoted
	opts    PromoteOptions
	channel Channel
	client  *oci.Client
	images  *cluster.SiteImages
	pins    *cluster.Pins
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
	p.images = cluster.ReadSiteImages(ctx, r, client, c.Layout.Prefix, oci.MissingOptions{})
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

	if err := p.images.MoveTags(ctx, p.pins); err != nil {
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

func (p *promoter) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
