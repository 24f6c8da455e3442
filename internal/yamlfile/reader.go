package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Reader reads one of bundle's own files, such as a blueprint or a lock. It
// collects faults and carries on, so that one run reports them all.
type Reader struct {
	// File is the name to show in messages.
	File string
	// Rules, if set, adds to what a struct's tags say of a field.
	Rules Rules
	// Custom, if set, is offered each value before [Reader.Decode] looks at its
	// type. It gets a pointer to fill, and reports whether it did.
	Custom func(n *Node, into any) bool

	faults []fault
	seen   map[fault]bool
}

type fault struct {
	line int
	text string
}

// faultAtLine drops repeats, since a caller may check one node several times.
func (r *Reader) faultAtLine(line int, format string, args ...any) {
	found := fault{line, fmt.Sprintf(format, args...)}
	if r.seen[found] {
		return
	}
	if r.seen == nil {
		r.seen = map[fault]bool{}
	}
	r.seen[found] = true
	r.faults = append(r.faults, found)
}

// Faultf reports a fault in n, unless n has been rejected.
func (r *Reader) Faultf(n *Node, format string, args ...any) {
	if n.Rejected {
		return
	}
	text := fmt.Sprintf(format, args...)
	if path := n.Path(); path != "" {
		text = path + ": " + text
	}
	r.faultAtLine(n.Line, "%s", text)
}

// Rejectf reports that n is unusable, which silences later checks of it.
func (r *Reader) Rejectf(n *Node, format string, args ...any) {
	r.Faultf(n, format, args...)
	n.Rejected = true
}

// Failed reports whether any fault has been found.
func (r *Reader) Failed() bool { return len(r.faults) > 0 }

// Err is nil, or lists the faults in the order of the file, one a line.
func (r *Reader) Err() error {
	if !r.Failed() {
		return nil
	}
	slices.SortStableFunc(r.faults, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	lines := make([]string, len(r.faults))
	for i, f := range r.faults {
		lines[i] = fmt.Sprintf("%s:%d: %s", r.File, f.line, f.text)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// nearest returns the known name that is the fewest edits from word, and
// whether it is so near that word must be a typo of it.
func nearest(word string, known []string) (name string, typo bool) {
	fewest := -1
	for _, candidate := range known {
		n := edits(strings.ToLower(word), strings.ToLower(candidate))
		if fewest < 0 || n < fewest {
			name, fewest = candidate, n
		}
	}
	return name, fewest >= 0 && fewest <= max(1, len(name)/4)
}

// edits counts the insertions, deletions, changes and swaps that turn a into b.
func edits(a, b string) int {
	var older, last []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(older[j-2], last[j], row[j-1])
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
			}
		}
		older, last = last, row
	}
	return last[len(b)]
}
