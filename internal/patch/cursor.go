package patch

import (
	"bufio"
	"io"
)

// A cursor reads with a buffer, and knows how far it has come.
type cursor struct {
	*bufio.Reader
	counter counter
}

type counter struct {
	io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	return n, err
}

func newCursor(r io.Reader, bufferSize int) *cursor {
	c := &cursor{counter: counter{Reader: r}}
	c.Reader = bufio.NewReaderSize(&c.counter, bufferSize)
	return c
}

func (c *cursor) offset() int64 { return c.counter.n - int64(c.Buffered()) }

// tail reads text from offset on.
func tail(text *io.SectionReader, offset int64) io.Reader {
	return io.NewSectionReader(text, offset, max(0, text.Size()-offset))
}
