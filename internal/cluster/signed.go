package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// SignedImages is the part of a release's record with which status checks containers.
type SignedImages struct {
	Release digest.Digest `json:"release"`
	Images  []SignedImage `json:"images"`
	// Ignored has [release.Record.IgnoredImages].
	Ignored []string `json:"ignored,omitempty"`
}

// SignedImage is a [release.Image], less what only a copy needs.
type SignedImage struct {
	Ref          oci.Reference `json:"ref"`
	Digest       digest.Digest `json:"digest"`
	NarrowedFrom digest.Digest `json:"narrowedFrom,omitempty"`
}

// SignedImagesOf takes the images from a release's record.
func SignedImagesOf(r release.Unverified) *SignedImages {
	signed := &SignedImages{Release: r.Digest, Ignored: r.Record.IgnoredImages}
	for _, image := range r.Record.Images {
		signed.Images = append(signed.Images, SignedImage{Ref: image.Ref, Digest: image.Digest, NarrowedFrom: image.NarrowedFrom})
	}
	return signed
}

// ReleaseSource returns the OCIRepository through which Flux reads the installed release, or nil.
func ReleaseSource(tree *kube.Tree) *kube.Node {
	installed := InstalledIn(tree).Digest.String()
	for n := range tree.All() {
		if n.Source != nil && tree.Has(n.Source) && n.Source.Text("spec", "ref", "digest") == installed {
			return n.Source
		}
	}
	return nil
}

// ReleaseRepository says where this program finds a blueprint's releases: where the
// last apply did, or else where Flux does.
func ReleaseRepository(tree *kube.Tree, history []Attempt) (oci.Reference, error) {
	if prefix := lastPrefix(history, InstalledIn(tree).Digest); prefix.Registry != "" && tree.Follower == nil {
		return prefix.Repository(tree.Blueprint), nil
	}
	source := ReleaseSource(tree)
	if source == nil {
		return oci.Reference{}, fmt.Errorf("nothing in the cluster says which registry has the releases of %s", tree.Blueprint)
	}
	return oci.ParseReference(strings.TrimPrefix(source.Text("spec", "url"), sourcev1.OCIRepositoryPrefix))
}

// lastPrefix passes over an attempt that failed before it switched anything, since its
// prefix may be the cause. It takes that prefix only if no other was noted.
func lastPrefix(history []Attempt, installed digest.Digest) oci.Prefix {
	var unproven oci.Prefix
	for _, attempt := range slices.Backward(history) {
		hasSwitched := attempt.Outcome == OutcomeReady || attempt.Digest == installed || attempt.Pending != nil
		if hasSwitched && attempt.Prefix.Registry != "" {
			return attempt.Prefix
		}
		unproven = cmp.Or(unproven, attempt.Prefix)
	}
	return unproven
}
