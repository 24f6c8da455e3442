package imagescan

import (
	"cmp"
	"debug/elf"
	"fmt"
	"io"
	"math/bits"
	"slices"
)

// A Go program's strings lie end to end, with nothing between them. But the program has
// the address of each, in an instruction or in its data, and mostly the length beside it.
// This file finds those addresses and lengths.

const (
	// chunkBytes is a multiple of the size of an arm64 instruction, a word and a relocation.
	chunkBytes = 24 << 13
	// lookahead is more than an address and its length take, in code or in data.
	lookahead = 16
)

// span is a stretch of a program's file.
type span struct{ offset, length uint32 }

func (s span) end() uint32 { return s.offset + s.length }

// references are the places in its data that a program refers to.
type references struct {
	*layout
	// cuts has a bit for each byte of each section of data, which is set where something starts or ends.
	cuts [][]uint64
	// sized has the references that came with a length, by offset and the longest first.
	sized []span
}

func findReferences(file *io.SectionReader, l *layout) (*references, error) {
	r := &references{layout: l}
	for _, s := range l.data {
		r.cuts = append(r.cuts, make([]uint64, s.size/64+1))
	}
	chunks := newWindow(file, chunkBytes+lookahead)
	scanCode := r.scanAMD64
	if l.machine == elf.EM_AARCH64 {
		scanCode = r.scanARM64
	}
	eachChunk(chunks, l.code, scanCode)
	eachChunk(chunks, l.data, r.scanData)
	words := newWindow(file, 4<<10)
	eachChunk(chunks, l.relocations, func(_ uint64, chunk []byte) { r.scanRelocations(chunk, words) })

	if len(r.sized) > maxStrings {
		return nil, fmt.Errorf("the program has more than %d strings", maxStrings)
	}
	slices.SortFunc(r.sized, func(a, b span) int { return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(b.length, a.length)) })
	r.sized = slices.Compact(r.sized)
	return r, cmp.Or(chunks.err, words.err)
}

// eachChunk passes sections to scan, piece by piece. A chunk ends in up to [lookahead]
// bytes of the next one, so scan looks only for what starts in its first [chunkBytes].
func eachChunk(file *window, sections []section, scan func(address uint64, chunk []byte)) {
	for _, s := range sections {
		for done := uint64(0); done < s.size; done += chunkBytes {
			scan(s.address+done, file.at(s.offset+done, min(chunkBytes+lookahead, s.size-done)))
		}
	}
}

// add notes a reference to an address. length is what stands beside it, or 0.
func (r *references) add(address, length uint64) {
	offset, room := r.locate(address)
	if room == 0 {
		return
	}
	r.cut(offset)
	if length == 0 || length > room || len(r.sized) > maxStrings {
		return
	}
	r.sized = append(r.sized, span{uint32(offset), uint32(length)})
}

func (r *references) cut(offset uint64) {
	for i, s := range r.data {
		if at := offset - s.offset; at < s.size {
			r.cuts[i][at/64] |= 1 << (at % 64)
			return
		}
	}
}

// eachPiece passes to use the stretches of data from each cut to the next.
func (r *references) eachPiece(use func(span)) {
	for i, s := range r.data {
		start := uint32(s.offset)
		for j, word := range r.cuts[i] {
			for ; word != 0; word &= word - 1 {
				end := uint32(s.offset) + uint32(j*64+bits.TrailingZeros64(word))
				use(span{start, end - start})
				start = end
			}
		}
		use(span{start, uint32(s.offset+s.size) - start})
	}
}

// nextArgument has, for each amd64 register in which Go passes an argument, the register
// of the next one: AX, BX, CX, DI, SI, R8, R9, R10, R11.
var nextArgument = map[byte]byte{0: 3, 3: 1, 1: 7, 7: 6, 6: 8, 8: 9, 9: 10, 10: 11}

// scanAMD64 finds each "LEA register, [RIP+offset]". Where the string is an argument
// or a result, a MOV of its length into the next register follows.
func (r *references) scanAMD64(address uint64, code []byte) {
	const leaBytes = 7
	for i := 0; i < chunkBytes && i+leaBytes <= len(code); i++ {
		isLEA := code[i+1] == 0x8d && code[i]&^0x04 == 0x48 && code[i+2]&0xc7 == 0x05
		if !isLEA {
			continue
		}
		target := address + uint64(i+leaBytes) + uint64(int32(littleEndian.Uint32(code[i+3:])))
		register := code[i]&0x04<<1 | code[i+2]>>3&7
		var length uint64
		if next, ok := nextArgument[register]; ok {
			length = amd64Constant(code[i+leaBytes:], next)
		}
		r.add(target, length)
	}
}

// amd64Constant gives the constant that an instruction moves into a register, or 0.
func amd64Constant(code []byte, register byte) uint64 {
	if register >= 8 {
		if len(code) == 0 || code[0] != 0x41 { // the prefix for R8 to R15
			return 0
		}
		code = code[1:]
	}
	if len(code) < 5 || code[0] != 0xb8+register&7 {
		return 0
	}
	return uint64(littleEndian.Uint32(code[1:]))
}

// scanARM64 finds each ADRP, which gives a page, with the ADD that gives the place in it.
// Where the string is an argument or a result, a move of its length into the next register follows.
func (r *references) scanARM64(address uint64, code []byte) {
	for i := 0; i < chunkBytes && i+8 <= len(code); i += 4 {
		adrp, add := littleEndian.Uint32(code[i:]), littleEndian.Uint32(code[i+4:])
		isPair := adrp&0x9f000000 == 0x90000000 && add&0xffc00000 == 0x91000000 && add>>5&31 == adrp&31
		// Go uses R27 to load some bytes, which may lie in the middle of a string.
		if !isPair || add&31 == 27 {
			continue
		}
		pages := adrp>>5&0x7ffff<<2 | adrp>>29&3
		distance := int64(pages) << 43 >> 31 // 21 bits with a sign, in pages of 4 KiB
		target := (address+uint64(i))&^0xfff + uint64(distance) + uint64(add>>10&0xfff)
		var length uint64
		if i+12 <= len(code) {
			length = arm64Constant(littleEndian.Uint32(code[i+8:]), add&31+1)
		}
		r.add(target, length)
	}
}

// arm64Constant gives the constant that an instruction moves into a register, or 0.
func arm64Constant(instruction, register uint32) uint64 {
	switch {
	case instruction&31 != register:
		return 0
	case instruction&0xffe00000 == 0xd2800000: // MOVZ
		return uint64(instruction >> 5 & 0xffff)
	case instruction&0xffc003e0 == 0xb24003e0: // ORR of zero with a rotated run of ones
		ones := uint64(1)<<(instruction>>10&63+1) - 1
		return bits.RotateLeft64(ones, -int(instruction>>16&63))
	}
	return 0
}

// scanData takes each aligned word for an address, and the word after it for a length.
func (r *references) scanData(address uint64, data []byte) {
	for i := int(-address % 8); i < chunkBytes && i+8 <= len(data); i += 8 {
		if word := littleEndian.Uint64(data[i:]); word != 0 {
			r.add(word, lengthIn(data[i+8:]))
		}
	}
}

// scanRelocations finds the addresses in the data of a position-independent program.
// The loader fills those in, so the file has them in a table apart.
func (r *references) scanRelocations(table []byte, file *window) {
	for i := 0; i < chunkBytes && i+24 <= len(table); i += 24 {
		place, kind, target := littleEndian.Uint64(table[i:]), littleEndian.Uint32(table[i+8:]), littleEndian.Uint64(table[i+16:])
		isRelative := kind == uint32(elf.R_X86_64_RELATIVE) || kind == uint32(elf.R_AARCH64_RELATIVE)
		if offset, room := r.locate(place); isRelative && room > 0 {
			r.add(target, lengthIn(file.at(offset+8, 8)))
		}
	}
}

// lengthIn reads the word after an address. From 4 MiB on, it is more likely another address.
func lengthIn(data []byte) uint64 {
	if len(data) < 8 || littleEndian.Uint64(data) >= 4<<20 {
		return 0
	}
	return littleEndian.Uint64(data)
}
