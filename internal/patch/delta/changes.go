package delta

import (
	"encoding/binary"

	"github.com/bundle/bundle/internal/patch/entropy"
)

// sure is the probability, of 65536, below which one Flag decides alone. Mixing takes several times as long.
const sure = 256

// A changeModel codes where a copy differs from the base, and by how much.
type changeModel struct {
	guesser
	buf []byte

	// Whether the word at a position has changed.
	bySurroundings [1 << 16]entropy.Flag
	byTrust        [1 << 14]entropy.Flag
	byBytesBefore  [1 << 16]entropy.Flag
	byGaps         [1 << 14]entropy.Flag
	whereMixers    [1 << memoKinds]entropy.Mixer
	gaps           uint64 // between the last changes, a byte each

	// Whether a guess is right.
	rightByTrust   [guessCount][1 << 12]entropy.Flag
	rightByHistory [1 << 14]entropy.Flag
	rightByBytes   [1 << 16]entropy.Flag
	rightMixers    [guessCount]entropy.Mixer
	picks          uint64 // which guesses were right lately, four bits each

	// A change that no guess has.
	ends       [1 << 16]entropy.Flag
	endMixers  [4]entropy.Mixer
	bytes      byteModel
	byteMixers [4][2]entropy.Mixer
}

// code codes text, a copy of old[margin:] that lies at from in the base and has moved by shift.
func (m *changeModel) code(c *entropy.Coder, text, old []byte, from, shift int64) {
	// The last word may reach past the end.
	m.buf = append(m.buf[:0], old[margin:]...)
	now := m.buf
	copy(now, text)

	s := spot{offsets: [memoKinds]uint32{sameTarget: uint32(shift), nearTarget: uint32(shift)}}
	m.gaps = m.gaps<<8 | 0xff
	for at, lastEnd := 0, 0; at < len(text); at++ {
		around := binary.LittleEndian.Uint64(old[at+margin-4:])
		differs := now[at] != byte(around>>32)
		// The byte before and the top of the word rule out most positions.
		first := &m.bySurroundings[hash(around&0xfff00000_ff000000|uint64(entropy.Int(at == lastEnd)), 16)]
		unlikely := first.Probability() < sure
		if unlikely && !c.Flag(first, differs) {
			continue
		}
		s.word, s.before = uint32(around>>32), uint64(uint32(around))
		m.look(&s, uint32(from)+uint32(at))
		gap := uint64(min(at-lastEnd, 0xfe))
		if !unlikely && !m.codeWhether(c, &s, first, gap, differs) {
			m.learnUnchanged(&s)
			continue
		}
		change := m.codeChange(c, &s, word(now, at)-s.word)
		binary.LittleEndian.PutUint32(now[at:], s.word+change)
		m.learn(&s, change)
		m.gaps = m.gaps<<8 | gap
		lastEnd = at + 4
		at += 3
	}
	copy(text, now)
}

func (m *changeModel) codeWhether(c *entropy.Coder, s *spot, first *entropy.Flag, gap uint64, differs bool) bool {
	return c.Mixed(&m.whereMixers[s.expected], []*entropy.Flag{
		first,
		&m.byTrust[s.trust<<2|min(gap, 3)],
		&m.byBytesBefore[hash(s.before>>8<<4|s.expected, 16)],
		&m.byGaps[hash(m.gaps&0xffff<<8|gap, 14)],
	}, differs)
}

// codeChange asks of each guess in turn whether it is right.
func (m *changeModel) codeChange(c *entropy.Coder, s *spot, change uint32) uint32 {
	m.completeGuesses(s)
	for i := range s.guesses {
		guess := s.guesses[i]
		if !startsHere(guess) {
			continue
		}
		agreeing := uint64(1) << i
		for j := i + 1; j < guessCount; j++ {
			if s.guesses[j] == guess {
				agreeing |= 1 << j
				s.guesses[j] = 0
			}
		}
		if m.codeRight(c, s, i, agreeing, guess == change) {
			m.picks = m.picks<<4 | uint64(i)
			return guess
		}
	}
	m.picks = m.picks<<4 | uint64(guessCount)
	return m.spell(c, s, change)
}

func (m *changeModel) codeRight(c *entropy.Coder, s *spot, guess int, agreeing uint64, right bool) bool {
	first := &m.rightByTrust[guess][s.trust]
	if first.Probability() >= 1<<16-sure {
		return c.Flag(first, right)
	}
	return c.Mixed(&m.rightMixers[guess], []*entropy.Flag{
		first,
		&m.rightByHistory[hash(agreeing<<8|m.picks&0xff, 14)],
		&m.rightByBytes[hash(s.before>>16<<16|agreeing&0x1f<<8|uint64(guess), 16)],
	}, right)
}

// spell codes a change from its lowest byte up, until the rest is only its sign.
func (m *changeModel) spell(c *entropy.Coder, s *spot, change uint32) uint32 {
	last, before := uint64(m.recent[0]), s.before>>16
	var coded uint64
	for i := range uint64(4) {
		bits := 8 * i
		if i > 0 {
			extended := uint32(int32(coded<<(32-bits)) >> (32 - bits))
			ends := c.Mixed(&m.endMixers[i], []*entropy.Flag{
				&m.ends[hash(i<<40|last>>(bits-1)&0x1ff<<8|coded>>(bits-4), 16)],
				&m.ends[hash(i<<44|before<<8|coded>>(bits-2), 16)],
				&m.ends[hash(i<<48|coded, 16)],
			}, change == extended)
			if ends {
				return extended
			}
		}
		replaced := uint64(s.word>>bits) & 0xff
		next := m.bytes.code(c, &m.byteMixers[i], byte(change>>bits),
			last>>bits&0xff<<8|i,
			coded<<8|i,
			before<<16|replaced<<8|i,
			(uint64(s.word)^coded<<20)<<8|i)
		coded |= uint64(next) << bits
	}
	return uint32(coded)
}
