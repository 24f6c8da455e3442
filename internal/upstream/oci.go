package upstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// maxCachedExtraBlob is the size up to which an artifact's other blobs, such as
// its config, are cached along with the selected layer.
const maxCachedExtraBlob = 1 << 20

// OCI takes the layer that an OCIRepository selects.
func (f *Fetcher) OCI(ctx context.Context, name string, spec sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	repository, err := f.repository(withoutCredentials(spec.URL), spec.Insecure)
	if err != nil {
		return nil, err
	}
	ref := *cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{})
	var mediaTypes []string
	if spec.LayerSelector != nil && spec.LayerSelector.MediaType != "" {
		mediaTypes = []string{spec.LayerSelector.MediaType}
	}
	isChart := slices.Contains(mediaTypes, chart.MediaTypeLayer)

	request := lock.Request{Kind: lock.OCI, From: sourcev1.OCIRepositoryPrefix + repository.Name()}
	var resolve func() (lock.Pin, error)
	switch {
	case ref.Digest != "":
		request.Ref = "digest " + ref.Digest
		resolve = func() (lock.Pin, error) { return lock.Pin{Digest: digest.Digest(ref.Digest)}, nil }
	case ref.SemVer != "":
		request.Ref = "semver " + ref.SemVer
		if isChart { // the same range may choose another tag
			request.Ref = "chart " + request.Ref
		}
		if ref.SemverFilter != "" {
			request.Ref += ", filter " + ref.SemverFilter
		}
		resolve = func() (lock.Pin, error) { return f.resolveRange(ctx, repository, ref, isChart) }
	default:
		tag := cmp.Or(ref.Tag, "latest")
		request.Ref = "tag " + tag
		resolve = func() (lock.Pin, error) {
			sum, err := f.resolveTag(ctx, repository, tag)
			return lock.Pin{Digest: sum}, err
		}
	}
	return fetchPinned(ctx, f, name, request, resolve, func(pin lock.Pin) (*source.Layer, error) {
		layer, err := f.layer(ctx, repository, pin.Digest, mediaTypes...)
		if err == nil {
			layer.Pin = request
		}
		return layer, err
	})
}

// repository reads an oci:// URL as Flux does, where Docker Hub's short names work.
func (f *Fetcher) repository(address string, insecure bool) (oci.Reference, error) {
	ref, err := oci.ParseReference(address)
	if err != nil {
		return ref, err
	}
	if ref.Tag != "" || ref.Digest != "" {
		return ref, fmt.Errorf("%w %q: the URL must not have a tag or digest; move it to `ref`", oci.ErrInvalidReference, address)
	}
	isDockerHub := ref.Registry == "docker.io" || ref.Registry == "index.docker.io"
	if isDockerHub && !strings.Contains(ref.Repository, "/") {
		ref.Repository = "library/" + ref.Repository
	}
	if insecure {
		f.client.AllowPlainHTTP(ref.Registry)
	}
	return ref, nil
}

func (f *Fetcher) resolveRange(ctx context.Context, repository oci.Reference, ref sourcev1.OCIRepositoryRef, isChart bool) (lock.Pin, error) {
	filter, err := regexp.Compile(ref.SemverFilter)
	if err != nil {
		return lock.Pin{}, fmt.Errorf("%w: semverFilter: %w", blueprint.ErrInvalid, err)
	}
	tags, err := f.Tags(ctx, repository)
	if err != nil {
		return lock.Pin{}, err
	}
	available := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !filter.MatchString(tag) })
	if len(available) == 0 {
		return lock.Pin{}, noMatch("tag that matches", ref.SemverFilter, tags)
	}
	if isChart {
		available = chartVersions(available)
	}
	best, err := highestInRange(ref.SemVer, available)
	if err != nil {
		return lock.Pin{}, err
	}
	pin := lock.Pin{Version: best[len(best)-1]}
	pin.Digest, err = f.resolveTag(ctx, repository, chartTag(pin.Version))
	return pin, err
}

// Tags lists a repository's tags.
func (f *Fetcher) Tags(ctx context.Context, repository oci.Reference) ([]string, error) {
	return f.tags.GetContext(ctx, repository.Name(), func() ([]string, error) {
		tags, err := withSlot(ctx, f, func() ([]string, error) { return f.client.Tags(ctx, repository) })
		return tags, registryError(err)
	})
}

func (f *Fetcher) resolve(ctx context.Context, ref oci.Reference) (oci.Artifact, error) {
	return f.resolved.GetContext(ctx, ref, func() (oci.Artifact, error) {
		artifact, err := withSlot(ctx, f, func() (oci.Artifact, error) { return f.client.Resolve(ctx, ref) })
		return artifact, registryError(err)
	})
}

// resolveTag gives the digest that a tag leads to.
func (f *Fetcher) resolveTag(ctx context.Context, repository oci.Reference, tag string) (digest.Digest, error) {
	artifact, err := f.resolve(ctx, repository.WithTag(tag))
	if err != nil {
		return "", f.withAvailableTags(ctx, repository.WithTag(tag), err)
	}
	return artifact.Descriptor.Digest, f.cacheManifest(ctx, repository, artifact)
}

// withAvailableTags adds the tags that a repository has to an error about one that it lacks.
func (f *Fetcher) withAvailableTags(ctx context.Context, ref oci.Reference, err error) error {
	if ref.Digest == "" && errors.Is(err, source.ErrNoMatch) {
		if tags, listErr := f.Tags(ctx, ref.WithTag("")); listErr == nil {
			return fmt.Errorf("%w; %s", err, describeAvailable(ref.Tag, tags))
		}
	}
	return err
}

// registryError adds this package's sentinel to an error of the registry client.
func registryError(err error) error {
	switch {
	case errors.Is(err, oci.ErrNotFound):
		return fmt.Errorf("%w: %w", source.ErrNoMatch, err)
	case errors.Is(err, oci.ErrCorrupt):
		return fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	return err
}

// layer reads the first layer that has one of the media types, or with none given, the very first.
func (f *Fetcher) layer(ctx context.Context, repository oci.Reference, sum digest.Digest, mediaTypes ...string) (*source.Layer, error) {
	root, manifest, err := f.imageManifest(ctx, repository, sum)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		return len(mediaTypes) == 0 || slices.Contains(mediaTypes, layer.MediaType)
	})
	if at < 0 {
		var available []string
		for _, layer := range manifest.Layers {
			available = append(available, layer.MediaType)
		}
		return nil, noMatch("layer of type", cmp.Or(strings.Join(mediaTypes, " or "), "any"), available)
	}
	store := cachedStore{f, repository}
	data, err := store.read(ctx, manifest.Layers[at])
	if err != nil {
		return nil, err
	}
	// The artifact's other small blobs are cached now, so that the artifact can later be packed offline.
	for _, desc := range append([]ocispec.Descriptor{manifest.Config}, manifest.Layers...) {
		if desc.Size <= maxCachedExtraBlob {
			_, _ = store.read(ctx, desc) // rendering does not need it, and copying it will report the error
		}
	}
	return &source.Layer{
		Blob:     oci.Blob{MediaType: manifest.Layers[at].MediaType, Data: data},
		Artifact: oci.Artifact{Descriptor: root, Store: store},
	}, nil
}

// imageManifest reads a manifest by digest. Of an index it takes the entry for linux/amd64, as Flux does.
func (f *Fetcher) imageManifest(ctx context.Context, repository oci.Reference, sum digest.Digest) (ocispec.Descriptor, *ocispec.Manifest, error) {
	data, err := f.manifestData(ctx, repository, sum)
	if err != nil {
		return ocispec.Descriptor{}, nil, err
	}
	var document struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return ocispec.Descriptor{}, nil, fmt.Errorf("read manifest %s: %w", sum, err)
	}
	for _, child := range document.Manifests {
		if child.Platform == nil || child.Platform.OS == "linux" && child.Platform.Architecture == "amd64" {
			return f.imageManifest(ctx, repository, child.Digest)
		}
	}
	root := ocispec.Descriptor{MediaType: cmp.Or(document.MediaType, ocispec.MediaTypeImageManifest), Digest: sum, Size: int64(len(data))}
	return root, &document.Manifest, nil
}

func (f *Fetcher) manifestData(ctx context.Context, repository oci.Reference, sum digest.Digest) ([]byte, error) {
	repository.Digest = sum
	return f.blob(ctx, repository.Name(), sum, func() ([]byte, error) {
		artifact, err := f.resolve(ctx, repository)
		if err != nil {
			return nil, err
		}
		return oci.ReadAll(ctx, artifact.Store, artifact.Descriptor)
	})
}

// cachedStore reads a repository through the cache.
type cachedStore struct {
	fetcher    *Fetcher
	repository oci.Reference
}

func (s cachedStore) read(ctx context.Context, desc ocispec.Descriptor) ([]byte, error) {
	f := s.fetcher
	return f.blob(ctx, s.repository.Name(), desc.Digest, func() ([]byte, error) {
		data, err := withSlot(ctx, f, func() ([]byte, error) { return oci.ReadAll(ctx, f.client.Repository(s.repository), desc) })
		return data, registryError(err)
	})
}

// Fetch streams a large blob that the cache lacks, and does not keep it.
func (s cachedStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if desc.Size > maxCachedExtraBlob && desc.Digest.Validate() == nil {
		if data, ok := s.fetcher.cache.blob(desc.Digest); ok {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
		return s.fetcher.client.Repository(s.repository).Fetch(ctx, desc)
	}
	data, err := s.read(ctx, desc)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}
