package delta

// When code is added to a program, all that follows moves, and so does every address and offset that points there.
// Those are words of 32 bits, and words that point to the same place, or near it, change by the same amount. A guesser
// learns these amounts as it goes, so it needs to know no file format and no processor.
type guesser struct {
	memos     [memoKinds][1 << memoBits]memo
	byContext [1 << 12]uint32 // the last change after the same two bytes, such as an opcode
	recent    [4]uint32
}

// The ways to read a word, each of which has its memos.
const (
	sameAddress = iota
	sameTarget  // the word counts from its own place, as in a call
	nearAddress
	nearTarget
	memoKinds
)

const (
	memoBits = 16
	nearBits = 12
	maxTrust = 5

	guessCount = memoKinds + 1 + len(guesser{}.recent)
)

// A memo is how the last such word changed.
type memo struct {
	check  uint16
	trust  uint8
	change uint32
}

// A spot is a word of the base that is being copied, and what the guesser knows of it.
type spot struct {
	word   uint32
	before uint64 // the four bytes before it, the nearest highest

	memos   [memoKinds]*memo
	checks  [memoKinds]uint16
	offsets [memoKinds]uint32 // what the word's own move adds to a memo's change
	guesses [guessCount]uint32

	trust    uint64 // three bits for each memo
	expected uint64 // one bit for each memo: it expects a change
}

// startsHere reports whether a change alters a word's first byte, which is where changes are coded.
func startsHere(change uint32) bool { return change&0xff != 0 }

// look consults the memos about the word at from in the base.
func (g *guesser) look(s *spot, from uint32) {
	target := s.word + from
	var trust, expected uint64
	for kind, key := range [memoKinds]uint32{s.word, target, s.word >> nearBits, target >> nearBits} {
		h := hash(uint64(key), memoBits+16)
		m := &g.memos[kind][uint16(h>>16)]
		s.memos[kind], s.checks[kind], s.guesses[kind] = m, uint16(h)|1, 0
		trust <<= 3
		expected <<= 1
		if m.check != s.checks[kind] {
			continue
		}
		s.guesses[kind] = m.change + s.offsets[kind]
		trust++
		if startsHere(s.guesses[kind]) {
			trust += 1 + uint64(m.trust)
			expected++
		}
	}
	s.trust, s.expected = trust, expected
}

// completeGuesses adds those that are worth making only once the word is known to have changed.
func (g *guesser) completeGuesses(s *spot) {
	s.guesses[memoKinds] = g.byContext[hash(s.before>>16, 12)]
	copy(s.guesses[memoKinds+1:], g.recent[:])
}

func (g *guesser) learnUnchanged(s *spot) {
	if m := s.memos[sameAddress]; m.check == s.checks[sameAddress] && m.trust > 0 {
		m.trust--
	}
}

func (g *guesser) learn(s *spot, change uint32) {
	for kind, m := range s.memos {
		learned := change - s.offsets[kind]
		if m.check == s.checks[kind] && m.change == learned {
			m.trust = min(m.trust+1, maxTrust)
		} else {
			*m = memo{check: s.checks[kind], change: learned}
		}
	}
	g.byContext[hash(s.before>>16, 12)] = change
	moving := change
	for i := range g.recent {
		g.recent[i], moving = moving, g.recent[i]
		if moving == change {
			break
		}
	}
}
