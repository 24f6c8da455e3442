package deflate

import (
	"cmp"
	"encoding/binary"
	"io"
)

const (
	// copySlack lets a match be copied eight bytes at a time.
	copySlack = 8
	// maxBlocks bounds the memory of a segment that is made of tiny blocks.
	maxBlocks = 4096
	tableBits = 11
)

// A reader decodes a deflate stream, and keeps all of the encoder's choices.
type reader struct {
	bitReader
	block               block
	literals, distances decoder
}

// fill reads the next segment.
func (r *reader) fill(s *segment) error {
	for {
		valid := r.readBlock(s)
		if !valid || r.count < 0 || r.err != nil {
			return cmp.Or(r.err, ErrInvalid)
		}
		r.block.end = len(s.text)
		s.blocks = append(s.blocks, r.block)
		if r.block.final && !r.block.open {
			s.last = true
			return r.endByte()
		}
		full := s.size() > segmentSize || len(s.blocks) == maxBlocks
		switch {
		case s.size() >= minSegmentSize && (full || s.flushed):
			return nil
		case full:
			return ErrInvalid
		}
	}
}

// endByte skips to the next byte. No encoder pads with anything but zeros, and a recipe has no room to say so.
func (r *reader) endByte() error {
	if r.take(r.count&7) != 0 {
		return ErrInvalid
	}
	r.release()
	return nil
}

func (r *reader) readBlock(s *segment) (valid bool) {
	s.flushed = false
	if r.block.open {
		return r.readTokens(s)
	}
	r.block = block{final: r.read(1) == 1, kind: blockKind(r.read(2))}
	switch r.block.kind {
	case stored:
		return r.readStored(s)
	case fixed:
		r.block.header = fixedHeader
	case dynamic:
		if !r.readHeader(&r.block.header) {
			return false
		}
	default:
		return false
	}
	h := &r.block.header
	return r.literals.init(h.literalLengths()) && r.distances.init(h.distanceLengths()) && r.readTokens(s)
}

func (r *reader) readStored(s *segment) (valid bool) {
	if r.count < 0 || r.endByte() != nil {
		return false
	}
	size, inverse := r.read(16), r.read(16)
	if size^inverse != 0xffff || r.count < 0 {
		return false
	}
	r.release()
	s.text = s.text[:len(s.text)+size]
	s.flushed = size == 0
	_, err := io.ReadFull(r.source, s.text[len(s.text)-size:])
	if err != io.EOF && err != io.ErrUnexpectedEOF {
		r.err = cmp.Or(r.err, err)
	}
	return err == nil
}

func (r *reader) readHeader(h *header) (valid bool) {
	h.literalCount = r.read(5) + firstLengthSymbol
	h.distanceCount = r.read(5) + 1
	h.headerCount = r.read(4) + 4
	for _, symbol := range headerOrder[:h.headerCount] {
		h.headerLengths[symbol] = uint8(r.read(3))
	}
	runs := &r.distances // free until the header is read
	if !runs.init(h.headerLengths[:]) {
		return false
	}
	lengths := h.lengths[:h.literalCount+h.distanceCount]
	for at := 0; at < len(lengths); {
		r.refill()
		symbol := runs.decode(&r.bitReader)
		if symbol >= headerSymbols || symbol == repeatLast && at == 0 {
			return false
		}
		next := run{uint8(symbol), uint8(r.take(int(runExtraBits[symbol])))}
		if at+next.count() > len(lengths) {
			return false
		}
		for range next.count() {
			switch {
			case symbol < repeatLast:
				lengths[at] = next.symbol
			case symbol == repeatLast:
				lengths[at] = lengths[at-1]
			}
			at++
		}
		h.runs = append(h.runs, next)
	}
	return true
}

// readTokens reads literals and matches up to the end of the block or of the segment.
func (r *reader) readTokens(s *segment) (valid bool) {
	text, at := s.text[:cap(s.text)], len(s.text)
	r.block.open = true
	for limit := s.start + maxSegmentSize; at < limit && r.count >= 0; {
		r.refill()
		symbol := r.literals.decode(&r.bitReader)
		if symbol < endOfBlock {
			text[at] = byte(symbol)
			at++
			continue
		}
		if symbol == endOfBlock {
			r.block.open = false
			break
		}
		length := r.readLength(symbol)
		distance := r.readDistance()
		if length == 0 || distance > min(at, windowSize) {
			return false
		}
		s.matches = append(s.matches, match{int32(at), uint16(length), uint16(distance)})
		repeat(text, at, length, distance)
		at += length
	}
	s.text = text[:at]
	return true
}

// readLength returns 0 for a symbol that is invalid, and for the second spelling of maxLength, which no encoder uses.
func (r *reader) readLength(symbol int) int {
	n := symbol - firstLengthSymbol
	switch {
	case n < 8:
		return n + minLength
	case n == 28:
		return maxLength
	case n > 28:
		return 0
	}
	extraBits := n>>2 - 1
	length := (4|n&3)<<extraBits + r.take(extraBits) + minLength
	if length == maxLength {
		return 0
	}
	return length
}

// readDistance returns more than windowSize for a symbol that is invalid.
func (r *reader) readDistance() int {
	symbol := r.distances.decode(&r.bitReader)
	switch {
	case symbol < 4:
		return symbol + 1
	case symbol >= distanceSymbols:
		return windowSize + 1
	}
	extraBits := symbol>>1 - 1
	return (2|symbol&1)<<extraBits + r.take(extraBits) + 1
}

func repeat(text []byte, at, length, distance int) {
	end := at + length
	if distance < copySlack {
		for ; at < end; at++ {
			text[at] = text[at-distance]
		}
		return
	}
	for ; at < end; at += copySlack {
		binary.LittleEndian.PutUint64(text[at:], binary.LittleEndian.Uint64(text[at-distance:]))
	}
}

// A decoder finds the symbol of a Huffman code.
type decoder struct {
	short [1 << tableBits]uint16 // by the next bits: symbol<<4 | length, or 0 if the code is longer
	long  []uint16               // the symbols of longer codes
	codes [literalSymbols]code
}

// invalidSymbol is in no alphabet.
const invalidSymbol = literalSymbols

func (d *decoder) init(lengths []uint8) (valid bool) {
	assignCodes(d.codes[:], lengths)
	clear(d.short[:])
	d.long = d.long[:0]
	used := 0
	for symbol, c := range d.codes[:len(lengths)] {
		if c.length == 0 {
			continue
		}
		used += 1 << (15 - c.length)
		if c.length > tableBits {
			d.long = append(d.long, uint16(symbol))
			continue
		}
		for next := int(c.bits); next < len(d.short); next += 1 << c.length {
			d.short[next] = uint16(symbol)<<4 | c.length
		}
	}
	return used <= 1<<15
}

func (d *decoder) decode(r *bitReader) int {
	entry := d.short[r.bits&(1<<tableBits-1)]
	if entry == 0 {
		return d.decodeLong(r)
	}
	r.bits >>= entry & 15
	r.count -= int(entry & 15)
	return int(entry >> 4)
}

// decodeLong may search, since a long code is a rare one.
func (d *decoder) decodeLong(r *bitReader) int {
	for _, symbol := range d.long {
		if c := d.codes[symbol]; uint16(r.bits)&(1<<c.length-1) == c.bits {
			r.take(int(c.length))
			return int(symbol)
		}
	}
	return invalidSymbol
}
