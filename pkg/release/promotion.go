package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Promotion is the artifact under a channel's tag, which a site signs with its own key.
type Promotion struct {
	// Digest is the manifest's. [Layout.Promote] ignores it.
	Digest digest.Digest
	// Number, unless it is 0, becomes a tag for [Layout.LatestPromotion]. [OpenPromotion] leaves it 0.
	Number int64
	// Releases are those that the promotion needs, and that prune must therefore keep.
	Releases []digest.Digest
	// Config is JSON, and Layer the tar.gz that Flux applies.
	Config, Layer []byte
}

// OpenPromotion reads the promotion at ref, if one of the keys signed it. It
// fails with [oci.ErrNotFound] where there is none.
func OpenPromotion(ctx context.Context, client *oci.Client, ref oci.Reference, keys sign.PublicKeys) (*Promotion, error) {
	root, err := registryStore{client: client, ref: ref}.resolve(ctx)
	if err != nil {
		return nil, markUnverified(err)
	}
	sum := root.Descriptor.Digest
	existing, err := sigset.Find(ctx, sigset.InRegistry(client, ref), sum, nil)
	if err != nil {
		return nil, fmt.Errorf("channel %s: %w", ref, err)
	}
	if !sigset.AnyVerified(ctx, existing.Signatures, keys, sum) {
		return nil, fmt.Errorf("%w: the channel %s points at %.19s, which the site's key did not sign", ErrUnverified, ref, sum)
	}
	p := &Promotion{Digest: sum}
	p.Releases, err = releasesOf(ctx, root)
	if err != nil {
		return nil, fmt.Errorf("%w: %s is no promotion: %w", ErrUnverified, ref, err)
	}
	p.Config, _, err = readRoot(ctx, root)
	if err == nil {
		p.Layer, err = readLayer(ctx, root, LayerMediaType)
	}
	if err != nil {
		return nil, markUnverified(fmt.Errorf("%s: %w", ref, err))
	}
	return p, nil
}

// Promote signs a promotion in both of cosign's formats, and then moves a
// channel's tag to it, under the prefix's lock. It fails if the tag no longer
// points at replaces, or if a release that the promotion needs has been pruned.
// An empty replaces stands for whatever the tag points at when Promote starts.
func (l Layout) Promote(ctx context.Context, client *oci.Client, channel, tag string, promotion Promotion, replaces digest.Digest, signer *sign.Signer) (Published, error) {
	p, err := newPromoter(client.ForWriting(), l, channel, tag, promotion, signer)
	if err != nil {
		return Published{}, err
	}
	goal := p.tag
	goal.Digest = p.artifact.Descriptor.Digest
	current, err := digestAt(ctx, p.client, p.tag)
	if err != nil {
		return Published{}, err
	}
	if current == goal.Digest {
		// The channel protects its releases already. This only restores what may have been lost.
		err = p.upload(ctx)
	} else {
		request := registrylock.Request{Command: promoteCommand, Group: goal.Digest, Goal: goal}
		err = newLocker(client, l.Prefix).Do(ctx, request, func(ctx context.Context, _ registrylock.Snapshot) error {
			return p.replace(ctx, cmp.Or(replaces, current))
		})
	}
	repositories := []oci.Reference{l.marker().WithTag(""), l.channelMarker(""), l.Channel(channel)}
	return Published{Ref: goal, Changed: p.changed}, l.explainRefusal(ctx, p.client, repositories, err)
}

// promoter is one run of [Layout.Promote].
type promoter struct {
	client    *oci.Client
	layout    Layout
	channel   string
	tag       oci.Reference
	promotion Promotion
	// artifact is the promotion, with its signatures.
	artifact *part
	keys     sign.PublicKeys
	changed  bool
}

func newPromoter(client *oci.Client, layout Layout, channel, tag string, promotion Promotion, signer *sign.Signer) (*promoter, error) {
	var releases []string
	for _, sum := range promotion.Releases {
		releases = append(releases, sum.String())
	}
	root, err := oci.NewArtifact(
		oci.Blob{MediaType: ConfigMediaType, Data: promotion.Config},
		[]oci.Blob{{MediaType: LayerMediaType, Data: promotion.Layer}},
		map[string]string{releasesAnnotation: strings.Join(releases, ",")})
	if err != nil {
		return nil, err
	}
	signatures, err := sigset.Sign(signer, root.Descriptor.Digest)
	if err != nil {
		return nil, err
	}
	ref := layout.Channel(channel).WithTag(tag)
	artifact := &part{
		Artifact: root, name: "channel " + ref.String(), signatures: signatures,
		repository: func(l Layout) oci.Reference { return l.Channel(channel) },
	}
	return &promoter{
		client: client, layout: layout, channel: channel, tag: ref,
		promotion: promotion, artifact: artifact, keys: sign.PublicKeys{signer.Public()},
	}, nil
}

// replace moves the channel's tag from expected to the promotion. It needs the lock.
func (p *promoter) replace(ctx context.Context, expected digest.Digest) error {
	current, err := p.client.Resolve(ctx, p.tag)
	if err != nil && !errors.Is(err, oci.ErrNotFound) {
		return err
	}
	if current.Descriptor.Digest == p.artifact.Descriptor.Digest { // the same promotion ran beside this one
		return nil
	}
	if current.Descriptor.Digest != expected {
		return p.errMoved()
	}
	protected, _ := releasesOf(ctx, current) // a tag that is missing or unreadable protects nothing
	for _, release := range p.promotion.Releases {
		if slices.Contains(protected, release) {
			continue
		}
		if err := p.checkNotPruned(ctx, release); err != nil {
			return err
		}
	}
	if err := p.upload(ctx); err != nil {
		return err
	}
	// Other programs take no lock, so look once more just before the write.
	latest, err := digestAt(ctx, p.client, p.tag)
	if err != nil {
		return err
	}
	if latest != expected && latest != p.artifact.Descriptor.Digest {
		return p.errMoved()
	}
	return p.moveTag(ctx)
}

func (p *promoter) errMoved() error {
	return fmt.Errorf("%s has moved meanwhile, so it was left as it is: run this again", p.tag)
}

// checkNotPruned looks for a release's signatures, which are the first thing that prune deletes.
func (p *promoter) checkNotPruned(ctx context.Context, release digest.Digest) error {
	existing, err := sigset.Find(ctx, sigset.InRegistry(p.client, p.layout.Release("")), release, nil)
	if err != nil {
		return fmt.Errorf("release %s: %w", release, err)
	}
	if len(existing.Signatures) == 0 {
		return fmt.Errorf("%w: %.19s of %s has been pruned, so %s was left as it is; import that release again", ErrNoSuchRelease, release, p.layout.Name, p.tag)
	}
	return nil
}

// upload writes all but the channel's tag: the artifact, its signatures, and the marker that lists the channel.
func (p *promoter) upload(ctx context.Context) error {
	marker, err := p.layout.newMarker()
	if err != nil {
		return err
	}
	markerTag := p.layout.channelMarker(p.channel)
	err = push(ctx, p.client, []oci.Item{
		{Artifact: p.artifact.Artifact, Name: p.artifact.name, To: p.tag.WithTag(keepTag(p.artifact.Descriptor.Digest))},
		{Artifact: marker, Name: p.artifact.name, To: markerTag.WithTag("")},
	}, oci.PushOptions{})
	if err != nil {
		return err
	}
	signed, err := p.artifact.publishSignatures(ctx, p.client, p.layout, p.keys)
	if err != nil {
		return err
	}
	p.changed = p.changed || signed

	listed, err := digestAt(ctx, p.client, markerTag)
	if err != nil || listed != "" {
		return unlessWithheld(err)
	}
	p.changed = true
	return p.client.Put(ctx, markerTag, marker)
}

func (p *promoter) moveTag(ctx context.Context) error {
	tags := []oci.Reference{p.tag}
	if p.promotion.Number != 0 {
		tags = []oci.Reference{p.tag.WithTag(numberTag(p.promotion.Number, p.tag.Tag)), p.tag}
	}
	for _, tag := range tags {
		err := p.client.Put(ctx, tag, p.artifact.Artifact)
		if errors.Is(err, oci.ErrImmutable) {
			return fmt.Errorf("%w\nA channel's tag has to move: allow that in the repository %s", err, p.tag.Name())
		}
		if err != nil {
			return err
		}
		p.changed = true
	}
	return nil
}
