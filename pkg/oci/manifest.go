package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"

	octetStream = "application/octet-stream"

	acceptManifests = ocispec.MediaTypeImageIndex + ", " + ocispec.MediaTypeImageManifest + ", " + dockerList + ", " + dockerManifest

	// maxManifestSize is the most that registries take.
	maxManifestSize = 4 << 20
)

// Manifest is a manifest or an index whose data has been checked against its digest.
type Manifest struct {
	Descriptor ocispec.Descriptor
	Data       []byte
}

// subject is the manifest that this one refers to, or nil.
func (m Manifest) subject() *ocispec.Descriptor {
	var manifest anyManifest
	if json.Unmarshal(m.Data, &manifest) != nil {
		return nil
	}
	return manifest.Subject
}

// IsManifest reports whether desc describes a manifest or an index, and not a blob.
func IsManifest(desc ocispec.Descriptor) bool { return isManifestType(desc.MediaType) }

// IsIndex reports whether desc is a manifest that lists other manifests.
func IsIndex(desc ocispec.Descriptor) bool { return isIndexType(desc.MediaType) }

func isIndexType(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageIndex || mediaType == dockerList
}

func isManifestType(mediaType string) bool {
	isImage := mediaType == ocispec.MediaTypeImageManifest || mediaType == dockerManifest
	return isImage || isIndexType(mediaType)
}

// describe names content in an error.
func describe(desc ocispec.Descriptor) string {
	if IsManifest(desc) {
		return "manifest " + desc.Digest.String()
	}
	return "blob " + desc.Digest.String()
}

// anyManifest decodes a manifest or an index, in OCI's form or Docker's.
type anyManifest struct {
	SchemaVersion int                  `json:"schemaVersion"`
	MediaType     string               `json:"mediaType"`
	Config        *ocispec.Descriptor  `json:"config"`
	Layers        []ocispec.Descriptor `json:"layers"`
	Manifests     []ocispec.Descriptor `json:"manifests"`
	Subject       *ocispec.Descriptor  `json:"subject"`
}

var errNotAManifest = fmt.Errorf("%w: the answer is no manifest", ErrUnsupported)

// manifestType finds the media type of a manifest that a registry served. The
// type in the content wins over the Content-Type header, so that every mirror
// of a manifest yields the same descriptor.
func manifestType(served Blob) (string, error) {
	var manifest anyManifest
	if err := json.Unmarshal(served.Data, &manifest); err != nil {
		return "", errNotAManifest
	}
	header, _, _ := mime.ParseMediaType(served.MediaType)
	declared := cmp.Or(manifest.MediaType, header)
	switch {
	case manifest.SchemaVersion == 1:
		return "", errors.New("the manifest is in Docker's schema 1, which runtimes no longer pull; push the image again with a current tool")
	case isManifestType(declared):
		return declared, nil
	case manifest.MediaType == "" && manifest.Manifests != nil:
		return ocispec.MediaTypeImageIndex, nil
	case manifest.MediaType == "" && manifest.Config != nil:
		return ocispec.MediaTypeImageManifest, nil
	case manifest.SchemaVersion == 0:
		return "", errNotAManifest
	default:
		return "", fmt.Errorf("the manifest has the unknown type %q", declared)
	}
}

// successors lists what a manifest names: an index's manifests, or an image's
// config and layers. A manifest's subject is not among them.
func successors(desc ocispec.Descriptor, data []byte) ([]ocispec.Descriptor, error) {
	var manifest anyManifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, fmt.Errorf("%s: %w: %w", describe(desc), ErrCorrupt, err)
	}
	isIndex := isIndexType(desc.MediaType)
	claimsOtherKind := manifest.MediaType != "" && isIndexType(manifest.MediaType) != isIndex
	lacksConfig := !isIndex && manifest.Config == nil
	if claimsOtherKind || lacksConfig {
		return nil, fmt.Errorf("%s: %w: it is not of type %s", describe(desc), ErrCorrupt, desc.MediaType)
	}
	named := manifest.Manifests
	if !isIndex {
		named = slices.Concat([]ocispec.Descriptor{*manifest.Config}, manifest.Layers)
	}
	for _, child := range named {
		if err := checkDescriptor(child); err != nil {
			return nil, fmt.Errorf("%s: %w", describe(desc), err)
		}
	}
	return named, nil
}

// checkDescriptor must pass before a digest is put in a URL or chooses a hash function.
func checkDescriptor(desc ocispec.Descriptor) error {
	if desc.Digest.Validate() != nil || desc.Size < 0 {
		return fmt.Errorf("%w: a descriptor has the digest %q and the size %d", ErrCorrupt, desc.Digest, desc.Size)
	}
	return nil
}
