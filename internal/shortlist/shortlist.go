// Package shortlist keeps a list in a message to one short line.
package shortlist

import (
	"fmt"
	"strings"
)

// Join spells the first items of a list, as in "a, b, c and 5 more". It names
// one item more than shown, sooner than say "and 1 more".
func Join(items []string, shown int) string {
	if len(items) <= shown+1 {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
