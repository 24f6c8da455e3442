package release

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Draft is a release before it is signed.
type Draft struct {
	// Record's Format is filled in by [Seal].
	Record Record
	// Tree is the tar.gz of the release's own files.
	Tree []byte
	// Content has every image, chart, source, file and attachment of the record, by the digest that the record pins.
	Content map[digest.Digest]oci.Artifact
	// Revision is the Git commit that was packed, if any. It goes in the release's
	// signatures and not in the record, so that equal trees keep equal digests.
	Revision string
}

// NewSource wraps a tar.gz as an artifact that Flux pulls. Its digest depends on the layer alone.
func NewSource(layer []byte) (oci.Artifact, error) {
	return oci.NewArtifact(oci.Blob{MediaType: ConfigMediaType, Data: []byte("{}")}, []oci.Blob{{MediaType: LayerMediaType, Data: layer}}, nil)
}

// Seal makes the release, and signs it and each of its charts and sources in
// both of cosign's formats. It reads no content and uses no network.
func Seal(ctx context.Context, draft Draft, signer *sign.Signer) (*Release, error) {
	record := draft.Record
	record.Format = record.lowestFormat()
	if err := record.validate(); err != nil {
		return nil, err
	}
	// A nil list would be written as null. Always write [], so that equal records have equal digests.
	record.Clusters = append([]Cluster{}, record.Clusters...)
	record.Images = append([]Image{}, record.Images...)
	record.Charts = append([]Chart{}, record.Charts...)
	record.Sources = append([]Source{}, record.Sources...)
	config, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("encode the record: %w", err)
	}
	if err := checkRecordLimits(config); err != nil {
		return nil, fmt.Errorf("%w; split the blueprint", err)
	}
	// Read the record back, so that it is exactly what a reader will get, and shares no memory with the draft.
	record, err = decodeRecord(config)
	if err != nil {
		return nil, err
	}
	tree := oci.Blob{MediaType: LayerMediaType, Data: draft.Tree}
	root, err := oci.NewArtifact(oci.Blob{MediaType: ConfigMediaType, Data: config}, []oci.Blob{tree}, map[string]string{
		ocispec.AnnotationTitle:   record.Name,
		ocispec.AnnotationVersion: record.Version,
	})
	if err != nil {
		return nil, err
	}

	r := newRelease(root, tree.Descriptor(), record, sign.PublicKeys{signer.Public()})
	for _, p := range r.parts[1:] {
		content := draft.Content[p.Descriptor.Digest]
		got, want := content.Descriptor, p.Descriptor
		isPinned := got.Digest == want.Digest && got.Size == want.Size && got.MediaType == want.MediaType
		if content.Store == nil || !isPinned {
			return nil, fmt.Errorf("%w: %s: the draft does not hold the manifest that the record pins", ErrInvalid, p.name)
		}
		p.Store = content.Store
	}
	if err := r.sign(ctx, signer, draft.Revision); err != nil {
		return nil, err
	}
	return r, nil
}
