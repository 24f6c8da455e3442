package blueprint

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/yamlfile"
)

// ImageRule says which images an operator starts for the resources of one kind.
type ImageRule struct {
	Group, Kind string
	// Where is the rule's file and line.
	Where string
	// When has no text if the rule is for every resource of the kind.
	When Expression
	// Images is empty if the kind starts no pod.
	Images []Expression
}

// Expression is text in CEL, the Common Expression Language. Packing compiles it.
type Expression struct {
	Text string
	// Where is its file and line.
	Where string
}

type imageRuleEntry struct {
	For struct {
		Group string `json:"group" jsonschema:"required" jsonschema_description:"The API group, with no version."`
		Kind  string `json:"kind" jsonschema:"required"`
	} `json:"for" jsonschema:"required"`
	When   string   `json:"when" jsonschema_description:"A condition in CEL. Default: every resource of the kind."`
	Images []string `json:"images" jsonschema:"required" jsonschema_description:"Expressions in CEL over resource and operator, each giving a name or a list. [] says that the kind starts no pod."`
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

func (r *reader) imageRules(images *yamlfile.Node, entries []imageRuleEntry) (rules []ImageRule) {
	for i, entry := range entries {
		n := images.Item("rules", i)
		rule := ImageRule{Group: strings.TrimSpace(entry.For.Group), Kind: strings.TrimSpace(entry.For.Kind), Where: r.where(n)}
		group, version, hasVersion := strings.Cut(rule.Group, "/")
		switch {
		case !n.Lookup("for").Has("group"): // the reader has said that it is missing
		case hasVersion:
			r.Faultf(n.At("for", "group"), "a rule holds for every version of a kind. Write %s, without /%s.", group, version)
		case !strings.Contains(group, ".") || len(validation.IsDNS1123Subdomain(group)) > 0:
			r.Faultf(n.At("for", "group"), "%q is not the group of a custom kind. Write what comes before the / in the resource's apiVersion.", group)
		}
		if n.Lookup("for").Has("kind") && !kindName.MatchString(rule.Kind) {
			r.Faultf(n.At("for", "kind"), "%q is not a kind. Write one kind, as the resource spells it.", rule.Kind)
		}
		if n.Has("when") {
			rule.When = r.expression(n.At("when"), entry.When)
		}
		for j, text := range entry.Images {
			rule.Images = append(rule.Images, r.expression(n.Item("images", j), text))
		}
		rules = append(rules, rule)
	}
	return rules
}

func (r *reader) expression(n *yamlfile.Node, text string) Expression {
	if strings.TrimSpace(text) == "" {
		r.Faultf(n, "the expression is empty. Fill it in or remove it.")
	}
	return Expression{Text: text, Where: r.where(n)}
}

// where names a node as the reader's own faults do.
func (r *reader) where(n *yamlfile.Node) string {
	return fmt.Sprintf("%s:%d: %s", r.File, n.Line, n.Path())
}
