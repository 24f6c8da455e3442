// Package bytematch measures a match between two texts, for the searches in packages deflate and delta.
package bytematch

import (
	"encoding/binary"
	"math/bits"
)

// CommonPrefix counts the bytes with which both a and b begin.
func CommonPrefix(a, b []byte) int {
	limit, n := min(len(a), len(b)), 0
	for ; n+8 <= limit; n += 8 {
		if differing := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)>>3
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}
