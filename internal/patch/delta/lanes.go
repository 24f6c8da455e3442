package delta

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// indexStride is how far apart the positions of the base are that the index has.
	indexStride = 4
	nearReach   = 1024

	// New lanes are looked for only where the last bytes have cost so much, since that is most of the work.
	latelyBytes  = 16
	costToIndex  = 40
	costToSearch = 160
)

func (a *aligner) slot(text []byte, at int) *int32 {
	return &a.index[hash(binary.LittleEndian.Uint64(text[at:]), 32)*uint64(len(a.index))>>32]
}

func (a *aligner) indexBase() {
	size := len(a.base)/indexStride + 1
	a.index = slices.Grow(a.index[:0], size)[:size]
	clear(a.index)
	for at := 0; at+8 <= len(a.base); at += indexStride {
		*a.slot(a.base, at) = int32(at)
	}
}

// findLanes looks for other places in the base that the target may repeat from at on.
func (a *aligner) findLanes(at int, best path) {
	lately := best.cost - a.trail[max(at-latelyBytes, 0)%lookBack].cost
	if lately < costToIndex || at+8 > len(a.target) {
		return
	}
	a.try(at, int(*a.slot(a.target, at)), 8)
	if lately < costToSearch || at < a.nextNear {
		return
	}
	// Most edits add or remove just a few bytes. That gets less likely as a run of literals goes on.
	last := a.runs[best.run]
	a.nextNear = at + 3 + (at-int(last.start))>>4
	expected := min(at+int(last.shift), len(a.base))
	key := a.target[at : at+4]
	if i := bytes.Index(a.base[expected:min(expected+2*nearReach, len(a.base))], key); i >= 0 {
		a.try(at, expected+i, len(key))
	}
	for from, wanted := min(expected-1, len(a.base)-len(key)), word(key, 0); from >= max(0, expected-nearReach); from-- {
		if word(a.base, from) == wanted {
			a.try(at, from, len(key))
			break
		}
	}
}

// try follows the shift from at to from, if at least minLength bytes agree there. It may take a dearer lane's place.
func (a *aligner) try(at, from, minLength int) {
	dearest := 0
	for i := range a.lanes {
		if a.lanes[i].shift == int32(from-at) {
			a.lanes[i].lastFit = at
			return
		}
		if a.lanes[i].cost > a.lanes[dearest].cost {
			dearest = i
		}
	}
	if !bytes.HasPrefix(a.base[from:], a.target[at:at+minLength]) {
		return
	}
	switch l := a.newLane(at, from); {
	case len(a.lanes) < maxLanes:
		a.lanes = append(a.lanes, l)
	case l.cost < a.lanes[dearest].cost:
		a.lanes[dearest] = l
	}
}

// newLane finds the cheapest place at which a copy that reaches at could have begun.
func (a *aligner) newLane(at, from int) lane {
	l := lane{run: run{shift: int32(from - at), isCopy: true}, cost: never, id: -1, lastFit: at}
	changes, wordStart := int32(0), at
	for back := 0; ; back++ {
		before := a.trail[(at-back)%lookBack]
		cost := a.costToEnter(before, l.shift) + changes
		if cost < l.cost {
			l.start, l.before, l.cost = int32(at-back), before.run, cost
		}
		if back == min(at, from, lookBack-1) || cost > l.cost+2*copyCost {
			return l
		}
		switch here := at - back - 1; {
		case a.target[here] == a.base[from-back-1]:
		case here >= wordStart:
			changes += furtherCost
		default:
			changes, wordStart = changes+changeCost, here-3
		}
	}
}
