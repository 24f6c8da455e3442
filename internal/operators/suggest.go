package operators

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/pkg/oci"
)

// This file writes rules for the user to paste.

// A name with one of these in it is refused, so a rule can't be pasted and forgotten.
const (
	placeholderRepository = "<registry>/<name>"
	placeholderTag        = "<tag>"
)

// suggest gives an expression to start from. repository may be empty.
func (q *inquiry) suggest(repository string) string {
	if repository == "" {
		repository = placeholderRepository
	}
	if versions := versionsIn(q.resource()["spec"], []string{"spec"}); len(versions) > 0 {
		return quote(repository+":") + " + " + selector(q.resource(), versions[0])
	}
	return quote(repository + ":" + placeholderTag)
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// selector is the expression for a field of the resource, as text.
func selector(resource map[string]any, field versionField) string {
	expression := "resource"
	var value any = resource
	for _, key := range field.path {
		value = value.(map[string]any)[key]
		if identifier.MatchString(key) {
			expression += "." + key
		} else {
			expression += "[" + quote(key) + "]"
		}
	}
	if _, isText := value.(string); !isText {
		return "string(" + expression + ")"
	}
	return expression
}

// quote makes a CEL string of text.
func quote(text string) string {
	quoted := strconv.Quote(text)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}

// Generalize gives an expression for an image that a resource was seen to run. Where the tag
// holds a version of the resource or the operator's own tag, the expression follows that.
func Generalize(image oci.Reference, result *Result) string {
	resource := normalize(result.Resource, nil)
	around := func(value, expression string) string {
		before, after, _ := strings.Cut(image.Tag, value)
		return strings.TrimSuffix(quote(image.Name()+":"+before)+" + "+expression+" + "+quote(after), " + ''")
	}
	holds := func(value string) bool {
		return image.Digest == "" && value != "" && strings.Contains(image.Tag, value) && hasVersion(image.Tag, value)
	}
	for _, field := range versionsIn(resource["spec"], []string{"spec"}) {
		if holds(field.version) {
			return around(field.version, selector(resource, field))
		}
	}
	switch {
	case image == result.OperatorImage:
		return "operator.image"
	case holds(result.OperatorImage.Tag):
		return around(result.OperatorImage.Tag, "operator.tag")
	}
	return quote(image.String())
}

// Rule is a rule to print.
type Rule struct {
	Kind        schema.GroupKind
	Expressions []string
	// Comment stands above the rule.
	Comment string
}

// FormatRules writes rules as they stand under `images` in a blueprint.
func FormatRules(rules []Rule) string {
	var text strings.Builder
	text.WriteString("  rules:\n")
	for _, r := range rules {
		for line := range strings.Lines(r.Comment) {
			fmt.Fprintf(&text, "    # %s\n", strings.TrimSpace(line))
		}
		fmt.Fprintf(&text, "    - for: {group: %s, kind: %s}\n      images:\n", plain(r.Kind.Group), plain(r.Kind.Kind))
		for _, expression := range slices.Compact(slices.Sorted(slices.Values(r.Expressions))) {
			fmt.Fprintf(&text, "        - %q\n", expression)
		}
	}
	return text.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)

// plain quotes a word unless YAML takes it as it is.
func plain(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return strconv.Quote(word)
}
