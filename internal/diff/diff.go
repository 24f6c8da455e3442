// Package diff shows how two versions of a Kubernetes object differ, field by
// field, and keeps secret values out of what it shows.
package diff

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
)

// surrounding is how many equal lines stand around a change in a long text.
const surrounding = 2

const lastApplied = corev1.LastAppliedConfigAnnotation

// Pair is an object as it is, and as it will be.
type Pair struct {
	Old, New *unstructured.Unstructured
	// Random has the values that another render of New does not repeat.
	Random Values
	// Signed says that Old came from a release's record, and so from no Secret.
	Signed bool
}

// Differs reports whether [Secrets.Diff] has anything to show.
func (p Pair) Differs() bool { return object.Key(content(p.Old)) != object.Key(content(p.New)) }

// content leaves out what the API server, a controller or kubectl keeps.
func content(o *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(o.Object)
	delete(fields, "status")
	annotations := o.GetAnnotations()
	delete(annotations, lastApplied)
	fields["metadata"] = map[string]any{"labels": anyMap(o.GetLabels()), "annotations": anyMap(annotations)}
	return fields
}

func anyMap(texts map[string]string) map[string]any {
	values := map[string]any{}
	for key, text := range texts {
		values[key] = text
	}
	return values
}

// Diff has, for each field that differs, its path and then its old and new value.
func (s *Secrets) Diff(p Pair) string {
	w := writer{mask: s.maskFor(p)}
	oldFields, newFields := content(p.Old), content(p.New)
	if oldRedirects, newRedirects := takeRedirects(p.Old, oldFields), takeRedirects(p.New, newFields); oldRedirects != newRedirects {
		w.line(" ", 1, "(its redirects or site patches change)")
	}
	w.compare(place{}, oldFields, newFields)
	return w.String()
}

// place is where a value stands in an object.
type place struct {
	keys []string
	// text spells the path, with list items in it.
	text string
}

var plainKey = regexp.MustCompile(`^[\w*-]+$`)

func (p place) key(key, shown string) place {
	next := place{append(slices.Clone(p.keys), key), p.text + "[" + strconv.Quote(shown) + "]"}
	if plainKey.MatchString(shown) {
		next.text = strings.TrimPrefix(p.text+"."+shown, ".")
	}
	return next
}

func (p place) item(shown string) place {
	quoted := strconv.Quote(shown)
	return place{p.keys, p.text + "[" + quoted[1:len(quoted)-1] + "]"}
}

type writer struct {
	strings.Builder
	mask
}

// compare takes nil for a value that is absent.
func (w *writer) compare(at place, before, after any) {
	if object.Key(before) == object.Key(after) {
		return
	}
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	oldText, wasText := before.(string)
	newText, isText := after.(string)
	switch {
	case wasMap && isMap:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			w.compare(at.key(key, w.secrets.Name(key)), oldMap[key], newMap[key])
		}
	case wasList && isList:
		w.lists(at, oldList, newList)
	case wasText && isText && strings.Contains(oldText+newText, "\n") && !w.hidesAll(at):
		w.texts(at, strings.Split(oldText, "\n"), strings.Split(newText, "\n"))
	default:
		w.line(" ", 1, at.text)
		w.value("-", at, before)
		w.value("+", at, after)
	}
}

// lists lines items up by name, or else by content, so that an insertion does
// not show as a change to all that follows it.
func (w *writer) lists(at place, before, after []any) {
	oldIDs, newIDs := identities(before), identities(after)
	label := func(list []any, i int) place {
		if name := nameOf(list[i]); name != "" {
			return at.item(w.text(at.key("name", ""), name, !slices.Contains(newIDs, name)))
		}
		return at.item(strconv.Itoa(i))
	}
	for _, op := range difflib.NewMatcherWithJunk(oldIDs, newIDs, false, nil).GetOpCodes() {
		i, j := op.I1, op.J1
		for ; i < op.I2 && j < op.J2 && nameOf(before[i]) == nameOf(after[j]); i, j = i+1, j+1 {
			w.compare(label(after, j), before[i], after[j])
		}
		for ; i < op.I2; i++ {
			w.compare(label(before, i), before[i], nil)
		}
		for ; j < op.J2; j++ {
			w.compare(label(after, j), nil, after[j])
		}
	}
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

func identities(list []any) []string {
	ids := make([]string, len(list))
	for i, item := range list {
		if ids[i] = nameOf(item); ids[i] == "" {
			ids[i] = object.Key(item)
		}
	}
	return ids
}

func (w *writer) texts(at place, before, after []string) {
	w.line(" ", 1, at.text)
	for i, group := range difflib.NewMatcherWithJunk(before, after, len(before) > 2000, nil).GetGroupedOpCodes(surrounding) {
		if i > 0 {
			w.line(" ", 3, "…")
		}
		for _, op := range group {
			sign := " "
			if op.Tag != 'e' {
				sign = "+"
				for _, line := range before[op.I1:op.I2] {
					w.line("-", 3, w.text(at, line, true))
				}
			}
			for _, line := range after[op.J1:op.J2] {
				w.line(sign, 3, w.text(at, line, false))
			}
		}
	}
}

func (w *writer) value(sign string, at place, value any) {
	if value == nil {
		return
	}
	shown := w.masked(at, value, sign == "-")
	text := fmt.Sprint(shown)
	// YAML would fold a long string, and quotes are needed only to tell "1" from 1.
	if plain, isText := shown.(string); !isText || !readsAsText(plain) {
		encoded, _ := yaml.Marshal(shown) // it was decoded from JSON
		text = strings.ReplaceAll(strings.TrimSuffix(string(encoded), "\n"), "'"+hidden+"'", hidden)
	}
	for line := range strings.SplitSeq(text, "\n") {
		w.line(sign, 3, line)
	}
}

func readsAsText(text string) bool {
	var value any
	if yaml.Unmarshal([]byte(text), &value) != nil {
		return true
	}
	switch value.(type) {
	case nil, bool, float64:
		return false
	}
	return text == strings.TrimSpace(text)
}

func (w *writer) line(sign string, indent int, text string) {
	w.WriteString(sign + strings.Repeat(" ", indent) + text + "\n")
}
