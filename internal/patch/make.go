package patch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/patch/deflate"
	"github.com/bundle/bundle/internal/patch/delta"
	"github.com/bundle/bundle/internal/patch/entropy"
)

// Options adjust [Make] and [Apply]. The zero value works.
type Options struct {
	// ScratchDir is where the expanded blobs are kept for the time. The default is the system's temporary folder.
	ScratchDir string
	// Progress is told now and then which share of the work is done, from 0 to 1.
	Progress func(share float64)
}

// Make writes a patch from base to target. The same blobs give the same patch. Apply it before you rely on it.
func Make(ctx context.Context, patch io.Writer, base, target *io.SectionReader, opts Options) error {
	m := &maker{scratch: Scratch{Dir: opts.ScratchDir}, progress: opts.Progress}
	defer m.scratch.Remove()
	baseText, targetText, err := m.expandBlobs(ctx, base, target)
	if err != nil {
		return err
	}
	baseText, targetText, err = m.expandFiles(ctx, baseText, targetText)
	if err != nil {
		return err
	}
	m.header.baseText, m.header.targetText = baseText.Size(), targetText.Size()
	if !m.header.fits(base.Size(), target.Size()) {
		return fmt.Errorf("%w: it expands more than %d times", ErrUnsupported, MaxExpansion)
	}
	if err := m.writeDelta(ctx, baseText, targetText); err != nil {
		return err
	}
	return m.assemble(patch)
}

type maker struct {
	scratch  Scratch
	progress func(float64)
	header   header
	sections [sectionCount]*io.SectionReader // nil where there is nothing to say
}

// expandBlobs takes the gzip off both blobs, where they have one.
func (m *maker) expandBlobs(ctx context.Context, base, target *io.SectionReader) (baseText, targetText *io.SectionReader, err error) {
	baseText, targetText = base, target
	group, groupCtx := errgroup.WithContext(ctx)
	if _, isGzip := afterGzipHeader(base, 0); isGzip {
		m.header.baseIsGzip = 1
		group.Go(func() (err error) {
			baseText, err = m.scratch.Fill(func(text io.Writer) error { return gunzip(groupCtx, text, tail(base, 0)) })
			return err
		})
	}
	if _, isGzip := afterGzipHeader(target, 0); isGzip {
		group.Go(func() (err error) {
			targetText, err = m.split(groupCtx, m.track(target, 0, 0.4), outerOutline, locateGzipMembers(target))
			return err
		})
	}
	err = group.Wait()
	if isAboutContent(ctx, err) {
		err = fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return baseText, targetText, err
}

// expandFiles expands the compressed files that only one of the texts has.
func (m *maker) expandFiles(ctx context.Context, base, target *io.SectionReader) (baseText, targetText *io.SectionReader, err error) {
	baseOffsets, targetOffsets, err := findChangedStreams(ctx, base, target)
	if err != nil || len(baseOffsets) == 0 || len(targetOffsets) == 0 {
		return base, target, err
	}
	targetText, err = m.split(ctx, tail(target, 0), innerOutline, locateAt(targetOffsets))
	if errors.Is(err, deflate.ErrInvalid) {
		// One of the files is compressed in a way that no recipe can repeat, so all stay as they are.
		return base, target, nil
	}
	if err != nil {
		return nil, nil, err
	}
	baseText, err = m.scratch.Fill(func(text io.Writer) error {
		return m.code(baseStreams, func(gaps *entropy.Coder) error {
			return inflateStreams(ctx, text, tail(base, 0), gaps, locateAt(baseOffsets))
		})
	})
	return baseText, targetText, err
}

// split expands the target's streams, and writes a recipe into the section outline and the one after it.
func (m *maker) split(ctx context.Context, target io.Reader, outline int, locate locator) (*io.SectionReader, error) {
	return m.scratch.Fill(func(text io.Writer) error {
		return m.code(outline, func(outlineCoder *entropy.Coder) error {
			return m.code(outline+1, func(detailsCoder *entropy.Coder) error {
				return splitStreams(ctx, text, target, outlineCoder, detailsCoder, locate)
			})
		})
	})
}

// code fills a section with what write codes.
func (m *maker) code(section int, write func(*entropy.Coder) error) (err error) {
	m.sections[section], err = m.scratch.Fill(func(file io.Writer) error {
		coder := entropy.NewWriter(file)
		if err := write(coder); err != nil {
			return err
		}
		return coder.Close()
	})
	return err
}

func (m *maker) writeDelta(ctx context.Context, base, target *io.SectionReader) (err error) {
	m.sections[bulk], err = m.scratch.Fill(func(file io.Writer) error {
		bulkBytes, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedBetterCompression),
			zstd.WithWindowSize(bulkWindow), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
		if err != nil {
			return err
		}
		err = m.code(steps, func(coder *entropy.Coder) error {
			return delta.Write(ctx, coder, bulkBytes, base, m.track(target, 0.4, 1))
		})
		return errors.Join(err, bulkBytes.Close())
	})
	return err
}

// track reads text, and reports that as the progress from one share of the work to another.
func (m *maker) track(text *io.SectionReader, from, to float64) io.Reader {
	return io.TeeReader(tail(text, 0), &meter{report: m.progress, share: from, perByte: (to - from) / float64(text.Size())})
}

func (m *maker) assemble(patch io.Writer) error {
	var contents []io.Reader
	for i, section := range m.sections {
		if section != nil {
			m.header.sectionSizes[i] = section.Size()
			contents = append(contents, section)
		}
	}
	if _, err := patch.Write(m.header.encode()); err != nil {
		return err
	}
	_, err := io.Copy(patch, io.MultiReader(contents...))
	return err
}

// A meter turns the bytes that are written to it into progress.
type meter struct {
	report         func(float64)
	share, perByte float64
}

func (m *meter) Write(p []byte) (int, error) {
	m.share += float64(len(p)) * m.perByte
	if m.report != nil {
		m.report(m.share)
	}
	return len(p), nil
}
