package airgap

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAReceiptInUTF16NeedsItsByteOrderMark(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String("bundle receipt 1\n")
		if err != nil {
			t.Fatal(err)
		}
		_, err = ReadReceipt(strings.NewReader(text))
		if !errors.Is(err, ErrInvalidReceipt) || !strings.Contains(err.Error(), "byte order mark") {
			t.Errorf("got %v", err)
		}
	}
}
