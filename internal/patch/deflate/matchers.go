package deflate

import (
	"encoding/binary"

	"github.com/bundle/bundle/internal/patch/bytematch"
)

// matchers finds the matches that an encoder would. A recipe names one by its index, so entries are only ever added.
// Among those that fit equally well the first is taken, so the common and quick ones lead.
var matchers = []func(*parse){
	noMatches:                         func(*parse) {},
	goDefault:                         goLazy(16, 128, 128).find, // Go up to 1.26 at level 6, its default: Docker and BuildKit
	inBlocks(findGoFastest),           // at level 1: crane and ko
	inBlocks(findKlauspostDefault),    // klauspost/compress at level 5, its default: Podman, Buildah and skopeo
	inBlocks(findKlauspostBetter),     // at level 6, which is Go 1.27's default
	inBlocks(findKlauspostFastest),    // at level 1
	zlibLazy(8, 16, 128, 128).find,    // zlib and GNU gzip at level 6, their default: Jib and Bazel
	zlibLazy(32, 258, 258, 4096).find, // at level 9
	zlibGreedy(4, 8, 4).find,          // and at levels 1 to 5, 7 and 8
	zlibGreedy(5, 16, 8).find,
	zlibGreedy(6, 32, 32).find,
	zlibLazy(4, 4, 16, 16).find,
	zlibLazy(8, 16, 32, 32).find,
	zlibLazy(8, 32, 128, 256).find,
	zlibLazy(32, 128, 258, 1024).find,
	goGreedy(5, 16, 8).find, // Go up to 1.26 at levels 2 to 5 and 7 to 9
	goGreedy(6, 32, 32).find,
	goLazy(4, 16, 16).find,
	goLazy(16, 32, 32).find,
	goLazy(32, 128, 256).find,
	goLazy(128, 258, 1024).find,
	goLazy(258, 258, 4096).find,
}

const (
	noMatches = iota
	goDefault
)

// A parse is one run of a matcher.
type parse struct {
	text       []byte
	start      int // the text before it only fills the tables
	sinceFlush int64
	matches    []match
	*tables
}

// tables is a matcher's memory. It holds positions in the text, plus tableBias so that zero is always too far back.
type tables struct {
	head  [1 << 17]int32
	chain [1 << 16]uint16 // by the low bits of a position: the distance to the one before it
}

const tableBias = 2 * windowSize

// add records a match, in as many pieces as deflate needs for its length.
func (p *parse) add(pos, length, distance int) {
	for length > 0 {
		piece := min(length, maxLength)
		if length > maxLength && length <= maxLength+minLength {
			piece = maxLength - minLength
		}
		if pos >= p.start {
			p.matches = append(p.matches, match{int32(pos), uint16(piece), uint16(distance)})
		}
		pos += piece
		length -= piece
	}
}

func load32(text []byte, at int) uint32 { return binary.LittleEndian.Uint32(text[at : at+4]) }
func load64(text []byte, at int) uint64 { return binary.LittleEndian.Uint64(text[at : at+8]) }

// agree counts the bytes from pos on, up to limit and the end of the text, that repeat those from earlier on.
func agree(text []byte, pos, earlier, limit int) int {
	return bytematch.CommonPrefix(text[pos:pos+min(limit, len(text)-pos)], text[earlier:])
}
