package release

import (
	"context"
	"errors"
	"strings"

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

// damagedLeaf returns an artifact with only the digest of the damaged manifest under
// a tag, if that is a signature or one of the leaves. These keep no other manifest,
// so the digest is all that prune needs. Failing could block prune for good, as only
// an old archive may have that very manifest. For any other it returns readErr.
func damagedLeaf(ctx context.Context, client *oci.Client, tag oci.Reference, leaves map[digest.Digest]bool, readErr error) (oci.Artifact, error) {
	damaged, err := digestHoldingTag(ctx, client.ForRepair(), tag, "")
	isSignature := isCosignTag(tag.Tag) && strings.Contains(tag.Tag, ".sig")
	isLeaf := isSignature || leaves[damaged]
	if err != nil || damaged == "" || !isLeaf {
		return oci.Artifact{}, readErr
	}
	return oci.Artifact{Descriptor: ocispec.Descriptor{Digest: damaged}, Store: client.Repository(tag)}, nil
}
