package redact

import (
	"regexp"
	"slices"
)

// A Secret whose own manifest, patch or generator is faulty can't be read, so no [Set]
// knows its values. These patterns match the errors of YAML and kustomize that quote
// such input. The first group of each is hidden.
var (
	quotedInput = []*regexp.Regexp{
		// A password starts with "*" and has no quotes. The digit tells it from a mistyped alias.
		regexp.MustCompile(`unknown anchor '([^'\d]*\d[^']*)'`),
		regexp.MustCompile(`\bSecret/\S*: yaml: (?:cannot decode|invalid map key:) (.+)`),
		// A line of an env file is quoted twice, as numbers and as text.
		regexp.MustCompile(`line (\[[\d ]+\]) has invalid utf8 bytes`),
		regexp.MustCompile(`has invalid utf8 bytes : (.+)`),
		regexp.MustCompile(`(?s)replacement source: .*?node contents:\n(.+)`),
		regexp.MustCompile(`(?s)is out of bounds for value (.+)`),
	}
	// quotedPatch is hidden only in a message that matches patchOfSecret, since the
	// quotation is all that tells one inline patch from another.
	quotedPatch = []*regexp.Regexp{
		regexp.MustCompile("(?s)with config: `(.+)`: "),
		regexp.MustCompile(`\[patch: (".*")\]`),
		regexp.MustCompile("(?s)with config: `.+`: (.+\n.*) does not exist"),
	}
	patchOfSecret = regexp.MustCompile(`\bkind\W+Secret\b|\bstringData\b|\bpath\W+/data\b`)
)

// unreadValues finds where a message quotes input that may be a Secret's.
func unreadValues(message string) []span {
	patterns := quotedInput
	if patchOfSecret.MatchString(message) {
		patterns = slices.Concat(quotedInput, quotedPatch)
	}
	var found []span
	for _, pattern := range patterns {
		for _, match := range pattern.FindAllStringSubmatchIndex(message, -1) {
			found = append(found, span{match[2], match[3]})
		}
	}
	return found
}
