package redact

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// index is a [Set] laid out for searching. It never changes once it is built.
type index struct {
	spellings []spelling
	exact     map[string]bool
	allowed   map[string]bool
	// joined is every value in lower case, with a NUL between two values.
	joined string
}

// spelling is one way in which a text may show a value: plain, escaped or in base64.
type spelling struct {
	text   string
	folded string
	// valueLength is the length of the value itself, in characters.
	valueLength int
}

func newIndex(s *Set) *index {
	built := &index{exact: map[string]bool{}, allowed: maps.Clone(s.allowed)}
	var joined strings.Builder
	for _, value := range slices.Sorted(maps.Keys(s.values)) {
		if s.allowed[value] {
			continue
		}
		for _, text := range s.values[value] {
			built.exact[text] = true
			built.spellings = append(built.spellings, spelling{text, foldCase(text), utf8.RuneCountInString(value)})
		}
		if !s.documents[value] {
			joined.WriteString(foldCase(value) + "\x00")
		}
	}
	built.joined = joined.String()
	return built
}

// span is the bytes text[start:end].
type span struct{ start, end int }

// matchRules say how readily a value is recognised in a text.
type matchRules struct {
	// anywhereFrom is the length from which a value matches inside a word and in
	// any case. A shorter value matches only as a whole word, in its own case.
	anywhereFrom int
	// shortNumbers makes numbers of up to three digits match too.
	shortNumbers bool
}

var everyValue = matchRules{anywhereFrom: longValue, shortNumbers: true}

// wholeValues finds where text has a whole value.
func (x *index) wholeValues(text string, rules matchRules) []span {
	if len(x.spellings) == 0 {
		return nil
	}
	var found []span
	folded := foldCase(text)
	for _, s := range x.spellings {
		switch {
		case s.valueLength >= rules.anywhereFrom:
			found = append(found, occurrences(folded, s.folded)...)
		case rules.shortNumbers || !isShortNumber(s.text):
			for _, at := range occurrences(text, s.text) {
				if isWholeWord(text, at) {
					found = append(found, at)
				}
			}
		}
	}
	return found
}

func occurrences(text, wanted string) []span {
	var found []span
	for from := 0; ; {
		offset := strings.Index(text[from:], wanted)
		if offset < 0 {
			return found
		}
		start := from + offset
		from = start + len(wanted)
		found = append(found, span{start, from})
	}
}

var (
	// A number after one of these is part of a version, a line number or a list index.
	beforeHarmlessNumber = regexp.MustCompile(`(\d\.|\.(ya?ml|tpl|json):(\d+:)?|\bline |[a-z]\[)$`)
	// A number before this is the start of a version.
	afterHarmlessNumber = regexp.MustCompile(`^\.\d`)
)

// isWholeWord reports whether no letter or digit touches the span. The "1" in
// "1.2.0" and in "app.yaml:1" does not count as a word.
func isWholeWord(text string, at span) bool {
	const context = 24
	before, after := text[max(0, at.start-context):at.start], text[at.end:]
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	if isLetterOrDigit(last) || isLetterOrDigit(next) {
		return false
	}
	if !isShortNumber(text[at.start:at.end]) {
		return true
	}
	return !beforeHarmlessNumber.MatchString(before) && !afterHarmlessNumber.MatchString(after)
}

func isLetterOrDigit(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func isShortNumber(text string) bool {
	return len(text) < longValue && strings.Trim(text, "0123456789") == ""
}

// Each of these patterns has, as its first group, a stretch of a message that is
// hidden if it is part of a value.
var (
	// quotations are hidden at any length, since a parser quotes as much of a value
	// as it got through: "unknown anchor 'Xk29'", or "!!str `Xk29hQ7...`".
	quotations = []*regexp.Regexp{
		regexp.MustCompile(`\B'([^'\n]+)'`),
		regexp.MustCompile(`\B"([^"\\\n]+)\\*"`),
		regexp.MustCompile("!!\\w+ `([^`\n]+?)(?:\\.\\.\\.)?`"),
	}
	// bareWords are hidden unless they read as prose. They are what is left when a
	// template cuts or splits a value.
	bareWords = []*regexp.Regexp{
		regexp.MustCompile(`([\pL\pN]{6,})`),
		regexp.MustCompile(`([\pL\pN]\S{6,}[\pL\pN])`),
	}
	proseWord = regexp.MustCompile(`^\pL\p{Ll}*$`)
)

// partsOfValues finds where a message shows a part of a value.
func (x *index) partsOfValues(message string) []span {
	found := unreadValues(message)
	if x.joined == "" {
		return found
	}
	search := func(patterns []*regexp.Regexp, skipProse bool) {
		for _, pattern := range patterns {
			for _, match := range pattern.FindAllStringSubmatchIndex(message, -1) {
				part := message[match[2]:match[3]]
				isPublic := x.allowed[part] || skipProse && proseWord.MatchString(part)
				if !isPublic && strings.Contains(x.joined, foldCase(part)) {
					found = append(found, span{match[2], match[3]})
				}
			}
		}
	}
	search(quotations, false)
	search(bareWords, true)
	return found
}

// replace puts one [Hidden] in place of each run of spans that overlap.
func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			out.WriteString(text[done:s.start] + Hidden)
		}
		done = max(done, s.end)
	}
	return out.String() + text[done:]
}

// foldCase lowers ASCII letters only, so that offsets in the result hold for text too.
func foldCase(text string) string {
	folded := []byte(text)
	for i, b := range folded {
		if 'A' <= b && b <= 'Z' {
			folded[i] = b - 'A' + 'a'
		}
	}
	return string(folded)
}

// someValueHolds reports whether text stands in one of the values. A short text
// must stand there as a whole word, and a short number never counts.
func (x *index) someValueHolds(text string) bool {
	if isShortNumber(text) {
		return false
	}
	for _, s := range x.spellings {
		for _, at := range occurrences(s.text, text) {
			if len(text) >= longValue || isWholeWord(s.text, at) {
				return true
			}
		}
	}
	return false
}
