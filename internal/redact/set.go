// Package redact is the one place that hides secret values. It has two ways to
// recognise one.
//
// A [Set] knows the values that were read from Secrets, and finds them in text
// such as an error message. That fails where a template has hashed or encoded a
// value, and it can't tell a secret "1" from any other "1".
//
// So rendered objects are judged by [Origins]. The caller renders a second time
// with every Secret changed by [Scramble]. What differs between the two renders
// came from a Secret, and what is the same did not.
package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Hidden is printed in place of a secret value.
const Hidden = "***"

// longValue is the length from which a value is recognised anywhere in a text.
// A shorter one would turn up inside other words by chance, so it is recognised
// only as a whole word.
const longValue = 4

// Set is a set of secret values. Its zero value is empty, and it is safe for
// concurrent use.
type Set struct {
	mu sync.Mutex
	// values maps each value to the ways in which a text may spell it.
	values map[string][]string
	// documents are the values that are YAML maps, such as a values.yaml. Their
	// keys are not secret, so they are left out of the search for parts of values.
	documents map[string]bool
	// allowed values are never hidden.
	allowed map[string]bool
	// index is built on the first search, and dropped when the set changes.
	index *index
}

// Add adds a value. If the value is a YAML or JSON map, every value in the map
// is added too.
func (s *Set) Add(value string) { s.addEntry(value, true, true) }

// AddData adds the decoded data of a Secret.
//
// Set madeByChart for a Secret that a Helm chart rendered. An umbrella chart
// passes all of its children's values through Secrets, image names included, so
// there only the values under keys such as "password" are added. Whatever the
// chart took from a real Secret was added when that Secret was read.
func (s *Set) AddData(data map[string]string, madeByChart bool) {
	for key, value := range data {
		s.addEntry(value, !madeByChart || secretSoundingKey.MatchString(key), !madeByChart)
	}
}

// AddSecret is [Set.AddData] for an object. It does nothing unless the object is a Secret.
func (s *Set) AddSecret(o *unstructured.Unstructured, madeByChart bool) {
	s.AddData(PlainData(o), madeByChart)
}

// Allow says that a value is public even if a Secret holds it too. A Secret
// often holds a user name that is also an object's name. Hiding it would spoil
// every mention of the object, and would give the value away as well.
func (s *Set) Allow(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.allowed == nil {
		s.allowed = map[string]bool{}
	}
	s.allowed[value] = true
	s.index = nil
}

var secretSoundingKey = regexp.MustCompile(`(?i)pass|secret|token|key|credential|auth`)

// addEntry adds the value itself if whole is set. Of the values inside a map, it
// adds all if allFields is set, and otherwise those under secret-sounding keys.
func (s *Set) addEntry(value string, whole, allFields bool) {
	fields := parseMap(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string][]string{}
		s.documents = map[string]bool{}
	}
	s.index = nil
	s.addNested(value, whole)
	if fields != nil {
		s.documents[strings.TrimSpace(value)] = true
		s.addNested(fields, allFields)
	}
}

func (s *Set) addNested(value any, isSecret bool) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, nested := range value {
			s.addNested(nested, isSecret || secretSoundingKey.MatchString(key))
		}
	case []any:
		for _, nested := range value {
			s.addNested(nested, isSecret)
		}
	default:
		if isSecret {
			s.addText(Scalar(value))
		}
	}
}

func (s *Set) addText(raw string) {
	value := strings.TrimSpace(raw)
	if isTrivial(value) || object.IsCiphertext(value) {
		return
	}
	goQuoted, jsonQuoted := strconv.Quote(value), object.Key(value)
	spellings := slices.Concat(s.values[value], []string{
		value,
		goQuoted[1 : len(goQuoted)-1],
		jsonQuoted[1 : len(jsonQuoted)-1],
		url.QueryEscape(value),
		strings.ReplaceAll(value, "\n", ""), // as Flux substitutes it
		base64.StdEncoding.EncodeToString([]byte(value)),
		base64.StdEncoding.EncodeToString([]byte(raw)),
	})
	slices.Sort(spellings)
	s.values[value] = slices.Compact(spellings)
}

// isTrivial reports whether a value is never treated as secret. A boolean
// decides what is rendered at all, so the output shows it in any case.
func isTrivial(value string) bool { return value == "" || value == "true" || value == "false" }

// Empty reports whether the set has nothing to hide.
func (s *Set) Empty() bool { return len(s.search().spellings) == 0 }

// Has reports whether text is exactly one of the values, in any of its spellings.
func (s *Set) Has(text string) bool { return s.search().exact[text] }

// LongValuesIn lists the values of four characters or more that stand in text,
// as text spells them. Use it to decide what may go into a release. It passes
// over short values, so that a Secret which holds "1" changes no such decision.
func (s *Set) LongValuesIn(text string) []string {
	var found []string
	for _, spelling := range s.search().spellings {
		if spelling.valueLength >= longValue && strings.Contains(text, spelling.text) {
			found = append(found, spelling.text)
		}
	}
	return found
}

// Resembles reports whether text has anything in common with a value: the whole
// value in any case and at any length, or a telling part of it. It is a cheap
// first test, and is often true by chance.
func (s *Set) Resembles(text string) bool {
	folded := foldCase(text)
	for _, spelling := range s.search().spellings {
		if strings.Contains(folded, spelling.folded) {
			return true
		}
	}
	return s.HideInMessage(text) != text
}

// Hide replaces each value in text by [Hidden]. It suits text that bundle put
// together from names, such as an object's address.
func (s *Set) Hide(text string) string {
	return replace(text, s.search().wholeValues(text, everyValue))
}

// HideExceptShortNumbers is [Set.Hide] for text in which a number of up to three
// digits is likelier to be a count or a tag than a secret.
func (s *Set) HideExceptShortNumbers(text string) string {
	return replace(text, s.search().wholeValues(text, matchRules{anywhereFrom: longValue}))
}

// HideInMessage is [Set.Hide] for a message from a parser, a template or a
// server. These also quote parts of a value, and such parts are hidden too.
func (s *Set) HideInMessage(text string) string {
	index := s.search()
	return replace(text, append(index.wholeValues(text, everyValue), index.partsOfValues(text)...))
}

func (s *Set) search() *index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index == nil {
		s.index = newIndex(s)
	}
	return s.index
}
