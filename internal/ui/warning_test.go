package ui

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAWarningTakesTenLinesAtMost(t *testing.T) {
	for _, tt := range []struct {
		items     int
		verbose   bool
		wantLines int
		wantLast  string
	}{
		{items: 0},
		{items: 9, wantLines: 10, wantLast: "  item 9\n"},
		{items: 10, wantLines: 10, wantLast: "  ... and 2 more; --verbose shows all\n"},
		{items: 500, wantLines: 10, wantLast: "  ... and 492 more; --verbose shows all\n"},
		{items: 500, verbose: true, wantLines: 501, wantLast: "  item 500\n"},
	} {
		var items []string
		for i := range tt.items {
			items = append(items, fmt.Sprint("item ", i+1))
		}
		var stderr strings.Builder
		out := New(io.Discard, &stderr)
		out.Verbose = tt.verbose
		out.WarnList("many things:", items)
		got := stderr.String()
		if strings.Count(got, "\n") != tt.wantLines || !strings.HasSuffix(got, tt.wantLast) {
			t.Errorf("%d items, verbose %v: got\n%s", tt.items, tt.verbose, got)
		}
	}
}
