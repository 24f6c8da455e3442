package airgap

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

const maxJSONSize = 32 << 20

// entryReader reads the entries of an archive, whether that is in files or in a stream.
type entryReader interface {
	oci.Store
	// openEntry returns a nil reader if there is no such entry.
	openEntry(name string) (entry, io.Reader)
}

// readImageLayout reads the archive's index, and the list of what it leaves out if it is a delta.
func readImageLayout(name string, archive entryReader) (release.ImageLayout, error) {
	layout := release.ImageLayout{Name: name}
	var delta deltaList
	err := errors.Join(readJSON(archive, ocispec.ImageIndexFile, &layout.Index), readJSON(archive, deltaFile, &delta))
	if err != nil {
		return layout, fmt.Errorf("%s: %w", name, err)
	}
	layout.Gaps = release.Gaps{Since: delta.Since, Omitted: map[digest.Digest]bool{}}
	for _, blob := range delta.Omitted {
		layout.Gaps.Omitted[blob] = true
	}
	layout.Gaps.Patching = delta.Patching
	if err := delta.Validate(layout.Gaps.Omitted); err != nil {
		return layout, fmt.Errorf("%s: %s: %w", name, deltaFile, err)
	}
	layout.Store = deltaReader{archive: archive, omitted: layout.Gaps.Omitted}
	return layout, nil
}

// deltaReader answers [release.ErrOmitted] for a blob that a delta leaves out
// on purpose, so that callers can tell it from one that the archive has lost.
type deltaReader struct {
	archive oci.Store
	omitted map[digest.Digest]bool
}

func (r deltaReader) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if !r.omitted[desc.Digest] {
		return r.archive.Fetch(ctx, desc)
	}
	if neverOmitted(desc) || oci.IsManifest(desc) {
		return nil, fmt.Errorf("%w: %s lists it, and a delta leaves out only layers", oci.ErrCorrupt, deltaFile)
	}
	return nil, release.ErrOmitted
}

// readJSON decodes an entry. If there is no such entry, it leaves into as it is.
func readJSON(archive entryReader, name string, into any) error {
	found, content := archive.openEntry(name)
	if content == nil {
		return nil
	}
	if found.size > maxJSONSize {
		return fmt.Errorf("%s: %w: it is larger than %d MiB", name, oci.ErrCorrupt, maxJSONSize>>20)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if found.checksum != "" && found.checksum != found.checksum.Algorithm().FromBytes(data) {
		return fmt.Errorf("%s: %w: it does not match its checksum; copy the archive again", name, oci.ErrCorrupt)
	}
	// The size does not bound the memory: "{}" decodes to a struct fifty times as large.
	if bytes.Count(data, []byte("{")) > maxEntries {
		return fmt.Errorf("%s: %w: it has more than %d entries", name, oci.ErrCorrupt, maxEntries)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w: %w", name, oci.ErrCorrupt, err)
	}
	return nil
}

// openBlob opens the entry of a blob or a manifest, and checks its size.
func openBlob(archive entryReader, desc ocispec.Descriptor) (entry, io.Reader, error) {
	if err := desc.Digest.Validate(); err != nil {
		return entry{}, nil, fmt.Errorf("%w: %w", oci.ErrCorrupt, err)
	}
	found, content := archive.openEntry(oci.LayoutPath(desc.Digest))
	if content == nil {
		return entry{}, nil, fmt.Errorf("%w in the archive", oci.ErrNotFound)
	}
	if found.size != desc.Size {
		return entry{}, nil, fmt.Errorf("%w: its entry has %d bytes, and not %d", oci.ErrCorrupt, found.size, desc.Size)
	}
	return found, content, nil
}
