package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bundle/bundle/pkg/oci"
)

// This file reads what a copy, which is a release packed with --name, must stay apart from.

// checkNameOfCopy refuses a copy whose name another blueprint has. It would pass for that
// blueprint's next version, and to prune the copy would delete that blueprint's releases.
func (p *publisher) checkNameOfCopy(ctx context.Context) error {
	if p.record.CopyOf == "" || p.foundMarker == "" {
		return nil
	}
	repository := p.layout.Release("")
	tags, err := listTags(ctx, p.client, repository)
	// Each copy has passed this check, so one release speaks for all.
	version := slices.IndexFunc(tags, isNameTag)
	if version < 0 {
		return err
	}
	other, err := InRegistry(p.client, repository.WithTag(tags[version])).Inspect(ctx)
	switch {
	case errors.Is(err, oci.ErrNotFound), errors.Is(err, ErrInvalid), failsVerification(err): // gone, no release, or about to be repaired
		return nil
	case err != nil || other.Record.CopyOf == p.record.CopyOf:
		return err
	}
	return fmt.Errorf("%w %q: it has a blueprint named %s that is no copy of %s; pack the copy with another --name",
		oci.ErrInvalidReference, p.layout.Prefix, p.layout.Name, p.record.CopyOf)
}

// InChannel is a release that a channel points at. No signature was checked.
type InChannel struct {
	Unverified
	// Channel is name:tag.
	Channel string
}

// InChannels reads the release that each channel under a prefix has for one cluster's tag.
// It passes over what is gone, as while a blueprint is being pruned.
func InChannels(ctx context.Context, client *oci.Client, prefix oci.Prefix, tag string) ([]InChannel, error) {
	names, err := listBlueprints(ctx, client, prefix)
	if err != nil {
		return nil, err
	}
	found, err := mapParallel(ctx, names, func(ctx context.Context, name string) ([]InChannel, error) {
		layout, err := FindLayout(ctx, client, prefix, name)
		if err != nil {
			return nil, err
		}
		return layout.inChannels(ctx, client, tag)
	})
	return slices.Concat(found...), err
}

func (l Layout) inChannels(ctx context.Context, client *oci.Client, tag string) (found []InChannel, err error) {
	channels, err := listTags(ctx, client, l.channelMarker(""))
	if err != nil {
		return nil, err
	}
	for _, channel := range channels {
		if !isNameTag(channel) {
			continue
		}
		promoted, err := l.promotedAt(ctx, client, l.Channel(channel).WithTag(tag))
		switch {
		case errors.Is(err, oci.ErrNotFound):
		case err != nil:
			return nil, err
		default:
			found = append(found, InChannel{promoted, channel + ":" + tag})
		}
	}
	return found, nil
}

func (l Layout) promotedAt(ctx context.Context, client *oci.Client, tag oci.Reference) (Unverified, error) {
	promotion, err := client.Resolve(ctx, tag)
	if err != nil {
		return Unverified{}, err
	}
	releases, err := releasesOf(ctx, promotion)
	if err != nil {
		return Unverified{}, fmt.Errorf("%s: %w", tag, err)
	}
	return InRegistry(client, withDigest(l.Release(""), releases[0])).Inspect(ctx)
}
