package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/bundle/bundle/pkg/oci"
)

// This file lists what goes with a blueprint's last release: its marker, and on request its channels.

// addWholeBlueprint adds those to the plan, if no release stays.
func (plan *PrunePlan) addWholeBlueprint(ctx context.Context, found prefixState) error {
	staying := slices.IndexFunc(plan.Releases, func(r PruneDecision) bool { return !r.Delete })
	if staying >= 0 && plan.opts.DropChannels {
		r := plan.Releases[staying]
		return fmt.Errorf("nothing was deleted, because --drop-channels removes a whole blueprint, and %s stays: %s", r.ID, r.Reason)
	}
	if staying >= 0 {
		return nil
	}
	named := LayoutOf(plan.blueprint)
	marker, err := digestAt(ctx, plan.client, named.marker())
	if err != nil {
		return err
	}
	if marker != "" {
		plan.deletions.marker = []deletion{{ref: withDigest(named.marker(), marker), tags: []string{named.Name}}}
	}
	// Channels go before the releases, so a blueprint with no release has none left.
	if !plan.opts.DropChannels || len(found.own) == 0 {
		return nil
	}
	layout := found.own[0].layout
	channels, err := listTags(ctx, plan.client, layout.channelMarker(""))
	if err != nil {
		return err
	}
	for _, channel := range channels {
		if !isNameTag(channel) {
			continue
		}
		promotions, err := everyTagged(ctx, plan.client, layout.Channel(channel))
		if err != nil {
			return err
		}
		plan.deletions.promotions = append(plan.deletions.promotions, promotions...)
	}
	plan.deletions.channelMarkers, err = everyTagged(ctx, plan.client, layout.channelMarker(""))
	return err
}

// everyTagged returns the deletions of all that has a tag in a repository. Indexes come
// first, since some registries keep a manifest while an index lists it.
func everyTagged(ctx context.Context, client *oci.Client, repository oci.Reference) ([]deletion, error) {
	tagged, err := resolveTags(ctx, client, repository, func(string) bool { return true }, nil)
	if err != nil {
		return nil, err
	}
	tagsOf := map[oci.Reference][]string{}
	for _, tag := range slices.Sorted(maps.Keys(tagged)) {
		manifest := withDigest(repository, tagged[tag].Descriptor.Digest)
		tagsOf[manifest] = append(tagsOf[manifest], tag)
	}
	var indexes, others []deletion
	for _, manifest := range slices.SortedFunc(maps.Keys(tagsOf), func(a, b oci.Reference) int { return cmp.Compare(a.Digest, b.Digest) }) {
		d := deletion{ref: manifest, tags: tagsOf[manifest]}
		if oci.IsIndex(tagged[d.tags[0]].Descriptor) {
			indexes = append(indexes, d)
		} else {
			others = append(others, d)
		}
	}
	return append(indexes, others...), nil
}
