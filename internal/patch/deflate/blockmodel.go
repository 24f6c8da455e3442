package deflate

import "github.com/bundle/bundle/internal/patch/entropy"

// A blockModel codes where blocks end and what their headers say.
type blockModel struct {
	kind      [4][4]entropy.Flag // by the kind before
	lastKind  blockKind
	toTheEnd  [4]entropy.Flag // by kind
	sameCount [4]entropy.Flag
	lastCount int // of tokens
	// The fast encoders' blocks are multiples of fastBlockSize.
	fastBlocks, rest entropy.Number

	final, open, more entropy.Flag

	literals, distances, headers lengthModel
	runAsPredicted               entropy.Flag
	runSymbol                    [32]entropy.Flag
	runExtra                     entropy.Number
}

// code codes b, whose tokens are the first of rest, and cuts those off. A block that goes on from the segment before
// has its kind and header already.
func (m *blockModel) code(c *entropy.Coder, b *block, goesOn bool, rest *tokens) (own tokens, err error) {
	if !goesOn {
		b.kind = blockKind(c.Symbol(m.kind[m.lastKind][:], int(b.kind)))
		b.final = c.Flag(&m.final, b.final)
		m.lastKind = b.kind
	}
	b.end = m.codeEnd(c, b, *rest)
	own, after, valid := rest.cut(b.end)
	isBadlyStored := b.kind == stored && b.end-rest.at > 0xffff
	if !valid || b.kind > dynamic || isBadlyStored {
		return own, ErrInvalid
	}
	*rest = after
	b.open = b.kind != stored && b.end == len(rest.text) && c.Flag(&m.open, b.open)
	switch {
	case goesOn:
	case b.kind == fixed:
		b.header = fixedHeader
	case b.kind == dynamic:
		m.codeHeader(c, &b.header, own)
		if !b.open {
			m.lastCount = own.count()
		}
	}
	return own, c.Err()
}

// codeEnd makes use of this: encoders with chains end a block after a fixed number of tokens.
func (m *blockModel) codeEnd(c *entropy.Coder, b *block, rest tokens) int {
	if c.Flag(&m.toTheEnd[b.kind], b.end == len(rest.text)) {
		return len(rest.text)
	}
	end := rest.endAfter(m.lastCount)
	if c.Flag(&m.sameCount[b.kind], b.end == end) {
		return end
	}
	size := b.end - rest.at
	fastBlocks := c.Bounded(&m.fastBlocks, size/fastBlockSize, maxBodySize/fastBlockSize)
	return rest.at + fastBlocks*fastBlockSize + c.Bounded(&m.rest, size%fastBlockSize, fastBlockSize)
}

func (m *blockModel) codeHeader(c *entropy.Coder, h *header, t tokens) {
	var predicted [literalSymbols]uint8
	literals, distances := t.frequencies()

	predictLengths(predicted[:], literals[:], 15)
	h.literalCount = m.literals.code(c, h.lengths[:], predicted[:], h.literalCount, firstLengthSymbol)

	predictLengths(predicted[:], distances[:], 15)
	h.distanceCount = m.distances.code(c, h.lengths[h.literalCount:], predicted[:distanceSymbols], h.distanceCount, 1)

	runs := m.codeRuns(c, h)
	predictLengths(predicted[:], runs[:], 7)
	ordered := inHeaderOrder(h.headerLengths[:])
	h.headerCount = m.headers.code(c, ordered, inHeaderOrder(predicted[:]), h.headerCount, 4)
	for i, symbol := range headerOrder {
		h.headerLengths[symbol] = ordered[i] & 7
	}
}

// codeRuns codes how the header spells its lengths, and counts the symbols that it uses.
func (m *blockModel) codeRuns(c *entropy.Coder, h *header) (frequencies [headerSymbols]int32) {
	lengths := h.lengths[:h.literalCount+h.distanceCount]
	for i, at := 0, 0; at < len(lengths); i++ {
		if i == len(h.runs) {
			h.runs = append(h.runs, run{})
		}
		r := &h.runs[i]
		predicted := predictRun(lengths, at)
		if c.Flag(&m.runAsPredicted, *r == predicted) {
			*r = predicted
		} else {
			r.symbol = uint8(min(c.Symbol(m.runSymbol[:], int(r.symbol)), headerSymbols-1))
			r.extra = uint8(c.Bounded(&m.runExtra, int(r.extra), 1<<runExtraBits[r.symbol]-1))
		}
		frequencies[r.symbol]++
		at += r.count()
	}
	return frequencies
}

// A lengthModel codes the lengths of one alphabet's codes.
type lengthModel struct {
	count       entropy.Number
	exact       entropy.Flag
	asPredicted [16]entropy.Flag // by the predicted length
	length      [16][16]entropy.Flag
}

// code codes the first count lengths, and count, which is at least minCount.
func (m *lengthModel) code(c *entropy.Coder, lengths, predicted []uint8, count, minCount int) int {
	used := len(trimmed(predicted, minCount))
	if c.Flag(&m.exact, count == used && string(lengths[:used]) == string(predicted[:used])) {
		return copy(lengths, predicted[:used])
	}
	count = used + int(c.Signed(&m.count, int64(count-used)))
	count = min(max(count, minCount), len(predicted))
	for i, p := range predicted[:count] {
		if c.Flag(&m.asPredicted[p], lengths[i] == p) {
			lengths[i] = p
		} else {
			lengths[i] = uint8(c.Symbol(m.length[p][:], int(lengths[i])))
		}
	}
	return count
}
