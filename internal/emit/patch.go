package emit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/kustomize"
)

// sitePatch is one patch on its way into a set.
type sitePatch struct {
	body    any
	kinds   string
	matches func(*unstructured.Unstructured) bool
	// hits are the objects that it matched, by the node that makes them.
	hits map[*render.Node][]*object.Object
	// matched and changed concern the set's own objects.
	matched, changed bool
}

// Patch adds a site patch, which may match objects at any depth, by the names
// that they have in the cluster or in the repository. A patch that misses is
// silent, so the set is rendered before and after, to see that the patch changed
// something, and no source. label is what the Kustomizations say that they carry.
func (s *Set) Patch(ctx context.Context, label string, patch fluxapi.Patch, rendered func(context.Context) (*render.Result, error)) error {
	selector, err := matcher(patch.Target)
	if err != nil {
		return err
	}
	bodies, err := documentsIn([]byte(patch.Patch))
	if err != nil || len(bodies) != 1 {
		return badPatchf("its `patch` must be one YAML document")
	}
	p := &sitePatch{body: bodies[0], kinds: patch.Target.Kind, matches: selector.MatchUnstructured, hits: map[*render.Node][]*object.Object{}}
	before, err := rendered(ctx)
	if err != nil {
		return err
	}
	if err := s.deliver(ctx, p, label, before); err != nil {
		return badPatch{errors.New(before.Redact(err.Error()))}
	}
	after, err := rendered(ctx)
	if err != nil {
		return err
	}
	return p.prove(before, after)
}

func (s *Set) deliver(ctx context.Context, p *sitePatch, label string, before *render.Result) error {
	for i, o := range slices.Concat(s.Setup, s.Sources) {
		if !p.matches(o) {
			continue
		}
		if o.GetKind() == object.Secret || i >= len(s.Setup) {
			return changesSource(object.New(o).Address())
		}
		patched, err := p.applyTo(o)
		if err != nil {
			return err
		}
		s.Setup[i] = patched
	}
	aimed := map[*render.Node][]fluxapi.Patch{}
	for n := range before.All() {
		seen, err := s.asPatched(ctx, n, p.kinds)
		if err != nil {
			return err
		}
		for i, o := range n.Objects {
			namespace := cmp.Or(o.GetNamespace(), n.DefaultNamespace())
			if p.matches(called(o, namespace, o.GetName())) || p.matches(called(o, namespace, seen[i].GetName())) || p.matches(seen[i]) {
				p.hits[n], aimed[n] = append(p.hits[n], o), append(aimed[n], redirect.Aim(p.body, seen[i]))
			}
		}
	}
	for i, root := range before.Roots {
		routed, err := redirect.Route(root, aimed)
		if err != nil {
			return err
		}
		k := s.Kustomizations[i].Kustomization
		k.Spec.Patches = append(k.Spec.Patches, routed...)
		if own := Unstructured(k); p.matches(own) {
			if own, err = p.applyTo(own); err != nil {
				return err
			}
			var patched kustomizev1.Kustomization
			if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(own.Object, &patched, true); err != nil {
				return err
			}
			*k = patched
		}
		if labels := PatchesOf(k.Annotations); !slices.Contains(labels, label) {
			k.Annotations[PatchesAnnotation] = object.Key(append(labels, label))
		}
	}
	return nil
}

// PatchesOf reads [PatchesAnnotation].
func PatchesOf(annotations map[string]string) (labels []string) {
	if text := annotations[PatchesAnnotation]; text != "" && json.Unmarshal([]byte(text), &labels) != nil {
		return []string{text}
	}
	return labels
}

func called(o *object.Object, namespace, name string) *unstructured.Unstructured {
	head := &unstructured.Unstructured{}
	head.SetGroupVersionKind(o.GroupVersionKind())
	head.SetNamespace(namespace)
	head.SetName(name)
	head.SetLabels(o.GetLabels())
	head.SetAnnotations(o.GetAnnotations())
	return head
}

// asPatched gives each of a node's objects as a last patch meets it: before the
// namespace, the name's prefix and hash, and variables.
func (s *Set) asPatched(ctx context.Context, n *render.Node, kinds string) (seen []*unstructured.Unstructured, err error) {
	objects := n.Objects
	kind := regexp.MustCompile("^(?:" + cmp.Or(kinds, ".*") + ")$") // matcher has compiled it before
	if n.Build != nil && n.Err == nil && slices.ContainsFunc(objects, func(o *object.Object) bool { return kind.MatchString(o.GetKind()) }) {
		probed, err := kustomize.Build(ctx, n.Tree, kustomize.SpecOf(n.Object).Probing(kinds), &Fetcher{})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.Where(), err)
		}
		objects = probed.Objects
	}
	for _, o := range objects {
		seen = append(seen, o.Patchable())
	}
	return seen, nil
}

// applyTo patches one of the set's own objects, above which stands no Kustomization.
func (p *sitePatch) applyTo(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	before := object.New(o)
	patched, err := kustomize.PostRender([]*object.Object{before}, helmv2.Kustomize{Patches: []fluxapi.Patch{redirect.Aim(p.body, o)}})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", before.Address(), err)
	}
	if len(patched) != 1 || patched[0].Address() != before.Address() || patched[0].GetLabels()[BlueprintLabel] != o.GetLabels()[BlueprintLabel] ||
		patched[0].GetAnnotations()[DigestAnnotation] != o.GetAnnotations()[DigestAnnotation] {
		return nil, fmt.Errorf("it removes, renames or unmarks %s, which is how the release is found in the cluster", before.Address())
	}
	p.matched, p.changed = true, p.changed || !before.Equal(patched[0])
	return patched[0].Unstructured, nil
}

func changesSource(address string) error {
	return badPatchf("it changes a source or a source reference, in %s; only a signed release may say where content comes from", address)
}

// origin is all that says where a node's content comes from.
func origin(n *render.Node) string {
	switch {
	case n == nil:
		return ""
	case n.ID.IsSource():
		return object.Key(n.Object.Field("spec"))
	}
	return object.Key(n.Source, n.Object.Field("spec", "chart"), n.Object.Field("spec", "sync"), n.Object.Field("spec", "distribution"))
}

func (p *sitePatch) prove(before, after *render.Result) error {
	for n := range after.All() {
		was := before.Find(n.ID)
		if origin(n) != origin(was) && (was != nil || n.ID.IsSource() || n.External || n.ID.Kind == object.FluxInstance) {
			return changesSource(n.ID.String())
		}
	}
	for n := range after.All() {
		if was := before.Find(n.ID); n.Err != nil && (was == nil || was.Err == nil || len(p.hits[was]) > 0) {
			return badPatchf("with it, %w", after.FaultsOf(n)[0])
		}
	}
	for n := range before.All() {
		if n.ID.IsSource() && after.Find(n.ID) == nil {
			return changesSource(n.ID.String())
		}
	}
	for n, hits := range p.hits {
		now := after.Find(n.ID)
		p.changed = p.changed || now == nil || slices.ContainsFunc(hits, func(o *object.Object) bool { return !slices.ContainsFunc(now.Objects, o.Equal) })
	}
	switch faults := before.Faults(); {
	case p.changed:
		return nil
	case p.matched || len(p.hits) > 0:
		return badPatchf("it changes nothing in the objects that it matches")
	case len(faults) > 0:
		return badPatchf("it matches nothing in what could be rendered; %w", faults[0])
	}
	return badPatchf("it matches nothing; `bundle render REF --helm` shows the objects that it could match")
}
