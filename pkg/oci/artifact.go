package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Artifact is a manifest or an index, with the store that holds all it names.
type Artifact struct {
	Descriptor ocispec.Descriptor
	Store      Store
}

// Blob is small content that is held in memory.
type Blob struct {
	MediaType string
	Data      []byte
}

// Descriptor describes the blob.
func (b Blob) Descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: b.MediaType, Digest: digest.FromBytes(b.Data), Size: int64(len(b.Data))}
}

// Fetch makes the blob a [Store] that holds only itself.
func (b Blob) Fetch(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(b.Data)), nil
}

// LayoutPath is where an OCI image layout keeps a blob or a manifest.
func LayoutPath(content digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, content.Algorithm().String(), content.Encoded())
}

// NewArtifact makes an artifact in memory. The same arguments always give the same digest.
func NewArtifact(config Blob, layers []Blob, annotations map[string]string) (Artifact, error) {
	manifest := ocispec.Manifest{Config: config.Descriptor(), Annotations: annotations}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, layer.Descriptor())
	}
	return Assemble(manifest, append([]Blob{config}, layers...))
}

// Assemble makes an artifact in memory from an OCI manifest and the blobs that it names.
func Assemble(manifest ocispec.Manifest, blobs []Blob) (Artifact, error) {
	manifest.Versioned = specs.Versioned{SchemaVersion: 2}
	manifest.MediaType = ocispec.MediaTypeImageManifest
	data, err := json.Marshal(manifest)
	if err != nil {
		return Artifact{}, fmt.Errorf("encode manifest: %w", err)
	}
	store := memoryStore{}
	for _, blob := range blobs {
		store.add(blob)
	}
	root := store.add(Blob{MediaType: manifest.MediaType, Data: data})
	return Artifact{Descriptor: root, Store: store}, nil
}

// withRoot makes an artifact whose root manifest is in memory, and whose other content is in a store.
func withRoot(root Blob, below Store) Artifact {
	top := memoryStore{}
	desc := top.add(root)
	return Artifact{Descriptor: desc, Store: overlayStore{top: top, below: below}}
}

// Children lists the manifests in an index. Any other artifact has none.
func (a Artifact) Children(ctx context.Context) ([]ocispec.Descriptor, error) {
	if !isIndexType(a.Descriptor.MediaType) {
		return nil, nil
	}
	data, err := ReadAll(ctx, a.Store, a.Descriptor)
	if err != nil {
		return nil, err
	}
	var index anyManifest
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%s: %w: %w", describe(a.Descriptor), ErrCorrupt, err)
	}
	return index.Manifests, nil
}

// Preloaded returns the artifact with all its manifests in memory. A manifest
// that can't be read is skipped here, and reported by the transfer that needs it.
func (a Artifact) Preloaded(ctx context.Context) Artifact {
	manifests := memoryStore{}
	for _, manifest := range walk(ctx, []Item{{Artifact: a}}).Manifests() {
		manifests[manifest.Descriptor.Digest] = manifest.Data
	}
	return Artifact{Descriptor: a.Descriptor, Store: overlayStore{top: manifests, below: a.Store}}
}

// WithFallback returns an artifact from [Assemble] with a second store, which supplies
// the blobs that the manifest names and Assemble was not given.
func (a Artifact) WithFallback(below Store) Artifact {
	if top, ok := a.Store.(memoryStore); ok {
		a.Store = overlayStore{top: top, below: below}
	}
	return a
}
