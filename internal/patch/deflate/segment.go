// Package deflate takes a deflate stream apart into its plain text and a small recipe, and puts the very same bits
// together again.
//
// A stream is made of the encoder's choices: which repeats it found, where its blocks end, and which Huffman codes
// they use. This package predicts those choices from the text, with matchers that behave as the common encoders do.
// The recipe holds only where the stream differs from the prediction. So any encoder's stream can be rebuilt, and a
// known encoder's costs next to nothing. The method is that of preflate.
//
// The predictions are part of the patch format, and must not change. They use no compression library.
package deflate

import (
	"context"
	"errors"
	"runtime"
	"sync"
)

// ErrInvalid says that a stream is no deflate stream that can be rebuilt, or that a recipe is damaged.
var ErrInvalid = errors.New("invalid deflate stream or recipe")

const (
	windowSize = 1 << 15
	minLength  = 3
	maxLength  = 258

	// A segment ends with the first block that takes it past segmentSize, or within a block at maxSegmentSize.
	segmentSize    = 1 << 20
	maxSegmentSize = segmentSize + segmentSize/4
	// Only a stream's last segment is shorter than minSegmentSize, since each costs a matcher some work to start.
	minSegmentSize = 1 << 14
	// maxHistory is how much of the text before a segment its matcher sees.
	maxHistory = 3 << 16
	// maxBodySize allows for a stored block that begins just short of maxSegmentSize.
	maxBodySize = maxSegmentSize + 1<<16

	// maxWorkers bounds the segments in memory, at about 5 MiB each.
	maxWorkers = 6
)

// A match repeats earlier text. All text between two matches is literals.
type match struct {
	pos      int32 // in the segment's text
	length   uint16
	distance uint16
}

func (m match) end() int { return int(m.pos) + int(m.length) }

// A segment is a stretch of a stream whose matches are predicted without regard to the others, and so beside them.
type segment struct {
	text       []byte // the history, and from start on the segment's own text
	start      int
	sinceFlush int64 // the bytes before start, back to the stream's start or its last flush
	flushed    bool  // the segment ends with an empty stored block, as an encoder's flush does
	last       bool
	matcher    int // an index into matchers

	matches   []match
	blocks    []block // only when a stream is taken apart
	predicted []match
	tables    tables
	ready     sync.WaitGroup
}

var segments = sync.Pool{New: func() any {
	return &segment{text: make([]byte, 0, maxHistory+maxBodySize+copySlack)}
}}

func (s *segment) size() int { return len(s.text) - s.start }

// follow returns the empty segment that comes after s, or a stream's first if s is nil.
func (s *segment) follow() *segment {
	next := segments.Get().(*segment)
	next.text, next.matches, next.blocks = next.text[:0], next.matches[:0], next.blocks[:0]
	next.sinceFlush, next.flushed, next.last = 0, false, false
	if s != nil {
		next.text = append(next.text, s.text[max(0, len(s.text)-maxHistory):]...)
		if !s.flushed {
			next.sinceFlush = s.sinceFlush + int64(s.size())
		}
	}
	next.start = len(next.text)
	return next
}

func (s *segment) predictAll(matcher int) {
	s.matcher = matcher
	s.predict(matcher, s.start, len(s.text))
}

// predict runs a matcher on a part of the segment's own text.
func (s *segment) predict(matcher, start, end int) {
	sinceFlush := s.sinceFlush + int64(start-s.start)
	p := parse{text: s.text[:end], start: start, sinceFlush: sinceFlush, matches: s.predicted[:0], tables: &s.tables}
	matchers[matcher](&p)
	s.predicted = p.matches
}

// forEachSegment has fill fill each segment of a stream, predicts their matches on all cores, and hands them to
// finish in order.
func forEachSegment(ctx context.Context, fill, finish func(*segment) error) error {
	var queue []*segment
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	for s := (*segment)(nil).follow(); s != nil || len(queue) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s != nil && len(queue) <= workers {
			filled := s
			if err := fill(filled); err != nil {
				return err
			}
			s = nil
			if !filled.last {
				s = filled.follow()
			}
			filled.ready.Go(func() { filled.predictAll(filled.matcher) })
			queue = append(queue, filled)
			continue
		}
		oldest := queue[0]
		queue = queue[1:]
		oldest.ready.Wait()
		if err := finish(oldest); err != nil {
			return err
		}
		segments.Put(oldest)
	}
	return nil
}
