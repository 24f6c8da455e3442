package operators

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/pkg/blueprint"
)

// ruleFiles has a file for each known operator. rules/README.md describes them.
//
//go:embed rules/*.yaml
var ruleFiles embed.FS

// ruleFile is the first document of such a file. The second holds its tests.
type ruleFile struct {
	Source struct {
		Repository string
		Version    string
		Files      []string
	}
	// Operator matches the end of the repository of the operator's image.
	Operator string
	Rules    []struct {
		For struct {
			Group string
			Kind  string
			Kinds []string
		}
		When   string
		Images []string
	}
}

// ruleSet is some built-in rules.
type ruleSet []*rule

func (s ruleSet) patterns() (patterns []*regexp.Regexp) {
	for _, r := range s {
		patterns = append(patterns, r.operator)
	}
	return patterns
}

// startPods reports whether any of the rules gives images.
func (s ruleSet) startPods() bool {
	return slices.ContainsFunc(s, func(r *rule) bool { return len(r.images) > 0 })
}

var (
	ruleTexts = sync.OnceValue(func() map[string][]byte {
		texts := map[string][]byte{}
		names, _ := fs.Glob(ruleFiles, "rules/*.yaml")
		for _, name := range names {
			texts[name], _ = ruleFiles.ReadFile(name)
		}
		return texts
	})
	rulesByFile  memo.Map[string, ruleSet]
	rulesByGroup memo.Map[string, ruleSet]
)

// builtInFor lists the built-in rules for a kind.
func builtInFor(kind schema.GroupKind) (found ruleSet) {
	for _, r := range builtInGroup(kind.Group) {
		if r.kind == kind {
			found = append(found, r)
		}
	}
	return found
}

// builtInGroup lists the built-in rules for the kinds of an API group. It parses only the
// files that mention the group.
func builtInGroup(group string) ruleSet {
	rules, _ := rulesByGroup.Get(group, func() (found ruleSet, _ error) {
		for _, name := range slices.Sorted(maps.Keys(ruleTexts())) {
			if !bytes.Contains(ruleTexts()[name], []byte(group)) {
				continue
			}
			rules, err := rulesByFile.Get(name, func() (ruleSet, error) { return readRuleFile(name) })
			if err != nil {
				panic(err) // a test reads every file
			}
			for _, r := range rules {
				if r.kind.Group == group {
					found = append(found, r)
				}
			}
		}
		return found, nil
	})
	return rules
}

func readRuleFile(name string) (rules ruleSet, err error) {
	var file ruleFile
	decoder := yaml.NewDecoder(bytes.NewReader(ruleTexts()[name]))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var operator *regexp.Regexp
	if file.Operator != "" {
		operator, err = regexp.Compile(`/(?:` + file.Operator + `)$`)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	where := "the built-in rule " + strings.TrimSuffix(path.Base(name), ".yaml")
	for _, entry := range file.Rules {
		written := blueprint.ImageRule{Group: entry.For.Group, When: blueprint.Expression{Text: entry.When, Where: where}}
		for _, text := range entry.Images {
			written.Images = append(written.Images, blueprint.Expression{Text: text, Where: where})
		}
		shared := newRule(written)
		shared.operator = operator
		for _, kind := range append(entry.For.Kinds, strings.Fields(entry.For.Kind)...) {
			r := *shared
			r.kind.Kind = kind
			rules = append(rules, &r)
		}
	}
	return rules, nil
}
