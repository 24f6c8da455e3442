package deflate

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"go/build"
	"io"
	"slices"
	"testing"

	"github.com/bundle/bundle/internal/lab/texts"
)

// hasOldEncoder says that compress/flate is that of Go 1.26.
var hasOldEncoder = !slices.Contains(build.Default.ReleaseTags, "go1.27")

func compress(t *testing.T, newWriter func(io.Writer) io.WriteCloser, text []byte, step int) []byte {
	var file bytes.Buffer
	w := newWriter(&file)
	for chunk := range slices.Chunk(text, step) {
		_, err := w.Write(chunk)
		check(t, err)
	}
	check(t, w.Close())
	return file.Bytes()
}

// Digests of releases hang on these bytes. If this fails, mend the code and not the sum.
func TestGzipIsTheSameUnderAnyToolchain(t *testing.T) {
	inputs := [][]byte{nil, {0}, make([]byte, 14<<20), texts.Noise(1, 100000), texts.Mixed(1, 13<<20)}
	for seed := range uint64(40) {
		inputs = append(inputs, texts.Mixed(seed, 3<<(seed/2)>>2))
	}
	all := sha256.New()
	for i, text := range inputs {
		ours := compress(t, func(w io.Writer) io.WriteCloser { return NewGzip(w) }, text, 1+i*7919)
		all.Write(ours)
		if !hasOldEncoder {
			continue
		}
		theirs := compress(t, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, text, 512)
		if !bytes.Equal(ours, theirs) {
			t.Errorf("text %d, of %d bytes, differs from Go 1.26's gzip", i, len(text))
		}
	}
	if got, want := fmt.Sprintf("%x", all.Sum(nil)), "4f01573c8b153be2ad6b20e6f083d4646d2645654fc2a882e6b8b895db432a70"; got != want {
		t.Errorf("the sum is %s, and must stay %s", got, want)
	}
}
