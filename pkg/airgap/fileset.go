package airgap

import (
	"io"
	"iter"
	"os"
	"strings"
)

// fileSet is the files that hold an archive's bytes, in order: its parts, or the one file.
type fileSet []*part

// part is one file of an archive.
type part struct {
	// name is the file as the user knows it. While an archive is being written,
	// the open file has another name.
	name string
	file *os.File
	// direct is the same file opened for direct I/O, or nil.
	direct *os.File
	// start is the offset in the archive of the file's first byte.
	start, size int64
}

func (p *part) close() {
	_ = p.direct.Close()
	_ = p.file.Close()
}

func (f fileSet) close() {
	for _, p := range f {
		p.close()
	}
}

func (f fileSet) size() int64 {
	last := f[len(f)-1]
	return last.start + last.size
}

// span is a range of bytes within one part. Its offset counts from the start of that part.
type span struct {
	*part
	offset, length int64
}

// spans cuts a range of the archive's bytes at the borders between parts.
func (f fileSet) spans(offset, length int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		for _, p := range f {
			from := max(offset, p.start)
			to := min(offset+length, p.start+p.size)
			if from < to && !yield(span{part: p, offset: from - p.start, length: to - from}) {
				return
			}
		}
	}
}

// ReadAt reads the parts as if they were one file.
func (f fileSet) ReadAt(data []byte, offset int64) (done int, err error) {
	for s := range f.spans(offset, int64(len(data))) {
		n, err := s.file.ReadAt(data[done:done+int(s.length)], s.offset)
		done += n
		if err != nil {
			return done, err
		}
	}
	if done < len(data) {
		return done, io.EOF
	}
	return done, nil
}

// reader reads a range of the archive from its first byte to its last.
func (f fileSet) reader(offset, size int64) io.Reader {
	var readers []io.Reader
	for s := range f.spans(offset, size) {
		var file io.ReaderAt = s.file
		if s.usesDirectIO() {
			file = &directReader{direct: s.direct, cached: s.file}
		}
		readers = append(readers, io.NewSectionReader(file, s.offset, s.length))
	}
	return io.MultiReader(readers...)
}

// writer writes a range of the archive. It must be given exactly size bytes.
// Writers of different ranges may be used at the same time.
func (f fileSet) writer(offset, size int64) io.Writer {
	w := &rangeWriter{}
	for s := range f.spans(offset, size) {
		var file io.Writer = io.NewOffsetWriter(s.file, s.offset)
		if s.usesDirectIO() {
			file = newDirectWriter(s)
		}
		w.spans = append(w.spans, spanWriter{part: s.part, file: file, remaining: s.length})
	}
	return w
}

// rangeWriter fills one span after the other.
type rangeWriter struct{ spans []spanWriter }

type spanWriter struct {
	part      *part
	file      io.Writer
	remaining int64
}

func (w *rangeWriter) Write(data []byte) (done int, err error) {
	for done < len(data) {
		if len(w.spans) == 0 {
			return done, io.ErrShortWrite
		}
		current := &w.spans[0]
		rest := data[done:]
		n, err := current.file.Write(rest[:min(int64(len(rest)), current.remaining)])
		done += n
		current.remaining -= int64(n)
		if err != nil {
			return done, current.part.writeFailed(err)
		}
		if current.remaining == 0 {
			w.spans = w.spans[1:]
		}
	}
	return done, nil
}

// namesAt names the files that hold a range of bytes, for an error message.
func (f fileSet) namesAt(offset, size int64) string {
	var names []string
	for s := range f.spans(min(offset, f.size()-1), max(size, 1)) {
		names = append(names, s.name)
	}
	switch {
	case len(names) == 0:
		return f[0].name
	case len(names) > 2:
		return "one of " + names[0] + " to " + names[len(names)-1]
	}
	return strings.Join(names, " or ")
}
