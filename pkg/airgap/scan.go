package airgap

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Limits far above a release of thousands of images.
const (
	maxEntries  = 500_000
	maxNameSize = 255
)

var errCutShort = errors.New("it is cut short")

// entry is where the content of one file in the tar is.
type entry struct {
	offset, size int64
	// checksum is empty if the entry has none.
	checksum digest.Digest
}

// scanner reads and checks tar headers, both in files and in streams.
//
// This package only ever looks names up, so no entry can reach the file system.
// The scanner still refuses links and names that lead out of the archive,
// because people also unpack archives with tar.
type scanner struct {
	tar     *tar.Reader
	input   *countingReader
	entries map[string]entry
	// count includes the folders, which are not in entries.
	count int
	// nextHeader is the offset at which the next header should be.
	nextHeader int64
}

func newScanner(archive io.Reader) *scanner {
	input := &countingReader{reader: archive}
	return &scanner{tar: tar.NewReader(input), input: input, entries: map[string]entry{}}
}

// next moves to the next file, and returns its name. After the tar's trailer it returns [io.EOF].
func (s *scanner) next() (string, error) {
	for s.count < maxEntries {
		s.count++
		header, err := s.tar.Next()
		switch {
		// Package tar also returns EOF if the input ends between two entries,
		// without a trailer.
		case errors.Is(err, io.EOF) && !s.input.exhausted:
			return "", io.EOF
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return "", errCutShort
		case err != nil:
			return "", err
		}
		// The clone lets go of the header's buffer, which may be much larger.
		name := strings.Clone(path.Clean(header.Name))
		if err := s.checkHeader(name, header); err != nil {
			return "", err
		}
		if header.Typeflag == tar.TypeDir {
			s.nextHeader = s.input.offset
			continue
		}
		found := entry{offset: s.input.offset, size: header.Size}
		// An archive that was unpacked and packed again has no checksums, and is still valid.
		if checksum, err := digest.Parse(header.PAXRecords[checksumRecord]); err == nil {
			found.checksum = digest.Digest(strings.Clone(checksum.String()))
		}
		s.entries[name] = found
		s.nextHeader = found.offset + padded(found.size)
		return name, nil
	}
	return "", fmt.Errorf("it has more than %d entries", maxEntries)
}

func (s *scanner) checkHeader(name string, header *tar.Header) error {
	_, duplicate := s.entries[name]
	switch {
	case len(name) > maxNameSize || header.Size > maxArchiveSize:
		return fmt.Errorf("the entry %.80q has a name or a size past all limits", name)
	case !fs.ValidPath(name) || strings.ContainsAny(name, `\:`):
		return fmt.Errorf("the entry %q leads out of the archive", name)
	case header.Typeflag == tar.TypeDir:
		return nil
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("the entry %q is no plain file", name)
	case duplicate:
		return fmt.Errorf("it has two entries named %q", name)
	}
	return nil
}

// countingReader knows the offset that it has reached.
type countingReader struct {
	reader io.Reader
	offset int64
	// exhausted says that the latest read got no byte, and an error.
	exhausted bool
}

func (r *countingReader) Read(data []byte) (int, error) {
	n, err := r.reader.Read(data)
	r.offset += int64(n)
	r.exhausted = n == 0 && err != nil
	return n, err
}

// Seek lets package tar skip an entry's content. If it fails, tar reads the content instead.
func (r *countingReader) Seek(offset int64, whence int) (int64, error) {
	file, ok := r.reader.(io.Seeker)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	reached, err := file.Seek(offset, whence)
	r.offset = reached
	return reached, err
}
