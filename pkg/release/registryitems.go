package release

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// RegistryItems lists what an empty registry would serve once the release was
// published under prefix. It is for a server that reads the release in place.
// An artifact is listed once for each of its tags, and a referrer with no tag.
// Where two items have the same tag, the later one counts.
func (r *Release) RegistryItems(ctx context.Context, prefix oci.Prefix) ([]oci.Item, error) {
	layout := Layout{Prefix: prefix, Name: r.record.Name}
	marker, err := layout.newMarker()
	if err != nil {
		return nil, err
	}
	sets, err := r.readEvidenceSets(ctx, layout)
	if err != nil {
		return nil, markUnverified(err)
	}
	var items []oci.Item
	add := func(artifact oci.Artifact, owner *part, to oci.Reference) {
		items = append(items, oci.Item{Artifact: artifact, Name: owner.name, To: to})
	}
	add(r.root().Artifact, r.root(), layout.Release(r.record.Version))
	add(marker, r.root(), layout.marker())
	for _, t := range r.wantedTags(layout) {
		add(t.part.Artifact, t.part, t.ref)
	}
	for _, s := range sets {
		if s.isReferrers() {
			continue // those are parts, and are added below
		}
		tagged, err := sigset.BuildTagged(s.layers, nil)
		if err != nil {
			return nil, err
		}
		add(tagged.WithFallback(s.first.Store), s.first, s.tag())
	}
	for _, p := range r.parts {
		repository := p.repository(layout)
		add(p.Artifact, p, repository.WithTag(keepTag(p.Descriptor.Digest)))
		if !p.isSigned() {
			continue
		}
		_, upstream := upstreamSignatures(sets, p.ref(layout))
		own := slices.DeleteFunc(slices.Clone(p.signatures), upstream.Has)
		signatures, err := sigset.Build(p.Descriptor, own, upstream.TagLayers)
		if err != nil {
			return nil, err
		}
		if signatures.Tagged != nil {
			add(signatures.Tagged.WithFallback(p.Store), p, repository.WithTag(sigset.Tag(p.Descriptor.Digest)))
		}
		for _, referrer := range signatures.Referrers {
			add(referrer, p, repository)
		}
	}
	return items, nil
}
