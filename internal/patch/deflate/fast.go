package deflate

// The fast encoders keep no chains. They remember one or two positions for each hash, leave positions out where
// they find nothing, and work on one stored block's worth of text at a time.
const (
	fastBlockSize = 1<<16 - 1
	// flushHistory is the text before a flush that still counts. pgzip, which Podman uses, has another encoder take
	// over after each flush, and hands it so much.
	flushHistory = 1 << 14
)

// inBlocks calls find for each block as the encoder cut them, with the text up to that block's end. The blocks of
// the history bring the tables to what the encoder's were, or near it.
func inBlocks(find func(p *parse, text []byte, from int)) func(*parse) {
	return func(p *parse) {
		clear(p.head[:])
		from := 0
		if p.sinceFlush < int64(p.start) {
			from = max(0, p.start-int(p.sinceFlush)-flushHistory)
		}
		end := (p.start - int(p.sinceFlush%fastBlockSize)) % fastBlockSize
		for ; from < len(p.text); end += fastBlockSize {
			if end > from {
				find(p, p.text[:min(end, len(p.text))], from)
				from = end
			}
		}
	}
}

// swap enters pos in a slot of a table, and returns the position that was there.
func swap(slot *int32, pos int) int {
	earlier := int(*slot) - tableBias
	*slot = int32(pos + tableBias)
	return earlier
}

// repeats reports whether the four bytes at pos are those at earlier, at most maxDistance back.
func repeats(text []byte, pos, earlier, maxDistance int) bool {
	return uint(pos-earlier-1) < uint(maxDistance) && load32(text, pos) == load32(text, earlier)
}

// A span is a match of any length.
type span struct{ pos, earlier, length int }

func (m span) end() int { return m.pos + m.length }

func spanAt(text []byte, pos, earlier, limit int) span {
	return span{pos, earlier, agree(text, pos, earlier, limit)}
}

// addExtended adds a match, which first grows backwards over the literals that began at literals.
func (p *parse) addExtended(m span, literals int) span {
	for m.earlier > 0 && m.pos > literals && p.text[m.earlier-1] == p.text[m.pos-1] {
		m = span{m.pos - 1, m.earlier - 1, m.length + 1}
	}
	p.add(m.pos, m.length, m.pos-m.earlier)
	return m
}

func findGoFastest(p *parse, text []byte, pos int) {
	slot := func(at int) *int32 { return &p.head[load32(text, at)*0x1e35a7bd>>18] }
	limit := len(text) - 15
	for skip := 32; pos+skip>>5 <= limit; {
		earlier := swap(slot(pos), pos)
		if !repeats(text, pos, earlier, windowSize) {
			pos += skip >> 5
			skip += skip >> 5
			continue
		}
		for repeats(text, pos, earlier, windowSize) {
			length := agree(text, pos, earlier, maxLength)
			p.add(pos, length, pos-earlier)
			pos += length
			if pos >= limit {
				return
			}
			swap(slot(pos-1), pos-1)
			earlier = swap(slot(pos), pos)
		}
		pos, skip = pos+1, 32
	}
}

func findKlauspostFastest(p *parse, text []byte, pos int) {
	slot := func(at int) *int32 { return &p.head[load64(text, at)<<24*889523592379>>49] }
	limit := len(text) - klauspostMargin
	for literals := pos; ; {
		// Each round looks at two positions.
		next := pos + 2 + (pos-literals)>>5
		if next > limit {
			return
		}
		second := slot(next)
		earlier := swap(slot(pos), pos)
		if !repeats(text, pos, earlier, windowSize-1) {
			pos, next = next, next+1
			earlier = swap(second, pos)
		}
		if !repeats(text, pos, earlier, windowSize-1) {
			pos = next
			continue
		}
		swap(second, next)
		for again := true; again; {
			literals = p.addExtended(spanAt(text, pos, earlier, len(text)), literals).end()
			pos = max(literals, next+1)
			if pos >= limit {
				return
			}
			swap(slot(pos-2), pos-2)
			earlier = swap(slot(pos), pos)
			again = repeats(text, pos, earlier, windowSize)
		}
		pos++
	}
}
