package render

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
)

// shortestSecret keeps words such as "on" and "80" readable in messages.
const shortestSecret = 4

var secretKey = regexp.MustCompile(`(?i)pass|secret|token|key|credential|auth`)

// secrets remembers the values that a render read and must not pass on.
type secrets struct {
	// secret values stay out of messages and of the release.
	secret valueSet
	// fromSite values, which a ConfigMap may hold too, stay out of the release.
	fromSite valueSet
}

type valueSet struct {
	mu     sync.Mutex
	values map[string]bool
	// longestFirst is what hide goes by. sort sets it once all is learnt.
	longestFirst []string
}

// learn takes in a Secret's data. An umbrella chart passes all of its
// children's values through Secrets, image names included; what it had from a
// real Secret is known already, so only keys that sound secret count there.
func (s *valueSet) learn(data map[string]string, madeByChart bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for key, value := range data {
		s.add(value, !madeByChart || secretKey.MatchString(key))
		var nested map[string]any
		if strings.Contains(value, ":") && yaml.Unmarshal([]byte(value), &nested) == nil {
			s.add(nested, !madeByChart)
		}
	}
}

func (s *valueSet) add(value any, secret bool) {
	switch value := value.(type) {
	case nil, bool:
	case map[string]any:
		for key, nested := range value {
			s.add(nested, secret || secretKey.MatchString(key))
		}
	case []any:
		for _, nested := range value {
			s.add(nested, secret)
		}
	case float64:
		s.add(strconv.FormatFloat(value, 'f', -1, 64), secret)
	default:
		text := fmt.Sprint(value)
		if trimmed := strings.TrimSpace(text); secret && len(trimmed) >= shortestSecret {
			quoted := strconv.Quote(trimmed)
			for _, form := range []string{trimmed, quoted[1 : len(quoted)-1], strings.ReplaceAll(trimmed, "\n", ""), base64.StdEncoding.EncodeToString([]byte(text))} {
				s.values[form] = true
			}
		}
	}
}

// settle drops the values that the tree itself gives as names, in the clear.
// Hiding one would spoil every address that has it, and give it away too.
func (s *valueSet) settle(r *Result) {
	for n := range r.All() {
		if len(s.values) == 0 {
			return
		}
		if n.Build != nil {
			for _, o := range n.Build.Objects {
				for _, name := range []string{o.GetName(), o.GetNamespace()} {
					// A parent may have put a secret into targetNamespace or a patch.
					if s.values[name] && n.Build.Mentions(name) {
						delete(s.values, name)
					}
				}
			}
		}
	}
	s.sort()
}

func (s *valueSet) sort() {
	s.longestFirst = slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
}

func (s *valueSet) hide(text string) string {
	for _, value := range s.longestFirst {
		text = strings.ReplaceAll(text, value, "***")
	}
	return text
}

// Redact hides, in text, every value that the render read from a Secret.
func (r *Result) Redact(text string) string { return r.secrets.secret.hide(text) }

// HoldsPrivate reports whether text has a value from a Secret or from the site in it.
func (r *Result) HoldsPrivate(text string) bool {
	return r.secrets.fromSite.hide(r.Redact(text)) != text
}

// Hide is [Result.Redact] for the values of given Secrets, any of which may be nil.
func Hide(text string, secrets []*object.Object) string {
	var values valueSet
	for _, secret := range secrets {
		if secret != nil {
			values.learn(settingsIn(secret).values, secret.GetAnnotations()["meta.helm.sh/release-name"] != "")
		}
	}
	values.sort()
	return values.hide(text)
}
