package deflate

import (
	"bufio"
	"context"
	"io"

	"github.com/bundle/bundle/internal/patch/entropy"
)

// A Recipe says how to make deflate streams from their text. It takes one stream after another, and is either
// written, by Split, or read, by Join.
//
// It has two parts, since the segments' matches are predicted ahead: the outline has what a matcher needs, and the
// details correct its result.
type Recipe struct {
	outline, details *entropy.Coder

	size          entropy.Number
	matcher       [32]entropy.Flag
	flushed, last entropy.Flag
	corrections   correctionModel
	blocks        blockModel

	chooser chooser
}

// NewRecipe returns the recipe that these coders write or read.
func NewRecipe(outline, details *entropy.Coder) *Recipe {
	return &Recipe{outline: outline, details: details, chooser: chooser{matcher: goDefault}}
}

// Split reads one deflate stream, and no byte past it. It writes the stream's text, and adds the rest to the recipe.
func (r *Recipe) Split(ctx context.Context, text io.Writer, stream *bufio.Reader) error {
	in := &reader{bitReader: bitReader{source: stream}}
	fill := func(s *segment) error {
		if err := in.fill(s); err != nil {
			return err
		}
		s.matcher = noMatches
		if len(s.matches) > 0 {
			s.matcher = r.chooser.matcher
		}
		_, err := text.Write(s.text[s.start:])
		return err
	}
	goesOn := false
	return forEachSegment(ctx, fill, func(s *segment) error {
		r.chooser.settle(s)
		r.codeOutline(s, s.size())
		r.corrections.write(r.details, s)
		rest := tokens{s.text, s.start, s.matches}
		for i := range s.blocks {
			b := &s.blocks[i]
			if _, err := r.blocks.code(r.details, b, goesOn, &rest); err != nil {
				return err
			}
			goesOn = b.open
			r.codeMore(rest, i+1 < len(s.blocks))
		}
		return nil
	})
}

// Join writes the recipe's next stream. It reads that stream's text, and no byte past it.
func (r *Recipe) Join(ctx context.Context, stream io.Writer, text io.Reader) error {
	fill := func(s *segment) error {
		size := r.codeOutline(s, 0)
		isTooShort := size < minSegmentSize && !s.last
		if r.outline.Err() != nil || s.matcher >= len(matchers) || isTooShort {
			return ErrInvalid
		}
		s.text = s.text[:s.start+size]
		_, err := io.ReadFull(text, s.text[s.start:])
		return err
	}
	var out writer
	var b block
	return forEachSegment(ctx, fill, func(s *segment) error {
		if err := r.corrections.read(r.details, s); err != nil {
			return err
		}
		rest := tokens{s.text, s.start, s.matches}
		for more := true; more; more = r.codeMore(rest, false) {
			goesOn := b.open
			if !goesOn {
				b = block{header: header{runs: b.header.runs[:0]}}
			}
			own, err := r.blocks.code(r.details, &b, goesOn, &rest)
			if err != nil {
				return err
			}
			if !goesOn {
				out.begin(&b, b.end-own.at)
			}
			out.writeText(&b, own)
			if b.final && !b.open {
				out.align()
			}
			if err := out.flush(stream); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Recipe) codeOutline(s *segment, size int) int {
	s.matcher = r.outline.Symbol(r.matcher[:], s.matcher)
	s.flushed = r.outline.Flag(&r.flushed, s.flushed)
	s.last = r.outline.Flag(&r.last, s.last)
	return r.outline.Bounded(&r.size, size, maxBodySize)
}

// codeMore codes whether the segment has another block, which goes without saying while it has text left.
func (r *Recipe) codeMore(rest tokens, more bool) bool {
	return rest.at < len(rest.text) || r.details.Flag(&r.blocks.more, more)
}
