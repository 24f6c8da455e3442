package yamlfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"
)

// ErrEncoding marks a file that is in no encoding that we read.
var ErrEncoding = errors.New("the text is not UTF-8, nor UTF-16 with a byte order mark: save the file as UTF-8")

// toUTF8 decodes data as its byte order mark says. Data with no mark stays as it is.
func toUTF8(data []byte) []byte {
	// The decoders replace what they can't read, and never fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// CheckEncoding returns [ErrEncoding] for text with zero bytes in it, which is
// how UTF-16 with no byte order mark arrives.
func CheckEncoding(data []byte) error {
	if bytes.IndexByte(toUTF8(data), 0) >= 0 {
		return ErrEncoding
	}
	return nil
}

// Documents parses a stream, and returns the top node of each document that is
// not empty. The nodes are within the limits, so it is safe to follow their aliases.
func Documents(data []byte) ([]*yaml.Node, error) { return new(Group).documents(data) }

func (g *Group) documents(data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxFileBytes {
		return nil, ErrTooLarge
	}
	var documents []*yaml.Node
	sizes := meter{Group: g, anchors: map[*yaml.Node]extent{}}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"): // the parser's own, far higher limit
			return nil, tooDeep(0)
		case err != nil:
			return nil, err
		}
		for _, top := range document.Content {
			if _, err := sizes.measure(top, 0); err != nil {
				return nil, err
			}
			if top.ShortTag() != "!!null" {
				documents = append(documents, top)
			}
		}
	}
}

// Unmarshal decodes one document as Helm and Flux do, by way of JSON.
func Unmarshal(data []byte, into any) error {
	if err := Check(data); err != nil {
		return err
	}
	return sigsyaml.Unmarshal(data, into)
}

// Values decodes each document of a stream as kubectl does, so a whole number is
// an int64. An empty document gives nil. After an error, the result holds the
// documents before the faulty one. The parser's errors may quote the input.
func Values(data []byte) ([]any, error) {
	if err := Check(data); err != nil {
		return nil, err
	}
	data = toUTF8(data)
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, ErrEncoding
	}
	var values []any
	stream := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		document, err := stream.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return values, err
		}
		var value any
		if err := utilyaml.Unmarshal(document, &value); err != nil {
			return values, err
		}
		values = append(values, value)
	}
}

// SafeToShow reports whether err is one of this package's own, which never quote
// the input.
func SafeToShow(err error) bool { return errors.Is(err, ErrLimit) || errors.Is(err, ErrEncoding) }
