package release

import (
	"context"

	"github.com/bundle/bundle/pkg/oci"
)

// Listed is what a release in a registry says of itself. No signature was checked.
type Listed struct {
	ID
	// Ref has the version's tag, or else the digest.
	Ref string `json:"ref"`
	// Tagged is false for a release that was overwritten, or whose import has not ended.
	Tagged bool `json:"tagged"`
	// OnlyCluster is [Record.OnlyCluster].
	OnlyCluster string `json:"onlyCluster,omitempty"`
	Images      int    `json:"images"`
	Charts      int    `json:"charts"`
	// Channels has the "channel:cluster" of each tag to which it is promoted.
	Channels []string `json:"channels"`
}

// Listing is what a registry holds under a prefix.
type Listing struct {
	// Releases are ordered by name, and then with the highest version first.
	Releases []Listed
	// Unread has an error for each release or channel that could not be read.
	Unread []error
}

// List reads the record of every release under the prefix, and no image. The prefix
// may also be one blueprint's repository.
func List(ctx context.Context, client *oci.Client, prefix oci.Prefix) (Listing, error) {
	found, err := readPrefix(ctx, client, prefix)
	if err == nil && len(found.releases)+len(found.damaged) == 0 && prefix.Path != "" {
		found, err = readBlueprint(ctx, client, oci.Reference{Registry: prefix.Registry, Repository: prefix.Path})
	}
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Releases: []Listed{}, Unread: found.damaged}
	var channels []channelTag
	for i, r := range found.releases {
		if isNextBlueprint := i == 0 || r.layout != found.releases[i-1].layout; isNextBlueprint {
			channels, err = readChannels(ctx, client, r.layout)
			if err != nil {
				listing.Unread = append(listing.Unread, err)
			}
		}
		listing.Releases = append(listing.Releases, r.listed(channels))
	}
	return listing, ctx.Err()
}

func (r *storedRelease) listed(channels []channelTag) Listed {
	ref := r.layout.Release(r.record.Version)
	if !r.hasVersionTag() {
		ref = withDigest(ref, r.Digest())
	}
	listed := Listed{
		ID: r.id(), Ref: "oci://" + ref.String(), Tagged: r.hasVersionTag(), OnlyCluster: r.record.OnlyCluster,
		Images: len(r.record.Images), Charts: len(r.record.Charts), Channels: []string{},
	}
	for _, tag := range channels {
		if tag.releases[0] == r.Digest() {
			listed.Channels = append(listed.Channels, tag.name)
		}
	}
	return listed
}
