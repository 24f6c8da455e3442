package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

// releasesAnnotation, on a channel's manifest, lists the digests of the releases that it needs, separated by commas.
const releasesAnnotation = "bundle/releases"

// Channel is a channel's repository, which has a tag for each cluster.
func (l Layout) Channel(channel string) oci.Reference {
	return l.repository(l.Name, "channels", channel)
}

// channelMarker is the tag that lists a channel, so that it is found without the registry's catalog.
func (l Layout) channelMarker(channel string) oci.Reference {
	return l.repository(l.Name, "channels").WithTag(channel)
}

// channelTag is what a channel has for one cluster.
type channelTag struct {
	// name is "channel:cluster".
	name string
	// releases has the promoted release, and then those that clusters may still run.
	releases []digest.Digest
}

// readChannels returns the tags of a blueprint's channels, in order.
func readChannels(ctx context.Context, client *oci.Client, layout Layout) ([]channelTag, error) {
	channels, err := listTags(ctx, client, layout.channelMarker(""))
	if err != nil {
		return nil, err
	}
	var all []channelTag
	for _, channel := range channels {
		if !isNameTag(channel) {
			continue
		}
		tags, err := readChannel(ctx, client, layout, channel)
		if err != nil {
			return nil, fmt.Errorf("the channel %s can't be read, and may need any release: %w; promote to it again, or delete its marker %s",
				channel, err, layout.channelMarker(channel))
		}
		all = append(all, tags...)
	}
	return all, nil
}

func readChannel(ctx context.Context, client *oci.Client, layout Layout, channel string) ([]channelTag, error) {
	promotions, err := resolveTags(ctx, client, layout.Channel(channel), isNameTag, nil)
	if err != nil {
		return nil, err
	}
	if len(promotions) == 0 {
		return nil, errors.New("it has no tag")
	}
	var tags []channelTag
	for _, cluster := range slices.Sorted(maps.Keys(promotions)) {
		releases, err := releasesOf(ctx, promotions[cluster])
		if err != nil {
			return nil, err
		}
		tags = append(tags, channelTag{name: channel + ":" + cluster, releases: releases})
	}
	return tags, nil
}

// isNameTag is true of a channel's or a cluster's name, and false of the tags that bundle adds beside them.
func isNameTag(tag string) bool {
	return !isCosignTag(tag) && !isKeepTag(tag) && !strings.HasPrefix(tag, numberTagPrefix)
}

// releasesOf returns the releases that a channel's artifact needs.
func releasesOf(ctx context.Context, promotion oci.Artifact) ([]digest.Digest, error) {
	manifest, err := promotion.ReadManifest(ctx)
	if err != nil {
		return nil, err
	}
	var releases []digest.Digest
	for text := range strings.SplitSeq(manifest.Annotations[releasesAnnotation], ",") {
		sum, err := digest.Parse(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("its annotation %s is no list of digests", releasesAnnotation)
		}
		releases = append(releases, sum)
	}
	return releases, nil
}
