// Package jsonlimit counts what a JSON document holds before it is decoded. A
// limit on bytes alone does not bound memory: the two bytes of "0," in a list
// become a whole struct, which may be hundreds of times as large.
package jsonlimit

import (
	"encoding/json"
	"fmt"
	"strings"
)

// maxDepth is the limit of encoding/json.
const maxDepth = 10_000

// Limits say how much a document may hold. An empty list or object counts as one entry.
type Limits struct {
	// Values limits the entries of all lists and the fields of all objects, together.
	Values int
	// ListEntries limits the entries of all lists, together.
	ListEntries int
	// Lists limits the entries of all lists that have a given key, together.
	// Keys match as they do in encoding/json, whatever their case.
	Lists map[string]int
}

// container is a list or an object that has been opened and not yet closed.
type container struct {
	isList bool
	// key is the list's key in [Limits.Lists], if it has one.
	key string
}

// Check returns an error that names the first limit that data goes past. It
// leaves syntax errors to the decoder.
func (l Limits) Check(data []byte) error {
	var (
		open                []container
		lastString          []byte
		values, listEntries int
		entriesByKey        = map[string]int{}
	)
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			end := endOfString(data, i)
			lastString = data[i:end]
			i = end - 1
			continue
		case ']', '}':
			open = open[:max(len(open)-1, 0)]
			continue
		case '[':
			open = append(open, container{isList: true, key: l.limitedKey(lastString)})
		case '{':
			open = append(open, container{})
		case ',':
		default:
			continue
		}
		// A bracket or a comma starts one more entry of the innermost container.
		lastString = nil
		if len(open) == 0 {
			continue
		}
		inner := open[len(open)-1]
		values++
		if inner.isList {
			listEntries++
		}
		if inner.key != "" {
			entriesByKey[inner.key]++
		}
		switch {
		case len(open) > maxDepth:
			return fmt.Errorf("more than %d levels", maxDepth)
		case entriesByKey[inner.key] > l.Lists[inner.key]:
			return fmt.Errorf("more than %d %s", l.Lists[inner.key], inner.key)
		case listEntries > l.ListEntries:
			return fmt.Errorf("more than %d entries in its lists", l.ListEntries)
		case values > l.Values:
			return fmt.Errorf("more than %d values", l.Values)
		}
	}
	return nil
}

// endOfString returns the index after the string whose opening quote is at start.
func endOfString(data []byte, start int) int {
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(data)
}

// limitedKey returns the key of [Limits.Lists] that a quoted JSON string matches, or "".
func (l Limits) limitedKey(quoted []byte) string {
	var text string
	if len(l.Lists) == 0 || json.Unmarshal(quoted, &text) != nil {
		return ""
	}
	for key := range l.Lists {
		if strings.EqualFold(key, text) {
			return key
		}
	}
	return ""
}
