package images

import (
	"strconv"
	"strings"
	"unicode"
)

// fieldPath is a path into an object, as a list that is linked from its end. nil is
// the object itself. It becomes text only where an image is found, which is rare.
type fieldPath struct {
	parent *fieldPath
	step   step
	key    string
	number int
}

// step says how a path goes on from its parent: by a map's key, by a list's index,
// or to a line of a string.
type step int

const (
	keyStep step = iota
	itemStep
	lineStep
)

func (p *fieldPath) child(key string) *fieldPath { return &fieldPath{parent: p, key: key} }
func (p *fieldPath) item(index int) *fieldPath {
	return &fieldPath{parent: p, step: itemStep, number: index}
}
func (p *fieldPath) line(number int) *fieldPath {
	return &fieldPath{parent: p, step: lineStep, number: number}
}

// listKey gives "containers" for containers[0], and "" for what is no list item.
func (p *fieldPath) listKey() string {
	if p == nil || p.step != itemStep {
		return ""
	}
	return p.parent.key
}

// hint is what the key at the end of the path suggests about the entries below it.
// Each member of a map named `images` is an image, whatever its own key.
func (p *fieldPath) hint() keyHint {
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

func (p *fieldPath) String() string {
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
	at    *fieldPath
}
