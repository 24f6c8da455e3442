package channel

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// hold keeps in the channel, suspended, the dropped Kustomizations that must not delete
// their objects, and refuses a release that would make Flux delete what may be in use.
// There is no cluster to read, so the previous release's render stands for what runs.
func (p *promoter) hold(ctx context.Context) error {
	previous := p.opts.Previous
	if object.Key(previous.objects) == object.Key(p.next.objects) && len(previous.held) == 0 {
		return nil
	}
	after, err := p.want.Render(ctx)
	if err != nil {
		return err
	}
	before, err := p.renderPrevious(ctx, p.want.Renderer)
	if err != nil {
		return cmp.Or(ctx.Err(), p.holdAllDropped(after, err))
	}
	if err := cluster.CheckFluxVersion(cluster.FluxVersionsOf(before), after); err != nil {
		return fmt.Errorf("%w: nothing was promoted, because %w", blueprint.ErrInvalid, err)
	}
	redact := func(text string) string { return before.Redact(after.Redact(text)) }

	// An object of an unknown kind goes by its name alone. That can only make it seem to live on, which is the safe mistake.
	place := transition.PlaceByCRDs(transition.AssumeClusterScoped, before, after)
	running := transition.NewWanted(previous.objects, before, place)
	wanted := transition.NewWanted(p.next.objects, after, place)
	wanted.Command = transition.Promote
	wanted.FindReinstalls(running)
	snapshot := transition.Rendered(p.Name, running, idsOf(previous.held), place)
	decisions := transition.Decide(snapshot, wanted)
	deletions := transition.Deletions(snapshot, decisions)
	if err := p.refuseUnsafe(deletions, redact); err != nil {
		return err
	}

	var deleted []string
	for _, o := range slices.Concat(previous.objects, previous.held) {
		id := object.IDOf(o)
		wasHeld := has(previous.held, o)
		// A former top-level Kustomization that is now a dropped child is its parent's to prune.
		isPrunedChild := wasHeld && snapshot.Tree.Find(id) != nil && !wanted.Has(id) && decisions.Holds[id] == ""
		switch {
		case id.Kind != object.Kustomization && !wasHeld, has(p.next.objects, o):
		case wasHeld && p.opts.Retire && decisions.Holds[id] != kube.Retire:
		case decisions.Holds[id] == kube.Drop, isPrunedChild:
			deleted = append(deleted, id.String())
		case !wasHeld && snapshot.Tree.Find(id) == nil:
			p.holdUnknown(o, after)
		default:
			p.addHeld(o, wanted.Has(id))
		}
	}
	for _, id := range deleted {
		p.warnf("%s is dropped, so Flux deletes it, with all that it prunes", id)
	}
	p.holdChildren(snapshot, decisions, deletions, redact)
	return nil
}

func idsOf(objects []*unstructured.Unstructured) []object.ID {
	ids := make([]object.ID, len(objects))
	for i, o := range objects {
		ids[i] = object.IDOf(o)
	}
	return ids
}

// refuseUnsafe fails if Flux would delete an object that a promotion can't keep.
func (p *promoter) refuseUnsafe(deletions []transition.Deletion, redact func(string) string) error {
	var lines strings.Builder
	for _, d := range deletions {
		if d.Unsafe != "" {
			fmt.Fprintf(&lines, "  %s of %s: %s\n", d.ID, d.Owner, d.Unsafe)
		}
	}
	if lines.Len() == 0 || p.opts.AllowDelete {
		return nil
	}
	return fmt.Errorf("%w: with %s %s, Flux could delete these objects in every cluster that follows %s, so nothing was promoted:\n%s"+
		"`bundle plan` shows what they hold in a cluster. If they may go, add --allow-delete. To keep one, first promote a version that annotates it "+
		"with %s: disabled, in a ResourceSet with %s/prune: disabled, or in a chart with helm.sh/resource-policy: keep",
		blueprint.ErrInvalid, p.Name, p.Version, p.Channel, redact(lines.String()), kube.PruneKey, object.OperatorGroup)
}

// holdChildren holds the children of the held Kustomizations where their objects live
// on, and warns of the objects that nothing will delete now.
func (p *promoter) holdChildren(snapshot *transition.Snapshot, decisions *transition.Decisions, deletions []transition.Deletion, redact func(string) string) {
	const suspendFirst = " (suspend it before you delete it, or it deletes objects that are still needed)"
	unmanaged := map[object.ID][]string{}
	for _, d := range deletions {
		if decisions.Holds[d.Owner] != kube.Retire || d.Heir != nil {
			continue
		}
		top := snapshot.Tree.Find(d.Owner)
		for decisions.HeldBecause[top.ID] == "" {
			top = top.Parent
		}
		hasSiteVariable := strings.Contains(d.ID.String(), "${")
		switch {
		case decisions.Holds[d.ID] == kube.Retire && !hasSiteVariable:
			p.addHeld(standIn(d.ID), false)
		case decisions.Holds[d.ID] == kube.Retire, d.SuspendFirst:
			unmanaged[top.ID] = append(unmanaged[top.ID], d.ID.String()+suspendFirst)
		default:
			unmanaged[top.ID] = append(unmanaged[top.ID], d.ID.String())
		}
	}
	for _, n := range snapshot.Tree.Nodes {
		reason := decisions.HeldBecause[n.ID]
		if reason == "" {
			continue
		}
		warning := fmt.Sprintf("%s is not in release %s. It stays, suspended, because %s", n.ID, p.Version, reason)
		if objects := unmanaged[n.ID]; len(objects) > 0 {
			warning += fmt.Sprintf(". Nothing will delete these %d of its objects, so delete those that you don't need with kubectl:\n  %s", len(objects), strings.Join(objects, "\n  "))
		}
		p.warnf("%s", redact(warning))
	}
}

// holdAllDropped stands in for the decider when the previous release can't be rendered.
func (p *promoter) holdAllDropped(after *render.Result, cause error) error {
	if !p.opts.AllowDelete {
		return fmt.Errorf("what %s %s would delete can't be checked, as the previous release could not be rendered: %w\n"+
			"Import %[1]s %[4]s again, or add --allow-delete to go on without the check", p.Name, p.Version, cause, p.Previous)
	}
	for _, o := range p.opts.Previous.objects {
		if o.GetKind() == object.Kustomization && !has(p.next.objects, o) {
			p.holdUnknown(o, after)
		}
	}
	for _, o := range p.opts.Previous.held {
		if !p.opts.Retire && !has(p.next.objects, o) {
			p.addHeld(o, after.Find(object.IDOf(o)) != nil)
		}
	}
	return nil
}

// holdUnknown holds a dropped Kustomization of which no render is at hand.
func (p *promoter) holdUnknown(o *unstructured.Unstructured, after *render.Result) {
	id := object.IDOf(o)
	p.addHeld(o, after.Find(id) != nil)
	p.warnf("%s is not in release %s. It stays, suspended, because its objects are not known here", id, p.Version)
}

// addHeld puts a suspended copy of a Kustomization or ResourceSet into the promotion. IsChild says that
// the release has it as a child. The follower then only keeps it from being pruned, and
// leaves its spec to the new parent.
func (p *promoter) addHeld(o *unstructured.Unstructured, isChild bool) {
	if has(p.next.held, o) {
		return
	}
	held := o.DeepCopy()
	held.SetAnnotations(nil)
	held.SetLabels(map[string]string{emit.FollowsLabel: p.Name})
	if held.GetKind() == object.ResourceSet {
		held = emit.Annotated(held, kube.OperatorReconcileKey, "disabled")
	} else {
		held.Object["spec"].(map[string]any)["suspend"] = true
	}
	if isChild {
		held = emit.Annotated(held, object.SSAKey, "IfNotPresent")
	}
	p.next.held = append(p.next.held, held)
	p.Held = append(p.Held, object.IDOf(o).String())
	p.retainNamespaceOf(o)
}

// renderPrevious needs no key, since a signed promotion names its release by digest.
func (p *promoter) renderPrevious(ctx context.Context, renderer *render.Renderer) (*render.Result, error) {
	ref := p.channel.Layout.Release("")
	ref.Digest = p.opts.Previous.releases[0]
	old, err := release.InRegistry(p.client, ref).Inspect(ctx)
	if err != nil {
		return nil, err
	}
	site := p.opts.Previous.Site()
	target, err := emit.ClusterOf(old.Record, site.Cluster)
	if err != nil {
		return nil, err
	}
	carried := emit.ReleaseOf(old)
	in := emit.NewSet(carried, target, site, nil).Input()

	// The promotion has the top-level Kustomizations with the site's patches in them.
	for _, o := range p.opts.Previous.objects {
		i := slices.IndexFunc(in.Roots, func(root render.Root) bool {
			return object.NewID(object.Kustomization, root.Namespace, root.Name) == object.IDOf(o)
		})
		if i < 0 {
			continue
		}
		var promoted kustomizev1.Kustomization
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &promoted); err != nil {
			return nil, err
		}
		in.Roots[i].Spec = promoted.Spec
	}
	// It also has the sources of the charts that were kept.
	for _, o := range p.opts.Previous.objects {
		if object.IDOf(o).IsSource() {
			in.Given = append(in.Given, object.New(o))
		}
	}
	return renderer.From(emit.NewFetcher(carried, site.Registry)).Render(ctx, in)
}

// standIn takes the place of a held child, whose real spec may need values that only a cluster has.
func standIn(id object.ID) *unstructured.Unstructured {
	if id.Kind == object.ResourceSet {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": id.Group + "/v1", "kind": id.Kind, "metadata": map[string]any{"namespace": id.Namespace, "name": id.Name},
		}}
	}
	return emit.Unstructured(&kustomizev1.Kustomization{
		TypeMeta:   metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: object.Kustomization},
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name},
		Spec: kustomizev1.KustomizationSpec{
			SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: object.OCIRepository, Name: "held-by-bundle"},
			Interval:  metav1.Duration{Duration: time.Hour},
		},
	})
}
