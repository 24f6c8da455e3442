package delta

import (
	"errors"
	"io"
	"slices"

	"github.com/bundle/bundle/internal/patch/entropy"
)

// A step makes the next bytes of the target.
type step struct {
	kind   kind
	from   int64 // in the base, for a copy
	length int
}

type kind int

const (
	exact   kind = iota // a copy
	changed             // a copy in which some words differ
	literal             // a few new bytes, which are predicted from those around them
	bulk                // many new bytes, which are left to zstd for its speed
)

func (k kind) isCopy() bool { return k == exact || k == changed }

const (
	maxStep = 1 << 20
	// margin is how many bytes on each side of a step its models may look at.
	margin = 8
)

// A model codes steps and their bytes.
type model struct {
	c    *entropy.Coder
	base window

	at        int64 // in the target
	lastBytes uint64
	lastKinds int      // two bits for each of the last two steps
	shifts    [8]int64 // of the last copies, latest first: the place in the base less that in the target

	kind     [16][4]entropy.Flag
	length   [16]entropy.Number
	source   [16][16]entropy.Flag
	jump     [2][2]entropy.Number
	changes  changeModel
	literals literalModel
}

// codeStep codes all of a step but its bytes.
func (m *model) codeStep(s step) (step, error) {
	s.kind = kind(m.c.Symbol(m.kind[m.lastKinds][:], int(s.kind)))
	m.lastKinds = (m.lastKinds<<2 | int(s.kind)) & 15
	if s.kind.isCopy() {
		s.from = m.at + m.codeShift(s.from-m.at)
	}
	s.length = 1 + m.c.Bounded(&m.length[m.lastKinds], s.length-1, maxStep-1)
	if s.from < 0 || s.kind.isCopy() && s.from+int64(s.length) > m.base.Size() {
		return s, ErrInvalid
	}
	return s, m.c.Err()
}

// codeShift codes a copy's place as a jump from where one of the last copies would be by now.
func (m *model) codeShift(shift int64) int64 {
	nearest := 0
	for i, recent := range m.shifts {
		if 4*abs(shift-recent) < abs(shift-m.shifts[nearest]) {
			nearest = i
		}
	}
	const jumps = len(m.shifts)
	source := m.c.Symbol(m.source[m.lastKinds][:], nearest+jumps*entropy.Int(shift != m.shifts[nearest]))
	nearest = source % jumps
	jump := int64(0)
	if source >= jumps {
		afterCopy := kind(m.lastKinds >> 2).isCopy()
		jump = m.c.Signed(&m.jump[min(nearest, 1)][entropy.Int(afterCopy)], shift-m.shifts[nearest])
	}
	shift = m.shifts[nearest] + jump
	// A short jump takes the place of the shift that it is from, and a long one that of the oldest.
	if abs(jump) > 256 {
		nearest = jumps - 1
	}
	copy(m.shifts[1:], m.shifts[:nearest])
	m.shifts[0] = shift
	return shift
}

func abs(n int64) int64 { return max(n, -n) }

// codeBytes codes the bytes of a step: a writer finds them in text, and a reader puts them there. Those of a bulk
// step are in text already.
func (m *model) codeBytes(s step, text []byte, reading bool) error {
	from := s.from
	if s.kind == literal {
		from = m.at + m.shifts[0]
	}
	var old []byte
	if s.kind != bulk && (reading || s.kind != exact) {
		var err error
		if old, err = m.base.read(from-margin, len(text)+2*margin); err != nil {
			return err
		}
	}
	if reading && s.kind.isCopy() {
		copy(text, old[margin:])
	}
	switch s.kind {
	case changed:
		m.changes.code(m.c, text, old, from, m.shifts[0])
	case literal:
		m.literals.code(m.c, text, old[margin:], m.lastBytes)
	}
	m.at += int64(len(text))
	for _, b := range text[max(0, len(text)-8):] {
		m.lastBytes = m.lastBytes<<8 | uint64(b)
	}
	return m.c.Err()
}

// A window reads from the base, and keeps what it read last.
type window struct {
	*io.SectionReader
	buf   []byte
	start int64
}

// read returns n bytes from offset on, which are zero where they lie outside of the base.
func (w *window) read(offset int64, n int) ([]byte, error) {
	if offset < w.start || offset+int64(n) > w.start+int64(len(w.buf)) {
		const readAhead = 2048
		w.buf, w.start = slices.Grow(w.buf[:0], n+readAhead)[:n+readAhead], offset
		before := min(max(0, -offset), int64(len(w.buf)))
		clear(w.buf[:before])
		read, err := w.ReadAt(w.buf[before:], max(0, offset))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		clear(w.buf[int(before)+read:])
	}
	return w.buf[offset-w.start:][:n], nil
}
