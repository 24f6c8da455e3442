package patch

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/patch/delta"
	"github.com/bundle/bundle/internal/patch/entropy"
)

// Apply writes the blob that patch makes of base. Nothing in the patch is trusted: Apply writes no more than
// want.Size bytes, and fails with [ErrInvalid] unless they have want.Digest. Use none of them before it has returned.
func Apply(ctx context.Context, target io.Writer, base, patch *io.SectionReader, want ocispec.Descriptor, opts Options) error {
	verifier := want.Digest.Verifier()
	progress := &meter{report: opts.Progress, perByte: 1 / float64(want.Size)}
	err := apply(ctx, limit(io.MultiWriter(target, verifier, progress), want.Size), base, patch, want.Size, opts.ScratchDir)
	if err == nil && !verifier.Verified() {
		err = errors.New("what it makes has another digest")
	}
	if isAboutContent(ctx, err) {
		return fmt.Errorf("%w: %v", ErrInvalid, err) //nolint:errorlint // an end of file within a patch is none of the caller's
	}
	return err
}

func apply(ctx context.Context, target io.Writer, base, patch *io.SectionReader, size int64, scratchDir string) error {
	h, sections, err := readHeader(patch)
	if err != nil {
		return err
	}
	if !h.fits(base.Size(), size) {
		return fmt.Errorf("it expands a blob more than %d times", MaxExpansion)
	}
	scratch := Scratch{Dir: scratchDir}
	defer scratch.Remove()
	if stages := baseStages(ctx, h, sections); len(stages) > 0 {
		blob := tail(base, 0)
		base, err = scratch.Fill(func(text io.Writer) error { return pipe(limit(text, h.baseText), blob, stages) })
		if err != nil {
			return err
		}
	}
	return pipe(target, sections[bulk], targetStages(ctx, h, sections, base))
}

// A stage turns one text into another.
type stage func(to io.Writer, from io.Reader) error

func baseStages(ctx context.Context, h header, sections [sectionCount]*io.SectionReader) (stages []stage) {
	if h.baseIsGzip != 0 {
		stages = append(stages, func(to io.Writer, from io.Reader) error { return gunzip(ctx, to, from) })
	}
	if gaps := sections[baseStreams]; gaps.Size() > 0 {
		stages = append(stages, func(to io.Writer, from io.Reader) error {
			return inflateStreams(ctx, to, from, entropy.NewReader(gaps), nil)
		})
	}
	return stages
}

// targetStages begin with the bulk section.
func targetStages(ctx context.Context, h header, sections [sectionCount]*io.SectionReader, base *io.SectionReader) []stage {
	stages := []stage{func(to io.Writer, from io.Reader) error {
		bulkBytes, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(bulkWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer bulkBytes.Close()
		return delta.Read(ctx, to, entropy.NewReader(sections[steps]), bulkBytes, base, h.targetText)
	}}
	for _, outline := range []int{innerOutline, outerOutline} {
		if sections[outline].Size() > 0 {
			stages = append(stages, func(to io.Writer, from io.Reader) error {
				return joinStreams(ctx, to, from, entropy.NewReader(sections[outline]), entropy.NewReader(sections[outline+1]))
			})
		}
	}
	return stages
}

// pipe runs the stages side by side, each on what the one before it writes.
func pipe(to io.Writer, from io.Reader, stages []stage) error {
	last := len(stages) - 1
	if last == 0 {
		return runBuffered(stages[0], to, from)
	}
	reader, writer := io.Pipe()
	var earlier errgroup.Group
	earlier.Go(func() error { return writer.CloseWithError(pipe(writer, from, stages[:last])) })
	err := runBuffered(stages[last], to, reader)
	reader.Close()
	return errors.Join(err, earlier.Wait())
}

func runBuffered(s stage, to io.Writer, from io.Reader) error {
	buffered := bufio.NewWriterSize(to, 16*bufferSize)
	if err := s(buffered, from); err != nil {
		return err
	}
	return buffered.Flush()
}

// A limitedWriter refuses to go past a size.
type limitedWriter struct {
	to   io.Writer
	left int64
}

func limit(to io.Writer, size int64) io.Writer { return &limitedWriter{to, size} }

func (w *limitedWriter) Write(p []byte) (int, error) {
	w.left -= int64(len(p))
	if w.left < 0 {
		return 0, errors.New("it makes more bytes than it should")
	}
	return w.to.Write(p)
}
