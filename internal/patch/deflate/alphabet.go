package deflate

import "math/bits"

// The alphabets of RFC 1951.
const (
	endOfBlock        = 256
	firstLengthSymbol = 257
	literalSymbols    = 288 // literals, the end of a block, and lengths
	distanceSymbols   = 32
	headerSymbols     = 19 // the alphabet in which a header gives the lengths of the other two's codes

	repeatLast      = 16
	repeatZero      = 17
	repeatZeroOften = 18
)

type blockKind int

const (
	stored blockKind = iota
	fixed
	dynamic
)

// A block is as much of a deflate block as lies in one segment.
type block struct {
	kind   blockKind
	final  bool
	open   bool // it goes on in the next segment
	end    int  // in the segment's text
	header header
}

// A header gives the Huffman codes of a dynamic block.
type header struct {
	literalCount, distanceCount, headerCount int

	lengths       [literalSymbols + distanceSymbols]uint8 // literalCount of the one, then distanceCount of the other
	runs          []run                                   // how lengths is spelled
	headerLengths [headerSymbols]uint8
}

func (h *header) literalLengths() []uint8 { return h.lengths[:h.literalCount] }
func (h *header) distanceLengths() []uint8 {
	return h.lengths[h.literalCount : h.literalCount+h.distanceCount]
}

// A run is one symbol of the header's alphabet with its extra bits.
type run struct{ symbol, extra uint8 }

var (
	headerOrder  = [headerSymbols]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	runExtraBits = [headerSymbols]uint8{repeatLast: 2, repeatZero: 3, repeatZeroOften: 7}
	runMinimum   = [headerSymbols]int{repeatLast: 3, repeatZero: 3, repeatZeroOften: 11}
)

// count is the number of code lengths that r stands for.
func (r run) count() int { return max(1, runMinimum[r.symbol]+int(r.extra)) }

var fixedHeader = func() header {
	h := header{literalCount: literalSymbols, distanceCount: distanceSymbols}
	for symbol := range h.lengths {
		switch {
		case symbol >= literalSymbols:
			h.lengths[symbol] = 5
		case symbol < 144 || symbol >= 280:
			h.lengths[symbol] = 8
		case symbol < 256:
			h.lengths[symbol] = 9
		default:
			h.lengths[symbol] = 7
		}
	}
	return h
}()

// lengthSymbol returns the symbol of a match's length, and the number of extra bits that follow it. Those are the
// lowest bits of length-minLength.
func lengthSymbol(length uint16) (symbol, extraBits int) {
	if length == maxLength {
		return 285, 0
	}
	n := length - minLength
	extraBits = bits.Len16(n >> 3)
	return firstLengthSymbol + 4*extraBits + int(n>>extraBits), extraBits
}

// distanceSymbol does the same for a distance. Its extra bits are the lowest of distance-1.
func distanceSymbol(distance uint16) (symbol, extraBits int) {
	n := distance - 1
	extraBits = bits.Len16(n >> 2)
	return 2*extraBits + int(n>>extraBits), extraBits
}

// A code is a symbol's bits, in the order in which they are written.
type code struct{ bits, length uint16 }

// assignCodes gives each symbol the canonical Huffman code of its length.
func assignCodes(codes []code, lengths []uint8) {
	var next [17]uint16
	for _, length := range lengths {
		next[length+1]++
	}
	next[1] = 0
	for length := 2; length < len(next); length++ {
		next[length] = (next[length-1] + next[length]) << 1
	}
	clear(codes)
	for symbol, length := range lengths {
		codes[symbol] = code{bits.Reverse16(next[length]) >> (16 - length), uint16(length)}
		next[length]++
	}
}
