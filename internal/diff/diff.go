// Package diff shows how two versions of a Kubernetes object differ, field by
// field. Every value passes through a [redact.Mask] before it is shown.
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
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/yamlfile"
)

const (
	// contextLines is how many equal lines stand around a change in a long text.
	contextLines = 2
	// longText is the number of lines past which difflib may ignore very common
	// lines, which keeps it from taking quadratic time.
	longText = 2000
)

// Pair is an object as it is, and as it will be.
type Pair redact.Update

// Differs reports whether [Pair.Text] has anything to show.
func (p Pair) Differs() bool {
	return object.Key(comparedFields(p.Old)) != object.Key(comparedFields(p.New))
}

// Text has, for each field that differs, its path and then its old and new value.
func (p Pair) Text(origins *redact.Origins) string {
	w := writer{mask: origins.MaskFor(redact.Update(p))}
	w.compare(path{}, comparedFields(p.Old), comparedFields(p.New))
	return w.text.String()
}

// comparedFields leaves out what the API server, a controller or kubectl maintains.
func comparedFields(o *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(o.Object)
	delete(fields, "status")
	annotations := o.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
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

// path is where a value stands in an object.
type path struct {
	// keys are the real map keys, for the mask. List items add none.
	keys []string
	// shown is the path as it is printed, such as spec.containers[web].image.
	shown string
}

var plainKey = regexp.MustCompile(`^[\w*-]+$`)

func (p path) key(key, shownKey string) path {
	next := path{keys: append(slices.Clone(p.keys), key)}
	if plainKey.MatchString(shownKey) {
		next.shown = strings.TrimPrefix(p.shown+"."+shownKey, ".")
	} else {
		next.shown = p.shown + "[" + strconv.Quote(shownKey) + "]"
	}
	return next
}

func (p path) item(label string) path {
	quoted := strconv.Quote(label)
	return path{keys: p.keys, shown: p.shown + "[" + quoted[1:len(quoted)-1] + "]"}
}

// writer builds the text of one pair.
type writer struct {
	text strings.Builder
	mask redact.Mask
}

// compare writes how two values differ. An absent value is nil.
func (w *writer) compare(at path, before, after any) {
	if object.Key(before) == object.Key(after) {
		return
	}
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	oldText, wasText := before.(string)
	newText, isText := after.(string)
	isMultiline := wasText && isText && strings.Contains(oldText+newText, "\n")
	switch {
	case wasMap && isMap:
		w.compareMaps(at, oldMap, newMap)
	case wasList && isList:
		w.compareLists(at, oldList, newList)
	case isMultiline && !w.mask.HidesWhole(at.keys):
		w.compareLines(at, strings.Split(oldText, "\n"), strings.Split(newText, "\n"))
	default:
		w.heading(at)
		w.value(at, before, redact.OldSide)
		w.value(at, after, redact.NewSide)
	}
}

func (w *writer) compareMaps(at path, before, after map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		w.compare(at.key(key, w.mask.Key(key)), before[key], after[key])
	}
}

// compareLists lines items up by name, or else by content, so that an insertion
// does not show as a change to all that follows it.
func (w *writer) compareLists(at path, before, after []any) {
	oldIDs, newIDs := itemIDs(before), itemIDs(after)
	itemPath := func(list []any, i int) path {
		name := itemName(list[i])
		if name == "" {
			return at.item(strconv.Itoa(i))
		}
		side := redact.OldSide
		if slices.Contains(newIDs, name) {
			side = redact.NewSide
		}
		return at.item(w.mask.Line(at.key("name", "").keys, name, side))
	}
	for _, op := range difflib.NewMatcherWithJunk(oldIDs, newIDs, false, nil).GetOpCodes() {
		i, j := op.I1, op.J1
		for ; i < op.I2 && j < op.J2 && itemName(before[i]) == itemName(after[j]); i, j = i+1, j+1 {
			w.compare(itemPath(after, j), before[i], after[j])
		}
		for ; i < op.I2; i++ {
			w.compare(itemPath(before, i), before[i], nil)
		}
		for ; j < op.J2; j++ {
			w.compare(itemPath(after, j), nil, after[j])
		}
	}
}

func itemName(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// itemIDs gives each item's name, or its whole content if it has no name.
func itemIDs(list []any) []string {
	ids := make([]string, len(list))
	for i, item := range list {
		ids[i] = itemName(item)
		if ids[i] == "" {
			ids[i] = object.Key(item)
		}
	}
	return ids
}

// compareLines writes the changed lines of a long text, with some lines around them.
func (w *writer) compareLines(at path, before, after []string) {
	w.heading(at)
	matcher := difflib.NewMatcherWithJunk(before, after, len(before) > longText, nil)
	for i, hunk := range matcher.GetGroupedOpCodes(contextLines) {
		if i > 0 {
			w.line(" ", "…")
		}
		for _, op := range hunk {
			newSign := " "
			if op.Tag != 'e' { // not "equal"
				newSign = "+"
				for _, line := range before[op.I1:op.I2] {
					w.line("-", w.mask.Line(at.keys, line, redact.OldSide))
				}
			}
			for _, line := range after[op.J1:op.J2] {
				w.line(newSign, w.mask.Line(at.keys, line, redact.NewSide))
			}
		}
	}
}

// value writes a whole value as YAML, or nothing if it is absent.
func (w *writer) value(at path, value any, side redact.Side) {
	if value == nil {
		return
	}
	sign := "+"
	if side == redact.OldSide {
		sign = "-"
	}
	shown := w.mask.Value(at.keys, value, side)
	text := fmt.Sprint(shown)
	// A string is printed bare where it can be, since YAML would fold a long one.
	if plain, isText := shown.(string); !isText || needsQuotes(plain) {
		encoded, _ := yaml.Marshal(shown) // it was decoded from JSON
		text = strings.TrimSuffix(string(encoded), "\n")
		text = strings.ReplaceAll(text, "'"+redact.Hidden+"'", redact.Hidden)
	}
	for line := range strings.SplitSeq(text, "\n") {
		w.line(sign, line)
	}
}

// needsQuotes reports whether a bare string would be misread, as "1" is for 1.
func needsQuotes(text string) bool {
	var value any
	if yamlfile.Unmarshal([]byte(text), &value) != nil {
		return false
	}
	switch value.(type) {
	case nil, bool, float64:
		return true
	}
	return text != strings.TrimSpace(text)
}

func (w *writer) heading(at path) { w.text.WriteString("  " + at.shown + "\n") }

func (w *writer) line(sign, text string) { w.text.WriteString(sign + "   " + text + "\n") }
