package deflate

import (
	"bufio"
	"encoding/binary"
	"io"
)

// A bitReader reads bits, lowest first, and takes no byte from its source that it has not used.
type bitReader struct {
	source *bufio.Reader
	buf    []byte // peeked from source
	pos    int    // in buf
	bits   uint64
	count  int // of valid bits; negative once the source has run out
	err    error
}

// refill makes 56 bits valid, which is enough for any match, or all that are left.
func (r *bitReader) refill() {
	if r.pos+8 > len(r.buf) {
		r.refillSlowly()
		return
	}
	r.bits |= binary.LittleEndian.Uint64(r.buf[r.pos:]) << (r.count & 63)
	r.pos += (63 - r.count) >> 3
	r.count |= 56
}

func (r *bitReader) refillSlowly() {
	if r.count < 0 {
		return
	}
	r.release()
	var err error
	r.buf, err = r.source.Peek(r.source.Size())
	if err != nil && err != io.EOF {
		r.err = err
	}
	for ; r.count < 56 && r.pos < len(r.buf); r.pos++ {
		r.bits |= uint64(r.buf[r.pos]) << r.count
		r.count += 8
	}
}

// release leaves the source at the first byte of which no bit has been used.
func (r *bitReader) release() {
	_, _ = r.source.Discard(r.pos - r.count>>3) // these bytes were peeked, so they are there
	r.count &= 7
	r.bits &= 1<<r.count - 1
	r.buf, r.pos = nil, 0
}

// take returns n bits that refill has made valid.
func (r *bitReader) take(n int) int {
	value := int(r.bits & (1<<(n&63) - 1))
	r.bits >>= n & 63
	r.count -= n
	return value
}

func (r *bitReader) read(n int) int {
	r.refill()
	return r.take(n)
}

// A bitWriter collects bits, lowest first.
type bitWriter struct {
	buf   []byte
	bits  uint64
	count int // below 32
}

// write takes up to 32 bits.
func (w *bitWriter) write(value, n int) {
	w.bits |= uint64(value) << (w.count & 63)
	w.count += n
	if w.count >= 32 {
		w.buf = binary.LittleEndian.AppendUint32(w.buf, uint32(w.bits))
		w.bits >>= 32
		w.count -= 32
	}
}

func (w *bitWriter) writeCode(c code) { w.write(int(c.bits), int(c.length)) }

// align fills the last byte with zeros, and moves all bits to buf.
func (w *bitWriter) align() {
	for ; w.count > 0; w.count -= 8 {
		w.buf = append(w.buf, byte(w.bits))
		w.bits >>= 8
	}
	w.count = 0
}

func (w *bitWriter) flush(out io.Writer) error {
	_, err := out.Write(w.buf)
	w.buf = w.buf[:0]
	return err
}
