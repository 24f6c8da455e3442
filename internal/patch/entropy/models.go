package entropy

import "math/bits"

// A Flag learns how often a bit is set. Its zero value stands for one half.
//
// The high 22 bits hold the probability, less one half, and the low 10 count the bits seen.
type Flag int32

// flagMemory is the count at which a Flag stops slowing down, so that it still follows a change.
const flagMemory = 255

// rates[n] is the share, of 65536, that a Flag gives to its bit number n.
var rates = func() (r [flagMemory + 1]int64) {
	for n := range r {
		r[n] = 2 << 16 / int64(2*n+3)
	}
	return r
}()

// Probability is that of a set bit, from 1 to 65535.
func (f Flag) Probability() uint32 { return uint32(f>>16+1<<15) | 1 }

func (f *Flag) update(bit bool) {
	target := int64(-1 << 21)
	if bit {
		target = 1<<21 - 1
	}
	p, n := int64(*f>>10), int64(*f&flagMemory)
	p += (target - p) * rates[n] >> 16
	*f = Flag(p<<10 | min(n+1, flagMemory))
}

// Flag codes one bit.
func (c *Coder) Flag(f *Flag, bit bool) bool {
	bit = c.Code(f.Probability(), bit)
	f.update(bit)
	return bit
}

// Symbol codes a value below len(tree), which is a power of two.
func (c *Coder) Symbol(tree []Flag, value int) int {
	node := 1
	for mask := len(tree) >> 1; mask > 0; mask >>= 1 {
		node = node<<1 | Int(c.Flag(&tree[node], value&mask != 0))
	}
	return node - len(tree)
}

// A Number learns which numbers are common: how many bits they have, and the first few of them.
type Number struct {
	length  [64]Flag
	leading [64][1 << leadingBits]Flag
}

const (
	leadingBits = 5
	// maxNumberBits keeps sums of the numbers in a made-up stream from overflowing.
	maxNumberBits = 48
)

// Number codes a value that is not negative.
func (c *Coder) Number(m *Number, value int64) int64 {
	length := min(c.Symbol(m.length[:], bits.Len64(uint64(value))), maxNumberBits)
	if length == 0 {
		return 0
	}
	coded := int64(1)
	for shift := length - 2; shift >= 0; shift-- {
		bit := value>>shift&1 != 0
		if coded < 1<<leadingBits {
			bit = c.Flag(&m.leading[length][coded], bit)
		} else {
			bit = c.Code(1<<15, bit)
		}
		coded = coded<<1 | int64(Int(bit))
	}
	return coded
}

// Signed codes a value of either sign.
func (c *Coder) Signed(m *Number, value int64) int64 {
	folded := c.Number(m, value<<1^value>>63)
	return folded>>1 ^ -(folded & 1)
}

// Bounded codes a value from 0 to limit. A reader never returns more than limit.
func (c *Coder) Bounded(m *Number, value, limit int) int {
	return int(min(c.Number(m, int64(value)), int64(limit)))
}

// Int is 1 for true and 0 for false.
func Int(bit bool) int {
	if bit {
		return 1
	}
	return 0
}
