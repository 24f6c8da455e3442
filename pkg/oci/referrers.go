package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/transport"
)

// referrersTag is the fallback tag: a registry without the referrers API keeps
// the list of a subject's referrers under it.
func referrersTag(subject digest.Digest) string {
	return strings.Replace(subject.String(), ":", "-", 1)
}

// Referrers lists the manifests whose subject is ref's digest. It uses the
// referrers API or, where the registry has none, the fallback tag.
//
// The API may answer from a cache, as Quay's does for a minute. So those of the
// expected referrers that it leaves out are listed too, if the repository has them.
func (c *Client) Referrers(ctx context.Context, ref Reference, expected ...Artifact) ([]ocispec.Descriptor, error) {
	list, err := c.listReferrers(ctx, ref)
	if err != nil || list.apiErr != nil {
		return list.referrers, err
	}
	for _, artifact := range expected {
		if lists(list.referrers, artifact.Descriptor) {
			continue
		}
		has, err := c.HasManifest(ctx, ref, artifact.Descriptor)
		if err != nil {
			return nil, err
		}
		if !has {
			continue
		}
		entry, err := readReferrerEntry(ctx, artifact)
		if err != nil {
			return nil, err
		}
		list.referrers = append(list.referrers, entry)
	}
	return list.referrers, nil
}

func lists(referrers []ocispec.Descriptor, wanted ocispec.Descriptor) bool {
	return slices.ContainsFunc(referrers, func(listed ocispec.Descriptor) bool { return listed.Digest == wanted.Digest })
}

type referrerList struct {
	referrers []ocispec.Descriptor
	// apiErr is the refusal of the referrers API. If it is set, the list is the fallback tag's.
	apiErr error
}

func (c *Client) listReferrers(ctx context.Context, ref Reference) (referrerList, error) {
	if err := errors.Join(ref.Validate(), ref.Digest.Validate()); err != nil {
		return referrerList{}, err
	}
	repo := c.repository(ref)
	// Asking both ways at once saves a round trip.
	var fromTag []ocispec.Descriptor
	var fallback errgroup.Group
	fallback.Go(func() (err error) {
		fromTag, err = repo.referrersFromTag(ctx, ref.Digest)
		return err
	})
	fromAPI, apiErr := repo.referrersFromAPI(ctx, ref.Digest)
	tagErr := fallback.Wait()

	switch {
	case apiErr == nil:
		return referrerList{referrers: fromAPI}, nil
	case !lacksReferrersAPI(apiErr):
		return referrerList{}, fmt.Errorf("list the referrers of %s: %w", ref, apiErr)
	case tagErr != nil:
		return referrerList{}, fmt.Errorf("list the referrers of %s: %w", ref, tagErr)
	}
	return referrerList{referrers: fromTag, apiErr: apiErr}, nil
}

// referrersFromAPI returns the pages that it got before any error.
func (r repository) referrersFromAPI(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var referrers []ocispec.Descriptor
	err := eachPage(ctx, r, r.url("referrers/"+subject.String()), func(page ocispec.Index) {
		referrers = append(referrers, page.Manifests...)
	})
	return referrers, err
}

func (r repository) referrersFromTag(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	tagged, err := r.resolve(ctx, Reference{Tag: referrersTag(subject)})
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return tagged.Children(ctx)
}

// lacksReferrersAPI accepts any lasting refusal, since not every registry
// answers an unknown route with the 404 that the specification asks for.
func lacksReferrersAPI(err error) bool {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return !transport.Busy(refusal.status)
	}
	return errors.Is(err, errNotAList)
}

// Attach writes the root manifests of artifacts whose subject is ref's digest.
// Each goes under its To's tag, if that has one, and its blobs must be in the
// repository already. Where the registry has no referrers API, Attach also adds
// them to the list under the fallback tag. Two callers that do so at the same
// time can overwrite each other's entries.
func (c *Client) Attach(ctx context.Context, ref Reference, items []Item) error {
	var entries []ocispec.Descriptor
	for _, item := range items {
		entry, err := readReferrerEntry(ctx, item.Artifact)
		if err != nil {
			return err
		}
		entries = append(entries, entry)
	}

	var existing referrerList
	readExisting := func() (err error) {
		existing, err = c.ForWriting().listReferrers(ctx, ref)
		return err
	}
	var requests errgroup.Group
	requests.Go(readExisting)
	for _, item := range items {
		requests.Go(func() error { return c.Put(ctx, ref.WithTag(item.To.Tag), item.Artifact) })
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	// A refusal with an error code may only have meant that the repository did
	// not exist yet. It does now, so ask again.
	if refusal, ok := errors.AsType[*statusError](existing.apiErr); ok && refusal.code != "" {
		if err := readExisting(); err != nil {
			return err
		}
	}
	if existing.apiErr == nil {
		return nil // the registry keeps the list itself
	}
	return c.extendReferrersTag(ctx, ref, existing.referrers, entries)
}

func readReferrerEntry(ctx context.Context, artifact Artifact) (ocispec.Descriptor, error) {
	data, err := ReadAll(ctx, artifact.Store, artifact.Descriptor)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return referrerEntry(Manifest{Descriptor: artifact.Descriptor, Data: data})
}

// referrerEntry describes a manifest as a list of referrers does.
func referrerEntry(referrer Manifest) (ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	if err := json.Unmarshal(referrer.Data, &manifest); err != nil {
		return ocispec.Descriptor{}, fmt.Errorf("%s: %w", describe(referrer.Descriptor), err)
	}
	entry := referrer.Descriptor
	entry.ArtifactType = cmp.Or(manifest.ArtifactType, manifest.Config.MediaType)
	entry.Annotations = manifest.Annotations
	return entry, nil
}

// extendReferrersTag writes the fallback tag, unless it lists all the entries already.
func (c *Client) extendReferrersTag(ctx context.Context, subject Reference, listed, entries []ocispec.Descriptor) error {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: listed}
	for _, entry := range entries {
		if !lists(index.Manifests, entry) {
			index.Manifests = append(index.Manifests, entry)
		}
	}
	if len(index.Manifests) == len(listed) {
		return nil
	}
	data, err := json.Marshal(index)
	if err != nil {
		return fmt.Errorf("encode index: %w", err)
	}
	artifact := withRoot(Blob{MediaType: index.MediaType, Data: data}, memoryStore{})
	return c.Put(ctx, subject.WithTag(referrersTag(subject.Digest)), artifact)
}
