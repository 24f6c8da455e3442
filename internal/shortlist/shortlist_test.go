package shortlist

import (
	"strings"
	"testing"
)

func TestJoin(t *testing.T) {
	for items, want := range map[string]string{"": "", "a b": "a, b", "a b c": "a, b, c", "a b c d": "a, b and 2 more"} {
		if got := Join(strings.Fields(items), 2); got != want {
			t.Errorf("%q gave %q, want %q", items, got, want)
		}
	}
}
