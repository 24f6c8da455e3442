package airgap

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// maxBuffered bounds how much of a stream is kept in memory until the last
// signature and manifest have passed. It leaves room for the largest record.
const maxBuffered = 96 << 20

// OpenStream reads an archive that passes only once, such as one on stdin. The
// release is verified from its metadata, which comes first. Its layers can be
// read only once, so it is good for one [release.Publish].
func OpenStream(from io.Reader, name string) (release.Origin, error) {
	s := &streamReader{
		name:     name,
		scanner:  newScanner(bufio.NewReaderSize(from, smallBlobSize)),
		buffered: map[string][]byte{},
	}
	s.bufferUpTo(ocispec.ImageIndexFile)
	if s.buffered[ocispec.ImageIndexFile] == nil {
		return release.Origin{}, s.explainMissingIndex()
	}
	layout, err := readImageLayout(name, s)
	layout.Gaps.Next = s.nextBlob
	return release.InImageLayout(layout), markUnverified(err)
}

// streamReader reads an archive in two phases. While the release is being
// verified, Fetch keeps every entry that passes in memory. After that, nextBlob
// hands out the remaining blobs as they come, and keeps none.
type streamReader struct {
	name string

	mu           sync.Mutex
	scanner      *scanner
	buffered     map[string][]byte
	bufferedSize int64
	// err is why no further entry comes. After a complete archive it is [io.EOF].
	err error
}

func (s *streamReader) explainMissingIndex() error {
	_, startedAsArchive := s.scanner.entries[ocispec.ImageLayoutFile]
	if startedAsArchive && !errors.Is(s.err, io.EOF) {
		return markUnverified(s.err)
	}
	if s.scanner.input.offset == 0 {
		return fmt.Errorf("%s: %w: it is empty; check the command that writes to it", s.name, release.ErrInvalid)
	}
	return notAnArchive(s.name)
}

// asDamage turns a read error into an [oci.ErrCorrupt] with the offset. It keeps nil and [io.EOF].
func (s *streamReader) asDamage(err error) error {
	offset := s.scanner.input.offset
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errCutShort):
		return fmt.Errorf("%s is %w: %w after %d bytes; send it again", s.name, oci.ErrCorrupt, errCutShort, offset)
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%s is %w: at byte %d: %w", s.name, oci.ErrCorrupt, offset, err)
	}
	return err
}

// bufferUpTo reads entries into memory until the wanted one is there, or the stream ends.
func (s *streamReader) bufferUpTo(wanted string) {
	for s.buffered[wanted] == nil && s.err == nil {
		s.err = s.asDamage(s.bufferNext(wanted))
	}
}

func (s *streamReader) bufferNext(wanted string) error {
	name, err := s.scanner.next()
	if err != nil {
		return err
	}
	size := s.scanner.entries[name].size
	s.bufferedSize += blockSize + size
	if s.bufferedSize > maxBuffered {
		return fmt.Errorf("%s is not within its first %d MiB, as in an archive that `bundle` wrote", wanted, maxBuffered>>20)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(s.scanner.tar, data); err != nil {
		return err
	}
	s.buffered[name] = data
	return nil
}

func (s *streamReader) openEntry(name string) (entry, io.Reader) {
	if s.buffered[name] == nil {
		return entry{}, nil
	}
	return s.scanner.entries[name], bytes.NewReader(s.buffered[name])
}

// Fetch implements [oci.Store].
func (s *streamReader) Fetch(_ context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if desc.Digest.Validate() == nil {
		s.bufferUpTo(oci.LayoutPath(desc.Digest))
	}
	_, content, err := openBlob(s, desc)
	if errors.Is(err, oci.ErrNotFound) && !errors.Is(s.err, io.EOF) {
		err = s.err // the stream broke before the blob could come
	}
	return io.NopCloser(content), err
}

// nextBlob moves to the next blob of the stream. The reader of the one before it becomes invalid.
func (s *streamReader) nextBlob() (digest.Digest, io.Reader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil {
		name, err := s.scanner.next()
		s.err = s.asDamage(err)
		if algorithmAndHex, ok := strings.CutPrefix(name, ocispec.ImageBlobsDir+"/"); ok {
			return digest.Digest(strings.Replace(algorithmAndHex, "/", ":", 1)), streamedBlob{s}, nil
		}
	}
	return "", nil, s.err
}

// streamedBlob reads the entry at which the stream stands.
type streamedBlob struct{ stream *streamReader }

func (b streamedBlob) Read(data []byte) (int, error) {
	b.stream.mu.Lock()
	defer b.stream.mu.Unlock()
	n, err := b.stream.scanner.tar.Read(data)
	return n, b.stream.asDamage(err)
}
