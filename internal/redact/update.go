package redact

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// random is printed in place of a value that a chart makes anew on each render.
const random = "(random on each render)"

// insideValueFrom is the length from which a secret value is recognised inside a
// word of a field's value. Objects have far more text than messages, so chance
// matches are likelier.
const insideValueFrom = 8

// Update is an object as it is, and as it will be.
type Update struct {
	Old, New *unstructured.Unstructured
	// Random has the values that another render does not repeat.
	Random Lines
	// Signed says that Old came from a release's record, and so from no Secret.
	Signed bool
}

// Side is one of the two versions in an [Update].
type Side int

// The sides.
const (
	OldSide Side = iota
	NewSide
)

// Mask decides what to show of each value in one [Update]. Its methods take the
// keys that lead to the value, without list indexes.
type Mask struct {
	origins *Origins
	update  Update
	fields  map[string]fieldOrigins
	// kept has the values of the new version, with the API server's defaults.
	kept Lines
	// patchesSecret is set for a Flux object with a patch that targets a Secret.
	patchesSecret bool
}

var secretTarget = regexp.MustCompile(`kind\\*"?: ?\\*"?Secret\b|/stringData|stringData:`)

// MaskFor prepares to show an update.
func (o *Origins) MaskFor(update Update) Mask {
	m := Mask{origins: o, update: update, kept: Lines{}}
	m.fields = compareFields(o.versions[kindAndNameOf(update.New)])
	m.kept.addValues(update.New.Object)
	for _, version := range []*object.Object{object.New(update.Old), object.New(update.New)} {
		if secretTarget.MatchString(object.Key(version.Field("spec", "patches"), version.Field("spec", "postRenderers"))) {
			m.patchesSecret = true
		}
	}
	return m
}

// Key gives what to show for a map's key.
func (m Mask) Key(key string) string { return m.origins.Name(key) }

// HidesWhole reports whether nothing of a field is shown, not even how many lines
// it has. That holds for a patch that targets a Secret, for a Secret's data, and
// for a Secret's annotations, which tools fill with copies of the data.
func (m Mask) HidesWhole(keys []string) bool {
	if IsSecret(m.update.New) {
		return slices.Contains(dataFields, keys[0]) || slices.Contains(keys, "annotations")
	}
	return m.patchesSecret && keys[len(keys)-1] == "patch"
}

// Value gives what to show for a scalar, a list or a map.
func (m Mask) Value(keys []string, value any, side Side) any {
	shown := mapLines(value, keys, m.Key, func(keys []string, line string) string { return m.Line(keys, line, side) })
	return m.withoutLineCounts(keys, shown)
}

// withoutLineCounts cuts each field for which HidesWhole is true to its first line.
func (m Mask) withoutLineCounts(keys []string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, nested := range value {
			value[key] = m.withoutLineCounts(append(slices.Clip(keys), key), nested)
		}
	case []any:
		for i, nested := range value {
			value[i] = m.withoutLineCounts(keys, nested)
		}
	case string:
		if m.HidesWhole(keys) {
			first, _, _ := strings.Cut(value, "\n")
			return strings.TrimSpace(first)
		}
	}
	return value
}

// Line gives what to show for a scalar, or for one line of it.
func (m Mask) Line(keys []string, line string, side Side) string {
	value := strings.TrimSpace(line)
	switch {
	case m.update.Random[value]:
		return random
	case m.HidesWhole(keys):
		return hideKeepingIndent(line)
	case isTrivial(value):
		return line
	case m.fromSecret(keys, value), m.feedsSecret(keys, value):
		return hideKeepingIndent(line)
	case side == OldSide && m.mayBeRotatedSecret(keys, value):
		return hideKeepingIndent(line)
	}
	// Where the renders show that no Secret gave the value, "replicas: 1" stays
	// readable although some Secret holds a "1".
	rules := matchRules{anywhereFrom: insideValueFrom, shortNumbers: !m.origins.public[value]}
	return replace(line, m.origins.Secrets.search().wholeValues(line, rules))
}

func (m Mask) fromSecret(keys []string, value string) bool {
	return m.origins.FromSecret(value) || m.fields[fieldPath(keys)].secret[value]
}

// mayBeRotatedSecret reports whether an old value could have come from a Secret
// that holds something else by now.
func (m Mask) mayBeRotatedSecret(keys []string, value string) bool {
	if m.update.Signed || !m.origins.DistrustOld && len(m.update.Random) == 0 {
		return false
	}
	field := m.fields[fieldPath(keys)]
	if len(field.secret) > 0 && !field.unchanged[value] {
		return true // a Secret fills this field
	}
	return !m.origins.public[value] && !m.kept[value] && !isShortNumber(value)
}

var secretKeySuffix = regexp.MustCompile(`(?i)(password|passwd|passphrase|pass|secret|token|key|credentials?)$`)

// feedsSecret reports whether a value that a Flux object hands on, in a
// HelmRelease's values or a Kustomization's variables, ends up in a Secret or has
// a key such as adminPassword.
func (m Mask) feedsSecret(keys []string, value string) bool {
	isFlux := strings.HasSuffix(m.update.New.GroupVersionKind().Group, ".fluxcd.io")
	handedOn := slices.Contains(keys, "values") || slices.Contains(keys, "substitute")
	if !isFlux || !handedOn {
		return false
	}
	if m.origins.Secrets.search().someValueHolds(value) {
		return true
	}
	key := keys[len(keys)-1]
	return key != "key" && secretKeySuffix.MatchString(key) // a bare "key" names a Secret's entry
}
