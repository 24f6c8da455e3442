package release

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

// digestToKeep is [digestAt] for a tag that should lead to want. It differs only
// for a client from [oci.Client.ForRepair]. A damaged copy of want then counts
// as a free tag, so that it is written again. Any other damaged manifest still
// holds its tag, and its digest is returned.
func digestToKeep(ctx context.Context, client *oci.Client, ref oci.Reference, want digest.Digest) (digest.Digest, error) {
	artifact, err := client.Resolve(ctx, ref)
	if !errors.Is(err, oci.ErrNotFound) {
		return artifact.Descriptor.Digest, err
	}
	if damaged := oci.DamagedDigest(err); damaged != want {
		return damaged, nil
	}
	return "", nil
}
