// Package patch makes a blob from an earlier one, bit for bit, with a patch that is about as large as the change.
//
// A small change alters all of a compressed blob. So both blobs are first expanded: the gzip around a layer, and then
// the compressed files within it that differ. The patch has a delta between these two texts, and recipes that compress
// the new text again just as its builder did. It holds no path and no digest, only offsets into its one base.
//
// docs/formats.md describes the format, which the files in testdata freeze.
package patch

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

var (
	// ErrInvalid says that a patch is damaged, or does not make the blob that it should.
	ErrInvalid = errors.New("the patch is damaged")
	// ErrUnsupported says that no patch can make a blob.
	ErrUnsupported = errors.New("its compression can't be repeated")
)

// A patch begins with magic and a header. Its sections follow in this order.
const (
	baseStreams  = iota // where the base has the compressed files to expand
	innerOutline        // the recipe for the target's compressed files
	innerDetails
	outerOutline // the recipe for the gzip around the target
	outerDetails
	steps // the delta
	bulk  // its long stretches of new bytes, in zstd
	sectionCount
)

const (
	magic = "bundle patch 1\n"
	// MaxExpansion is how many times larger than its blob a text may be. It is just above what one gzip can reach.
	MaxExpansion = 1100
	bulkWindow   = 8 << 20
	bufferSize   = 1 << 16
)

type header struct {
	baseIsGzip   int64 // 0 or 1
	baseText     int64
	targetText   int64
	sectionSizes [sectionCount]int64
}

func (h *header) fields() []*int64 {
	fields := []*int64{&h.baseIsGzip, &h.baseText, &h.targetText}
	for i := range h.sectionSizes {
		fields = append(fields, &h.sectionSizes[i])
	}
	return fields
}

func (h *header) encode() []byte {
	data := []byte(magic)
	for _, field := range h.fields() {
		data = binary.AppendUvarint(data, uint64(*field))
	}
	return data
}

// fits reports whether the texts are within MaxExpansion of their blobs.
func (h *header) fits(baseSize, targetSize int64) bool {
	return h.baseText/MaxExpansion <= baseSize && h.targetText/MaxExpansion <= targetSize
}

// readHeader returns a patch's header and its sections.
func readHeader(patch *io.SectionReader) (h header, sections [sectionCount]*io.SectionReader, err error) {
	in := bufio.NewReader(io.NewSectionReader(patch, 0, patch.Size()))
	if start, _ := in.Peek(len(magic)); string(start) != magic {
		return h, sections, errors.New("it does not begin as one")
	}
	_, _ = in.Discard(len(magic)) // it was peeked
	for _, field := range h.fields() {
		value, err := binary.ReadUvarint(in)
		if err != nil || value > 1<<56 {
			return h, sections, errors.New("its header is invalid")
		}
		*field = int64(value)
	}
	offset := int64(len(h.encode()))
	for i, size := range h.sectionSizes {
		sections[i] = io.NewSectionReader(patch, offset, size)
		offset += size
	}
	if offset != patch.Size() {
		return h, sections, fmt.Errorf("it has %d bytes, and its header says %d", patch.Size(), offset)
	}
	return h, sections, nil
}

// ScratchSize returns how much disk [Apply] needs for a patch, besides the blob that it writes.
func ScratchSize(patch *io.SectionReader) (int64, error) {
	h, _, err := readHeader(patch)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return h.baseText, nil
}

// Memory estimates what [Make] takes for these blobs. [Apply] takes no more.
func Memory(base, target *io.SectionReader) int64 {
	return 32<<20 + min(5*max(likelyTextSize(base), likelyTextSize(target)), 64<<20)
}

// likelyTextSize goes by the usual ratio, or by the size at the end of a gzip blob if that is more.
func likelyTextSize(blob *io.SectionReader) int64 {
	var stated uint32
	if _, isGzip := afterGzipHeader(blob, 0); isGzip {
		_ = binary.Read(tail(blob, blob.Size()-4), binary.LittleEndian, &stated) // Make reports a blob that can't be read
	}
	return max(3*blob.Size(), int64(stated))
}

// isAboutContent reports whether err comes from what a blob or a patch holds, and not from the disk or the caller.
func isAboutContent(ctx context.Context, err error) bool {
	_, isFromDisk := errors.AsType[*fs.PathError](err)
	return err != nil && !isFromDisk && ctx.Err() == nil
}
