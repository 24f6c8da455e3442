package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ErrTags says that image tags at the site lead to other images than the release's.
var ErrTags = errors.New("the nodes would not pull this release's images")

// TagsToMove lists the image tags in the site's registry that don't lead to the
// release's images. Unless moving them is allowed, any such tag is [ErrTags].
func TagsToMove(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, allowed bool) ([]release.TagConflict, error) {
	conflicts, err := r.TagConflicts(ctx, client, prefix)
	if err != nil {
		return nil, err
	}
	if allowed || len(conflicts) == 0 {
		return conflicts, nil
	}
	var lines strings.Builder
	for _, conflict := range conflicts {
		fmt.Fprintf(&lines, "  %s\n", conflict)
	}
	return nil, fmt.Errorf("%w:\n%sAdd --move-tags to point the tags at this release", ErrTags, &lines)
}

// MoveTags points the tags that [TagsToMove] found at the release's images.
func MoveTags(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, conflicts []release.TagConflict) error {
	if len(conflicts) == 0 {
		return nil
	}
	if _, err := release.Publish(ctx, r, client, prefix, release.PublishOptions{MoveTags: true}); err != nil {
		return fmt.Errorf("move the image tags: %w", err)
	}
	return nil
}
