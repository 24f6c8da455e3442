package deflate

import "sort"

const (
	sampleSize = 1 << 15
	// A matcher fits if it misses no more than one match in so many, and a few at a segment's ends.
	matchesPerMiss = 400
	freeMisses     = 2
)

// A chooser finds the matcher that fits. It keeps to one until that misses too much, since a file's streams tend to
// come from one encoder. Its choices depend on the segments alone, so a recipe is the same on any number of cores.
type chooser struct {
	matcher int
	// After a search that found nothing better, it lets pause segments pass, and twice as many the next time.
	pause, paused int
}

// settle leaves s with the matcher to use, and that matcher's prediction.
func (c *chooser) settle(s *segment) {
	if len(s.matches) == 0 {
		return
	}
	if s.matcher != c.matcher {
		s.predictAll(c.matcher)
	}
	missed := misses(s.matches, s.predicted)
	if len(missed) <= freeMisses+len(s.matches)/matchesPerMiss {
		return
	}
	if c.paused < c.pause {
		c.paused++
		return
	}
	s.predictAll(bestAt(s, densest(missed)))
	if len(misses(s.matches, s.predicted)) < len(missed) {
		*c = chooser{matcher: s.matcher}
		return
	}
	s.predictAll(c.matcher)
	c.pause, c.paused = 2*c.pause+1, 0
}

// densest returns the start of the sample that has the most of these matches.
func densest(matches []match) (pos int32) {
	most, first := 0, 0
	for i, m := range matches {
		for m.pos-matches[first].pos >= sampleSize {
			first++
		}
		if i+1-first > most {
			most, pos = i+1-first, matches[first].pos
		}
	}
	return pos
}

// bestAt tries each matcher on the sample that starts with the match at pos.
func bestAt(s *segment, pos int32) (best int) {
	first := sort.Search(len(s.matches), func(i int) bool { return s.matches[i].pos >= pos })
	end := sort.Search(len(s.matches), func(i int) bool { return s.matches[i].pos >= pos+sampleSize })
	sample := s.matches[first:end]
	fewest := len(sample)
	for matcher := noMatches + 1; matcher < len(matchers) && fewest > 0; matcher++ {
		s.predict(matcher, int(pos), min(len(s.text), sample[len(sample)-1].end()+2*maxLength))
		if n := len(misses(sample, s.predicted)); n < fewest {
			best, fewest = matcher, n
		}
	}
	return best
}

// misses lists the actual matches that were not predicted.
func misses(actual, predicted []match) (missed []match) {
	for len(actual) > 0 {
		var c correction
		c, actual, predicted = nextCorrection(actual, predicted)
		missed = append(missed, c.add...)
	}
	return missed
}
