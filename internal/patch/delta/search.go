package delta

import (
	"io"
	"slices"

	"github.com/bundle/bundle/internal/patch/bytematch"
	"github.com/bundle/bundle/internal/patch/entropy"
)

const (
	minExact = 1 << 10
	minBulk  = 1 << 12
)

// A searcher finds the steps for one piece of the target after another.
type searcher struct {
	source    *io.SectionReader // the whole base
	pageIndex *pageIndex
	pages     []int // those that the aligner has as its base
	aligner
	steps []step
}

func (s *searcher) search(piece []byte) ([]step, error) {
	s.pages = s.pageIndex.pagesLike(piece)
	s.target, s.base, s.steps = piece, slices.Grow(s.base[:0], len(s.pages)*pageSize), nil
	for _, page := range s.pages {
		var err error
		if s.base, err = readPage(s.base, s.source, page); err != nil {
			return nil, err
		}
	}
	if len(s.pages) == 0 && len(piece) >= minBulk {
		s.add(step{kind: bulk, length: len(piece)})
		return s.steps, nil
	}
	runs := s.align()
	for i, r := range runs {
		end := len(piece)
		if i+1 < len(runs) {
			end = int(runs[i+1].start)
		}
		switch {
		case r.isCopy:
			s.addCopy(int(r.start), end, int(r.shift))
		case end-int(r.start) >= minBulk:
			s.add(step{kind: bulk, length: end - int(r.start)})
		default:
			s.add(step{kind: literal, length: end - int(r.start)})
		}
	}
	return s.steps, nil
}

// addCopy cuts a copy where the pages that it crosses are no neighbours in the base.
func (s *searcher) addCopy(at, end, shift int) {
	for at < end {
		first := (at + shift) / pageSize
		next := first + 1
		for next*pageSize < end+shift && s.pages[next] == s.pages[next-1]+1 {
			next++
		}
		stop := min(end, next*pageSize-shift)
		from := int64(s.pages[first])*pageSize + int64((at+shift)%pageSize)
		s.addSteps(s.target[at:stop], s.base[at+shift:], from)
		at = stop
	}
}

// addSteps gives long stretches with no change steps of their own, which are much quicker to code.
func (s *searcher) addSteps(target, base []byte, from int64) {
	done := 0
	for at := 0; at < len(target); at++ {
		n := bytematch.CommonPrefix(target[at:], base[at:])
		if n >= minExact || n == len(target) {
			// The last change is a word, which must lie within its step.
			start := min(at+3*entropy.Int(at > 0), at+n)
			s.add(step{changed, from + int64(done), start - done})
			s.add(step{exact, from + int64(start), at + n - start})
			done = at + n
		}
		at += n
	}
	s.add(step{changed, from + int64(done), len(target) - done})
}

func (s *searcher) add(next step) {
	for next.length > 0 {
		n := min(next.length, maxStep)
		s.steps = append(s.steps, step{next.kind, next.from, n})
		next.from += int64(n)
		next.length -= n
	}
}
