package upstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// index is a Helm repository's index.yaml. Large ones take seconds to parse,
// so it is parsed whole only where one chart's lines can't be cut out of it.
type index struct {
	sections func() map[string][]byte
	whole    func() (map[string][]indexEntry, error)
}

type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	Created string   `json:"created" yaml:"created"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

func newIndex(text []byte) *index {
	sections := sync.OnceValue(func() map[string][]byte { return cutSections(text) })
	return &index{sections: sections, whole: sync.OnceValues(func() (map[string][]indexEntry, error) {
		var file struct {
			APIVersion string                  `json:"apiVersion" yaml:"apiVersion"`
			Entries    map[string][]indexEntry `json:"entries"    yaml:"entries"`
		}
		unmarshal := yaml.Unmarshal
		if json.Valid(text) {
			unmarshal = json.Unmarshal
		}
		if err := unmarshal(text, &file); err != nil {
			return nil, fmt.Errorf("its index.yaml is no Helm repository index: %w", err)
		}
		if file.APIVersion == "" {
			return nil, errors.New("its index.yaml is no Helm repository index: it has no apiVersion")
		}
		return file.Entries, nil
	})}
}

// find takes the version that is spelled as asked, or else the highest in the
// range, and of equal ones the last published.
func (x *index) find(chart, versions string) (indexEntry, error) {
	entries, err := x.entries(chart)
	if err != nil {
		return indexEntry{}, err
	}
	var available []string
	for _, entry := range entries {
		if entry.Version == versions {
			return entry, nil
		}
		if entry.Version != "" {
			available = append(available, entry.Version)
		}
	}
	best, err := highestInRange(versions, available)
	if err != nil {
		return indexEntry{}, err
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry indexEntry) bool { return !slices.Contains(best, entry.Version) })
	return slices.MaxFunc(entries, func(a, b indexEntry) int { return a.created().Compare(b.created()) }), nil
}

func (e indexEntry) created() time.Time {
	created, _ := time.Parse(time.RFC3339, e.Created) // without a date, an entry counts as the oldest
	return created
}

func (x *index) entries(chart string) ([]indexEntry, error) {
	sections := x.sections()
	if sections != nil && sections[chart] == nil {
		return nil, noMatch("chart", chart, slices.Collect(maps.Keys(sections)))
	}
	var all map[string][]indexEntry
	// A section can't be read by itself if it has an alias for something in another.
	if yaml.Unmarshal(sections[chart], &all) != nil || all[chart] == nil {
		var err error
		all, err = x.whole()
		if err != nil {
			return nil, err
		}
	}
	entries, ok := all[chart]
	if !ok {
		return nil, noMatch("chart", chart, slices.Collect(maps.Keys(all)))
	}
	return entries, nil
}

var (
	entriesKey = regexp.MustCompile(`^["']?entries["']?:\s*(#.*\s*)?$`)
	chartKey   = regexp.MustCompile(`^(?:"([^"\\]+)"|'([^']+)'|(\w[^\s:]*)):(?:\s|$)`)
)

// cutSections gives the lines of each chart in an index, by its name. It gives nil unless
// `entries` is a block mapping with plain keys, as Helm writes it.
func cutSections(text []byte) map[string][]byte {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	for len(text) > 0 {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		if entriesKey.Match(line) {
			return cutEntries(text)
		}
	}
	return nil
}

// cutEntries takes the text that follows the line of `entries`.
func cutEntries(text []byte) map[string][]byte {
	sections := map[string][]byte{}
	chart, keyIndent := "", 0
	start, end := 0, 0
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " \r\n")
		indent := len(line) - len(content)
		isBlank := len(content) == 0 || content[0] == '#'
		if !isBlank && indent == 0 {
			break
		}
		isInSection := chart != "" && (indent > keyIndent || indent == keyIndent && bytes.HasPrefix(content, []byte("-")))
		if !isBlank && !isInSection {
			key := chartKey.FindSubmatch(content)
			if key == nil || indent < keyIndent {
				return nil
			}
			sections[chart] = text[start:end]
			chart, keyIndent, start = string(slices.Concat(key[1:]...)), indent, end
		}
		end += len(line)
	}
	if chart == "" {
		return nil
	}
	sections[chart] = text[start:end]
	delete(sections, "") // what stands before the first chart
	return sections
}
