// Package pack turns a blueprint into a release.
//
// A blueprint names a Flux repository's top-level Kustomizations. [Build] renders
// that repository as Flux would, and collects every file, chart and image that the
// render calls for. It then plans the redirects: the patches that make each Flux
// object read from the release, and no longer from Git or a Helm repository. Last
// it proves the result, by rendering the release from its own content alone and
// comparing the two renders.
//
// The result is a draft. Signing it is the job of [release.Seal], and writing it
// that of packages airgap and release. Only then are image layers downloaded.
//
// Three terms recur. A fault is a problem that stops the pack, reported with the
// object or file that has it. A stand-in is a local copy of a ConfigMap or Secret
// that exists only at the site; it is rendered with, and never shipped. A scrambled
// render is a second one with the Secrets' values changed, so that whatever differs
// from the first is known to come from a Secret.
//
// [Render], [Images] and [Lock] run the first steps alone, and show or store what
// those found.
package pack

import (
	"context"
	"sync"

	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Options say how to reach the upstreams: the Git servers, Helm repositories and
// registries that the repository names. The zero value works.
type Options struct {
	Client *oci.Client
	// CacheDir defaults to $BUNDLE_CACHE, or else to the user's cache folder.
	CacheDir string
	// Locked makes it an error to have no blueprint.lock. A lock that exists is
	// obeyed in any case.
	Locked bool
	// TrustedRoot is the content of Sigstore's trusted_root.json, for keyless checks.
	TrustedRoot []byte
	// Progress counts the bytes of the files that must be read for their digests.
	Progress oci.Progress
}

// Result is a release that lacks only its signature.
type Result struct {
	Report
	Draft release.Draft `json:"-"`
	// HasFlux says that the release installs Flux itself.
	HasFlux bool `json:"hasFlux"`
}

// Build makes the draft of a release, for [release.Seal]. It reads no image layer,
// except those of an OLM catalog or an operator, and no download that the lock pins.
//
// The error lists every independent fault. It wraps [blueprint.ErrInvalid], unless
// an upstream failed to answer. Where an upstream's signature fails a check, it
// wraps [release.ErrUnverified].
func Build(ctx context.Context, bp *blueprint.Blueprint, opts Options) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// If there is a lock, it must pin everything. Without one, Frozen has no effect.
	// An overridden variable may name an image or a chart that the lock can't know.
	p, err := newPacker(bp, opts, upstream.Options{Frozen: opts.Locked || len(bp.Overrides) == 0})
	if err != nil {
		return nil, err
	}
	// The policy's keys are read first, so that a wrong path is found before any download.
	policy, err := p.readSignaturePolicy(ctx, opts.TrustedRoot)
	if err != nil {
		return nil, err
	}

	// 1. Render every cluster, and pin each chart, source and image to a digest. Each
	// step goes on after a fault, with what it has, and the last one reports them all.
	found, err := p.resolve(ctx)
	if err != nil {
		return nil, err
	}
	p.checkOverrides(found)
	p.checkNoPinIsUnused(found)
	p.offerPauseImage(found)

	// 2. In the background, check the upstreams' signatures and read the images'
	// manifests. That waits on the network, while step 3 keeps the CPU busy.
	subjects := policy.subjectsWithRequirements(ctx, found)
	var imageManifests []oci.Artifact
	var background sync.WaitGroup
	background.Go(func() { checkSubjects(ctx, subjects) })
	background.Go(func() { imageManifests = preloadManifests(ctx, found.images) })

	// 3. Collect the files, plan the redirects, and prove the result.
	draft, err := p.provenDraft(ctx, found)
	if err != nil {
		cancel()
		background.Wait()
		return nil, err
	}

	// 4. Add what step 2 found.
	background.Wait()
	for _, image := range imageManifests {
		draft.Content[image.Descriptor.Digest] = image
	}
	if err := p.addEvidence(ctx, &draft, found, subjects); err != nil {
		return nil, err
	}
	return &Result{Report: p.report.finish(), Draft: draft, HasFlux: everyClusterGetsFlux(found.clusters)}, nil
}

// preloadManifests reads the manifests below each image's index into memory, which
// saves a round trip when the release is written.
func preloadManifests(ctx context.Context, images []pinnedImage) []oci.Artifact {
	preloaded := make([]oci.Artifact, len(images))
	inParallel(images, func(i int) { preloaded[i] = images[i].artifact.Preloaded(ctx) })
	return preloaded
}
