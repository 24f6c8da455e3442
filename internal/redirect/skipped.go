package redirect

import (
	"errors"
	"fmt"
	"strings"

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
		if !needsUpdates(n) {
			continue
		}
		current := installed(n.ID)
		if current == nil || redirectOf(current) == redirectOf(n.Object) {
			continue
		}
		if m, isMarked := findMark(current, neverApply...); isMarked {
			verb := "annotate"
			if current.GetLabels()[m.key] != "" {
				verb = "label"
			}
			lines = append(lines, fmt.Sprintf("  %s is marked `%s` in the cluster. Run: kubectl %s %s -n %s %s %s-",
				n.ID, m, verb, strings.ToLower(n.ID.Kind), n.ID.Namespace, n.ID.Name, m.key))
		}
		if m, isMarked := markInTree(n); isMarked {
			field := "annotations"
			if n.Object.GetLabels()[m.key] != "" {
				field = "labels"
			}
			lines = append(lines, fmt.Sprintf("  %s is marked `%s` in the release. Pack it again without the mark, or add --patch with a file that holds:\n"+
				"    {apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s: {%s: null}}}",
				n.ID, m, n.Object.GetAPIVersion(), n.ID.Kind, n.ID.Namespace, n.ID.Name, field, m.key))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(next.Redact("the release would not reach these objects, because Flux does not update them:\n" + strings.Join(lines, "\n")))
}

// redirectOf joins the fields of a consumer that a redirect sets.
func redirectOf(o *object.Object) string {
	fields := []any{o.Field("spec", "distribution", "artifact")}
	for _, name := range []string{"sourceRef", "chartRef", "patches", "postRenderers", "resources", "steps"} {
		fields = append(fields, o.Field("spec", name))
	}
	return object.Key(fields)
}
