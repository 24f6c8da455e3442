package release

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/pkg/oci"
)

// The commands that take a prefix's lock. These words are stored in its tags.
const (
	importCommand  = "import" // push and mirror too
	signCommand    = "sign"
	promoteCommand = "promote"
	pruneCommand   = "prune"
)

// newLocker returns the lock that all blueprints under a prefix share, as they share its images.
func newLocker(client *oci.Client, prefix oci.Prefix) *registrylock.Locker {
	return registrylock.New(client, prefix, markerRepository)
}

// lockGroup lets commands that import or sign one release hold the lock together.
// They write the same tags, and [sigset.Merge] keeps both their signatures.
func lockGroup(r *Release, layout Layout) digest.Digest {
	return digest.FromString(fmt.Sprint(r.Digest(), layout.Flat))
}

// readLocks takes a snapshot, and says which right is missing if it may not.
func readLocks(ctx context.Context, locker *registrylock.Locker) (registrylock.Snapshot, error) {
	snapshot, err := locker.Read(ctx)
	if errors.Is(err, oci.ErrDenied) {
		err = fmt.Errorf("%w\nCommands that change a registry take turns through that repository's tags, so let this login list them", err)
	}
	return snapshot, err
}
