package images

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

// maxEmbedding is how deep a configuration file may lie inside the strings of others.
const maxEmbedding = 8

// searchText tries a string as one image name, then as a YAML or JSON document, and
// last line by line.
func (f finder) searchText(at *fieldPath, text string, hint keyHint) {
	if word := strings.TrimSpace(text); looksLikeImage(word, hint) {
		f.report(at, word, false)
		return
	}
	isOneWord := !strings.ContainsAny(text, " \n=,{[")
	if isOneWord || f.embedded >= maxEmbedding {
		return
	}
	if hint == noHint && !mayNameImage(text) {
		return
	}
	f.embedded++
	f.inImageList = f.inImageList || hint == namesImage
	documents := parseDocuments(text)
	if documents == nil {
		f.searchLines(at, text, min(hint, mentionsImage))
	}
	for _, document := range documents {
		f.searchValue(entry{key: at.key, value: document, at: at}, hint)
	}
}

// mayNameImage is a quick test that keeps most strings from being parsed at all.
func mayNameImage(text string) bool {
	mayHavePathAndTag := strings.Contains(text, "/") && strings.ContainsAny(text, ":=")
	return mayHavePathAndTag || strings.Contains(text, "@sha") || containsFold(text, "image") || containsFold(text, "img")
}

// parseDocuments returns nil unless all of text is YAML or JSON, and each document
// is a map or a list.
func parseDocuments(text string) []any {
	trimmed := strings.TrimSpace(text)
	if strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[") {
		var document any
		if json.Unmarshal([]byte(trimmed), &document) == nil {
			return []any{document}
		}
	}
	nodes, err := yamlfile.Documents([]byte(text))
	if err != nil {
		return nil
	}
	var documents []any
	for _, node := range nodes {
		document, ok := decodeNode(node)
		if _, isText := document.(string); !ok || isText {
			return nil
		}
		documents = append(documents, document)
	}
	return documents
}

// decodeNode keeps scalars as written, so that the tag 1.10 does not become 1.1. It
// returns false for a template or a script that is valid YAML only by chance.
func decodeNode(node *yaml.Node) (any, bool) {
	switch {
	case node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.ScalarNode:
		return decodeNode(node.Alias)
	case node.Kind == yaml.ScalarNode && node.Tag != "!!null":
		return node.Value, true
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			value, ok := decodeNode(item)
			if !ok {
				return nil, false
			}
			items[i] = value
		}
		return items, true
	case node.Kind == yaml.MappingNode:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			value, ok := decodeNode(node.Content[i+1])
			_, repeated := fields[key.Value]
			if !ok || repeated || !isLikelyKey(key) {
				return nil, false
			}
			fields[key.Value] = value
		}
		return fields, true
	}
	return nil, true // null, or an alias of something that is read where it is defined
}

// isLikelyKey is false for what YAML makes of "{{ template }}" and of "echo a=b: c".
func isLikelyKey(key *yaml.Node) bool {
	isQuoted := key.Style != 0
	return key.Kind == yaml.ScalarNode && (isQuoted || !strings.ContainsAny(key.Value, " ="))
}

// searchLines reads TOML, properties, scripts and templates. Settings that follow
// each other at one indentation are siblings, as the fields of a map are.
func (f finder) searchLines(at *fieldPath, text string, hint keyHint) {
	// block has the siblings so far, and seen their keys. heading is the [section] or
	// the "key:" above them.
	var block []entry
	var heading string
	seen := map[string]bool{}
	indent := 0
	flush := func() {
		f.searchSiblings(max(hint, hintOf(heading)), block)
		if heading == "" && indent == 0 { // settings at the top hold for the sections below
			f.outer = f.outer.with(block, groupParts(block))
		}
		block = nil
		clear(seen)
	}
	all := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range all {
		trimmed := strings.TrimSpace(line)
		if isBlankOrComment(trimmed) {
			continue
		}
		here := at
		if len(all) > 1 {
			here = at.line(i + 1)
		}
		line, _, _ = strings.Cut(line, " #")
		words := splitWords(line)
		if len(words) == 0 {
			continue
		}
		key, value, isSetting := setting(words)
		continuesBlock := isSetting && words[0].column == indent && !seen[key]
		if !continuesBlock {
			flush()
			if words[0].column < indent {
				heading = ""
			}
			indent = words[0].column
		}
		switch {
		case isSetting:
			seen[key] = true
			block = append(block, entry{key: key, value: value, at: here})
		case len(words) == 1 && (trimmed[0] == '[' || strings.HasSuffix(trimmed, ":")):
			heading = words[0].text
			indent = 0
		default:
			f.searchWords(here, words, hint)
		}
	}
	flush()
}

func isBlankOrComment(line string) bool {
	return line == "" || line[0] == '#' || line[0] == ';' || strings.HasPrefix(line, "//")
}

// setting reads a line that is one key and one value.
func setting(words []word) (key, value string, ok bool) {
	if len(words) == 3 && words[0].text == "export" {
		words = words[1:]
	}
	if len(words) != 2 {
		return "", "", false
	}
	hasWholeValue := words[1].assigned && !words[1].partial
	if !hasWholeValue || strings.Contains(words[0].text, ":") {
		return "", "", false
	}
	return words[0].text, words[1].text, true
}

// searchWords judges each word of a line. A word takes a hint from the key that
// starts the line, and from a flag or a key just before it.
func (f finder) searchWords(at *fieldPath, words []word, hint keyHint) {
	if len(words) > 1 && strings.ContainsAny(words[1].before, "=:") {
		hint = max(hint, min(hintOf(words[0].text), mentionsImage))
	}
	for i, w := range words {
		here := hint
		f.underImageKey = f.inImageList
		if i > 0 && !strings.Contains(w.before, "{{") {
			key := words[i-1].text
			f.underImageKey = f.inImageList || (isFlag(key) || w.assigned) && hintOf(key) != noHint
			if isFlag(key) {
				here = max(here, hintOf(key))
			} else if w.assigned {
				here = max(here, min(hintOf(key), mentionsImage))
			}
		}
		if !w.partial && looksLikeImage(w.text, here) {
			f.report(at, w.text, false)
		}
	}
}

// word is a stretch of a line between separators.
type word struct {
	text     string
	before   string // what stands between it and the word before
	column   int
	assigned bool // it follows "=" or ":"
	partial  bool // a template or a command supplies a piece of it
}

const separators = " \t\r\"'`,;=()[]{}<>|&\\"

func splitWords(line string) []word {
	var words []word
	last := 0
	for start := 0; start < len(line); {
		end := wordEnd(line, start)
		text := strings.TrimSuffix(line[start:end], ":")
		if text == "" || text == "-" {
			start = max(end, start+1)
			continue
		}
		before, after := line[last:start], line[end:]
		words = append(words, word{
			text: text, before: before, column: start,
			assigned: strings.ContainsAny(before, "=:") && !strings.ContainsAny(before, "({"),
			partial:  touchesExpression(before, after),
		})
		last = start + len(text)
		start = end
	}
	return words
}

// touchesExpression reports whether a word stands right beside {{ … }}, $( … ) or << … >>.
func touchesExpression(before, after string) bool {
	opensAfter := after != "" && strings.ContainsAny(after[:1], "{(<")
	closesBefore := strings.HasSuffix(before, "}") || strings.HasSuffix(before, ")")
	return opensAfter || closesBefore
}

// wordEnd finds the next separator. It keeps a ${VARIABLE} in one piece.
func wordEnd(line string, at int) int {
	for at < len(line) && strings.IndexByte(separators, line[at]) < 0 {
		if strings.HasPrefix(line[at:], "${") {
			at += max(strings.IndexByte(line[at:], '}'), 0)
		}
		at++
	}
	return at
}
