package patch

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"
)

const (
	// A smaller stream gains less than its recipe costs.
	minStreamSize = 128
	maxStreams    = 1 << 18
	// maxStreamExpansion leaves a compression bomb as it is.
	maxStreamExpansion = 32
	// signatureReach is how far on each side of its first byte a signature may lie.
	signatureReach  = 32
	gzipTrailerSize = 8
)

// A stream is a deflate stream within a text.
type stream struct {
	offset int64
	content
}

// content tells streams apart. A collision only makes a patch larger.
type content struct {
	size     int64
	checksum uint32
}

// findChangedStreams returns where each text has streams that the other lacks. The rest are cheaper to copy as they are.
func findChangedStreams(ctx context.Context, base, target *io.SectionReader) (inBase, inTarget []int64, err error) {
	var found [2][]stream
	var group errgroup.Group
	for i, text := range []*io.SectionReader{base, target} {
		group.Go(func() (err error) {
			found[i], err = findStreams(ctx, text)
			return err
		})
	}
	err = group.Wait()
	return offsetsWithout(found[0], found[1]), offsetsWithout(found[1], found[0]), err
}

// findStreams finds the compressed data of gzip files, of the members of zip files such as jars and wheels, and of
// the debug sections of programs.
func findStreams(ctx context.Context, text *io.SectionReader) ([]stream, error) {
	f := finder{text: text, inflater: flate.NewReader(nil), allowance: maxStreamExpansion * text.Size()}
	const chunkSize = 1 << 20
	buf := make([]byte, signatureReach+chunkSize+signatureReach)
	for start := int64(0); start < text.Size() && len(f.streams) < maxStreams && f.allowance > 0; start += chunkSize {
		copy(buf, buf[chunkSize:chunkSize+signatureReach])
		n, err := text.ReadAt(buf[signatureReach:], start)
		if err != nil && err != io.EOF {
			return nil, err
		}
		clear(buf[signatureReach+n:])
		for i, b := range buf[signatureReach : signatureReach+min(n, chunkSize)] {
			if beginsSignature[b] && start+int64(i) >= f.end {
				f.try(start+int64(i), buf[i:i+2*signatureReach])
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return f.streams, nil
}

const (
	gzipSignature = "\x1f\x8b\x08"
	zipSignature  = "PK\x03\x04"
	zlibSignature = 0x78
)

var beginsSignature = [256]bool{0x1f: true, 'P': true, zlibSignature: true}

type finder struct {
	text      *io.SectionReader
	inflater  io.ReadCloser
	streams   []stream
	end       int64 // of the last stream
	allowance int64 // of bytes to inflate
}

// try looks whether the bytes around at introduce a stream.
func (f *finder) try(at int64, around []byte) {
	here := around[signatureReach:]
	const zipDeflate, elfZlib, elfHeaderSize = 8, 1, 24
	switch {
	case string(here[:3]) == gzipSignature:
		if offset, found := afterGzipHeader(f.text, at); found {
			f.add(offset)
		}
	case string(here[:4]) == zipSignature && binary.LittleEndian.Uint16(here[8:]) == zipDeflate:
		name, extra := binary.LittleEndian.Uint16(here[26:]), binary.LittleEndian.Uint16(here[28:])
		f.add(at + 30 + int64(name) + int64(extra))
	case here[0] == zlibSignature && binary.LittleEndian.Uint64(around[signatureReach-elfHeaderSize:]) == elfZlib:
		if binary.BigEndian.Uint16(here)%31 == 0 {
			f.add(at + 2)
		}
	}
}

// add notes the stream at offset, if there is one.
func (f *finder) add(offset int64) {
	in := newCursor(tail(f.text, offset), 4096)
	_ = f.inflater.(flate.Resetter).Reset(in.Reader, nil) // it reads nothing yet
	expanded, err := io.CopyN(io.Discard, f.inflater, f.allowance)
	size := in.offset()
	f.allowance -= max(expanded, size)
	if !errors.Is(err, io.EOF) {
		return
	}
	f.end = offset + size
	if size < minStreamSize || expanded > maxStreamExpansion*size {
		return
	}
	checksum := crc32.NewIEEE()
	if _, err := io.CopyN(checksum, tail(f.text, offset), size); err == nil {
		f.streams = append(f.streams, stream{offset, content{size, checksum.Sum32()}})
	}
}

// afterGzipHeader returns where the stream of the gzip member at offset begins.
func afterGzipHeader(text *io.SectionReader, offset int64) (start int64, found bool) {
	in := newCursor(tail(text, offset), 512)
	_, err := gzip.NewReader(in.Reader)
	return offset + in.offset(), err == nil
}

func offsetsWithout(streams, others []stream) (offsets []int64) {
	shared := make(map[content]bool, len(others))
	for _, s := range others {
		shared[s.content] = true
	}
	for _, s := range streams {
		if !shared[s.content] {
			offsets = append(offsets, s.offset)
		}
	}
	return offsets
}
