package redact

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A fingerprint is long enough to tell a repository's secret values apart, and far
// too short to give away one that was generated.
var fingerprintPattern = regexp.MustCompile(`\(secret-[0-9a-f]{6}\)`)

func fingerprintOf(value string) string {
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("(secret-%x)", sum[:3])
}

// Fingerprint replaces each of the [Set.LongValuesIn] text by a short hash of it.
// It is for text that is stored, and that must be read back by someone who has the
// same values.
func (s *Set) Fingerprint(text string) string {
	values := s.LongValuesIn(text)
	if len(values) == 0 {
		return text
	}
	slices.SortStableFunc(values, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, fingerprintOf(value))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Restore undoes [Set.Fingerprint]. The fingerprint of a value that the set lacks stays.
func (s *Set) Restore(text string) string {
	return fingerprintPattern.ReplaceAllStringFunc(text, func(fingerprint string) string {
		for _, spelling := range s.search().spellings {
			if fingerprintOf(spelling.text) == fingerprint {
				return spelling.text
			}
		}
		return fingerprint
	})
}
