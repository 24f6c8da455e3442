package deflate

// klauspostMargin is how close to the end of a block klauspost's encoders stop looking.
const klauspostMargin = 11

// twoTables is levels 5 and 6 of klauspost's encoder at work on one block. They remember the last position for each
// hash of four bytes, and the last two for each hash of seven.
type twoTables struct {
	*parse
	text         []byte
	better       bool // level 6
	lastDistance int
}

func findKlauspostDefault(p *parse, text []byte, from int) {
	t := twoTables{parse: p, text: text}
	t.find(from, 6)
}

func findKlauspostBetter(p *parse, text []byte, from int) {
	t := twoTables{parse: p, text: text, better: true, lastDistance: 1}
	t.find(from, 7)
}

func (t *twoTables) shortSlot(pos int) *int32 { return &t.head[load32(t.text, pos)*2654435761>>17] }

func (t *twoTables) longSlots(pos int) *[2]int32 {
	hash := load64(t.text, pos) << 8 * 58295818150454627 >> 49
	return (*[2]int32)(t.head[1<<15+2*hash:])
}

func (t *twoTables) enterShort(pos int) int { return swap(t.shortSlot(pos), pos) }

func (t *twoTables) enterLong(pos int) (last, beforeLast int) {
	slots := t.longSlots(pos)
	last = swap(&slots[0], pos)
	return last, swap(&slots[1], last)
}

func (t *twoTables) repeats(pos, earlier int) bool {
	return earlier >= 0 && repeats(t.text, pos, earlier, windowSize-1)
}

// longer returns the match of pos with earlier if that is longer than m, and else m.
func (t *twoTables) longer(m span, pos, earlier int) span {
	if !t.repeats(pos, earlier) {
		return m
	}
	if other := spanAt(t.text, pos, earlier, maxLength); other.length > m.length {
		return other
	}
	return m
}

// find takes one step more for each 1<<skipShift literals in a row.
func (t *twoTables) find(pos, skipShift int) {
	limit := len(t.text) - klauspostMargin
	for literals := pos; ; {
		next := pos + 1 + (pos-literals)>>skipShift
		if next > limit {
			return
		}
		m := t.matchAt(pos, next)
		if m.length == 0 {
			pos = next
			continue
		}
		if m.length == maxLength {
			m = spanAt(t.text, m.pos, m.earlier, len(t.text))
		}
		if m.end() < limit && (t.better || m.length < 30) {
			m = t.improveByEnd(m)
		}
		m = t.addExtended(m, literals)
		literals = m.end()
		t.lastDistance = m.pos - m.earlier
		pos = max(literals, next+1)
		switch {
		case t.better:
			t.enterForBetter(next+1, pos, limit)
		case pos < limit:
			t.enterForDefault(pos-m.length+1, pos)
		}
	}
}

// matchAt looks for a match at pos. If the tables have only a short one, it tries next too.
func (t *twoTables) matchAt(pos, next int) span {
	short := t.enterShort(pos)
	last, beforeLast := t.enterLong(pos)
	m := t.longer(t.longer(span{}, pos, last), pos, beforeLast)
	foundLong := m.length > 0
	if !foundLong {
		m = t.longer(m, pos, short)
	}
	if m.length == 0 {
		return m
	}
	t.enterShort(next)
	last, beforeLast = t.enterLong(next)
	if foundLong {
		return m
	}
	if t.better {
		if other := t.longer(m, pos+1, pos+1-t.lastDistance); other != m {
			return other
		}
	}
	if other := t.longer(m, next, last); other != m && !t.better {
		return other
	}
	return t.longer(t.longer(m, next, last), next, beforeLast)
}

// improveByEnd tries the places where the text after m has been seen, in case a longer match leads up to them.
func (t *twoTables) improveByEnd(m span) span {
	const mayDiffer = 2 // bytes at the start
	pos := m.pos + mayDiffer
	slots := t.longSlots(m.end())[:]
	if !t.better {
		slots = slots[:1]
	}
	for i, slot := range slots {
		earlier := int(slot) - tableBias - m.length + mayDiffer
		tooFar := pos-earlier >= windowSize
		if tooFar && i == 0 {
			break
		}
		if tooFar || earlier < 0 || earlier >= pos {
			continue
		}
		if other := spanAt(t.text, pos, earlier, len(t.text)); other.length > m.length {
			m = other
		}
	}
	return m
}

// enterForDefault enters some of the positions within a match, from pos to end.
func (t *twoTables) enterForDefault(pos, end int) {
	if pos < end-1 {
		t.enterShort(pos)
		t.enterLong(pos)
		t.enterLong(pos + 1)
		t.enterShort(pos + 2)
		for pos += 4; pos < end-1; pos += 3 {
			t.enterLong(pos)
			t.enterShort(pos + 1)
		}
	}
	t.enterShort(end - 1)
	t.enterLong(end - 1)
}

// enterForBetter enters more of them, and after a block's last match the rest of the block.
func (t *twoTables) enterForBetter(pos, end, limit int) {
	isLast := end >= limit
	if isLast {
		end = len(t.text) - 7
	}
	for ; pos < end-1; pos += 2 {
		t.enterShort(pos)
		t.enterLong(pos)
		if !isLast {
			t.enterLong(pos + 1)
		}
	}
}
