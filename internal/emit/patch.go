package emit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/kustomize"
)

// patchEntry is one entry of a site patch, with the objects that it matched.
type patchEntry struct {
	// file is the patch that the entry belongs to, and number its place there, from 1.
	file   *Patch
	number int
	// body is a strategic-merge patch (a map) or a JSON 6902 patch (a list).
	body     any
	selector *jsondiff.SelectorRegex

	// before is the render with all earlier entries, against which this one was matched.
	before  *render.Result
	matches []match
	// secrets are the values in body that are, or may be, secret.
	secrets []secretValue
}

// match is an object that an entry's target selects.
type match struct {
	// owner applies the object. It is nil for the set's own objects, such as a
	// top-level Kustomization.
	owner  *render.Node
	object *object.Object
	// target is the object as a patch in owner meets it: before owner gives it
	// a namespace, a name prefix or a hash, and before variables are filled in.
	target *unstructured.Unstructured
}

// fail says which entry an error is about, and how to get rid of the entry.
func (e *patchEntry) fail(err error) error {
	return fmt.Errorf("the site patch %s, entry %d: %w\nCorrect it and give it again with --patch. If it was kept from an earlier run, --drop-patch %[1]s drops it",
		e.file.Name, e.number, err)
}

// applyPatches adds the site's patches to d.Set as they are written, and sets
// [Patch.HasSecrets] on those that set secret values.
func (d *Desired) applyPatches(ctx context.Context) ([]*patchEntry, error) {
	var entries []*patchEntry
	var hidden redact.Set
	for i := range d.Site.Patches {
		file := &d.Site.Patches[i]
		if file.HasSecrets && len(file.Entries) == 0 {
			return nil, invalidf("the Secret that stored the site patch %s is gone from the cluster: give the file again with --patch, or add --drop-patch %[1]s", file.Name)
		}
		for j, written := range file.Entries {
			entry := &patchEntry{file: file, number: j + 1}
			err := d.applyEntry(ctx, entry, written, &hidden)
			if errors.As(err, new(patchError)) {
				// kustomize and charts quote the values that they refuse.
				return nil, entry.fail(patchErrorf("%s", hidden.HideInMessage(err.Error())))
			} else if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// applyEntry adds one entry to d.Set. kustomize says nothing about a patch that
// misses, so the set is rendered before and after to see what the entry did.
func (d *Desired) applyEntry(ctx context.Context, entry *patchEntry, written fluxapi.Patch, hidden *redact.Set) error {
	bodies, err := parseDocuments([]byte(written.Patch))
	if err != nil || len(bodies) != 1 {
		return patchErrorf("its `patch` must be one YAML document")
	}
	entry.body = bodies[0]
	addPossibleSecrets(hidden, entry.body)
	entry.selector, err = compileTarget(written.Target)
	if err != nil {
		return err
	}
	entry.before, err = d.Render(ctx)
	if err != nil {
		return err
	}

	var changedSet bool
	entry.matches, err = d.findMatches(ctx, entry, written.Target.Kind)
	if err == nil {
		changedSet, err = d.addEntry(entry, entry.body)
	}
	if err != nil {
		return patchErrorf("%s", entry.before.Redact(err.Error()))
	}

	after, err := d.Render(ctx)
	if err != nil {
		return err
	}
	if err := checkEntry(entry, after, changedSet); err != nil {
		return err
	}
	return findSecretValues(entry, after)
}

// findMatches lists the objects that an entry selects, at any depth. A target may
// name an object as the cluster does, or as the repository does. kinds is the
// target's pattern for the kind.
func (s *Set) findMatches(ctx context.Context, entry *patchEntry, kinds string) ([]match, error) {
	selects := entry.selector.MatchUnstructured
	var matches []match
	own := slices.Concat(s.Setup, s.Sources)
	for _, k := range s.Kustomizations {
		own = append(own, Unstructured(k.Kustomization))
	}
	for _, o := range own {
		if !selects(o) {
			continue
		}
		id := object.IDOf(o)
		if id.IsSource() || id.Kind == object.Secret { // the set's Secrets hold the keys and the CA
			return nil, errChangesSource(id)
		}
		matches = append(matches, match{object: object.New(o), target: o})
	}

	for n := range entry.before.All() {
		targets, err := patchTargets(ctx, n, kinds)
		if err != nil {
			return nil, err
		}
		for i, o := range n.Objects {
			namespace := cmp.Or(o.GetNamespace(), n.DefaultNamespace())
			spellings := []*unstructured.Unstructured{headerOf(o, namespace, o.GetName()), headerOf(o, namespace, targets[i].GetName()), targets[i]}
			if slices.ContainsFunc(spellings, selects) {
				matches = append(matches, match{owner: n, object: o, target: targets[i]})
			}
		}
	}
	return matches, nil
}

// headerOf is as much of an object as a selector looks at, under another namespace and name.
func headerOf(o *object.Object, namespace, name string) *unstructured.Unstructured {
	header := &unstructured.Unstructured{}
	header.SetGroupVersionKind(o.GroupVersionKind())
	header.SetNamespace(namespace)
	header.SetName(name)
	header.SetLabels(o.GetLabels())
	header.SetAnnotations(o.GetAnnotations())
	return header
}

// patchTargets returns a [match.target] for each of a node's objects, in order. A
// render records that form only for Flux's own kinds, so a Kustomization that has
// objects of the given kinds is built once more.
func patchTargets(ctx context.Context, n *render.Node, kinds string) ([]*unstructured.Unstructured, error) {
	kindPattern := regexp.MustCompile("^(?:" + cmp.Or(kinds, ".*") + ")$") // compileTarget has accepted it
	hasKind := slices.ContainsFunc(n.Objects, func(o *object.Object) bool { return kindPattern.MatchString(o.GetKind()) })
	isBuilt := n.Build != nil && n.Err == nil
	objects := n.Objects
	if isBuilt && hasKind {
		probed, err := kustomize.Build(ctx, n.Tree, kustomize.SpecOf(n.Object).Probing(kinds), &Fetcher{}, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.Where(), err)
		}
		objects = probed.Objects
	}
	targets := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		targets[i] = o.Patchable()
	}
	return targets, nil
}

// addEntry applies body to each object that an entry matched, and lists the
// entry's file on the top-level Kustomizations. It reports whether one of the
// set's own objects changed.
func (s *Set) addEntry(entry *patchEntry, body any) (changed bool, err error) {
	edits := make([]edit, len(entry.matches))
	for i, m := range entry.matches {
		edits[i] = edit{owner: m.owner, target: m.target, body: body}
	}
	changed, err = s.applyEdits(entry.before, edits)
	if err != nil {
		return false, err
	}
	for _, k := range s.Kustomizations {
		labels := PatchesOf(k.Annotations)
		if !slices.Contains(labels, entry.file.String()) {
			k.Annotations[patchesAnnotation] = object.Key(append(labels, entry.file.String()))
		}
	}
	return changed, nil
}

// edit is a patch for exactly one object. owner and target are as in [match].
type edit struct {
	owner  *render.Node
	target *unstructured.Unstructured
	body   any
}

// applyEdits patches the set's own objects directly, and reports whether any of
// them changed. An edit to an object that Flux applies becomes a patch on the
// top-level Kustomization above it. result is the render that has the owners.
func (s *Set) applyEdits(result *render.Result, edits []edit) (changed bool, err error) {
	byOwner := map[*render.Node][]fluxapi.Patch{}
	for _, e := range edits {
		if e.owner != nil {
			byOwner[e.owner] = append(byOwner[e.owner], redirect.PatchFor(e.target, e.body))
		}
	}
	for i, root := range result.Roots {
		nested, err := redirect.Nest(root, byOwner)
		if err != nil {
			return false, err
		}
		spec := &s.Kustomizations[i].Spec
		spec.Patches = append(spec.Patches, nested...)
	}
	for _, e := range edits {
		if e.owner != nil {
			continue
		}
		changedOne, err := s.patchOwnObject(object.IDOf(e.target), e.body)
		if err != nil {
			return false, err
		}
		changed = changed || changedOne
	}
	return changed, nil
}

// patchOwnObject patches a top-level Kustomization or an object in s.Setup.
func (s *Set) patchOwnObject(id object.ID, body any) (changed bool, err error) {
	for i, o := range s.Setup {
		if object.IDOf(o) == id {
			s.Setup[i], changed, err = patchObject(o, body)
			return changed, err
		}
	}
	for _, k := range s.Kustomizations {
		if object.NewID(object.Kustomization, k.Namespace, k.Name) != id {
			continue
		}
		patched, changed, err := patchObject(Unstructured(k.Kustomization), body)
		if err != nil {
			return false, err
		}
		*k.Kustomization = kustomizev1.Kustomization{}
		return changed, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(patched.Object, k.Kustomization, true)
	}
	return false, nil
}

// patchObject refuses a patch after which later commands would not find the object.
func patchObject(o *unstructured.Unstructured, body any) (patched *unstructured.Unstructured, changed bool, err error) {
	before := object.New(o)
	results, err := kustomize.PostRender([]*object.Object{before}, helmv2.Kustomize{Patches: []fluxapi.Patch{redirect.PatchFor(o, body)}})
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", before.Address(), err)
	}
	identity := func(o *object.Object) string {
		return object.Key(o.Address(), o.GetLabels()[BlueprintLabel], o.GetAnnotations()[DigestAnnotation])
	}
	if len(results) != 1 || identity(results[0]) != identity(before) {
		return nil, false, fmt.Errorf("it removes or renames %s, or changes its %s or %s, by which bundle finds the release in the cluster",
			before.Address(), BlueprintLabel, DigestAnnotation)
	}
	return results[0].Unstructured, !before.Equal(results[0]), nil
}
