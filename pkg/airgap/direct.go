package airgap

// Large entries are read and written with direct I/O, which bypasses the page
// cache. Each byte is used only once, so the cache gains nothing. Filling it
// takes more processor time than hashing does, and leaves all the flushing for
// the end.

import (
	"io"
	"os"
	"sync"
)

const (
	// directChunkSize is a multiple of every page size, as direct I/O requires.
	directChunkSize = 512 << 10
	minDirectSize   = 2 * directChunkSize
)

var directChunks = sync.Pool{New: func() any { return new([directChunkSize]byte) }}

func (s span) usesDirectIO() bool { return s.direct != nil && s.length >= minDirectSize }

// directWriter writes one span. The span's first and last page are shared with
// other entries, so those go through the page cache, and only the whole pages
// between them are written directly.
type directWriter struct {
	part   *part
	offset int64
	// directFrom and directTo are the borders of the whole pages.
	directFrom, directTo int64
	// chunk collects bytes until there are enough for a direct write.
	chunk  *[directChunkSize]byte
	filled int
}

func newDirectWriter(s span) *directWriter {
	page := int64(os.Getpagesize())
	return &directWriter{
		part:       s.part,
		offset:     s.offset,
		directFrom: (s.offset + page - 1) / page * page,
		directTo:   (s.offset + s.length) / page * page,
	}
}

func (w *directWriter) Write(data []byte) (done int, err error) {
	for done < len(data) && err == nil {
		var n int
		n, err = w.writeSome(data[done:])
		done += n
		w.offset += int64(n)
	}
	return done, err
}

// writeSome takes bytes up to the next border or the end of the chunk.
func (w *directWriter) writeSome(data []byte) (int, error) {
	upTo := func(end int64) []byte { return data[:min(int64(len(data)), end-w.offset)] }
	if w.offset < w.directFrom {
		return w.part.file.WriteAt(upTo(w.directFrom), w.offset)
	}
	if w.offset >= w.directTo {
		return w.part.file.WriteAt(data, w.offset)
	}
	if w.chunk == nil {
		w.chunk, _ = directChunks.Get().(*[directChunkSize]byte)
	}
	n := copy(w.chunk[w.filled:], upTo(w.directTo))
	w.filled += n
	end := w.offset + int64(n)
	if w.filled < directChunkSize && end < w.directTo {
		return n, nil
	}
	return n, w.flush(end - int64(w.filled))
}

func (w *directWriter) flush(offset int64) error {
	data := w.chunk[:w.filled]
	_, err := w.part.direct.WriteAt(data, offset)
	if err != nil {
		// Some file systems want a coarser alignment. A real fault will show again.
		_, err = w.part.file.WriteAt(data, offset)
	}
	directChunks.Put(w.chunk)
	w.chunk = nil
	w.filled = 0
	return err
}

// directReader reads whole chunks, and serves smaller reads from the latest.
// It is not safe for concurrent use.
type directReader struct {
	direct, cached io.ReaderAt

	chunk *[directChunkSize]byte
	// start is the file offset of the chunk, and filled is its length.
	start  int64
	filled int
}

func (r *directReader) chunkHolds(offset int64) bool {
	return r.start <= offset && offset < r.start+int64(r.filled)
}

func (r *directReader) ReadAt(data []byte, offset int64) (int, error) {
	for done := 0; done < len(data); {
		at := offset + int64(done)
		if !r.chunkHolds(at) {
			if r.chunk == nil {
				r.chunk = new([directChunkSize]byte)
			}
			r.start = at - at%int64(os.Getpagesize())
			r.filled, _ = r.direct.ReadAt(r.chunk[:], r.start)
		}
		if !r.chunkHolds(at) {
			// The file ended, the disk failed, or the alignment was refused. An
			// ordinary read gives the right result in each case.
			n, err := r.cached.ReadAt(data[done:], at)
			return done + n, err
		}
		done += copy(data[done:], r.chunk[at-r.start:r.filled])
	}
	return len(data), nil
}
