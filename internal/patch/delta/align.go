package delta

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/bundle/bundle/internal/patch/bytematch"
)

// What the parts of a delta cost, roughly, in eighths of a bit.
const (
	literalCost    = 34
	toLiteralsCost = 24
	copyCost       = 144 // and a bit for each bit of its jump
	changeCost     = 76  // the first byte of a word that differs
	furtherCost    = 48  // each further one
	repeatedCost   = 10  // a word that differs by as much as one before it
	never          = 1 << 30
)

const (
	maxLanes = 6
	patience = 64 // bytes for which a lane is followed after it was last of use
	lookBack = 1 << 9
	minSkip  = 16
)

// An aligner finds the cheapest way to spell a piece of the target with copies from the base, as a shortest path.
// A copy need not be exact, so it follows a few likely shifts at once, and notes what each has cost so far.
type aligner struct {
	base, target []byte
	index        []int32 // a position in base, by the hash of the eight bytes there
	nextNear     int     // where to look near the last copy again

	literals lane
	lanes    []lane
	runs     []run
	// trail has the cheapest path to each of the last positions.
	trail [lookBack]path
}

// A run is the part of a path from start on that is literals, or one copy.
type run struct {
	start  int32
	shift  int32 // the position in the base less that in the target; for literals, that of the last copy
	before int32 // in runs, or -1
	isCopy bool
}

type path struct{ cost, run int32 }

// A lane is the cheapest path that ends in a certain shift, or in literals.
type lane struct {
	run
	cost    int32
	id      int32     // in runs, or -1 until the lane has been the cheapest
	wordEnd int       // of the word that differed last
	free    bool      // the rest of that word costs nothing
	changes [2]uint32 // by how much the last words differed
	lastFit int       // where it was last worth following
}

// align returns the runs of the cheapest path.
func (a *aligner) align() []run {
	a.indexBase()
	a.runs, a.lanes, a.nextNear = a.runs[:0], a.lanes[:0], 0
	a.literals = lane{run: run{before: -1}, id: -1}
	best := a.keep(&a.literals)
	for at := 0; at < len(a.target); {
		a.trail[at%lookBack] = best
		if n := a.skip(at, best); n > 0 {
			at += n
			continue
		}
		a.findLanes(at, best)
		best = a.advance(at, best)
		at++
	}
	var runs []run
	for id := best.run; id >= 0; id = a.runs[id].before {
		runs = append(runs, a.runs[id])
	}
	slices.Reverse(runs)
	return runs
}

// keep stores the run that l is in, so that others can follow it.
func (a *aligner) keep(l *lane) path {
	if l.id < 0 {
		l.id = int32(len(a.runs))
		a.runs = append(a.runs, l.run)
	}
	return path{l.cost, l.id}
}

// skip passes over a stretch that the cheapest path copies exactly, and returns its length.
func (a *aligner) skip(at int, best path) int {
	last := a.runs[best.run]
	if !last.isCopy {
		return 0
	}
	n := bytematch.CommonPrefix(a.target[at:], a.base[at+int(last.shift):])
	if n < minSkip {
		return 0
	}
	for i := range a.lanes {
		l := &a.lanes[i]
		if l.id == best.run || bytes.HasPrefix(a.base[at+int(l.shift):], a.target[at:at+n]) {
			l.lastFit = at + n
		} else {
			l.cost = never
		}
	}
	a.dropLanes(at + n)
	a.literals.cost = never
	for i := max(1, n-lookBack); i < n; i++ {
		a.trail[(at+i)%lookBack] = best
	}
	return n
}

func (a *aligner) dropLanes(at int) {
	for i := len(a.lanes) - 1; i >= 0; i-- {
		if l := &a.lanes[i]; at-l.lastFit > patience || at+int(l.shift) > len(a.base) {
			*l = a.lanes[len(a.lanes)-1]
			a.lanes = a.lanes[:len(a.lanes)-1]
		}
	}
}

func (a *aligner) costToEnter(from path, shift int32) int32 {
	jump := shift - a.runs[from.run].shift
	return from.cost + copyCost + 8*int32(bits.Len32(uint32(max(jump, -jump))))
}

// advance takes each lane over one byte, and returns the cheapest.
func (a *aligner) advance(at int, best path) path {
	cheapest := &a.literals
	if cost := best.cost + toLiteralsCost; cost < cheapest.cost {
		cheapest.run, cheapest.cost, cheapest.id = run{int32(at), a.runs[best.run].shift, best.run, false}, cost, -1
	}
	cheapest.cost += literalCost
	for i := range a.lanes {
		l := &a.lanes[i]
		from := at + int(l.shift)
		if from == len(a.base) {
			l.cost = never
			continue
		}
		if cost := a.costToEnter(best, l.shift); cost < l.cost {
			l.start, l.before, l.cost, l.id, l.wordEnd = int32(at), best.run, cost, -1, 0
		}
		if a.base[from] != a.target[at] {
			l.cost += a.costOfChange(l, at, from)
		}
		if l.cost <= cheapest.cost {
			cheapest = l
		}
	}
	cheapest.lastFit = at
	next := a.keep(cheapest)
	a.dropLanes(at + 1)
	return next
}

func (a *aligner) costOfChange(l *lane, at, from int) int32 {
	if at < l.wordEnd {
		if l.free {
			return 0
		}
		return furtherCost
	}
	l.wordEnd, l.free = at+4, false
	if at+4 > len(a.target) || from+4 > len(a.base) {
		return changeCost
	}
	change := word(a.target, at) - word(a.base, from)
	if change == l.changes[0] || change == l.changes[1] {
		l.free = true
		return repeatedCost
	}
	l.changes = [2]uint32{change, l.changes[0]}
	return changeCost
}

func word(text []byte, at int) uint32 { return binary.LittleEndian.Uint32(text[at : at+4]) }
