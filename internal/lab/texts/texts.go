// Package texts makes up texts for the tests of patches. The same seed always gives the same text.
package texts

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

// source draws numbers from a generator whose output Go has promised to keep.
type source struct{ *rand.PCG }

func newSource(seed uint64) source { return source{rand.NewPCG(seed, 1)} }

func (s source) below(n int) int { return int(s.Uint64() % uint64(n)) }

// skewed prefers small numbers.
func (s source) skewed(n int) int { return s.below(1 + s.below(1+s.below(n))) }

// Noise does not compress.
func Noise(seed uint64, size int) []byte {
	s := newSource(seed)
	text := make([]byte, 0, size+8)
	for len(text) < size {
		text = binary.LittleEndian.AppendUint64(text, s.Uint64())
	}
	return text[:size]
}

// Prose is words of which some are much more common than others.
func Prose(seed uint64, size int) []byte {
	s := newSource(seed)
	words := make([][]byte, 2000)
	for i := range words {
		for range 2 + s.below(9) {
			words[i] = append(words[i], byte('a'+s.skewed(26)))
		}
	}
	var text []byte
	for len(text) < size {
		text = append(append(text, words[s.skewed(len(words))]...), ' ')
	}
	return text[:size]
}

// Mixed has stretches of all that an encoder treats differently: prose, code, noise, zeros and long repeats.
func Mixed(seed uint64, size int) []byte {
	s := newSource(seed)
	var text []byte
	for len(text) < size {
		n := 1 + s.below(1+size/6)
		switch s.below(7) {
		case 0:
			text = append(text, Noise(s.Uint64(), n)...)
		case 1:
			text = append(text, repeated(Noise(s.Uint64(), 1+s.skewed(300)), n)...)
		case 2:
			text = append(text, make([]byte, n)...)
		case 3, 4:
			text = append(text, Program(s.Uint64(), 1+n/300, 0)...)
		default:
			text = append(text, Prose(s.Uint64(), n)...)
		}
	}
	return text[:size]
}

// Program is like machine code of about 300 bytes a function, with calls that count from their own place, and then
// a table of the functions' addresses. Each further version lengthens a few functions, which moves all the rest.
func Program(seed uint64, functions, version int) []byte {
	s, edits := newSource(seed), newSource(seed+1)
	added := map[int][]byte{}
	for range 3 * version {
		added[edits.below(functions)] = Noise(edits.Uint64(), 1+edits.below(40))
	}
	instructions := Noise(seed, 4096)
	var code []byte
	var starts, calls []int
	for f := range functions {
		starts = append(starts, len(code))
		code = append(code, added[f]...)
		for range 1 + s.below(20) {
			for range 1 + s.below(8) {
				code = append(code, instructions[5*s.skewed(800):][:5]...)
			}
			code = append(code, 0xe8, 0, 0, 0, 0)
			calls = append(calls, len(code))
		}
	}
	for _, end := range calls {
		binary.LittleEndian.PutUint32(code[end-4:], uint32(starts[s.skewed(functions)]-end))
	}
	for _, start := range starts {
		code = binary.LittleEndian.AppendUint64(code, uint64(0x400000+start))
	}
	return code
}

func repeated(pattern []byte, size int) []byte {
	return bytes.Repeat(pattern, 1+size/len(pattern))[:size]
}
