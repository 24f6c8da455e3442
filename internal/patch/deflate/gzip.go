package deflate

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

const (
	gzipHeader  = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	blockTokens = 1 << 14
	// gzipBatch is the text that is compressed at a time. It is more than the longest block.
	gzipBatch = 6 << 20
)

// A Gzip compresses the same text to the same bytes under any toolchain, which a library does not promise. So it
// serves for all that gets a digest. Its bytes are those of Go 1.26's default level, which made the first releases.
type Gzip struct {
	to       io.Writer
	out      writer
	pending  parse
	checksum uint32
	size     uint32
}

// NewGzip returns a Gzip that writes to to. It must be closed.
func NewGzip(to io.Writer) *Gzip {
	g := &Gzip{to: to, pending: parse{tables: &tables{}}}
	g.out.buf = []byte(gzipHeader)
	return g
}

func (g *Gzip) Write(data []byte) (int, error) {
	g.checksum = crc32.Update(g.checksum, crc32.IEEETable, data)
	g.size += uint32(len(data))
	for rest := data; len(rest) > 0; {
		n := min(len(rest), gzipBatch-len(g.pending.text))
		g.pending.text = append(g.pending.text, rest[:n]...)
		rest = rest[n:]
		if len(g.pending.text) == gzipBatch {
			// The last matches may yet turn out otherwise.
			g.writeBlocks(gzipBatch - 4*maxLength)
		}
	}
	return len(data), g.out.flush(g.to)
}

// Close ends the stream.
func (g *Gzip) Close() error {
	g.writeBlocks(len(g.pending.text))
	g.out.begin(&block{kind: stored, final: true}, 0)
	g.out.buf = binary.LittleEndian.AppendUint32(g.out.buf, g.checksum)
	g.out.buf = binary.LittleEndian.AppendUint32(g.out.buf, g.size)
	return g.out.flush(g.to)
}

// writeBlocks writes the blocks that end by limit, and keeps a window's worth of their text.
func (g *Gzip) writeBlocks(limit int) {
	p := &g.pending
	p.matches = p.matches[:0]
	matchers[goDefault](p)
	rest := tokens{p.text, p.start, p.matches}
	for rest.at < len(rest.text) {
		end := min(rest.endAfter(blockTokens), len(rest.text))
		if end > limit {
			break
		}
		var own tokens
		own, rest, _ = rest.cut(end)
		b := smallestBlock(own)
		g.out.begin(b, end-own.at)
		g.out.writeText(b, own)
	}
	p.sinceFlush += int64(rest.at - p.start)
	p.start = min(rest.at, windowSize)
	p.text = append(p.text[:0], p.text[rest.at-p.start:]...)
}

// smallestBlock chooses the kind of block that spells t in the fewest bits.
func smallestBlock(t tokens) *block {
	literals, distances := t.frequencies()
	if len(t.matches) == 0 {
		distances[0] = 1 // some decoders need a code, used or not
	}
	own, headerBits := newHeader(literals[:], distances[:])
	b := &block{kind: fixed, header: fixedHeader}
	bits := weigh(literals[:], fixedHeader.literalLengths()) + weigh(distances[:], fixedHeader.distanceLengths())
	if ownBits := headerBits + weigh(literals[:], own.literalLengths()) + weigh(distances[:], own.distanceLengths()); ownBits < bits {
		b, bits = &block{kind: dynamic, header: own}, ownBits
	}
	for _, m := range t.matches {
		_, lengthBits := lengthSymbol(m.length)
		_, distanceBits := distanceSymbol(m.distance)
		bits += lengthBits + distanceBits
	}
	if size := len(t.text) - t.at; size <= 0xffff && (size+5)*8 < 3+bits {
		return &block{kind: stored}
	}
	return b
}

// newHeader returns the header for symbols that are so frequent, and its size in bits.
func newHeader(literals, distances []int32) (h header, bits int) {
	predictLengths(h.lengths[:], literals, 15)
	h.literalCount = len(trimmed(h.lengths[:], firstLengthSymbol))
	predictLengths(h.lengths[h.literalCount:], distances, 15)
	h.distanceCount = len(trimmed(h.lengths[h.literalCount:], 1))

	var runs [headerSymbols]int32
	for at, lengths := 0, h.lengths[:h.literalCount+h.distanceCount]; at < len(lengths); {
		r := predictRun(lengths, at)
		h.runs = append(h.runs, r)
		runs[r.symbol]++
		at += r.count()
	}
	predictLengths(h.headerLengths[:], runs[:], 7)
	h.headerCount = len(trimmed(inHeaderOrder(h.headerLengths[:]), 4))
	return h, 5 + 5 + 4 + 3*h.headerCount + weigh(runs[:], h.headerLengths[:]) + weigh(runs[:], runExtraBits[:])
}

func weigh(frequencies []int32, lengths []uint8) (bits int) {
	for symbol, length := range lengths {
		bits += int(frequencies[symbol]) * int(length)
	}
	return bits
}
