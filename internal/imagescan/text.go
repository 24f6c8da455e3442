package imagescan

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/oci"
)

// maxDocumentBytes is the most that is parsed at once, since parsed YAML takes some
// fifty times the memory of its text. A longer document is searched in parts.
const maxDocumentBytes = 128 << 10

var (
	errNotText     = errors.New("it is not text")
	errTooMuchText = fmt.Errorf("its layer has more than %d MiB of text", maxLayerText>>20)
	errManyImages  = fmt.Errorf("it names more than %d images", maxImages)
)

// nameSet has full image names.
type nameSet map[string]bool

// add ignores what is no valid name.
func (s nameSet) add(text string) {
	if ref, err := oci.ParseImage(text); err == nil && len(s) <= maxImages {
		s[ref.String()] = true
	}
}

func (s nameSet) sorted() ([]string, error) {
	if len(s) > maxImages {
		return nil, errManyImages
	}
	return slices.Sorted(maps.Keys(s)), nil
}

// textSearch reads the texts of one layer, one after another.
type textSearch struct {
	reader    *bufio.Reader
	bytesLeft int
}

func newTextSearch() *textSearch {
	return &textSearch{reader: bufio.NewReaderSize(nil, maxDocumentBytes), bytesLeft: maxLayerText}
}

// readFile gives the beginning of a text file, and the images that all of it names.
func (s *textSearch) readFile(file io.Reader) (beginning string, names []string, err error) {
	var kept strings.Builder
	found := nameSet{}
	isCRD := false
	err = s.eachDocument(file, func(document []byte, continues bool) {
		kept.Write(document[:min(len(document), maxTextLength-kept.Len())])
		if !continues {
			isCRD = isLongCRD(document)
		}
		if isCRD {
			return
		}
		for _, mention := range images.FindInValue(string(document)) {
			found.add(mention.Text)
		}
	})
	if err != nil {
		return "", nil, err
	}
	names, err = found.sorted()
	return kept.String(), names, err
}

// These tell a manifest or Helm values from a program's messages and help, which have examples.
var (
	// manifestStart is a key, an item, JSON or a template's action, after any comments.
	manifestStart = regexp.MustCompile(`\A\x{feff}?(\s*(#|---).*\n)*\s*([{\["]|- |[\w./-]+:\s)`)
	manifestMarks = []string{"apiVersion:", `"apiVersion"`, "image:", "Image:", `mage":`, "images:", "repository:"}
)

// searchEmbedded adds the images that a program's string names, if it is a manifest.
// A name needs a tag or a digest here, since the program may complete a template.
func (s *textSearch) searchEmbedded(text io.Reader, found nameSet) error {
	isManifest := false
	err := s.eachDocument(text, func(document []byte, continues bool) {
		if !continues {
			isManifest = manifestStart.Match(document) && !isLongCRD(document)
		}
		hasMark := func(mark string) bool { return bytes.Contains(document, []byte(mark)) }
		if !isManifest || !slices.ContainsFunc(manifestMarks, hasMark) {
			return
		}
		for _, mention := range images.FindInValue(string(document)) {
			if images.HasVersion(mention.Text) {
				found.add(mention.Text)
			}
		}
	})
	if errors.Is(err, errNotText) {
		return nil
	}
	return err
}

// isLongCRD recognises the first part of a CRD that is too long to parse. Read line by
// line, the examples in its descriptions would pass for images.
func isLongCRD(document []byte) bool {
	return len(document) > maxDocumentBytes/2 && bytes.Contains(document, []byte("kind: CustomResourceDefinition"))
}

// eachDocument passes each YAML document of a text to use, and a long one in parts.
// It stops at a zero byte, with errNotText.
func (s *textSearch) eachDocument(text io.Reader, use func(document []byte, continues bool)) error {
	s.reader.Reset(text)
	continues := false
	for {
		ahead, err := s.reader.Peek(maxDocumentBytes)
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		ahead, _, hasZero := bytes.Cut(ahead, []byte{0})
		// All whole documents in the buffer are used before it is filled again.
		used := 0
		for used < len(ahead) {
			length, isWhole := documentLength(ahead[used:], atEnd || hasZero)
			if !isWhole && used > 0 {
				break
			}
			s.bytesLeft -= length
			if s.bytesLeft < 0 {
				return errTooMuchText
			}
			use(ahead[used:used+length], continues)
			continues = !isWhole
			used += length
		}
		if hasZero {
			return errNotText
		}
		if atEnd {
			return nil
		}
		_, _ = s.reader.Discard(used) // they are in the buffer
	}
}

// documentLength finds the end of the first document in text. If the document goes on
// past the text, it finds the last place at which no name is cut in two.
func documentLength(text []byte, atEnd bool) (length int, isWhole bool) {
	if end := bytes.Index(text, []byte("\n---")); end >= 0 {
		return end + 1, true
	}
	if atEnd {
		return len(text), true
	}
	for _, separator := range []byte("\n, ") {
		if end := bytes.LastIndexByte(text, separator); end >= 0 {
			return end + 1, false
		}
	}
	return len(text), false
}
