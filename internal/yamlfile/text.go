package yamlfile

import (
	"encoding/json"
	"errors"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	jsonString    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	yamlDirective = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)
	parserPrefix  = regexp.MustCompile(`^yaml: (line \d+: )?`)
	lineEndings   = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
)

// Parse returns the one document in data. If there is not exactly one, it
// reports why and returns nil.
func (r *Reader) Parse(data []byte) *Node {
	text, ok := r.normalize(data)
	if !ok {
		return nil
	}
	documents, err := Documents([]byte(text))
	limit, pastLimit := errors.AsType[*limitError](err)
	switch {
	case pastLimit:
		r.faultAtLine(max(limit.line, 1), "%s.", limit.text)
	case err != nil:
		r.reportSyntaxError(text, err)
	case len(documents) == 0:
		r.faultAtLine(1, "the file is empty. Restore it, or delete it and have bundle write a new one.")
	case len(documents) > 1:
		r.faultAtLine(documents[1].Line, "a second YAML document starts here. Keep only one in this file.")
	default:
		return r.expand(documents[0])
	}
	return nil
}

// normalize turns a file, however an editor saved it, into text that the YAML
// parser takes. Every line keeps its number.
func (r *Reader) normalize(data []byte) (string, bool) {
	text := strings.TrimLeft(string(toUTF8(data)), "\ufeff")
	text = lineEndings.Replace(text)
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			r.faultAtLine(number, "%v.", ErrEncoding)
			return "", false
		}
	}
	if json.Valid([]byte(text)) {
		return jsonAsYAML(text), true
	}
	// The parser refuses YAML 1.2. We read scalars by their spelling, so the version changes nothing.
	return yamlDirective.ReplaceAllString(text, "%YAML 1.1"), true
}

// jsonAsYAML rewrites what the YAML parser refuses in valid JSON: tabs, the
// escape \/ and surrogate pairs.
func jsonAsYAML(text string) string {
	return jsonString.ReplaceAllStringFunc(strings.ReplaceAll(text, "\t", " "), func(quoted string) string {
		var value string
		_ = json.Unmarshal([]byte(quoted), &value) // valid, as part of a valid text
		return strconv.Quote(value)
	})
}

// reportSyntaxError finds the line that the parser failed on, and suggests a fix
// for the usual mistakes.
func (r *Reader) reportSyntaxError(text string, err error) {
	// The parser names the start of the enclosing block, or no line at all. So look
	// for the shortest head of the file that fails in the same way.
	lines := strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, headErr := Documents([]byte(strings.Join(lines[:i+1], "")))
		return headErr != nil && headErr.Error() == err.Error()
	})
	before := max(0, at-1)
	// With a no-break space after its colon, a key reads as text, and the parser
	// fails only on the next line.
	for i := before; i <= at; i++ {
		if strings.Contains(lines[i], "\u00a0") {
			r.faultAtLine(i+1, "not valid YAML: the line holds a no-break space, as text copied from a page does. Type a plain space.")
			return
		}
	}
	fix := "Check the indentation, and quote values that hold any of : # * & { [."
	switch line := lines[at]; {
	case strings.HasPrefix(line, "```"):
		fix = "Remove the Markdown fence."
	case strings.Contains(" "+lines[before]+" "+line, " //"):
		fix = "A comment starts with #, not //."
	case strings.HasPrefix(strings.TrimLeft(line, " -"), "\t"):
		fix = "Indent with spaces, not tabs."
	case strings.HasPrefix(line, "<<<<<<<"):
		fix = "Resolve the merge conflict."
	case strings.Contains(line, `\`) && strings.Contains(line, `"`):
		fix = "A backslash in double quotes starts an escape: use / or single quotes."
	}
	r.faultAtLine(at+1, "not valid YAML: %s. %s", parserPrefix.ReplaceAllString(err.Error(), ""), fix)
}
