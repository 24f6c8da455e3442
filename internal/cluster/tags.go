package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// TagsToMove fails if there are any, and they may not be moved.
func TagsToMove(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, allowed bool) ([]release.TagConflict, error) {
	conflicts, err := r.TagConflicts(ctx, client, prefix)
	if err != nil || len(conflicts) == 0 || allowed {
		return conflicts, err
	}
	var lines strings.Builder
	for _, conflict := range conflicts {
		fmt.Fprintf(&lines, "  %s\n", conflict)
	}
	return nil, fmt.Errorf("%w:\n%sAdd --move-tags to point the tags at this release", ErrTags, &lines)
}

func MoveTags(ctx context.Context, r *release.Release, client *oci.Client, prefix oci.Prefix, conflicts []release.TagConflict) error {
	if len(conflicts) == 0 {
		return nil
	}
	if _, err := release.Publish(ctx, r, client, prefix, release.PublishOptions{MoveTags: true}); err != nil {
		return fmt.Errorf("move the image tags: %w", err)
	}
	return nil
}

// ErrTags says that image tags at the site lead to other images than the release's.
var ErrTags = errors.New("the nodes would not pull this release's images")
