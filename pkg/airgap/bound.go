package airgap

import (
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// These are the most that delta.json says about one blob.
const (
	omittedEntrySize = 140 // a SHA-512 in quotes
	patchEntrySize   = 1 << 10
)

// SizeBound adds up the most that manifests and blobs take in a delta. Unlike [Measure], it
// needs no signed release. Its zero value is empty.
type SizeBound struct{ size int64 }

// Size is in bytes.
func (b *SizeBound) Size() int64 { return b.size }

// AddGraph adds all manifests, and the blobs that a site with atSite must get.
func (b *SizeBound) AddGraph(graph *oci.Graph, atSite map[digest.Digest]bool) {
	for _, manifest := range graph.Manifests() {
		b.addEntry(manifest.Descriptor)
	}
	for _, blob := range graph.Blobs() {
		if atSite[blob.Digest] && !neverOmitted(blob) {
			b.size += omittedEntrySize
		} else {
			b.addEntry(blob)
			b.size += patchEntrySize
		}
	}
}

// AddUnchangedImage adds a manifest of an image whose blobs the site has. It need not be read,
// since their list in delta.json is shorter than the manifest that lists them too.
func (b *SizeBound) AddUnchangedImage(manifest ocispec.Descriptor) {
	b.addEntry(manifest)
	b.size += min(manifest.Size, maxArchiveSize)
}

// addEntry keeps made-up sizes from overflowing the sum.
func (b *SizeBound) addEntry(desc ocispec.Descriptor) {
	b.size = min(b.size+blockSize+padded(min(desc.Size, maxArchiveSize)), maxArchiveSize)
}
