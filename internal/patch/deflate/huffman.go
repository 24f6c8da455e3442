package deflate

import (
	"slices"

	"github.com/bundle/bundle/internal/patch/entropy"
)

// predictLengths gives each symbol the length of its code in a Huffman tree, and 0 to a symbol that does not occur.
// These are the very lengths that Go's encoder gives. Others break ties in their own ways, so a few may be off.
func predictLengths(lengths []uint8, frequencies []int32, limit int) {
	clear(lengths)
	// A leaf is frequency<<16 | symbol, so that they sort by both.
	leaves := make([]int64, 0, literalSymbols)
	for symbol, frequency := range frequencies {
		if frequency > 0 {
			leaves = append(leaves, int64(frequency)<<16|int64(symbol))
		}
	}
	slices.Sort(leaves)
	perLength := countDepths(leaves, limit)
	length := limit
	for _, leaf := range leaves {
		for perLength[length] == 0 {
			length--
		}
		perLength[length]--
		lengths[leaf&0xffff] = uint8(length)
	}
}

// countDepths counts the leaves, which are sorted, at each depth of the best tree that is no deeper than limit. The
// method is package-merge.
func countDepths(leaves []int64, limit int) (perLength [16]int) {
	n := len(leaves)
	if n <= 2 {
		perLength[1] = n
		return perLength
	}
	// Each depth's list has the leaves and the pairs of the list below it, by weight.
	var isLeaf [16][2 * literalSymbols]bool
	var weights [2][2 * literalSymbols]int64
	var below []int64
	for depth := limit; depth > 0; depth-- {
		list := weights[depth%2][:0]
		for rest := leaves; len(rest) > 0 || len(below) >= 2; {
			if len(rest) > 0 && (len(below) < 2 || rest[0]>>16 < below[0]+below[1]) {
				isLeaf[depth][len(list)] = true
				list, rest = append(list, rest[0]>>16), rest[1:]
			} else {
				list, below = append(list, below[0]+below[1]), below[2:]
			}
		}
		below = list
	}
	// The tree has the first entries of the top list, and what their pairs are made of.
	for depth, taken := 1, 2*n-2; depth <= limit; depth++ {
		atLeastSoDeep := 0
		for _, leaf := range isLeaf[depth][:taken] {
			atLeastSoDeep += entropy.Int(leaf)
		}
		perLength[depth] = atLeastSoDeep
		perLength[depth-1] -= atLeastSoDeep
		taken = 2 * (taken - atLeastSoDeep)
	}
	return perLength
}

// trimmed drops the zeros at the end of lengths, down to minCount, as a header does.
func trimmed(lengths []uint8, minCount int) []uint8 {
	for len(lengths) > minCount && lengths[len(lengths)-1] == 0 {
		lengths = lengths[:len(lengths)-1]
	}
	return lengths
}

// inHeaderOrder sorts the lengths of the header's own alphabet as the header lists them.
func inHeaderOrder(lengths []uint8) []uint8 {
	ordered := make([]uint8, headerSymbols)
	for i, symbol := range headerOrder {
		ordered[i] = lengths[symbol]
	}
	return ordered
}

// predictRun returns the longest run that spells the start of lengths[at:].
func predictRun(lengths []uint8, at int) run {
	length := lengths[at]
	count := 1
	for at+count < len(lengths) && lengths[at+count] == length {
		count++
	}
	symbol := length
	switch {
	case length == 0 && count >= runMinimum[repeatZeroOften]:
		symbol = repeatZeroOften
	case length == 0 && count >= runMinimum[repeatZero]:
		symbol = repeatZero
	case at > 0 && lengths[at-1] == length && count >= runMinimum[repeatLast]:
		symbol = repeatLast
	}
	return run{symbol, uint8(min(count-runMinimum[symbol], 1<<runExtraBits[symbol]-1))}
}
