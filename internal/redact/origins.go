package redact

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Origins knows which rendered values came from a Secret. It learns that from
// two renders of the same release: the actual one, and one in which every Secret
// was scrambled. A value that is in both can't have come from a Secret, however a
// template encoded, hashed or cut it. Such a value is called public here.
//
// The zero value is ready. Add everything first and ask afterwards. Only AddSecret
// and the Secrets field are safe for concurrent use.
type Origins struct {
	// Secrets holds the data of the Secrets, which is also searched for as text.
	Secrets Set
	// DistrustOld says that the cluster's objects may hold secret values which
	// have been rotated since, and so are in no Secret any more. An old value is
	// then shown only if it is public.
	DistrustOld bool

	// public has the values and keys of scrambled renders, and actual those of actual ones.
	public, actual Lines
	// compared is the part of actual whose scrambled render succeeded too.
	compared Lines
	// versions has each object of the renders, for comparing field by field.
	versions map[kindAndName][]versionPair
	// derived holds the actual values that are not public. It is built on first use.
	derived *Set
}

// kindAndName leaves out the namespace, which a chart's objects often lack.
type kindAndName struct{ kind, name string }

func kindAndNameOf(o *unstructured.Unstructured) kindAndName {
	return kindAndName{o.GetKind(), o.GetName()}
}

// versionPair is one object as the actual and the scrambled render gave it.
type versionPair struct{ actual, scrambled *object.Object }

// Output is what one Kustomization, HelmRelease or ResourceSet made in one render.
type Output struct {
	Objects []*object.Object
	// Composed has values that are put together from several fields, such as image names.
	Composed []string
}

func (o *Origins) prepare() {
	if o.public == nil {
		o.public, o.actual, o.compared = Lines{}, Lines{}, Lines{}
		o.versions = map[kindAndName][]versionPair{}
	}
	o.derived = nil
}

// AddSecret takes in the data of a Secret that is applied, looked up or deleted.
// It does nothing for nil, or for another kind of object. Inside a value such as
// a values.yaml, only keys like "password" count: the rest may be what an
// umbrella chart hands on. It is safe for concurrent use.
func (o *Origins) AddSecret(content *unstructured.Unstructured) {
	for _, value := range PlainData(content) {
		o.Secrets.addEntry(value, true, false)
	}
}

// AddPublic takes in objects that no Secret has shaped: those of a scrambled
// render, or of a render that read no Secret.
func (o *Origins) AddPublic(output Output) {
	o.prepare()
	o.public.addOutput(output)
	for _, content := range output.Objects {
		for _, name := range []string{content.GetName(), content.GetNamespace()} {
			o.Secrets.Allow(name)
		}
	}
}

// AddActual takes in objects of the actual render, with those that the same Flux
// object made in the scrambled one.
func (o *Origins) AddActual(actual Output, scrambled []*object.Object) {
	o.prepare()
	o.actual.addOutput(actual)
	o.compared.addOutput(actual)
	byAddress := map[string]*object.Object{}
	for _, content := range scrambled {
		byAddress[content.Address()] = content
	}
	for i, content := range actual.Objects {
		twin := byAddress[content.Address()]
		if twin == nil && len(scrambled) == len(actual.Objects) && scrambled[i].GetKind() == content.GetKind() {
			twin = scrambled[i] // its name or namespace comes from a Secret
		}
		if twin != nil {
			key := kindAndNameOf(content.Unstructured)
			o.versions[key] = append(o.versions[key], versionPair{content, twin})
		}
	}
}

// AddUnverified takes in objects of the actual render whose scrambled render
// failed. Nothing shows that their values are public, so they count as secret.
// Their names and keys stay readable.
func (o *Origins) AddUnverified(actual Output) {
	o.prepare()
	o.actual.addOutput(actual)
}

// suspectLength is how many characters a name must share with a secret value to be hidden.
const suspectLength = 6

// AddUnrenderedName takes in the name of an object that no render gave, such as
// one that an older release left in the cluster. It is hidden from now on if it
// shares a stretch with a secret value, since a template may have made it from that.
func (o *Origins) AddUnrenderedName(name string) {
	o.prepare()
	if o.public[name] || o.compared[name] {
		return
	}
	// Templates turn dots into dashes to make a valid name.
	values := strings.ReplaceAll(o.Secrets.search().joined, ".", "-")
	dashed := strings.ReplaceAll(name, ".", "-")
	for i := 0; i+suspectLength <= len(dashed); i++ {
		if strings.Contains(values, dashed[i:i+suspectLength]) {
			o.compared[name] = true
			o.actual[name] = true
			return
		}
	}
}

// FromSecret reports whether a value of an actual render came from a Secret.
func (o *Origins) FromSecret(value string) bool { return o.actual[value] && !o.public[value] }

// Name hides an object's name or a map's key if it came from a Secret.
func (o *Origins) Name(name string) string {
	switch {
	case o.public[name], !o.DistrustOld:
		return name
	case o.compared[name]:
		return Hidden
	}
	return o.Secrets.Hide(name)
}

// Message hides the secret values that a message may quote, and the values that
// were made from them.
func (o *Origins) Message(text string) string {
	if o.derived == nil {
		o.derived = &Set{values: map[string][]string{}}
		for value := range o.actual {
			if !o.public[value] {
				o.derived.addText(value)
			}
		}
	}
	secrets := o.Secrets.search()
	return replace(text, slices.Concat(
		secrets.wholeValues(text, everyValue),
		secrets.partsOfValues(text),
		o.derived.search().wholeValues(text, everyValue),
	))
}

// fieldOrigins is what the renders say about one field of one object.
type fieldOrigins struct {
	// secret has the field's lines that scrambling changed, and unchanged the others.
	secret, unchanged Lines
}

// compareFields compares the versions of an object field by field. That is more exact
// than [Origins.FromSecret], which takes a secret "1" for public as soon as any
// other field is 1. The result is keyed by [fieldPath].
func compareFields(pairs []versionPair) map[string]fieldOrigins {
	fields := map[string]fieldOrigins{}
	for _, pair := range pairs {
		scrambled := linesByField(pair.scrambled)
		for path, lines := range linesByField(pair.actual) {
			if _, known := fields[path]; !known {
				fields[path] = fieldOrigins{secret: Lines{}, unchanged: Lines{}}
			}
			for i, line := range lines {
				if repeats(scrambled[path], lines, i) {
					fields[path].unchanged[line] = true
				} else {
					fields[path].secret[line] = true
				}
			}
		}
	}
	return fields
}

func linesByField(o *object.Object) map[string][]string {
	lines := map[string][]string{}
	eachLine(o.Object, nil, func(keys []string, line string) {
		path := fieldPath(keys)
		lines[path] = append(lines[path], line)
	})
	return lines
}

// repeats reports whether scrambled has the line actual[i] too. Where it can, it
// looks at the same position, so that one list item can't vouch for another.
func repeats(scrambled, actual []string, i int) bool {
	if len(scrambled) == len(actual) {
		return scrambled[i] == actual[i]
	}
	return slices.Contains(scrambled, actual[i])
}

// fieldPath names a field by the keys that lead to it. All items of a list share one path.
func fieldPath(keys []string) string { return strings.Join(keys, "\x00") }

// Object gives a rendered object with every value and key hidden that came from a
// Secret. The object itself is not changed.
func (o *Origins) Object(content *object.Object) *unstructured.Unstructured {
	pairs := o.versions[kindAndNameOf(content.Unstructured)]
	i := slices.IndexFunc(pairs, func(pair versionPair) bool { return pair.actual == content })
	var hideLine func(keys []string, line string) string
	switch {
	case i < 0:
		hideLine = o.hideUnlessPublic(content)
	case content.Equal(pairs[i].scrambled):
		return content.Unstructured
	default:
		fields := compareFields(pairs[i : i+1])
		hideLine = func(keys []string, line string) string {
			if value := strings.TrimSpace(line); fields[fieldPath(keys)].secret[value] && !isTrivial(value) {
				return hideKeepingIndent(line)
			}
			return line
		}
	}
	hideKey := func(key string) string {
		if o.public[key] {
			return key
		}
		if o.compared[key] {
			return Hidden
		}
		return o.Secrets.Hide(key)
	}
	hidden, _ := mapLines(content.Object, nil, hideKey, hideLine).(map[string]any)
	return &unstructured.Unstructured{Object: hidden}
}

// hideUnlessPublic judges the lines of an object that the scrambled render lacks.
// Its type and its name stay readable, unless they hold a secret value.
func (o *Origins) hideUnlessPublic(content *object.Object) func(keys []string, line string) string {
	identity := []string{"apiVersion", "kind", fieldPath([]string{"metadata", "name"})}
	return func(keys []string, line string) string {
		value := strings.TrimSpace(line)
		isSecretData := IsSecret(content.Unstructured) && slices.Contains(dataFields, keys[0])
		switch {
		case isTrivial(value):
			return line
		case slices.Contains(identity, fieldPath(keys)):
			return o.Secrets.HideInMessage(line)
		case isSecretData, o.FromSecret(value):
			return hideKeepingIndent(line)
		}
		return o.Secrets.Hide(line)
	}
}

func hideKeepingIndent(line string) string {
	indent := len(line) - len(strings.TrimLeft(line, " \t"))
	return line[:indent] + Hidden
}
