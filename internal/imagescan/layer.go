package imagescan

import (
	"archive/tar"
	"bufio"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
)

// maxPathLength is Linux's own limit. No container can hold a file with a longer path.
const maxPathLength = 4096

var (
	textExtensions = []string{".yaml", ".yml", ".json", ".txt", ".env", ".properties", ".toml", ".conf", ".j2", ".tmpl", ".tpl"}
	// libraryFolders hold thousands of text files, none of which is the operator's own.
	libraryFolders = []string{"/site-packages/", "/dist-packages/", "/node_modules/"}

	errLayerTooLarge = fmt.Errorf("it unpacks to more than %d GiB", maxLayerBytes>>30)
)

// layerScanner turns the entries of one layer into records.
type layerScanner struct {
	// content reads the current entry.
	content *bufio.Reader
	search  *textSearch
	// spool holds the current program, which can't be read from start to end.
	spool *os.File
}

// scanLayer passes a record for each entry to emit. A layer that is malformed or past a
// limit ends in an unread record under name. Only a failure of this machine is an error.
func scanLayer(ctx context.Context, name string, layer io.Reader, scratch string, emit func(record) error) error {
	spool, err := outfile.Nameless(scratch)
	if err != nil {
		return err
	}
	defer spool.Close()
	s := layerScanner{content: bufio.NewReader(nil), search: newTextSearch(), spool: spool}
	err = s.scan(ctx, layer, emit)
	if err == nil || isLocalFailure(err) || ctx.Err() != nil {
		return err
	}
	return emit(record{Kind: unread, Path: name, Text: err.Error()})
}

// isLocalFailure tells a fault of the disk, which must not be cached, from a fault of the image.
func isLocalFailure(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func (s layerScanner) scan(ctx context.Context, layer io.Reader, emit func(record) error) error {
	plain, err := oci.Decompress(layer, maxZstdWindow)
	if err != nil {
		return err
	}
	defer plain.Close()
	limited := &io.LimitedReader{R: plain, N: maxLayerBytes}
	entries := tar.NewReader(limited)
	bytesLeft := int64(maxLayerBytes) // a sparse file is larger than its entry
	for range maxFiles {
		header, err := entries.Next()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case limited.N == 0:
			return errLayerTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Size > bytesLeft:
			return errLayerTooLarge
		case header.Typeflag == tar.TypeDir, len(header.Name) > maxPathLength:
			continue
		}
		bytesLeft -= max(header.Size, 0)
		s.content.Reset(entries)
		r, err := s.scanEntry(header)
		if isLocalFailure(err) {
			return err
		}
		if err != nil {
			r = record{Kind: unread, Path: r.Path, Text: err.Error()}
		}
		if err := emit(r); err != nil {
			return err
		}
	}
	return fmt.Errorf("it has %d files or more", maxFiles)
}

// scanEntry gives a record that has its path, even with an error.
func (s layerScanner) scanEntry(header *tar.Header) (r record, err error) {
	r.Path = path.Join("/", header.Name)
	if hidden, ok := oci.Whiteout(r.Path); ok {
		return record{Kind: whiteout, Path: hidden}, nil
	}
	if header.Typeflag != tar.TypeReg {
		return r, nil
	}
	switch start, _ := s.content.Peek(len(elf.ELFMAG)); {
	case string(start) == elf.ELFMAG:
		r.Kind = goProgram
		r.Text, r.Images, err = s.scanProgram(header.Size)
	case isTextFile(r.Path):
		r.Kind = textFile
		r.Text, r.Images, err = s.search.readFile(s.content)
	}
	if errors.Is(err, errNotGo) || errors.Is(err, errNotText) {
		return record{Kind: otherFile, Path: r.Path}, nil
	}
	return r, err
}

func isTextFile(name string) bool {
	inLibrary := slices.ContainsFunc(libraryFolders, func(folder string) bool { return strings.Contains(name, folder) })
	return slices.Contains(textExtensions, path.Ext(name)) && !inLibrary
}

func (s layerScanner) scanProgram(size int64) (lines string, names []string, err error) {
	if size > maxProgramBytes {
		return "", nil, fmt.Errorf("it is larger than %d GiB", maxProgramBytes>>30)
	}
	// The struct hides the reader's WriteTo, which would copy in pieces of 4 KiB.
	if _, err := io.Copy(io.NewOffsetWriter(s.spool, 0), struct{ io.Reader }{s.content}); err != nil {
		return "", nil, err
	}
	return readProgram(io.NewSectionReader(s.spool, 0, size), s.search)
}
