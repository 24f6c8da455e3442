package imagescan

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bundle/bundle/internal/images"
)

// programReader collects the strings of one program.
type programReader struct {
	file   *window
	search *textSearch
	names  nameSet
	// text has the short strings end to end, and lines says where each lies in it.
	text  []byte
	lines []span
	// searchedTo is where the last long string ended.
	searchedTo uint32
	err        error
}

// readProgram gives the strings of a Go program, with a newline after each, and the images that it names.
func readProgram(file *io.SectionReader, search *textSearch) (lines string, names []string, err error) {
	layout, err := readLayout(file)
	if err != nil {
		return "", nil, err
	}
	refs, err := findReferences(file, layout)
	if err != nil {
		return "", nil, err
	}
	p := &programReader{file: newWindow(file, 64<<10), search: search, names: nameSet{}}
	exact := p.readSized(refs)
	p.readPieces(refs, exact)
	if err := cmp.Or(p.file.err, p.err); err != nil {
		return "", nil, err
	}
	lines = p.sortedLines()
	for line := range strings.Lines(lines) {
		p.addNamesIn(strings.TrimSuffix(line, "\n"))
	}
	names, err = p.names.sorted()
	return lines, names, err
}

// readSized reads the strings whose length is known, and returns those that are text.
// It cuts the data at the end of each, where the next string starts.
func (p *programReader) readSized(refs *references) []span {
	return slices.DeleteFunc(refs.sized, func(s span) bool {
		if !p.readString(s) {
			return true
		}
		refs.cut(uint64(s.end()))
		return false
	})
}

// readPieces reads what lies between the exact strings. Each string there is taken to
// end where the next thing starts.
func (p *programReader) readPieces(refs *references, exact []span) {
	p.searchedTo = 0
	var exactTo uint32
	refs.eachPiece(func(piece span) {
		for len(exact) > 0 && exact[0].offset <= piece.offset {
			exactTo = max(exactTo, exact[0].end())
			exact = exact[1:]
		}
		if piece.length == 0 || piece.offset < exactTo {
			return
		}
		start := p.file.at(uint64(piece.offset), 4*maxStringLength)
		if tag := structTag(start); tag != nil {
			p.addLine(tag)
			return
		}
		piece.length -= padding(p.file.at(uint64(piece.offset), uint64(min(piece.length, 4*maxStringLength))))
		p.readString(piece)
	})
}

// padding counts the zeros at the end of a piece, which align whatever follows it.
func padding(piece []byte) uint32 { return uint32(len(piece) - len(bytes.TrimRight(piece, "\x00"))) }

// readString keeps a short line, and searches a longer text for images. It returns false for what is no text.
func (p *programReader) readString(s span) bool {
	start := p.file.at(uint64(s.offset), uint64(min(s.length, maxStringLength)))
	isShort := s.length <= maxStringLength
	if isShort && isLine(start) {
		p.addLine(start)
		return true
	}
	if len(start) == 0 || !isText(start) {
		return false
	}
	if p.err == nil && s.offset >= p.searchedTo { // strings that overlap would multiply the work
		p.searchedTo = s.end()
		p.err = p.search.searchEmbedded(io.NewSectionReader(p.file.file, int64(s.offset), int64(s.length)), p.names)
	}
	return true
}

func (p *programReader) addLine(line []byte) {
	if len(p.text)+len(line) > maxStringBytes || len(p.lines) >= maxStrings {
		p.err = fmt.Errorf("the program has more than %d MiB of strings, or more than %d", maxStringBytes>>20, maxStrings)
		return
	}
	p.lines = append(p.lines, span{uint32(len(p.text)), uint32(len(line))})
	p.text = append(p.text, line...)
}

func (p *programReader) sortedLines() string {
	compare := func(a, b span) int { return bytes.Compare(p.text[a.offset:a.end()], p.text[b.offset:b.end()]) }
	slices.SortFunc(p.lines, compare)
	distinct := slices.CompactFunc(p.lines, func(a, b span) bool { return compare(a, b) == 0 })
	var joined strings.Builder
	joined.Grow(len(p.text) + len(distinct))
	for _, line := range distinct {
		joined.Write(p.text[line.offset:line.end()])
		joined.WriteByte('\n')
	}
	return joined.String()
}

// addNamesIn takes a string that is an image's name, or a struct tag with one as its default.
func (p *programReader) addNamesIn(line string) {
	if _, rest, isTag := strings.Cut(line, `efault:"`); isTag { // default:"…" or envDefault:"…"
		line, _, _ = strings.Cut(rest, `"`)
	}
	if images.IsPlainName(line) {
		p.names.add(line)
	}
}

// structTag reads the name of a struct's field as Go stores it, and gives its tag or nil.
// A byte of flags comes first, then the name and the tag, each after its length.
func structTag(data []byte) []byte {
	const hasTag, exported, embedded = 2, 1, 8
	if len(data) == 0 || data[0]&^(exported|embedded) != hasTag {
		return nil
	}
	name, rest := cutWithLength(data[1:])
	tag, _ := cutWithLength(rest)
	if !isLine(name) || !isLine(tag) || !bytes.Contains(tag, []byte(`:"`)) {
		return nil
	}
	return tag
}

func cutWithLength(data []byte) (value, rest []byte) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > maxStringLength || int(length) > len(data)-n {
		return nil, nil
	}
	return data[n:][:length], data[n:][length:]
}

func isLine(data []byte) bool {
	return len(data) > 0 && utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return !unicode.IsPrint(r) })
}

// isText judges a text by its start, which may end in the middle of a character.
func isText(start []byte) bool {
	for utf8.FullRune(start) {
		r, size := utf8.DecodeRune(start)
		isInvalid := r == utf8.RuneError && size == 1
		if isInvalid || unicode.IsControl(r) && !unicode.IsSpace(r) {
			return false
		}
		start = start[size:]
	}
	return true
}
