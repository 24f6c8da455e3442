package imagescan

import (
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"math"
	"os"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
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
	if cached, err := s.cache.Open(cacheFolder, layer.Digest.Encoded()); err == nil {
		defer cached.Close()
		// The first pass checks gzip's checksum, so that no record of a damaged file is used.
		if readRecords(cached, func(record) {}) == nil {
			return readRecords(cached, use)
		}
	}
	scratch := outfile.ScratchFolder(s.cache.Dir)
	records, err := outfile.Nameless(scratch)
	if err != nil {
		return err
	}
	defer records.Close()
	if err := writeRecords(ctx, records, store, layer, scratch); err != nil {
		return err
	}
	s.cache.Write(cacheFolder, layer.Digest.Encoded(), fromStart(records))
	return readRecords(records, use)
}

func fromStart(file *os.File) io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }

// writeRecords fetches and scans a layer. It fails unless the layer matches its digest.
func writeRecords(ctx context.Context, to io.Writer, store oci.Store, layer ocispec.Descriptor, scratch string) error {
	compressed, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(compressed)
	err = oci.Stream(ctx, store, layer, func(content io.Reader) error {
		return scanLayer(ctx, "layer "+layer.Digest.String(), content, scratch, func(r record) error { return encoder.Encode(r) })
	})
	if err != nil {
		return err
	}
	return compressed.Close()
}

func readRecords(file *os.File, use func(record)) error {
	plain, err := gzip.NewReader(fromStart(file))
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
