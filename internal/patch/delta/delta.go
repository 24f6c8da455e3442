// Package delta spells one text, the target, with copies from another, the base. Either may be of any size.
//
// As in bsdiff, a copy need not be exact, since a rebuilt program differs from the last a little all over. Most of
// those differences are addresses that have moved, which a model predicts.
//
// The steps and their models are part of the patch format, and must not change. The search for the steps may.
package delta

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/patch/entropy"
)

// ErrInvalid says that a delta is damaged.
var ErrInvalid = errors.New("a copy lies outside of the base")

// A piece is a part of the target with the steps that make it.
type piece struct {
	text  []byte
	steps []step
}

// Write codes target with c. Long stretches that are not in base go to bulkBytes as they are.
func Write(ctx context.Context, c *entropy.Coder, bulkBytes io.Writer, base *io.SectionReader, target io.Reader) error {
	group, ctx := errgroup.WithContext(ctx)
	pieces := make(chan piece)
	group.Go(func() error {
		defer close(pieces)
		return searchAll(ctx, pieces, base, target)
	})
	group.Go(func() error {
		m := &model{c: c, base: window{SectionReader: base}}
		for p := range pieces {
			if err := m.writePiece(p, bulkBytes); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// searchAll works on one piece while the one before it is coded.
func searchAll(ctx context.Context, pieces chan<- piece, base *io.SectionReader, target io.Reader) error {
	index, err := newPageIndex(base)
	if err != nil {
		return err
	}
	s := &searcher{source: base, pageIndex: index}
	var buffers [2]bytes.Buffer
	for i := 0; ; i++ {
		text := &buffers[i%len(buffers)]
		text.Reset()
		if _, err := text.ReadFrom(io.LimitReader(target, pieceSize)); err != nil || text.Len() == 0 {
			return err
		}
		steps, err := s.search(text.Bytes())
		if err != nil {
			return err
		}
		select {
		case pieces <- piece{text.Bytes(), steps}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *model) writePiece(p piece, bulkBytes io.Writer) error {
	for _, s := range p.steps {
		text := p.text[:s.length]
		p.text = p.text[s.length:]
		if _, err := m.codeStep(s); err != nil {
			return err
		}
		if s.kind == bulk {
			if _, err := bulkBytes.Write(text); err != nil {
				return err
			}
		}
		if err := m.codeBytes(s, text, false); err != nil {
			return err
		}
	}
	return nil
}

// Read writes the target, which has size bytes, from what Write made.
func Read(ctx context.Context, target io.Writer, c *entropy.Coder, bulkBytes io.Reader, base *io.SectionReader, size int64) error {
	m := &model{c: c, base: window{SectionReader: base}}
	buf := make([]byte, maxStep)
	for m.at < size {
		s, err := m.codeStep(step{})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		text := buf[:s.length]
		if s.kind == bulk {
			if _, err := io.ReadFull(bulkBytes, text); err != nil {
				return err
			}
		}
		if err := m.codeBytes(s, text, true); err != nil {
			return err
		}
		if _, err := target.Write(text); err != nil {
			return err
		}
	}
	return nil
}
