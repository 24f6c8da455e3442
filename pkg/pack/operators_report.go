package pack

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/operators"
	"github.com/bundle/bundle/internal/render"
)

// ErrUnanswered marks a controller that starts pods whose images are not known.
var ErrUnanswered = errors.New("an operator's images are unknown")

// CustomKind is a custom kind that a blueprint uses, with what its operator starts for it.
// A kind has one entry for each controller that runs it.
type CustomKind struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	// Controller is the address of the operator's workload. It is empty if the repository has none.
	Controller string `json:"controller"`
	StartsPods bool   `json:"startsPods"`
	// AnsweredBy says where the images were found. It is empty if the images of some
	// resource are unknown, or if there was nothing to ask.
	AnsweredBy string   `json:"answeredBy"`
	Images     []string `json:"images"`
}

func kindOf(resource customResource) schema.GroupKind {
	return resource.Resource.GroupVersionKind().GroupKind()
}

func controllerOf(resource customResource) string {
	if resource.Controller == nil {
		return ""
	}
	return resource.at.cluster.Secrets().Hide(resource.Controller.Address())
}

// groupBy keeps the resources' order within a group, and sorts the groups by their keys.
func groupBy(resources []customResource, key func(customResource) string) [][]customResource {
	byKey := map[string][]customResource{}
	for _, resource := range resources {
		byKey[key(resource)] = append(byKey[key(resource)], resource)
	}
	var groups [][]customResource
	for _, name := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[name])
	}
	return groups
}

func byKind(resource customResource) string {
	return kindOf(resource).Group + " " + kindOf(resource).Kind
}

// customKinds sums up the resources. found tells which names are to be masked.
func (p *packer) customKinds(found []*foundImage) []CustomKind {
	shown := map[string]string{}
	for _, image := range found {
		shown[image.ref.String()] = image.forDisplay().Ref.String()
	}
	kinds := []CustomKind{}
	for _, group := range groupBy(p.resources, func(r customResource) string { return byKind(r) + " " + controllerOf(r) }) {
		kind := kindOf(group[0])
		entry := CustomKind{Group: kind.Group, Kind: kind.Kind, Controller: controllerOf(group[0]), Images: []string{}}
		var evidence []string
		isOpen := false
		for _, resource := range group {
			entry.StartsPods = entry.StartsPods || resource.StartsPods
			isOpen = isOpen || resource.Unanswered() || resource.Err != nil
			if resource.AnsweredBy != "" {
				evidence = append(evidence, string(resource.AnsweredBy))
			}
			for _, image := range resource.Images {
				if shown[image.Name] != "" { // and not ignored
					entry.Images = append(entry.Images, shown[image.Name])
				}
			}
		}
		if !isOpen {
			entry.AnsweredBy = strings.Join(sortedSet(evidence), ", ")
		}
		entry.Images = append([]string{}, sortedSet(entry.Images)...)
		kinds = append(kinds, entry)
	}
	return kinds
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

const noControllerHeading = "these may start pods, and their operator is not in the repository, so their images are unknown and not carried; " +
	"give each kind a rule under images.rules, with `images: []` if the site has them"

// askAboutOperators makes one fault for each controller with resources that nothing answered for.
func (p *packer) askAboutOperators() {
	open := slices.DeleteFunc(slices.Clone(p.resources), func(r customResource) bool { return !r.Unanswered() })
	for _, group := range groupBy(open, controllerOf) {
		if group[0].Controller != nil {
			p.faults.add(nil, render.Fault{Where: controllerOf(group[0]), Text: p.question(group), Cause: ErrUnanswered})
			continue
		}
		for _, resource := range group {
			p.report.warnInList(noControllerHeading, resource.at.cluster.Secrets().Hide(resource.Resource.Address()+" of "+kindOf(resource).Group))
		}
	}
}

// A question names this many resources of a kind, and reasons why nothing answered.
const (
	maxResources = 3
	maxReasons   = 8
)

// question names the resources of one controller, says what was tried, and gives rules to paste.
func (p *packer) question(resources []customResource) string {
	var text strings.Builder
	text.WriteString("this operator starts pods whose images are unknown, so the site would lack them.\n")
	var rules []operators.Rule
	for _, group := range groupBy(resources, byKind) {
		var places, tried, expressions []string
		for _, resource := range group {
			c := resource.at.cluster
			places = append(places, c.Secrets().Hide(resource.at.node.WhereIs(resource.at.Object)))
			for _, line := range resource.Tried {
				tried = append(tried, "  - "+c.Redact(line))
			}
			for _, expression := range resource.Suggestions {
				expressions = append(expressions, c.Redact(expression))
			}
		}
		for _, line := range slices.Concat(firstLines(places, maxResources, ""), firstLines(tried, maxReasons, "  - ")) {
			text.WriteString("  " + line + "\n")
		}
		rules = append(rules, operators.Rule{Kind: kindOf(group[0]), Expressions: expressions})
	}
	fmt.Fprintf(&text, "Paste this into %s and complete it, or write `images: []` for a kind that starts no pod:\nimages:\n%s", p.blueprint.File, operators.FormatRules(rules))
	text.WriteString("If a staging cluster runs the operator, `bundle images DIR --compare-cluster` writes the rules for you")
	return text.String()
}

// firstLines drops repeats, and only counts the lines past a limit.
func firstLines(lines []string, limit int, indent string) (kept []string) {
	seen := map[string]bool{}
	for _, line := range lines {
		if !seen[line] && len(kept) < limit {
			kept = append(kept, line)
		}
		seen[line] = true
	}
	if len(seen) > limit {
		kept = append(kept, fmt.Sprintf("%sand %d more", indent, len(seen)-limit))
	}
	return kept
}

const (
	unusedRuleText = "no resource has this group and kind, so the rule does nothing; check their spelling, or remove it"
	emptyRuleText  = "the rule gives no image for any resource, so none is carried; check its fields and patterns, or write `images: []`"
)

// warnOfUnusedRules is for a run that has rendered every cluster.
func (p *packer) warnOfUnusedRules() {
	for _, rule := range p.blueprint.Images.Rules {
		kind := schema.GroupKind{Group: rule.Group, Kind: rule.Kind}
		ofKind := slices.DeleteFunc(slices.Clone(p.resources), func(r customResource) bool { return kindOf(r) != kind })
		isApplied := slices.ContainsFunc(ofKind, func(r customResource) bool { return r.StartsPods && r.AnsweredBy == operators.BlueprintRule })
		switch {
		case len(ofKind) == 0:
			p.report.warnAbout(rule.Where, unusedRuleText)
		case isApplied && len(rule.Images) > 0 && !slices.ContainsFunc(ofKind, func(r customResource) bool { return len(r.Images) > 0 }):
			p.report.warnAbout(rule.Where, emptyRuleText)
		}
	}
}
