package deflate

import (
	"bufio"
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"testing"

	klauspost "github.com/klauspost/compress/flate"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/texts"
	"github.com/bundle/bundle/internal/patch/entropy"
)

type encoder struct {
	name string
	// known says that a matcher behaves as it does.
	known  bool
	encode func(t *testing.T, text []byte) []byte
}

type flushCloser interface {
	io.WriteCloser
	Flush() error
}

// library flushes after every so many bytes.
func library[W flushCloser](newWriter func(io.Writer, int) (W, error), level, every int) func(*testing.T, []byte) []byte {
	return func(t *testing.T, text []byte) []byte {
		var stream bytes.Buffer
		w, err := newWriter(&stream, level)
		check(t, err)
		for ; len(text) > every; text = text[every:] {
			_, err = w.Write(text[:every])
			check(t, err, w.Flush())
		}
		_, err = w.Write(text)
		check(t, err, w.Close())
		return stream.Bytes()
	}
}

// program runs a tool that writes a gzip file with no name in it.
func program(name string, args ...string) func(*testing.T, []byte) []byte {
	return func(t *testing.T, text []byte) []byte {
		cmd := lab.Command(t, name, args...)
		cmd.Stdin = bytes.NewReader(text)
		file, err := cmd.Output()
		check(t, err)
		return file[10 : len(file)-8]
	}
}

// asPgzip hands each mebibyte to an encoder of its own, as Podman does.
func asPgzip(t *testing.T, text []byte) []byte {
	var stream bytes.Buffer
	for at := 0; ; at += 1 << 20 {
		w, err := klauspost.NewWriterDict(&stream, klauspost.DefaultCompression, text[max(0, at-flushHistory):at])
		check(t, err)
		_, err = w.Write(text[at:min(len(text), at+1<<20)])
		check(t, err, w.Flush())
		if at+1<<20 >= len(text) {
			check(t, w.Close())
			return stream.Bytes()
		}
	}
}

func encoders() []encoder {
	const never = 1 << 30
	all := []encoder{
		{"pgzip", true, asPgzip},
		{"Go, flushing", false, library(flate.NewWriter, 6, 5000)},
		{"klauspost, flushing", false, library(klauspost.NewWriter, 5, 70000)},
	}
	for level := flate.HuffmanOnly; level <= flate.BestCompression; level++ {
		all = append(all,
			encoder{fmt.Sprint("Go ", level), hasOldEncoder || level == 6, library(flate.NewWriter, level, never)},
			encoder{fmt.Sprint("klauspost ", level), level <= 1 || level == 5 || level == 6, library(klauspost.NewWriter, level, never)})
	}
	for level := 1; level <= 9; level++ {
		flag := fmt.Sprint("-", level)
		all = append(all,
			encoder{"GNU gzip " + flag, true, program("gzip", "-n", flag)},
			encoder{"zlib in pigz " + flag, level > 3, program("pigz", "-n", flag)},
			encoder{"libdeflate " + flag, false, program("libdeflate-gzip", flag)})
	}
	return all
}

func TestEveryEncodersStreamIsRebuilt(t *testing.T) {
	for i, e := range encoders() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			seed := uint64(i)
			inputs := [][]byte{nil, {7}, texts.Mixed(seed, 20), texts.Mixed(seed, 700), texts.Noise(seed, 70000)}
			for _, text := range inputs {
				roundTrip(t, e.encode(t, text), text)
			}
			text := append(texts.Mixed(seed, 500000), make([]byte, 1000000)...)
			text = append(text, texts.Mixed(seed+1, 100000)...)
			stream := e.encode(t, text)
			recipe := roundTrip(t, stream, text)
			if e.known && recipe > len(stream)/100 {
				t.Errorf("the recipe has %d bytes for a stream of %d", recipe, len(stream))
			}
		})
	}
}

// roundTrip takes a stream apart and together, and returns the size of its recipe.
func roundTrip(t *testing.T, stream, text []byte) int {
	t.Helper()
	const after = "what follows the stream"
	in := bufio.NewReader(io.MultiReader(bytes.NewReader(stream), bytes.NewBufferString(after)))
	var outline, details, split, joined bytes.Buffer
	outlineCoder, detailsCoder := entropy.NewWriter(&outline), entropy.NewWriter(&details)
	check(t, NewRecipe(outlineCoder, detailsCoder).Split(t.Context(), &split, in), outlineCoder.Close(), detailsCoder.Close())
	if left, _ := io.ReadAll(in); string(left) != after || !bytes.Equal(split.Bytes(), text) {
		t.Fatalf("Split gave %d bytes of %d, and left %.40q", split.Len(), len(text), left)
	}
	size := outline.Len() + details.Len()
	check(t, NewRecipe(entropy.NewReader(&outline), entropy.NewReader(&details)).Join(t.Context(), &joined, &split))
	if !bytes.Equal(joined.Bytes(), stream) {
		t.Fatalf("the stream of a text of %d bytes came out otherwise", len(text))
	}
	return size
}

// FuzzSplit checks that whatever Split accepts is rebuilt, and has the text that Go's decoder finds.
func FuzzSplit(f *testing.F) {
	for _, level := range []int{0, 1, 6} {
		var stream bytes.Buffer
		w, _ := flate.NewWriter(&stream, level)
		_, _ = w.Write(texts.Mixed(1, 900))
		_ = w.Close()
		f.Add(stream.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var text bytes.Buffer
		source := bytes.NewReader(data)
		in := bufio.NewReader(source)
		if NewRecipe(entropy.NewWriter(io.Discard), entropy.NewWriter(io.Discard)).Split(t.Context(), &text, in) != nil {
			return
		}
		stream := data[:len(data)-source.Len()-in.Buffered()]
		roundTrip(t, stream, text.Bytes())
		if want, err := io.ReadAll(flate.NewReader(bytes.NewReader(stream))); err == nil && !bytes.Equal(want, text.Bytes()) {
			t.Errorf("Split found %q, and Go %q", text.Bytes(), want)
		}
	})
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}
