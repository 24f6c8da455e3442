package images

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

// maxEmbedding bounds config within config within config.
const maxEmbedding = 8

// text reads a string: as one name, else as embedded YAML or JSON, else line by line.
func (f finder) text(at *place, text string, said hint) {
	if word := strings.TrimSpace(text); looksLikeImage(word, said) {
		f.report(at, word, false)
		return
	}
	if f.embedded >= maxEmbedding || !strings.ContainsAny(text, " \n=,{[") || said == noHint && !mayNameImage(text) {
		return
	}
	f.embedded++
	documents := parseDocuments(text)
	if documents == nil {
		f.lines(at, text, min(said, nearImage))
	}
	for _, document := range documents {
		f.value(entry{key: at.key, value: document, at: at}, said)
	}
}

// mayNameImage spares most strings the parsers.
func mayNameImage(text string) bool {
	return strings.Contains(text, "/") && strings.ContainsAny(text, ":=") ||
		strings.Contains(text, "@sha") || containsFold(text, "image") || containsFold(text, "img")
}

// parseDocuments returns nil unless all of text is YAML or JSON, of maps and lists.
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
		document, ok := plain(node)
		if _, isText := document.(string); !ok || isText {
			return nil
		}
		documents = append(documents, document)
	}
	return documents
}

// plain keeps scalars as written, so that the tag 1.10 stays 1.10. It refuses
// templates and scripts that are YAML only by chance.
func plain(node *yaml.Node) (any, bool) {
	switch {
	case node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.ScalarNode:
		return plain(node.Alias)
	case node.Kind == yaml.ScalarNode && node.Tag != "!!null":
		return node.Value, true
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var ok bool
			if items[i], ok = plain(item); !ok {
				return nil, false
			}
		}
		return items, true
	case node.Kind == yaml.MappingNode:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			value, ok := plain(node.Content[i+1])
			_, repeated := fields[key.Value]
			if !ok || repeated || key.Kind != yaml.ScalarNode || key.Style == 0 && strings.ContainsAny(key.Value, " =") {
				return nil, false
			}
			fields[key.Value] = value
		}
		return fields, true
	}
	return nil, true // null, or an alias of something that is read where it is defined
}

// lines reads TOML, properties, scripts and templates. Settings that follow each
// other at one indentation form a scope, as the fields of a map do.
func (f finder) lines(at *place, text string, said hint) {
	var block []entry
	var heading string
	seen, indent := map[string]bool{}, 0
	flush := func() {
		f.scope(max(said, hintOf(heading)), block)
		block = nil
		clear(seen)
	}
	all := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range all {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' || strings.HasPrefix(trimmed, "//") {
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
		if words[0].column != indent || seen[key] || !isSetting {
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
			heading, indent = words[0].text, 0
		default:
			f.words(here, words, said)
		}
	}
	flush()
}

// setting reads a line that is one key and one value.
func setting(words []word) (key, value string, ok bool) {
	if len(words) == 3 && words[0].text == "export" {
		words = words[1:]
	}
	if len(words) != 2 || !words[1].assigned || words[1].partial || strings.Contains(words[0].text, ":") {
		return "", "", false
	}
	return words[0].text, words[1].text, true
}

func (f finder) words(at *place, words []word, said hint) {
	if len(words) > 1 && strings.ContainsAny(words[1].before, "=:") {
		said = max(said, min(hintOf(words[0].text), nearImage))
	}
	for i, w := range words {
		here := said
		if i > 0 && !strings.Contains(w.before, "{{") {
			if key := words[i-1].text; isFlag(key) {
				here = max(here, hintOf(key))
			} else if w.assigned {
				here = max(here, min(hintOf(key), nearImage))
			}
		}
		if !w.partial && looksLikeImage(w.text, here) {
			f.report(at, w.text, false)
		}
	}
}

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
			partial:  strings.HasPrefix(after, "{") || strings.HasPrefix(after, "(") || strings.HasPrefix(after, "<") || strings.HasSuffix(before, "}") || strings.HasSuffix(before, ")"),
		})
		last, start = start+len(text), end
	}
	return words
}

// wordEnd keeps a ${VARIABLE} in one piece.
func wordEnd(line string, at int) int {
	for at < len(line) && strings.IndexByte(separators, line[at]) < 0 {
		if strings.HasPrefix(line[at:], "${") {
			at += max(strings.IndexByte(line[at:], '}'), 0)
		}
		at++
	}
	return at
}
