package diff

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// mask decides for the values of one pair.
type mask struct {
	secrets *Secrets
	pair    Pair
	// kept is what the object will hold, the API server's defaults included.
	kept          Values
	patchesSecret bool
}

var secretTarget = regexp.MustCompile(`kind\\*"?: ?\\*"?Secret\b|/stringData|stringData:`)

func (s *Secrets) maskFor(p Pair) mask {
	m := mask{secrets: s, pair: p, kept: Values{}}
	for _, o := range []*object.Object{object.New(p.Old), object.New(p.New)} {
		m.patchesSecret = m.patchesSecret || secretTarget.MatchString(object.Key(o.Field("spec", "patches"), o.Field("spec", "postRenderers")))
	}
	m.kept.add(p.New.Object, false)
	return m
}

// hidesAll is true for a Secret's data, and for its annotations, which tools
// fill with copies of the data, and for the patches of one that patches a Secret.
func (m mask) hidesAll(at place) bool {
	return m.patchesSecret && at.keys[len(at.keys)-1] == "patch" ||
		isSecret(m.pair.New) && (at.keys[0] == "data" || at.keys[0] == "stringData" || slices.Contains(at.keys, "annotations"))
}

var secretKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|pass|secret|token|key|credentials?)$`)

// feedsSecret is true for a value in a Flux object's spec, such as a
// HelmRelease's values, that a Secret holds or that its key calls secret.
func (m mask) feedsSecret(at place, value string) bool {
	given := slices.Contains(at.keys, "values") || slices.Contains(at.keys, "substitute")
	if !given || !strings.HasSuffix(m.pair.New.GroupVersionKind().Group, ".fluxcd.io") || value == "true" || value == "false" {
		return false
	}
	for datum := range m.secrets.data {
		if len(value) >= shortestInMessage && strings.Contains(datum, value) {
			return true
		}
	}
	key := at.keys[len(at.keys)-1]
	return key != "key" && secretKey.MatchString(key)
}

// text gives what to show for a scalar, or for one line of it.
func (m mask) text(at place, text string, old bool) string {
	s, value := m.secrets, strings.TrimSpace(text)
	_, notNumber := strconv.Atoi(value)
	harmless := value == "" || value == "true" || value == "false" || notNumber == nil && len(value) < shortestInMessage
	unknown := old && !m.pair.Signed && (s.Wary || len(m.pair.Random) > 0) && !s.public[value] && !m.kept[value] && !harmless
	switch {
	case !old && m.pair.Random[value]:
		return random
	case m.hidesAll(at), s.Private(value), s.data[value] && !s.addresses[value], m.feedsSecret(at, value), unknown:
		return text[:len(text)-len(strings.TrimLeft(text, " \t"))] + hidden
	}
	return s.replace(text, shortestInValue, false)
}

func (m mask) masked(at place, value any, old bool) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		shown := map[string]any{}
		for key, nested := range value {
			shown[m.secrets.Name(key)] = m.masked(at.key(key, ""), nested, old)
		}
		return shown
	case []any:
		shown := make([]any, len(value))
		for i, nested := range value {
			shown[i] = m.masked(at, nested, old)
		}
		return shown
	}
	lines := strings.Split(scalar(value), "\n")
	if m.hidesAll(at) {
		lines = []string{strings.TrimSpace(lines[0])}
	}
	for i, line := range lines {
		lines[i] = m.text(at, line, old)
	}
	if shown := strings.Join(lines, "\n"); shown != scalar(value) {
		return shown
	}
	return value
}
