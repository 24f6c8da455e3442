package redirect

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
)

const hint = "\nRedirects are patches, so look for a replacement or a patchesJson6902 entry that reads a source or sets a source reference: those run after them"

// Prove compares the render of a tree with the render of its release, whose
// only sources are the release's own. A patch that misses is silent, so this is
// what shows that every consumer reads from the release or the site, and that
// nothing else has changed. It does not look at the redirects.
func Prove(original, redirected *render.Result) []render.Fault {
	p := &proof{original: original, redirected: redirected}
	for _, root := range original.Roots {
		p.node(root, redirected.Find(root.ID))
	}
	return p.faults
}

type proof struct {
	original, redirected *render.Result
	faults               []render.Fault
}

func (p *proof) fail(where, format string, args ...any) {
	p.faults = append(p.faults, p.original.Fault(where, errors.New("the release would not be faithful: "+fmt.Sprintf(format, args...)+hint)))
}

func (p *proof) node(before, after *render.Node) {
	switch {
	case after == nil:
		p.fail(before.Where(), "it is lost")
	case after.Err != nil:
		cause, _, _ := strings.Cut(after.Err.Error(), "\nAdd it;")
		p.fail(before.Where(), "once redirected, %s", cause)
	case before.External != after.External:
		p.fail(before.Where(), "it reads from %s and not from %s", after.Source, before.Source)
	case before.Chart != nil && (after.Chart == nil || before.Chart.Artifact.Descriptor.Digest != after.Chart.Artifact.Descriptor.Digest):
		p.fail(before.Where(), "it gets another chart than %s %s", before.Chart.Name, before.Chart.Version)
	case before.Distribution != nil && (after.Distribution.Sync != nil || !slices.Equal(before.Distribution.Images, after.Distribution.Images)):
		p.fail(before.Where(), "it still syncs from outside, or installs another Flux")
	default:
		p.objects(before, after)
	}
}

func (p *proof) objects(before, after *render.Node) {
	if len(before.Children) == 0 && slices.Equal(before.Objects, after.Objects) {
		return // both renders share the very same objects
	}
	nodeBefore, nodeAfter := nodesOf(before), nodesOf(after)
	left := map[string][]*object.Object{}
	for _, o := range after.Objects {
		key := identity(o)
		left[key] = append(left[key], o)
	}
	for _, want := range before.Objects {
		child := nodeBefore[want]
		var got *object.Object
		if key := identity(want); len(left[key]) > 0 {
			got, left[key] = left[key][0], left[key][1:]
		}
		switch {
		case child != nil && removed(child):
			if got != nil {
				p.fail(child.Where(), "it would reach the site")
			}
		case got == nil:
			p.fail(before.WhereIs(want), "it is lost")
		case child == nil || child.External:
			if !want.Equal(got) {
				p.fail(before.WhereIs(want), "its %s changes", firstDifference(want.Object, got.Object))
			}
		default:
			p.consumer(child, nodeAfter[got])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(left)) {
		for _, extra := range left[key] {
			p.fail(before.Where(), "it makes %s, which the repository does not", extra.Address())
		}
	}
}

// consumer lets only the fields differ that a redirect is there to change. What
// they lead to is compared in turn.
func (p *proof) consumer(before, after *render.Node) {
	want, got := before.Object.DeepCopy().Object, after.Object.DeepCopy().Object
	var free [][]string
	switch before.ID.Kind {
	case object.Kustomization:
		free = [][]string{{"sourceRef"}}
		keepPrefix(got, want, "patches")
		restoreReadyExprs(got, want)
	case object.HelmRelease:
		free = [][]string{{"chartRef"}}
		unstructured.RemoveNestedField(want, "spec", "chart")
		keepPrefix(got, want, "postRenderers")
	case object.FluxInstance:
		free = [][]string{{"sync"}, {"distribution", "artifact"}, {"distribution", "artifactPullSecret"}}
	case object.ResourceSet:
		for _, field := range append([]string{"resources"}, operator.TemplateFields...) {
			free = append(free, []string{field})
		}
	}
	for _, field := range free {
		unstructured.RemoveNestedField(want, append([]string{"spec"}, field...)...)
		unstructured.RemoveNestedField(got, append([]string{"spec"}, field...)...)
	}
	for _, index := range slices.Backward(waitsOnRemoved(p.original, before)) {
		field := waitField[before.ID.Kind]
		specOf(want)[field] = slices.Delete(listIn(want, field), index, index+1)
	}
	if !reflect.DeepEqual(want, got) && object.Key(want) != object.Key(got) {
		p.fail(before.Where(), "its %s changes", firstDifference(want, got))
		return
	}
	p.node(before, after)
}

// keepPrefix cuts off what was appended to a list.
func keepPrefix(got, want map[string]any, field string) {
	own := len(listIn(want, field))
	switch {
	case own == 0:
		delete(specOf(got), field)
		delete(specOf(want), field)
	case len(listIn(got, field)) > own:
		specOf(got)[field] = listIn(got, field)[:own]
	}
}

func restoreReadyExprs(got, want map[string]any) {
	originals := listIn(want, "dependsOn")
	for i, item := range listIn(got, "dependsOn") {
		entry, _ := item.(map[string]any)
		if i >= len(originals) {
			return
		}
		original, _ := originals[i].(map[string]any)
		if own, _ := original["readyExpr"].(string); entry["readyExpr"] == ReadyExpr(own) {
			delete(entry, "readyExpr")
			delete(original, "readyExpr")
		}
	}
}

func specOf(content map[string]any) map[string]any {
	spec, _ := content["spec"].(map[string]any)
	return spec
}

func listIn(content map[string]any, field string) []any {
	list, _ := specOf(content)[field].([]any)
	return list
}

func nodesOf(n *render.Node) map[*object.Object]*render.Node {
	nodes := make(map[*object.Object]*render.Node, len(n.Children))
	for _, child := range n.Children {
		nodes[child.Object] = child
	}
	return nodes
}

func identity(o *object.Object) string { return o.GetAPIVersion() + " " + o.Address() }

// firstDifference names a field, and never shows a value.
func firstDifference(want, got map[string]any) string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	slices.Sort(keys)
	for _, key := range keys {
		if object.Key(want[key]) == object.Key(got[key]) {
			continue
		}
		nestedWant, wantIsMap := want[key].(map[string]any)
		nestedGot, gotIsMap := got[key].(map[string]any)
		if wantIsMap && gotIsMap {
			return key + "." + firstDifference(nestedWant, nestedGot)
		}
		return key
	}
	return "content"
}
