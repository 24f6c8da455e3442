package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Promotion is the artifact under a channel's tag, which a site signs for itself.
type Promotion struct {
	// Digest is the manifest's. [Layout.Promote] ignores it.
	Digest digest.Digest
	// Number, unless it is 0, becomes a tag for [Layout.LatestPromotion]. [OpenPromotion] leaves it 0.
	Number int64
	// Releases are those that pruning must leave.
	Releases []digest.Digest
	// Config is JSON, and Layer the tar.gz that Flux applies.
	Config, Layer []byte
}

// OpenPromotion reads the promotion at ref, if one of the keys signed it. It
// fails with [oci.ErrNotFound] where there is none.
func OpenPromotion(ctx context.Context, client *oci.Client, ref oci.Reference, keys sign.PublicKeys) (*Promotion, error) {
	site := registryShelf{client: client, ref: ref}
	root, err := site.root(ctx)
	if err != nil {
		return nil, unverified(err)
	}
	var checked opened
	if checked.verify(ctx, site, keys, []*part{promotionPart(root, ref)}); len(checked.unsigned) > 0 {
		if isWrong(checked.unsigned[0]) {
			return nil, fmt.Errorf("%w: the channel %s points at %.19s, which the site's key did not sign", ErrUnverified, ref, root.Descriptor.Digest)
		}
		return nil, checked.unsigned[0]
	}
	p := &Promotion{Digest: root.Descriptor.Digest}
	if p.Releases, err = neededBy(ctx, root); err != nil {
		return nil, fmt.Errorf("%w: %s is no promotion: %w", ErrUnverified, ref, err)
	}
	if p.Config, _, err = readRoot(ctx, root); err == nil {
		p.Layer, err = readLayer(ctx, root, LayerMediaType)
	}
	if err != nil {
		return nil, unverified(fmt.Errorf("%s: %w", ref, err))
	}
	return p, nil
}

func promotionPart(root oci.Artifact, ref oci.Reference) *part {
	place := ref.WithTag("")
	place.Digest = root.Descriptor.Digest
	return &part{Artifact: root, name: "channel " + ref.String(), place: func(Layout) oci.Reference { return place }}
}

// Promote signs a promotion in both of cosign's formats, and then moves a
// channel's tag to it. Unless replaces is empty, the tag must still be at that.
func (l Layout) Promote(ctx context.Context, client *oci.Client, channel, tag string, promotion Promotion, replaces digest.Digest, signer *sign.Signer) (Published, error) {
	var releases []string
	for _, sum := range promotion.Releases {
		releases = append(releases, sum.String())
	}
	root, err := oci.NewArtifact(oci.Blob{MediaType: ConfigMediaType, Data: promotion.Config}, []oci.Blob{{MediaType: LayerMediaType, Data: promotion.Layer}},
		map[string]string{releasesAnnotation: strings.Join(releases, ",")})
	if err != nil {
		return Published{}, err
	}
	ref, sum := l.Channel(channel).WithTag(tag), root.Descriptor.Digest
	p := &publisher{Release: &Release{keys: sign.PublicKeys{signer.Public()}}, client: client.ForWriting(), layout: l}
	if err := p.stage(ctx, promotionPart(root, ref), channel, signer); err != nil {
		return Published{}, err
	}
	current, err := tagged(ctx, p.client, ref)
	switch {
	case err != nil, current == sum:
	case replaces != "" && current != replaces:
		err = fmt.Errorf("%s has moved meanwhile, so it was left as it is: run this again", ref)
	default:
		if promotion.Number != 0 {
			err = p.put(ctx, ref.WithTag(numberTag(promotion.Number, tag)), root)
		}
		if err == nil {
			err = p.put(ctx, ref, root)
		}
	}
	if errors.Is(err, oci.ErrImmutable) {
		err = fmt.Errorf("%w\nA channel's tag has to move: allow that in the repository %s", err, ref.Name())
	}
	ref.Digest = sum
	return Published{Ref: ref, Changed: p.changed.Load()}, err
}

// stage writes all of a promotion but its tag.
func (p *publisher) stage(ctx context.Context, promotion *part, channel string, signer *sign.Signer) (err error) {
	subject := promotion.place(p.layout)
	if promotion.signatures, err = signBoth(signer, subject.Digest); err != nil {
		return err
	}
	set, err := layOut(promotion.Descriptor, promotion.signatures, nil)
	if err != nil {
		return err
	}
	marker, err := p.layout.newMarker()
	if err != nil {
		return err
	}
	listed := &tag{at: p.layout.channelMarker(channel), part: &part{Artifact: marker}, rule: ifFree}
	if err := p.pushBlobs(ctx, slices.Concat(set.items(promotion, subject.WithTag("")), []oci.Item{
		{Artifact: promotion.Artifact, Name: promotion.name, To: subject.WithTag(keepTag(subject.Digest))},
		{Artifact: marker, Name: promotion.name, To: listed.at.WithTag("")},
	})); err != nil {
		return err
	}
	signatures := &merge{publisher: p, part: promotion, subject: subject}
	if err := signatures.look(ctx); err != nil {
		return promotion.fault(err)
	}
	if err := signatures.run(ctx); err != nil {
		return promotion.fault(err)
	}
	if listed.found, err = tagged(ctx, p.client, listed.at); err != nil {
		return err
	}
	return p.writeTag(ctx, listed)
}
