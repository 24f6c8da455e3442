package patch

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
)

// A Scratch makes temporary files, and removes them together.
type Scratch struct {
	// Dir is their folder. The default is the system's temporary one.
	Dir   string
	mu    sync.Mutex
	files []*os.File
}

// Fill makes a file of what write writes.
func (s *Scratch) Fill(write func(io.Writer) error) (*io.SectionReader, error) {
	file, err := outfile.Nameless(cmp.Or(s.Dir, os.TempDir()))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.files = append(s.files, file)
	s.mu.Unlock()

	buffered := bufio.NewWriterSize(file, bufferSize)
	if err := write(buffered); err != nil {
		return nil, err
	}
	if err := buffered.Flush(); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(file, 0, size), err
}

// Remove removes all files that were made.
func (s *Scratch) Remove() {
	for _, file := range s.files {
		file.Close()
	}
}

// Keep exempts a file from [Scratch.Remove]. Closing the result removes it.
func (s *Scratch) Keep(content *io.SectionReader) io.Closer {
	file, _, _ := content.Outer()
	i := slices.IndexFunc(s.files, func(own *os.File) bool { return own == file })
	kept := s.files[i]
	s.files = slices.Delete(s.files, i, i+1)
	return kept
}

// Fetch makes a file of a blob, which it verifies. The file of a [Store] is verified already, and is not copied.
func (s *Scratch) Fetch(ctx context.Context, store oci.Store, blob ocispec.Descriptor) (*io.SectionReader, error) {
	if own, isFile := store.(fileStore); isFile {
		return own.file, nil
	}
	return s.Fill(func(file io.Writer) error {
		return oci.Stream(ctx, store, blob, func(content io.Reader) error {
			_, err := io.Copy(file, content)
			return err
		})
	})
}

// Store returns a store that answers every request with the content of file, which must be verified.
func Store(file *io.SectionReader) oci.Store { return fileStore{file} }

type fileStore struct{ file *io.SectionReader }

func (s fileStore) Fetch(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	return io.NopCloser(tail(s.file, 0)), nil
}
