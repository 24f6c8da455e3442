package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/pkg/oci"
)

// Pin is what a request was resolved to in this run.
func (f *Fetcher) Pin(request lock.Request) lock.Pin {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.used[request]
}

// URL is the address of what a request asks for, which for a chart ends in its name.
func URL(request lock.Request) string {
	address, _, _ := strings.Cut(request.From, "?")
	return strings.TrimSuffix(strings.TrimRight(address, "/")+"/"+request.Chart, "/")
}

// InRegistry reports whether a request is for content in an OCI registry. Only
// that can have attachments: signatures, attestations and SBOMs.
func InRegistry(request lock.Request) bool {
	return request.Kind == lock.Image || strings.HasPrefix(request.From, sourcev1.OCIRepositoryPrefix)
}

// referenceOf is the repository of a request that is [InRegistry]. It has a tag
// only for an image that is pulled by tag.
func (f *Fetcher) referenceOf(request lock.Request) (oci.Reference, error) {
	if request.Kind != lock.Image {
		return f.repository(URL(request), false)
	}
	ref, err := oci.ParseImage(request.From)
	if ref.Digest != "" {
		ref = ref.WithTag("")
	}
	return ref, err
}

// survey finds out, once for each repository, how its attachments can be listed.
func (f *Fetcher) survey(ctx context.Context, ref oci.Reference) (oci.Survey, error) {
	return f.surveys.GetContext(ctx, ref.Name(), func() (oci.Survey, error) { return f.client.Survey(ctx, ref), ctx.Err() })
}

// Expect saves [Fetcher.Attachments] a round trip. It starts, in the background,
// the requests that don't need the digest.
func (f *Fetcher) Expect(ctx context.Context, request lock.Request) {
	_, locked := f.lockedPin("", request)
	if locked || f.opts.Frozen || !InRegistry(request) {
		return
	}
	if ref, err := f.referenceOf(request); err == nil {
		go f.survey(ctx, ref) //nolint:errcheck // it fails only once the run is over
	}
}

// Attachments finds and pins the signatures, attestations and SBOMs of what an
// earlier request fetched. For an index it covers each platform's image too.
// Where the lock pins the request, the lock's list is taken and nothing is added.
// With [oci.ErrReferrersDenied] it still pins and returns those that it found.
func (f *Fetcher) Attachments(ctx context.Context, request lock.Request) ([]lock.Attachment, error) {
	if !InRegistry(request) {
		return nil, nil
	}
	pin := f.Pin(request)
	if locked, ok := f.lockedPin("", request); ok && locked.Digest == pin.Digest {
		return f.recordAttachments(pin, locked.Attachments), nil
	}
	ref, err := f.referenceOf(request)
	if err != nil {
		return nil, err
	}
	repository := ref.WithTag("")
	at := repository
	at.Digest = pin.Digest
	attachments, err := f.attachments.GetContext(ctx, at, func() ([]lock.Attachment, error) {
		survey, err := f.survey(ctx, ref)
		if err != nil {
			return nil, err
		}
		s := &attachmentSearch{Fetcher: f, repository: repository, survey: survey, visited: map[digest.Digest]bool{}}
		s.group, s.ctx = errgroup.WithContext(ctx)
		s.group.Go(func() error {
			root, err := f.pinnedRoot(s.ctx, request, at)
			if err != nil {
				return err
			}
			return s.visit(root, 0)
		})
		err = s.group.Wait()
		slices.SortFunc(s.all, func(a, b lock.Attachment) int {
			return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Suffix, b.Suffix), cmp.Compare(a.Digest, b.Digest))
		})
		return slices.Compact(s.all), cmp.Or(err, s.denial)
	})
	if err != nil {
		err = fmt.Errorf("%s: look for its signatures: %w", request, err)
		if !errors.Is(err, oci.ErrReferrersDenied) {
			return nil, err
		}
	}
	return f.recordAttachments(pin, attachments), err
}

func (f *Fetcher) recordAttachments(pin lock.Pin, attachments []lock.Attachment) []lock.Attachment {
	f.mu.Lock()
	defer f.mu.Unlock()
	pin.Attachments = attachments
	f.used[pin.Request] = pin
	return attachments
}

// pinnedRoot is the manifest that a request was resolved to. It costs no request
// to the registry, since resolving has left it in memory or in the cache.
func (f *Fetcher) pinnedRoot(ctx context.Context, request lock.Request, at oci.Reference) (oci.Artifact, error) {
	if root, ok := f.roots.Load(request); ok {
		artifact, _ := root.(oci.Artifact)
		return artifact, nil
	}
	root, _, err := f.manifestOrIndex(ctx, at.WithTag(""), at.Digest)
	return root, err
}

// manifestOrIndex reads a manifest or an index through the cache.
func (f *Fetcher) manifestOrIndex(ctx context.Context, repository oci.Reference, sum digest.Digest) (oci.Artifact, ocispec.Manifest, error) {
	var document struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	data, err := f.manifestData(ctx, repository, sum)
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	implied := ocispec.MediaTypeImageManifest
	if document.Manifests != nil {
		implied = ocispec.MediaTypeImageIndex
	}
	root := ocispec.Descriptor{MediaType: cmp.Or(document.MediaType, implied), Digest: sum, Size: int64(len(data))}
	return oci.Artifact{Descriptor: root, Store: cachedStore{f, repository}}, document.Manifest, err
}
