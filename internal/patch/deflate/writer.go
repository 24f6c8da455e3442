package deflate

import "github.com/bundle/bundle/internal/patch/entropy"

// A writer spells out the blocks of a stream.
type writer struct {
	bitWriter
	literals  [literalSymbols]code
	distances [distanceSymbols]code
}

// begin writes all of a block that comes before its text, of which a stored block has size bytes.
func (w *writer) begin(b *block, size int) {
	w.write(int(b.kind)<<1|entropy.Int(b.final), 3)
	switch b.kind {
	case stored:
		w.align()
		w.write(size, 16)
		w.write(size^0xffff, 16)
		return
	case dynamic:
		w.writeHeader(&b.header)
	}
	assignCodes(w.literals[:], b.header.literalLengths())
	assignCodes(w.distances[:], b.header.distanceLengths())
}

func (w *writer) writeHeader(h *header) {
	w.write(h.literalCount-firstLengthSymbol, 5)
	w.write(h.distanceCount-1, 5)
	w.write(h.headerCount-4, 4)
	for _, symbol := range headerOrder[:h.headerCount] {
		w.write(int(h.headerLengths[symbol]), 3)
	}
	var codes [headerSymbols]code
	assignCodes(codes[:], h.headerLengths[:])
	for _, r := range h.runs {
		w.writeCode(codes[r.symbol])
		w.write(int(r.extra), int(runExtraBits[r.symbol]))
	}
}

// writeText writes what a block holds, and ends the block unless it is open.
func (w *writer) writeText(b *block, t tokens) {
	if b.kind == stored {
		w.buf = append(w.buf, t.text[t.at:]...)
		return
	}
	at := t.at
	for _, m := range t.matches {
		for _, literal := range t.text[at:m.pos] {
			w.writeCode(w.literals[literal])
		}
		symbol, extraBits := lengthSymbol(m.length)
		w.writeWithExtra(w.literals[symbol], m.length-minLength, extraBits)
		symbol, extraBits = distanceSymbol(m.distance)
		w.writeWithExtra(w.distances[symbol], m.distance-1, extraBits)
		at = m.end()
	}
	for _, literal := range t.text[at:] {
		w.writeCode(w.literals[literal])
	}
	if !b.open {
		w.writeCode(w.literals[endOfBlock])
	}
}

func (w *writer) writeWithExtra(c code, value uint16, extraBits int) {
	extra := int(value) & (1<<extraBits - 1)
	w.write(int(c.bits)|extra<<c.length, int(c.length)+extraBits)
}
