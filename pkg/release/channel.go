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

// releasesAnnotation, on a channel's manifest, lists the digests of the releases that it needs, between commas.
const releasesAnnotation = "bundle/releases"

// Channel is a channel's repository, which has a tag for each cluster.
func (l Layout) Channel(channel string) oci.Reference {
	return l.repository(l.Name, "channels", channel)
}

// channelMarker lists a channel, so that it is found without the registry's catalog.
func (l Layout) channelMarker(channel string) oci.Reference {
	return l.repository(l.Name, "channels").WithTag(channel)
}

// followed gives each release that a channel points at, with one such channel.
func followed(ctx context.Context, client *oci.Client, layout Layout) (map[digest.Digest]string, error) {
	channels, err := listTags(ctx, client, layout.channelMarker(""))
	if err != nil {
		return nil, err
	}
	isAside := func(tag string) bool {
		return isEvidenceTag(tag) || isKeepTag(tag) || strings.HasPrefix(tag, numberTagPrefix)
	}
	releases := map[digest.Digest]string{}
	for _, channel := range slices.DeleteFunc(channels, isAside) {
		tags, err := resolveTags(ctx, client, layout.Channel(channel), isAside)
		if err == nil && len(tags) == 0 {
			err = errors.New("it has no tag")
		}
		for _, cluster := range slices.Sorted(maps.Keys(tags)) {
			needed, readErr := neededBy(ctx, tags[cluster])
			err = errors.Join(err, readErr)
			for _, sum := range needed {
				releases[sum] = channel + ":" + cluster
			}
		}
		if err != nil {
			return nil, fmt.Errorf("the channel %s can't be read, and may need any release: %w; promote to it again, or delete its marker %s",
				channel, err, layout.channelMarker(channel))
		}
	}
	return releases, nil
}

func neededBy(ctx context.Context, channel oci.Artifact) (releases []digest.Digest, err error) {
	manifest, err := readManifest(ctx, channel)
	if err != nil {
		return nil, err
	}
	for text := range strings.SplitSeq(manifest.Annotations[releasesAnnotation], ",") {
		sum, err := digest.Parse(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("its annotation %s is no list of digests", releasesAnnotation)
		}
		releases = append(releases, sum)
	}
	return releases, nil
}
