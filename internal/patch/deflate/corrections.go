package deflate

import "github.com/bundle/bundle/internal/patch/entropy"

// A correction takes so many predicted matches as they are, leaves out the next so many, and adds others.
type correction struct {
	keep, drop int
	add        []match
}

// nextCorrection returns the correction up to where the lists agree again, and what is left of them.
func nextCorrection(actual, predicted []match) (c correction, restOfActual, restOfPredicted []match) {
	for c.keep < min(len(actual), len(predicted)) && actual[c.keep] == predicted[c.keep] {
		c.keep++
	}
	actual, predicted = actual[c.keep:], predicted[c.keep:]
	added := 0
	for added < len(actual) && c.drop < len(predicted) {
		switch {
		case actual[added] == predicted[c.drop]:
			c.add = actual[:added]
			return c, actual[added:], predicted[c.drop:]
		case actual[added].pos <= predicted[c.drop].pos:
			added++
		default:
			c.drop++
		}
	}
	c.add, c.drop = actual, len(predicted)
	return c, nil, nil
}

type correctionModel struct {
	more                  entropy.Flag
	keep, drop, add       entropy.Number
	gap, length, distance entropy.Number
}

func (m *correctionModel) write(c *entropy.Coder, s *segment) {
	end := s.start
	for actual, predicted := s.matches, s.predicted; ; {
		next, restOfActual, restOfPredicted := nextCorrection(actual, predicted)
		if !c.Flag(&m.more, next.drop > 0 || len(next.add) > 0) {
			return
		}
		c.Number(&m.keep, int64(next.keep))
		c.Number(&m.drop, int64(next.drop))
		c.Number(&m.add, int64(len(next.add)))
		if next.keep > 0 {
			end = actual[next.keep-1].end()
		}
		for _, added := range next.add {
			end = m.codeMatch(c, added, end).end()
		}
		actual, predicted = restOfActual, restOfPredicted
	}
}

// read turns the predicted matches of s into its actual ones.
func (m *correctionModel) read(c *entropy.Coder, s *segment) error {
	predicted, end := s.predicted, s.start
	// take appends matches, which must follow the last one.
	take := func(matches ...match) (valid bool) {
		if len(matches) == 0 {
			return true
		}
		valid = int(matches[0].pos) >= end
		end = matches[len(matches)-1].end()
		s.matches = append(s.matches, matches...)
		return valid && end <= len(s.text)
	}
	for c.Flag(&m.more, false) {
		keep := c.Bounded(&m.keep, 0, len(predicted))
		drop := c.Bounded(&m.drop, 0, len(predicted)-keep)
		add := c.Bounded(&m.add, 0, s.size())
		if drop+add == 0 || !take(predicted[:keep]...) {
			return ErrInvalid
		}
		predicted = predicted[keep+drop:]
		for range add {
			if !take(m.codeMatch(c, match{}, end)) {
				return ErrInvalid
			}
		}
	}
	if !take(predicted...) {
		return ErrInvalid
	}
	return nil
}

func (m *correctionModel) codeMatch(c *entropy.Coder, added match, after int) match {
	return match{
		pos:      int32(after + c.Bounded(&m.gap, int(added.pos)-after, maxBodySize)),
		length:   uint16(minLength + c.Bounded(&m.length, int(added.length)-minLength, maxLength-minLength)),
		distance: uint16(1 + c.Bounded(&m.distance, int(added.distance)-1, windowSize-1)),
	}
}
