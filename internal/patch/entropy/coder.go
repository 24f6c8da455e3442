// Package entropy is the adaptive binary arithmetic coder in which patches are stored.
//
// One Coder both writes and reads. Each method takes the value to write and returns the value that was coded: a
// writer returns its argument, and a reader ignores it. So a model is written once, and serves both directions.
//
// The arithmetic is part of the patch format, and must not change.
package entropy

import (
	"bufio"
	"io"
)

// A Coder writes bits to a stream, or reads them from one, in as little room as their probabilities allow.
type Coder struct {
	low, high uint32
	value     uint32 // a reader's next four bytes
	in        *bufio.Reader
	out       *bufio.Writer
	err       error
}

// NewWriter returns a Coder that writes to w. Its last bytes are written by Close.
func NewWriter(w io.Writer) *Coder {
	makeTables()
	return &Coder{high: ^uint32(0), out: bufio.NewWriter(w)}
}

// NewReader returns a Coder that reads from r.
func NewReader(r io.Reader) *Coder {
	makeTables()
	c := &Coder{high: ^uint32(0), in: bufio.NewReader(r)}
	for range 4 {
		c.value = c.value<<8 | c.readByte()
	}
	return c
}

// Err is not nil once a reader has run past the end of its stream. What it has returned since then is made up.
func (c *Coder) Err() error { return c.err }

// Close ends a writer's stream.
func (c *Coder) Close() error {
	for shift := 24; shift >= 0; shift -= 8 {
		c.writeByte(c.low >> shift)
	}
	return c.out.Flush()
}

// Code codes a bit that is set with a probability of p/65536.
func (c *Coder) Code(p uint32, bit bool) bool {
	middle := c.low + uint32(uint64(c.high-c.low)*uint64(p)>>16)
	if c.in != nil {
		bit = c.value <= middle
	}
	if bit {
		c.high = middle
	} else {
		c.low = middle + 1
	}
	if c.low^c.high < 1<<24 {
		c.shift()
	}
	return bit
}

// shift moves out the leading bytes on which both ends of the range agree.
func (c *Coder) shift() {
	for c.low^c.high < 1<<24 {
		if c.in != nil {
			c.value = c.value<<8 | c.readByte()
		} else {
			c.writeByte(c.low >> 24)
		}
		c.low <<= 8
		c.high = c.high<<8 | 0xff
	}
}

func (c *Coder) readByte() uint32 {
	b, err := c.in.ReadByte()
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		c.err = err
	}
	return uint32(b)
}

func (c *Coder) writeByte(b uint32) {
	_ = c.out.WriteByte(byte(b)) // Flush repeats the error
}
