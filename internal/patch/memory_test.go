package patch

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"
)

func TestMemoryGoesByTheExpandedSize(t *testing.T) {
	var packed bytes.Buffer
	text := make([]byte, 16<<20)
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(text)
	_ = w.Close()
	memoryFor := func(blob []byte) int64 {
		section := io.NewSectionReader(bytes.NewReader(blob), 0, int64(len(blob)))
		return Memory(section, section)
	}
	small, compressed, plain := memoryFor(text[:packed.Len()]), memoryFor(packed.Bytes()), memoryFor(text)
	if compressed != plain || small >= plain {
		t.Errorf("a text takes %d bytes, its gzip %d, and a text as small as that gzip %d", plain, compressed, small)
	}
}
