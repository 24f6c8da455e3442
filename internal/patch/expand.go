package patch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"github.com/bundle/bundle/internal/patch/deflate"
	"github.com/bundle/bundle/internal/patch/entropy"
)

// A locator returns where the next stream begins, given where the last one ended. The first time, that is 0.
type locator func(end int64) (start int64, found bool)

func locateGzipMembers(blob *io.SectionReader) locator {
	return func(end int64) (int64, bool) {
		if end > 0 {
			end += gzipTrailerSize
		}
		return afterGzipHeader(blob, end)
	}
}

func locateAt(offsets []int64) locator {
	return func(int64) (int64, bool) {
		if len(offsets) == 0 {
			return 0, false
		}
		next := offsets[0]
		offsets = offsets[1:]
		return next, true
	}
}

// convertStreams copies from to to, but has convert deal with each stream. The number of bytes before each stream is
// coded with gaps. When that reads, locate is nil.
func convertStreams(ctx context.Context, to io.Writer, from io.Reader, gaps *entropy.Coder, locate locator, convert func(*cursor) error) error {
	in := newCursor(from, bufferSize)
	var more entropy.Flag
	var gap entropy.Number
	for {
		start, found := in.offset(), false
		if locate != nil {
			start, found = locate(start)
		}
		if !gaps.Flag(&more, found) {
			_, err := io.Copy(to, in)
			return err
		}
		size := gaps.Number(&gap, start-in.offset())
		if err := cmp.Or(gaps.Err(), ctx.Err()); err != nil {
			return err
		}
		if _, err := io.CopyN(to, in, size); err != nil {
			return err
		}
		if err := convert(in); err != nil {
			return err
		}
	}
}

func gunzip(ctx context.Context, text io.Writer, blob io.Reader) error {
	plain, err := gzip.NewReader(bufio.NewReaderSize(blob, bufferSize))
	for err == nil {
		_, err = io.CopyN(text, plain, 1<<20)
		err = cmp.Or(err, ctx.Err())
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// inflateStreams expands the base, for which any decoder will do.
func inflateStreams(ctx context.Context, text io.Writer, base io.Reader, gaps *entropy.Coder, locate locator) error {
	inflater := flate.NewReader(nil)
	return convertStreams(ctx, text, base, gaps, locate, func(in *cursor) error {
		_ = inflater.(flate.Resetter).Reset(in.Reader, nil) // it reads nothing yet
		_, err := io.Copy(text, inflater)
		return err
	})
}

// splitStreams expands the target, and writes the recipe that undoes it.
func splitStreams(ctx context.Context, text io.Writer, target io.Reader, outline, details *entropy.Coder, locate locator) error {
	recipe := deflate.NewRecipe(outline, details)
	return convertStreams(ctx, text, target, outline, locate, func(in *cursor) error {
		return recipe.Split(ctx, text, in.Reader)
	})
}

func joinStreams(ctx context.Context, target io.Writer, text io.Reader, outline, details *entropy.Coder) error {
	recipe := deflate.NewRecipe(outline, details)
	return convertStreams(ctx, target, text, outline, nil, func(in *cursor) error {
		return recipe.Join(ctx, target, in)
	})
}
