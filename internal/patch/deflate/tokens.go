package deflate

import "sort"

// tokens are the literals and matches that spell text[at:].
type tokens struct {
	text    []byte
	at      int
	matches []match
}

// count is the number of tokens.
func (t tokens) count() int {
	n := len(t.text) - t.at
	for _, m := range t.matches {
		n -= int(m.length) - 1
	}
	return n
}

// endAfter returns where the first n tokens end, which is past the text if there are fewer.
func (t tokens) endAfter(n int) int {
	end := t.at + n
	for _, m := range t.matches {
		if int(m.pos) >= end {
			break
		}
		end += int(m.length) - 1
	}
	return end
}

// cut splits the tokens at end. That is valid unless a match lies across it.
func (t tokens) cut(end int) (head, rest tokens, valid bool) {
	n := sort.Search(len(t.matches), func(i int) bool { return int(t.matches[i].pos) >= end })
	if end > len(t.text) || n > 0 && t.matches[n-1].end() > end {
		return head, rest, false
	}
	return tokens{t.text[:end], t.at, t.matches[:n]}, tokens{t.text, end, t.matches[n:]}, true
}

// frequencies counts the symbols of a block that holds these tokens.
func (t tokens) frequencies() (literals [literalSymbols]int32, distances [distanceSymbols]int32) {
	at := t.at
	for _, m := range t.matches {
		for _, literal := range t.text[at:m.pos] {
			literals[literal]++
		}
		symbol, _ := lengthSymbol(m.length)
		literals[symbol]++
		symbol, _ = distanceSymbol(m.distance)
		distances[symbol]++
		at = m.end()
	}
	for _, literal := range t.text[at:] {
		literals[literal]++
	}
	literals[endOfBlock]++
	return literals, distances
}
