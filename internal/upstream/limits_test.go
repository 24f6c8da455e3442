package upstream

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/bundle/bundle/internal/yamlfile"
)

func TestAPackIsRefusedByTheSizeThatItDeclares(t *testing.T) {
	// One blob of 2 GiB, whose content never comes.
	pack := []byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01\xb0\x80\x80\x80\x40")
	if err := newCache(t.TempDir()).storePack(bytes.NewReader(pack), memory.NewStorage()); !errors.Is(err, yamlfile.ErrLimit) {
		t.Errorf("got %v", err)
	}
}

func TestReadAtMost(t *testing.T) {
	text := strings.Repeat("x", 5<<20)
	if data, err := readAtMost(strings.NewReader(text), 5<<20); err != nil || string(data) != text {
		t.Errorf("at the limit: got %d bytes, %v", len(data), err)
	}
	if _, err := readAtMost(strings.NewReader(text+"x"), 5<<20); !errors.Is(err, yamlfile.ErrLimit) {
		t.Errorf("past the limit: got %v", err)
	}
}
