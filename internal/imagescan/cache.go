package imagescan

import (
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// cacheFolder has one file of records for each layer. Its number must change with
// the shape of a record, and with what this package or package images finds.
const cacheFolder = "layers-1"

// record is what one entry of a layer comes to. Records are written and read one at a time.
type record struct {
	Kind recordKind
	Path string
	// Text is a file's beginning, a program's strings with a newline after each, or
	// the reason why something is unread.
	Text   string
	Images []string
}

type recordKind int

const (
	otherFile recordKind = iota // it only hides what lower layers have at its path
	whiteout
	textFile
	goProgram
	unread
)

// size is about the memory that a record takes as part of a [Contents].
func (r record) size() int {
	const recordBytes, stringHeaderBytes = 256, 16
	size := recordBytes + len(r.Path) + len(r.Text)
	if r.Kind == goProgram {
		size += stringHeaderBytes * strings.Count(r.Text, "\n")
	}
	for _, name := range r.Images {
		size += stringHeaderBytes + len(name)
	}
	return size
}

// eachRecord passes a layer's records to use. It fetches the layer only if they are not cached.
func (s *Scanner) eachRecord(ctx context.Context, store oci.Store, layer ocispec.Descriptor, use func(record)) error {
	if err := layer.Digest.Validate(); err != nil { // it becomes a file's name
		return err
	}
	cached := filepath.Join(s.cacheDir, cacheFolder, layer.Digest.Encoded())
	// The first pass checks gzip's checksum, so that no record of a damaged file is used.
	if s.cacheDir != "" && readRecords(cached, func(record) {}) == nil {
		return readRecords(cached, use)
	}
	file, inCache, err := s.createTemp()
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = writeRecords(ctx, file, store, layer)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := readRecords(file.Name(), use); err != nil {
		return err
	}
	if inCache {
		_ = os.Rename(file.Name(), cached) // the cache only saves work
	}
	return nil
}

// createTemp makes a file in the cache, or among the temporary files if the cache can't be written.
func (s *Scanner) createTemp() (file *os.File, inCache bool, err error) {
	folder := filepath.Join(s.cacheDir, cacheFolder)
	if s.cacheDir != "" && os.MkdirAll(folder, 0o700) == nil {
		file, err = os.CreateTemp(folder, ".partial-*")
		if err == nil {
			return file, true, nil
		}
	}
	file, err = os.CreateTemp("", "bundle-layer-*")
	return file, false, err
}

// writeRecords fetches and scans a layer. It fails unless the layer matches its digest.
func writeRecords(ctx context.Context, to io.Writer, store oci.Store, layer ocispec.Descriptor) error {
	compressed, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(compressed)
	err = oci.Stream(ctx, store, layer, func(content io.Reader) error {
		return scanLayer(ctx, "layer "+layer.Digest.String(), content, func(r record) error { return encoder.Encode(r) })
	})
	if err != nil {
		return err
	}
	return compressed.Close()
}

func readRecords(name string, use func(record)) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	decoder := gob.NewDecoder(plain)
	for {
		var r record
		switch err := decoder.Decode(&r); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		use(r)
	}
}
