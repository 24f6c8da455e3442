package deflate

import "encoding/binary"

// A chainMatcher keeps a chain of the earlier positions that begin alike, and walks it for the longest match. That is
// how zlib works, and Go's encoder up to 1.26 from level 2 on.
type chainMatcher struct {
	zlib bool
	// A greedy matcher takes each match that it finds. A lazy one first looks whether the next position has a longer one.
	greedy bool
	// lazy is the length from which a lazy matcher looks no further, and above which a greedy one leaves the
	// positions within a match out of the chains.
	lazy  int
	good  int // with a match so long in hand, a quarter of the tries will do
	nice  int // a match so long ends the walk
	tries int
}

func zlibLazy(good, lazy, nice, tries int) chainMatcher {
	return chainMatcher{zlib: true, good: good, lazy: lazy, nice: nice, tries: tries}
}

func zlibGreedy(lazy, nice, tries int) chainMatcher {
	return chainMatcher{zlib: true, greedy: true, good: maxLength, lazy: lazy, nice: nice, tries: tries}
}

func goLazy(lazy, nice, tries int) chainMatcher {
	return chainMatcher{good: maxLength, lazy: lazy, nice: nice, tries: tries}
}

func goGreedy(lazy, nice, tries int) chainMatcher {
	return chainMatcher{greedy: true, good: maxLength, lazy: lazy, nice: nice, tries: tries}
}

// chains is a chainMatcher at work.
type chains struct {
	chainMatcher
	*parse
	shortest int // match
	inserted int // the next position to enter the chains
}

// farDistance is the distance past which the shortest match is not worth its bits.
const farDistance = 4096

func (m chainMatcher) find(p *parse) {
	c := chains{chainMatcher: m, parse: p, shortest: 4}
	if m.zlib {
		c.shortest = 3
		clear(p.head[:1<<15])
	} else {
		clear(p.head[:])
	}
	if m.greedy {
		c.findGreedily()
	} else {
		c.findLazily()
	}
}

// findGreedily goes through the history too, since which positions are in the chains depends on the matches.
func (c *chains) findGreedily() {
	for pos := 0; pos < len(c.text); {
		length, distance := c.longest(pos, 0)
		c.add(pos, length, distance)
		pos += max(length, 1)
		if length > c.lazy {
			c.inserted = pos
		}
	}
}

func (c *chains) findLazily() {
	c.inserted = max(0, c.start-windowSize)
	for pos := c.start; pos < len(c.text); {
		length, distance := c.longest(pos, 0)
		for length > 0 && length < c.lazy {
			nextLength, nextDistance := c.longest(pos+1, length)
			if nextLength == 0 {
				break
			}
			pos, length, distance = pos+1, nextLength, nextDistance
		}
		c.add(pos, length, distance)
		pos += max(length, 1)
	}
}

// insertUpTo enters the positions up to pos into the chains. Where all positions enter them, it goes on for a while,
// which is quicker and changes nothing.
func (c *chains) insertUpTo(pos int) {
	if !c.greedy {
		pos = min(pos+windowSize/8, len(c.text)-c.shortest)
	}
	text, head, chain, isZlib := c.text, &c.head, &c.chain, c.zlib
	for at := c.inserted; at <= pos; at++ {
		var hash uint32
		if isZlib {
			hash = (uint32(text[at])<<10 ^ uint32(text[at+1])<<5 ^ uint32(text[at+2])) & (1<<15 - 1)
		} else {
			hash = binary.BigEndian.Uint32(text[at:at+4]) * 0x1e35a7bd >> 15
		}
		chain[uint16(at)] = uint16(min(at+tableBias-int(head[hash]), 0xffff))
		head[hash] = int32(at + tableBias)
	}
	c.inserted = pos + 1
}

// reach is how far back a match at pos may begin.
func (c *chains) reach(pos int) int {
	const lookAhead = maxLength + minLength + 1
	if c.zlib {
		return windowSize - lookAhead
	}
	// Go drops the older half of its window a little before it has passed the newer.
	const early = lookAhead - 1
	inHalf := int(c.sinceFlush+int64(pos-c.start+early)) & (windowSize - 1)
	return min(windowSize, windowSize-early+inHalf)
}

// longest returns the longest match at pos that is longer than toBeat, or a length of 0.
func (c *chains) longest(pos, toBeat int) (length, distance int) {
	text, chain := c.text, &c.chain
	best := max(toBeat, c.shortest-1)
	if pos+best >= len(text) {
		return 0, 0
	}
	if pos >= c.inserted {
		c.insertUpTo(pos)
	}
	earlier := pos - int(chain[uint16(pos)])
	oldest := pos - c.reach(pos)
	if earlier < oldest {
		return 0, 0
	}
	if c.zlib && earlier > oldest {
		oldest++ // zlib goes back all the way only for the first of a chain
	}
	tries := c.tries
	if toBeat >= c.good {
		tries >>= 2
	}
	nice := min(c.nice, len(text)-pos)
	for {
		earlier, tries = nextCandidate(text[:pos+best+1], chain, pos, earlier, oldest, tries)
		if tries == 0 {
			break
		}
		if n := agree(text, pos, earlier, maxLength); n > best {
			best, length, distance = n, n, pos-earlier
			if n >= nice {
				break
			}
		}
		earlier, tries = earlier-int(chain[uint16(earlier)]), tries-1
	}
	takesFarMatches := c.zlib && c.greedy
	if length == c.shortest && distance > farDistance && !takesFarMatches {
		return 0, 0
	}
	return length, distance
}

// nextCandidate walks a chain to the first position that is worth comparing: were it to match the text from pos on,
// the last bytes would agree. It returns no tries if there is none. Most of a patch's time is spent here.
//
//go:noinline
func nextCandidate(text []byte, chain *[1 << 16]uint16, pos, earlier, oldest, tries int) (candidate, triesLeft int) {
	if len(text)-pos < 4 {
		if earlier < oldest {
			tries = 0
		}
		return earlier, tries
	}
	tails := text[len(text)-pos-4:]
	wanted := load32(tails, pos)
	for ; tries > 0 && earlier >= oldest; tries-- {
		if load32(tails, earlier) == wanted {
			return earlier, tries
		}
		earlier -= int(chain[uint16(earlier)])
	}
	return 0, 0
}
