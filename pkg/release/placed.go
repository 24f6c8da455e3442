package release

import (
	"context"
	"slices"

	"github.com/bundle/bundle/pkg/oci"
)

// RegistryItems lists all that an empty registry has once the release is published
// under prefix, for a server that reads it in place. An artifact is listed once
// for each of its tags, and a referrer with none. Of two with one tag, the later holds.
func (r *Release) RegistryItems(ctx context.Context, prefix oci.Prefix) ([]oci.Item, error) {
	layout := Layout{Prefix: prefix, Name: r.record.Name}
	marker, err := layout.newMarker()
	if err != nil {
		return nil, err
	}
	sets, err := r.readEvidenceSets(ctx, layout)
	if err != nil {
		return nil, unverified(err)
	}
	var items []oci.Item
	place := func(artifact oci.Artifact, p *part, to oci.Reference) {
		items = append(items, oci.Item{Artifact: artifact, Name: p.name, To: to})
	}
	root := r.parts[0]
	place(root.Artifact, root, layout.Release(r.record.Version))
	place(marker, root, layout.marker())
	for _, t := range r.tags(layout) {
		place(t.part.Artifact, t.part, t.at)
	}
	for _, s := range sets {
		if s.referrers == nil {
			set, err := assembleSet(s.layers, nil)
			if err != nil {
				return nil, err
			}
			place(set.Over(s.first.Store), s.first, s.tag())
		}
	}
	for _, p := range r.parts {
		at := p.place(layout)
		place(p.Artifact, p, at.WithTag(keepTag(at.Digest)))
		upstream := shared(sets, p.pinned(layout))
		layers, _ := upstream.members()
		set, err := layOut(p.Descriptor, slices.DeleteFunc(slices.Clone(p.signatures), upstream.hold), layers)
		if err != nil {
			return nil, err
		}
		if set.tagged != nil {
			place(set.tagged.Over(p.Store), p, at.WithTag(signatureTag(at.Digest)))
		}
		for _, referrer := range set.referrers {
			place(referrer, p, at.WithTag(""))
		}
	}
	return items, nil
}
