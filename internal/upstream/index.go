package upstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// index is a Helm repository's index.yaml. Large ones take seconds to parse,
// so it is parsed whole only where one chart's lines can't be cut out of it.
type index struct {
	text  []byte
	whole func() (map[string][]indexEntry, error)
}

type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	Created string   `json:"created" yaml:"created"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

func newIndex(text []byte) *index {
	return &index{text: text, whole: sync.OnceValues(func() (map[string][]indexEntry, error) {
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
	var entries []indexEntry
	if yaml.Unmarshal(x.section(chart), &entries) == nil && len(entries) > 0 {
		return entries, nil
	}
	all, err := x.whole()
	if err != nil {
		return nil, err
	}
	entries, ok := all[chart]
	if !ok {
		return nil, noMatch("chart", chart, slices.Collect(maps.Keys(all)))
	}
	return entries, nil
}

// section cuts a chart's list out of an index that is laid out as Helm writes it.
func (x *index) section(chart string) []byte {
	_, rest, _ := bytes.Cut(x.text, []byte("\nentries:\n"))
	start, end := -1, 0
	for line := range bytes.Lines(rest) {
		content := bytes.TrimLeft(line, " \r\n")
		indent := len(line) - len(content)
		isKey := len(content) > 0 && content[0] != '#' && (indent < 2 || indent == 2 && content[0] != '-')
		if isKey && (start >= 0 || indent == 0) {
			break
		}
		end += len(line)
		if isKey && string(content) == chart+":\n" {
			start = end
		}
	}
	if start < 0 {
		return nil
	}
	return rest[start:end]
}
