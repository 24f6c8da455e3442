package redirect

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/jsondiff"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// A consumer's redirect changes with each release, so its parent must be able to
// update it. From Git it would get new content with no change to its spec. The
// checks in this file refuse a consumer that is marked for Flux to skip, which
// would go on running the old release while everything is Ready.

// mark is a label or an annotation.
type mark struct{ key, value string }

func (m mark) String() string { return m.key + ": " + m.value }

var (
	// createOnly counts only on the object in the tree, and not on the one in the cluster.
	createOnly = mark{object.SSAKey, "IfNotPresent"}
	// neverApply counts on either.
	neverApply = []mark{{object.SSAKey, "Ignore"}, {object.KustomizeGroup + "/reconcile", "disabled"}}
	// skippedBySet counts on the object in the cluster. A set does not make an object that has it in its template.
	skippedBySet = mark{object.OperatorGroup + "/reconcile", "disabled"}
)

// findMark returns the first of some marks that an object has, as Flux reads them.
func findMark(o *object.Object, marks ...mark) (mark, bool) {
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	for _, m := range marks {
		if strings.EqualFold(labels[m.key], m.value) || strings.EqualFold(annotations[m.key], m.value) {
			return m, true
		}
	}
	return mark{}, false
}

func markInTree(n *render.Node) (mark, bool) {
	return findMark(n.Object, append([]mark{createOnly}, neverApply...)...)
}

// redirectedFields are the fields of a consumer's spec that a redirect may set.
var redirectedFields = []string{"sourceRef", "chartRef", "patches", "postRenderers", "resources", "steps", "distribution"}

// ignoredByParent returns the path in the parent's spec.ignore that keeps Flux from
// updating a consumer's redirect, if there is one.
func ignoredByParent(n *render.Node) (string, bool) {
	var rules []struct {
		Paths  []string
		Target *jsondiff.Selector
	}
	_ = json.Unmarshal([]byte(object.Key(n.Parent.Object.Field("spec", "ignore"))), &rules) // the render has checked the spec
	for _, rule := range rules {
		selector, err := jsondiff.NewSelectorRegex(rule.Target)
		if err != nil || !selector.MatchUnstructured(n.Object.Unstructured) {
			continue
		}
		for _, path := range rule.Paths {
			field, _, _ := strings.Cut(strings.TrimPrefix(path, "/spec/"), "/")
			if path == "" || path == "/spec" || slices.Contains(redirectedFields, field) {
				return path, true
			}
		}
	}
	return "", false
}

// needsUpdates reports whether a node is a consumer whose redirect arrives through
// a parent Kustomization. Helm does not honour the marks.
func needsUpdates(n *render.Node) bool {
	if n.Parent == nil || n.Parent.ID.Kind != object.Kustomization {
		return false
	}
	if n.External || isRemoved(n) {
		return false
	}
	switch n.ID.Kind {
	case object.ResourceSet:
		return len(n.Children) > 0
	case object.FluxInstance:
		return n.Distribution != nil && n.Distribution.Manifests != nil
	}
	return true
}

// isConsumerInSet reports whether a node is a Kustomization or a HelmRelease whose redirect arrives through a ResourceSet.
func isConsumerInSet(n *render.Node) bool {
	isConsumer := n.ID.Kind == object.Kustomization || n.ID.Kind == object.HelmRelease
	return isConsumer && n.Parent != nil && n.Parent.ID.Kind == object.ResourceSet && !n.External && !isRemoved(n)
}

// CheckUpdatable refuses a node of a repository's render that Flux would never
// update. pack calls it.
func CheckUpdatable(n *render.Node) error {
	if !needsUpdates(n) {
		return nil
	}
	if m, isMarked := markInTree(n); isMarked {
		return fmt.Errorf("it is marked `%s`, so Flux would not point it at a new release, and it would miss every upgrade.\n"+
			"Remove the mark. To let the site own some settings, have it read them with valuesFrom or postBuild.substituteFrom", m)
	}
	if path, isIgnored := ignoredByParent(n); isIgnored {
		return fmt.Errorf("the spec.ignore of %s has the path %q, so Flux would not point it at a new release, and it would miss every upgrade.\n"+
			"Narrow that rule's paths or its target", n.Parent.ID, path)
	}
	return nil
}

// CheckUpgrade refuses an upgrade that would not reach some consumer. next is the
// render of the new release. installed returns a consumer as the site runs it now,
// or nil if the site does not have it.
//
// It catches a mark that was set in the cluster, and one in a release that was
// packed before [CheckUpdatable] refused it.
func CheckUpgrade(next *render.Result, installed func(object.ID) *object.Object) error {
	var lines []string
	for n := range next.All() {
		isInSet := isConsumerInSet(n)
		if !needsUpdates(n) && !isInSet {
			continue
		}
		current := installed(n.ID)
		if current == nil || redirectOf(current) == redirectOf(n.Object) {
			continue
		}
		marks := neverApply
		if isInSet {
			marks = []mark{skippedBySet}
		}
		if m, isMarked := findMark(current, marks...); isMarked {
			verb := "annotate"
			if current.GetLabels()[m.key] != "" {
				verb = "label"
			}
			lines = append(lines, fmt.Sprintf("  %s is marked `%s` in the cluster. Run: kubectl %s %s -n %s %s %s-",
				n.ID, m, verb, strings.ToLower(n.ID.Kind), n.ID.Namespace, n.ID.Name, m.key))
		}
		if m, isMarked := markInTree(n); isMarked && !isInSet {
			field := "annotations"
			if n.Object.GetLabels()[m.key] != "" {
				field = "labels"
			}
			lines = append(lines, fmt.Sprintf("  %s is marked `%s` in the release. Pack it again without the mark, or add --patch with a file that holds:\n"+
				"    {apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s: {%s: null}}}",
				n.ID, m, n.Object.GetAPIVersion(), n.ID.Kind, n.ID.Namespace, n.ID.Name, field, m.key))
		}
		if path, isIgnored := ignoredByParent(n); isIgnored {
			lines = append(lines, fmt.Sprintf("  %s falls under the path %q in the spec.ignore of %s. Narrow that rule, in the release or with --patch", n.ID, path, n.Parent.ID))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(next.Redact("the release would not reach these objects, because Flux does not update them:\n" + strings.Join(lines, "\n")))
}

// redirectOf joins the fields of a consumer that a redirect sets.
func redirectOf(o *object.Object) string {
	var fields []any
	for _, name := range redirectedFields {
		fields = append(fields, o.Field("spec", name))
	}
	return object.Key(fields)
}
