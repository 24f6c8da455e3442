package channel

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// hold decides about the top-level Kustomizations that the release drops. The
// follower would delete one at once, and with it the objects that have yet to
// reach their new owner. So such a one stays, suspended, for as long as some
// cluster may not have caught up, which only the operator can know.
func (p *promoter) hold(ctx context.Context) error {
	previous := p.opts.Previous
	dropped := slices.DeleteFunc(slices.Clone(previous.objects), func(o *unstructured.Unstructured) bool {
		return o.GetKind() != object.Kustomization || has(p.next.objects, o)
	})
	held := slices.DeleteFunc(slices.Clone(previous.held), func(o *unstructured.Unstructured) bool { return p.opts.Retire || has(p.next.objects, o) })
	if len(dropped)+len(held) == 0 {
		return nil
	}
	after, err := p.want.Render(ctx)
	if err != nil {
		return err
	}
	var before *render.Result
	if len(dropped) > 0 {
		before = p.renderPrevious(ctx)
	}
	survivors := p.survivors(after)
	for _, o := range dropped {
		id := object.IDOf(o)
		switch {
		case before == nil || before.Find(id) == nil || isUnsure(before.Find(id)) || slices.ContainsFunc(after.Roots, isUnsure):
			held = append(held, o)
			p.warnf("%s is dropped, and not all could be rendered here to tell what becomes of its objects, so none is deleted", id)
		case after.Find(id) != nil:
			held = append(held, o)
		case survivors.below(before.Find(id)):
			children, rest := survivors.sortOut(before.Find(id))
			if held = slices.Concat(held, []*unstructured.Unstructured{o}, children); len(rest) > 0 {
				p.warnf("%s is dropped, and can't delete anything while others take over its objects. Delete these by hand: %s", id, before.Redact(strings.Join(rest, ", ")))
			}
		default:
			p.warnf("%s is dropped, so Flux deletes it, with all that it prunes", id)
		}
	}
	for _, o := range held {
		if has(p.next.held, o) {
			continue
		}
		id := object.IDOf(o)
		p.next.held, p.Held = append(p.next.held, p.suspended(o, after.Find(id) != nil)), append(p.Held, id.String())
		// A cluster that joins later lacks its Namespace, and would apply nothing at all.
		if home := emit.BareNamespace(id.Namespace); id.Namespace != emit.DefaultNamespace && !has(p.next.objects, home) && !has(p.next.retained, home) {
			p.next.retained = append(p.next.retained, home)
		}
	}
	return ctx.Err()
}

// suspended is a Kustomization that is no longer the blueprint's. One that has
// become a child is only kept from being pruned: it is its new parent's to change.
func (p *promoter) suspended(o *unstructured.Unstructured, child bool) *unstructured.Unstructured {
	o = o.DeepCopy()
	o.SetAnnotations(nil)
	o.SetLabels(map[string]string{emit.FollowsLabel: p.Name})
	o.Object["spec"].(map[string]any)["suspend"] = true
	if child {
		return emit.Annotated(o, object.SSAKey, "IfNotPresent")
	}
	return o
}

// renderPrevious gives nil if the release can't be had. A signed promotion names
// it by digest, so it needs no key.
func (p *promoter) renderPrevious(ctx context.Context) *render.Result {
	ref := p.channel.Layout.Release("")
	ref.Digest = p.opts.Previous.releases[0]
	old, err := release.InRegistry(p.client, ref).Inspect(ctx)
	if err != nil {
		return nil
	}
	site := p.opts.Previous.Site()
	target, err := emit.ClusterOf(old.Record, site.Cluster)
	if err != nil {
		return nil
	}
	carried := emit.Of(old)
	result, _ := p.want.Renderer.From(emit.NewFetcher(carried, site.Registry)).Render(ctx, emit.New(carried, target, site, nil).Input())
	return result
}

func isUnsure(root *render.Node) bool {
	return slices.ContainsFunc(slices.Collect(root.All()), func(n *render.Node) bool { return n.Err != nil || n.External && !n.ID.IsSource() })
}

// survivors are the objects of the next release.
type survivors map[object.ID]bool

func (p *promoter) survivors(after *render.Result) survivors {
	wanted := survivors{}
	for _, o := range p.next.objects {
		wanted[object.IDOf(o)] = true
	}
	for n := range after.All() {
		for _, o := range n.Objects {
			for _, ref := range possibleRefs(n, o) {
				wanted[ref] = true
			}
		}
	}
	return wanted
}

// possibleRefs allows that, with no cluster to ask, a chart's object that names no
// namespace may have none.
func possibleRefs(n *render.Node, o *object.Object) []object.ID {
	written, placed := object.IDOf(o.Unstructured), object.IDOf(o.Unstructured)
	placed.Namespace = cmp.Or(placed.Namespace, n.DefaultNamespace())
	return []object.ID{written, placed}
}

func (s survivors) include(n *render.Node, o *object.Object) bool {
	return kube.IsPartOfFlux(o) || kube.IsFluxOperator(o) || slices.ContainsFunc(possibleRefs(n, o), func(ref object.ID) bool { return s[ref] })
}

// below reports whether any object below a dropped node must live on.
func (s survivors) below(root *render.Node) bool {
	for n := range root.All() {
		if slices.ContainsFunc(n.Objects, func(o *object.Object) bool { return s.include(n, o) }) {
			return true
		}
	}
	return false
}

// sortOut lists the children to hold along with a dropped Kustomization, and the
// objects that need not live on. A child that ran on would take back what has
// moved, at the old version.
func (s survivors) sortOut(n *render.Node) (held []*unstructured.Unstructured, rest []string) {
	for _, o := range n.Objects {
		id, _ := o.ID("")
		i := slices.IndexFunc(n.Children, func(child *render.Node) bool { return child.ID == id })
		switch {
		case s.include(n, o):
		case i < 0 || !s.below(n.Children[i]):
			rest = append(rest, o.Address())
		case id.Kind != object.Kustomization || n.Undecided("", id.String()) != nil:
			rest = append(rest, o.Address()+" (suspend it first, or it deletes objects that have moved)")
		default:
			children, theirs := s.sortOut(n.Children[i])
			held, rest = slices.Concat(held, []*unstructured.Unstructured{inert(id)}, children), append(rest, theirs...)
		}
	}
	return held, rest
}

// inert stands in for a child, whose own spec may need values that only the site has.
func inert(id object.ID) *unstructured.Unstructured {
	return emit.Unstructured(&kustomizev1.Kustomization{
		TypeMeta:   metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: object.Kustomization},
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name},
		Spec: kustomizev1.KustomizationSpec{
			SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: object.OCIRepository, Name: "held-by-bundle"},
			Interval:  metav1.Duration{Duration: time.Hour},
		},
	})
}
