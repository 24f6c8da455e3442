package images

import (
	"strconv"
	"strings"
	"unicode"
)

// place is a path into an object; nil is the object itself. It is spelled out
// only for what is found.
type place struct {
	parent *place
	step   step
	key    string
	number int
}

type step int

const (
	keyStep step = iota
	itemStep
	lineStep
)

func (p *place) child(key string) *place { return &place{parent: p, key: key} }
func (p *place) item(index int) *place   { return &place{parent: p, step: itemStep, number: index} }
func (p *place) line(number int) *place  { return &place{parent: p, step: lineStep, number: number} }

// listKey is the key of the list that p is an item of, if it is one.
func (p *place) listKey() string {
	if p == nil || p.step != itemStep {
		return ""
	}
	return p.parent.key
}

// hint is what the keys that lead to p say of the entries in it. Each member of
// `images` is an image, whatever its own key.
func (p *place) hint() hint {
	switch {
	case p == nil:
		return noHint
	case p.step != keyStep:
		return p.parent.hint()
	case p.parent != nil && p.parent.key == "images":
		return namesImage
	}
	return hintOf(p.key)
}

func (p *place) String() string {
	if p == nil {
		return ""
	}
	before := p.parent.String()
	switch {
	case p.step == itemStep:
		return before + "[" + strconv.Itoa(p.number) + "]"
	case p.step == lineStep:
		return before + " (line " + strconv.Itoa(p.number) + ")"
	case p.key == "" || strings.ContainsFunc(p.key, func(r rune) bool { return !isWordRune(r) && r != '-' && r != '_' }):
		return before + "[" + strconv.Quote(p.key) + "]"
	case before == "":
		return p.key
	}
	return before + "." + p.key
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// entry is a value under a key: a map's field, a variable, a flag or a line of config.
type entry struct {
	key   string
	value any
	at    *place
}

// scalar also reads numbers, since an unquoted tag is one.
func scalar(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case int64:
		return strconv.FormatInt(value, 10), true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	}
	return "", false
}
