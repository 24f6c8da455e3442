package operators

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/pkg/blueprint"
)

// TestBuiltInRules runs the tests that each rule file holds in its second document.
func TestBuiltInRules(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(ruleTexts())) {
		t.Run(strings.TrimSuffix(path.Base(name), ".yaml"), func(t *testing.T) {
			t.Parallel()
			var file ruleFile
			var second struct{ Tests []example }
			decoder := yaml.NewDecoder(bytes.NewReader(ruleTexts()[name]))
			decoder.KnownFields(true)
			for _, document := range []any{&file, &second} {
				if err := decoder.Decode(document); err != nil {
					t.Fatal(err)
				}
			}
			if file.Source.Repository == "" || file.Source.Version == "" || len(file.Source.Files) == 0 {
				t.Error("source needs a repository, a version and files")
			}
			rules, err := readRuleFile(name)
			if err != nil {
				t.Fatal(err)
			}
			reached := map[*expression]bool{}
			for _, test := range second.Tests {
				t.Run(test.Name, func(t *testing.T) {
					c, source := test.cluster(t, blueprint.Images{})
					resource := c.resources[len(c.resources)-1]
					owner := c.controllerOf(resource, builtInFor(resource.GroupVersionKind().GroupKind()).patterns()...)
					result := c.answer(resource, owner, source)
					test.check(t, result)
					if test.Question == "" && result.AnsweredBy != BuiltInRule {
						t.Errorf("answered by %q", result.AnsweredBy)
					}
					q := &inquiry{Result: *result, cluster: c, registry: source, schema: c.schemaOf(resource.GroupVersionKind())}
					for _, r := range rules {
						if fits, _ := r.fits(q, owner); fits && len(r.images) > 0 && r.kind == resource.GroupVersionKind().GroupKind() {
							reached[r.images[0]] = true
						}
					}
				})
			}
			checkRules(t, rules, reached)
		})
	}
}

func checkRules(t *testing.T, rules ruleSet, reached map[*expression]bool) {
	t.Helper()
	if len(rules) == 0 {
		t.Error("the file has no rule")
	}
	for _, r := range rules {
		for _, e := range append([]*expression{r.when}, r.images...) {
			if e == nil {
				continue
			}
			if _, err := e.program(); err != nil {
				t.Errorf("%s: %v", r.kind, err)
			}
		}
		if len(r.images) > 0 && !reached[r.images[0]] {
			t.Errorf("no test reaches a rule for %s", r.kind)
		}
	}
}
