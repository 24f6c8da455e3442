package release

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// digestHoldingTag is [digestAt] for a tag that should lead to want. It differs only
// for a client from [oci.Client.ForRepair]. A damaged copy of want then counts
// as a free tag, so that it is written again. Any other damaged manifest still
// holds its tag, and its digest is returned.
func digestHoldingTag(ctx context.Context, client *oci.Client, ref oci.Reference, want digest.Digest) (digest.Digest, error) {
	artifact, err := client.Resolve(ctx, ref)
	if !errors.Is(err, oci.ErrNotFound) {
		return artifact.Descriptor.Digest, err
	}
	if damaged := oci.DamagedDigest(err); damaged != want {
		return damaged, nil
	}
	return "", nil
}

// damagedSignature returns an artifact with only the digest of the damaged
// signature under a tag, or readErr if the registry does not tell that. The digest
// is all that prune needs, since a signature keeps no other manifest. Failing would
// block prune for good, as only the archive with that very signature can repair it.
func damagedSignature(ctx context.Context, client *oci.Client, tag oci.Reference, readErr error) (oci.Artifact, error) {
	damaged, err := digestHoldingTag(ctx, client.ForRepair(), tag, "")
	if err != nil || damaged == "" {
		return oci.Artifact{}, readErr
	}
	return oci.Artifact{Descriptor: ocispec.Descriptor{Digest: damaged}, Store: client.Repository(tag)}, nil
}
