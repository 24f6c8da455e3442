package airgap

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

const (
	blockSize   = 512
	trailerSize = 2 * blockSize
	// smallBlobSize is large enough for every signature.
	smallBlobSize = 64 << 10
	// checksumRecord is the PAX record that holds the digest of a JSON entry,
	// which no manifest covers. "comment" is the one record that every tar ignores.
	checksumRecord = "comment"
	// maxArchiveSize keeps sums of sizes far from overflow.
	maxArchiveSize = 1 << 50
)

// plan lays out every byte of an archive before any blob is fetched.
type plan struct {
	segments []segment
	size     int64
	// partList is the segment that keeps room for parts.json, if the archive is split.
	partList segment
	// placed has the blobs and manifests that have an entry.
	placed map[digest.Digest]bool
}

// segment is one tar entry: some bytes that are known now, and then perhaps a
// blob that has yet to be fetched.
type segment struct {
	offset int64
	// data is the padding of the previous entry, this entry's header, and its
	// content if that is in memory.
	data []byte
	// blob is the zero value if data holds the content.
	blob ocispec.Descriptor
}

func (s segment) hasBlob() bool     { return s.blob.Digest != "" }
func (s segment) blobOffset() int64 { return s.offset + int64(len(s.data)) }

// newPlan puts metadata first, so that the reader of a stream can verify the
// release and learn all that it names before the first layer. If parts is not
// zero, it keeps room for a list of that many parts.
func newPlan(c *contents, parts int) (*plan, error) {
	p := &plan{placed: map[digest.Digest]bool{}}
	if err := p.addJSONFiles(c, parts); err != nil {
		return nil, err
	}
	return p, p.addGraph(c.graph)
}

// addGraph adds the manifests and blobs, and ends the tar.
func (p *plan) addGraph(graph *oci.Graph) error {
	for _, manifest := range graph.Manifests() {
		if err := p.addBlob(manifest.Descriptor, manifest.Data); err != nil {
			return err
		}
	}
	var metadata, layers []ocispec.Descriptor
	for _, desc := range graph.Blobs() {
		if desc.Size <= smallBlobSize || desc.MediaType == release.ConfigMediaType {
			metadata = append(metadata, desc)
		} else {
			layers = append(layers, desc)
		}
	}
	for _, desc := range slices.Concat(metadata, layers) {
		if err := p.addBlob(desc, nil); err != nil {
			return err
		}
	}
	p.addSegment(make([]byte, trailerSize), ocispec.Descriptor{})
	return nil
}

func (p *plan) addJSONFiles(c *contents, parts int) error {
	if err := p.addLayoutFile(); err != nil {
		return err
	}
	if parts > 0 {
		if err := p.addJSON(partsFile, nil, parts*partEntrySize); err != nil {
			return err
		}
		p.partList = p.segments[len(p.segments)-1]
	}
	if delta := c.deltaJSON(); len(delta.Omitted)+len(delta.Whole) > 0 {
		if err := p.addJSON(deltaFile, delta, 0); err != nil {
			return err
		}
	}
	return p.addJSON(ocispec.ImageIndexFile, c.index, 0)
}

// addLayoutFile adds the first entry, which is the same in every archive.
func (p *plan) addLayoutFile() error {
	version := fmt.Appendf(nil, `{"imageLayoutVersion":%q}`, ocispec.ImageLayoutVersion)
	return p.addEntry(tar.Header{Name: ocispec.ImageLayoutFile, Size: int64(len(version))}, version, ocispec.Descriptor{})
}

// addBlob adds an entry under blobs/. data is nil unless the content is in memory.
func (p *plan) addBlob(desc ocispec.Descriptor, data []byte) error {
	if p.placed[desc.Digest] {
		return nil
	}
	p.placed[desc.Digest] = true
	// GNU's header holds sizes from 8 GiB up by itself. PAX needs an extra
	// entry for them, which oras does not read.
	header := tar.Header{Name: oci.LayoutPath(desc.Digest), Size: desc.Size, Format: tar.FormatGNU}
	if data != nil {
		return p.addEntry(header, data, ocispec.Descriptor{})
	}
	return p.addEntry(header, nil, desc)
}

// addJSON adds an entry with a checksum, and pads it with spaces up to minSize.
func (p *plan) addJSON(name string, value any, minSize int) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", name, err)
	}
	data = append(data, bytes.Repeat([]byte(" "), max(0, minSize-len(data)))...)
	records := map[string]string{checksumRecord: digest.FromBytes(data).String()}
	return p.addEntry(tar.Header{Name: name, Size: int64(len(data)), PAXRecords: records}, data, ocispec.Descriptor{})
}

func (p *plan) addEntry(header tar.Header, data []byte, blob ocispec.Descriptor) error {
	header.Typeflag = tar.TypeReg
	header.Mode = 0o644
	header.ModTime = time.Unix(0, 0)
	var encoded bytes.Buffer
	if err := tar.NewWriter(&encoded).WriteHeader(&header); err != nil {
		return fmt.Errorf("encode the entry %s: %w", header.Name, err)
	}
	if header.Size > maxArchiveSize-p.size {
		return fmt.Errorf("%s claims %d bytes, more than any archive holds", header.Name, header.Size)
	}
	p.addSegment(append(encoded.Bytes(), data...), blob)
	return nil
}

// addSegment includes the zeros that pad the previous entry. They must be
// written, since a file from an interrupted run may hold anything there.
func (p *plan) addSegment(data []byte, blob ocispec.Descriptor) {
	padding := make([]byte, padded(p.size)-p.size)
	next := segment{offset: p.size, data: append(padding, data...), blob: blob}
	p.segments = append(p.segments, next)
	p.size = next.blobOffset() + blob.Size
}

// padded rounds a size up to whole tar blocks.
func padded(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }
