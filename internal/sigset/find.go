package sigset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Signatures are read before anything is verified, so their size and number are limited.
const (
	maxSignatureSize = 64 << 10
	// MaxSignatures is how many signatures a subject may have in each format.
	MaxSignatures = 100
)

// anyBundleMediaType is the start of the media type of every version of Sigstore's bundle.
const anyBundleMediaType = "application/vnd.dev.sigstore.bundle"

var errTooMany = fmt.Errorf("%w: there are more than %d", sign.ErrUnverified, MaxSignatures)

// Repository is where a subject's signatures are looked up, in a registry or an archive.
type Repository interface {
	// Store reads the repository's manifests and blobs.
	Store() oci.Store
	// Resolve fails with [oci.ErrNotFound] if the tag is not there.
	Resolve(ctx context.Context, tag string) (oci.Artifact, error)
	Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error)
}

// InRegistry is ref's repository.
func InRegistry(client *oci.Client, ref oci.Reference) Repository {
	return registryRepository{client: client, ref: ref.WithTag("")}
}

type registryRepository struct {
	client *oci.Client
	ref    oci.Reference
}

func (r registryRepository) Store() oci.Store { return oci.Required(r.client.Repository(r.ref)) }

func (r registryRepository) Resolve(ctx context.Context, tag string) (oci.Artifact, error) {
	return r.client.Resolve(ctx, r.ref.WithTag(tag))
}

func (r registryRepository) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	r.ref.Digest = subject
	return r.client.Referrers(ctx, r.ref)
}

// Existing is what a repository has of one subject's signatures.
type Existing struct {
	// Signatures are well-formed, but not yet verified.
	Signatures []Signature
	// Damage describes the signatures that are listed, but lost or corrupt.
	Damage []error
	// HasBundle says that some Sigstore bundle refers to the subject, be it a
	// signature or an attestation. Flux then ignores the tag format.
	HasBundle bool
	// tagLayers are the readable layers under the ".sig" tag, whatever they hold.
	tagLayers []ocispec.Descriptor
}

// FluxVerifies reports whether Flux's source-controller, given the keys, would accept the subject.
func (e Existing) FluxVerifies(ctx context.Context, keys sign.PublicKeys, subject digest.Digest) bool {
	return slices.ContainsFunc(e.Signatures, func(s Signature) bool {
		return s.IsBundle() == e.HasBundle && s.VerifiedBy(ctx, keys, subject)
	})
}

// Find reads a subject's signatures in both formats. Those in known are not
// downloaded again. Any error but damage fails it, so that an outage never reads as "unsigned".
func Find(ctx context.Context, repository Repository, subject digest.Digest, known []Signature) (Existing, error) {
	tagged := finder{repository: repository, subject: subject, known: known}
	bundles := tagged
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return tagged.readTag(ctx, Tag(subject), sign.TagMediaType) })
	both.Go(func() error { return bundles.readReferrers(ctx) })
	if err := both.Wait(); err != nil {
		return Existing{}, fmt.Errorf("read its signatures: %w", err)
	}
	return Existing{
		Signatures: append(tagged.Signatures, bundles.Signatures...),
		Damage:     append(tagged.Damage, bundles.Damage...),
		HasBundle:  bundles.HasBundle,
		tagLayers:  tagged.tagLayers,
	}, nil
}

// finder collects what it reads in its [Existing].
type finder struct {
	Existing
	repository Repository
	subject    digest.Digest
	known      []Signature
}

// readTag reads those layers of the manifest under a tag that have one of the media types.
func (f *finder) readTag(ctx context.Context, tag string, mediaTypes ...string) error {
	artifact, err := f.repository.Resolve(ctx, tag)
	if errors.Is(err, oci.ErrNotFound) {
		return nil
	}
	if err != nil {
		return f.recordDamage(err)
	}
	manifest, err := artifact.ReadManifest(ctx)
	if err != nil {
		return f.recordDamage(err)
	}
	if len(manifest.Layers) > MaxSignatures {
		return errTooMany
	}
	for _, layer := range manifest.Layers {
		var readErr error
		if slices.Contains(mediaTypes, layer.MediaType) && !isTooLarge(layer) {
			_, readErr = f.readLayer(ctx, layer)
		}
		if readErr == nil {
			f.tagLayers = append(f.tagLayers, layer)
		}
		if err := f.recordDamage(readErr); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) readReferrers(ctx context.Context) error {
	referrers, err := f.repository.Referrers(ctx, f.subject)
	if err != nil {
		return f.recordDamage(err)
	}
	var likely, others []ocispec.Descriptor
	for _, referrer := range referrers {
		if referrer.MediaType != ocispec.MediaTypeImageManifest {
			continue
		}
		switch referrer.ArtifactType {
		case sign.BundleMediaType, ocispec.MediaTypeEmptyJSON, "": // some registries list the config's type, or none
			likely = append(likely, referrer)
		default:
			others = append(others, referrer)
		}
	}
	if len(likely) > MaxSignatures {
		return errTooMany
	}
	for _, referrer := range likely {
		if err := f.recordDamage(f.readReferrer(ctx, referrer)); err != nil {
			return err
		}
	}
	// Flux looks for a bundle in referrers of every artifact type.
	for _, referrer := range others[:min(len(others), MaxSignatures)] {
		if f.HasBundle {
			break
		}
		err := f.readReferrer(ctx, referrer)
		unreadable := errors.Is(err, oci.ErrCorrupt) || errors.Is(err, oci.ErrWithheld)
		if err != nil && !unreadable {
			return err
		}
	}
	return nil
}

func (f *finder) readReferrer(ctx context.Context, referrer ocispec.Descriptor) error {
	manifest, err := oci.Artifact{Descriptor: referrer, Store: f.repository.Store()}.ReadManifest(ctx)
	if err != nil {
		return err
	}
	if len(manifest.Layers) != 1 || !strings.HasPrefix(manifest.Layers[0].MediaType, anyBundleMediaType) {
		return nil
	}
	layer := manifest.Layers[0]
	if isTooLarge(layer) || layer.MediaType != sign.BundleMediaType {
		// It is no signature of ours, but Flux will read it: an attested SBOM, say.
		f.HasBundle = true
		return nil
	}
	data, err := f.readLayer(ctx, layer)
	if err == nil && !f.HasBundle {
		f.HasBundle = sign.IsBundle(data)
	}
	return err
}

func isTooLarge(layer ocispec.Descriptor) bool {
	size := layer.Size
	for key, value := range layer.Annotations {
		size += int64(len(key) + len(value))
	}
	return layer.Size > maxSignatureSize || size > maxSignatureSize // the sum may have overflowed
}

// readLayer returns a layer's content, and adds it to the signatures if it is a well-formed one.
func (f *finder) readLayer(ctx context.Context, layer ocispec.Descriptor) ([]byte, error) {
	found := Signature{layer: ocispec.Descriptor{MediaType: layer.MediaType, Digest: layer.Digest, Size: layer.Size, Annotations: layer.Annotations}}
	sameContent := func(s Signature) bool { return s.layer.Digest == layer.Digest && s.layer.Size == layer.Size }
	if i := slices.IndexFunc(f.known, sameContent); i >= 0 {
		found.data = f.known[i].data
	} else {
		data, err := oci.ReadAll(ctx, f.repository.Store(), found.layer)
		if err != nil {
			return nil, err
		}
		found.data = data
	}
	if found.isWellFormed(f.subject) && !slices.ContainsFunc(f.Signatures, found.equal) {
		f.Signatures = append(f.Signatures, found)
	}
	return found.data, nil
}

// recordDamage adds an [oci.ErrCorrupt] to Damage, and returns any other error.
func (f *finder) recordDamage(err error) error {
	if errors.Is(err, oci.ErrCorrupt) {
		f.Damage = append(f.Damage, fmt.Errorf("signature: %w", err))
		return nil
	}
	return err
}
