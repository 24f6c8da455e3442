package plan

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// losses says what goes with an object of a kind.
var losses = map[string]string{
	"Namespace":             "and everything in it",
	object.CRD:              "and every object of that kind",
	"PersistentVolumeClaim": "and perhaps its data",
}

// deleter is what deletes an object.
type deleter struct {
	row *row
	// id is the Kustomization, HelmRelease or ResourceSet that has the object.
	id object.ID
	// during is the node in whose run that happens. It is nil for the end of an apply.
	during *render.Node
}

func (p *planner) findDeletions(ctx context.Context) error {
	for _, o := range p.owners {
		if o.live == nil || !o.runs || o.helm != nil && o.helm.idle {
			continue
		}
		stale, err := p.stale(ctx, o)
		if err != nil {
			return err
		}
		if err := p.deleteAll(ctx, deleter{o.row, o.ID, o.Node}, stale); err != nil {
			return err
		}
	}
	return p.findLeftovers(ctx)
}

// stale lists what an owner has, and will apply no more.
func (p *planner) stale(ctx context.Context, o *owner) (stale []kube.Content, err error) {
	refs := kube.Inventory(o.live.Object)
	if o.helm != nil && !o.helm.upgrade {
		return p.contents(ctx, o.row, o.live)
	} else if o.helm != nil {
		stored, err := p.stored(ctx, o.live)
		if err != nil {
			return nil, err
		}
		refs = nil
		for ref, manifest := range stored {
			if !manifest.Hook {
				refs = append(refs, ref)
			}
		}
	}
	kept := map[object.ID]bool{o.ID: true}
	for _, ref := range o.refs {
		kept[ref] = true
	}
	live, err := p.kube.ReadAll(ctx, slices.DeleteFunc(refs, func(ref object.ID) bool { return kept[ref] }))
	for _, found := range live {
		content := kube.Content{Object: found}
		switch {
		case found == nil, o.ID.Kind == object.Kustomization && kube.OwnerOf(found) != o.ID:
			continue
		case o.ID.Kind != object.Kustomization:
			content.Stays = o.live.Leaves(found)
		case o.Object.Field("spec", "prune") != true:
			content.Stays = o.ID.String() + " has prune: false"
		default:
			content.Stays = kube.Shield(found)
		}
		stale = append(stale, content)
	}
	return stale, err
}

// contents lists what goes with a live node, and notes the hooks that Helm runs then.
func (p *planner) contents(ctx context.Context, r *row, n *kube.Node) ([]kube.Content, error) {
	if n.ID.Kind == object.HelmRelease && !n.SuspendedByUser() && n.Field("spec", "uninstall", "disableHooks") != true {
		stored, err := p.stored(ctx, n)
		if err != nil {
			return nil, err
		}
		for ref, manifest := range stored {
			r.hook(n.ID, ref, manifest, "delete")
		}
	}
	return p.kube.Contents(ctx, n)
}

func (p *planner) deleteAll(ctx context.Context, d deleter, contents []kube.Content) error {
	slices.SortFunc(contents, func(a, b kube.Content) int { return object.IDOf(a.Unstructured).Compare(object.IDOf(b.Unstructured)) })
	for _, content := range contents {
		ref := object.IDOf(content.Unstructured)
		p.live.secrets.AddSecret(content.Unstructured)
		heir, note := p.wantedBy[ref], ""
		if heir == nil {
			p.dropped[ref] = true
		}
		switch {
		case p.gone[ref], content.GetDeletionTimestamp() != nil, content.Stays != "" && heir != nil:
			continue
		case content.Stays != "":
			d.row.notef("%s stays, though the release drops it: %s", ref, content.Stays)
			continue
		case heir != nil && p.survivesMove(d, ref, heir):
			continue
		case heir != nil:
			note = "made anew by " + heir.ID.String()
			d.row.warnf("%s is deleted before %s makes it anew; to keep it, first release a version that annotates it with %s", ref, heir.ID, shieldFor(d.id))
		}
		if err := p.delete(ctx, d, ref, note); err != nil {
			return err
		}
	}
	return nil
}

func shieldFor(id object.ID) string {
	if id.Kind == object.HelmRelease {
		return "helm.sh/resource-policy: keep"
	}
	return kube.PruneKey + ": disabled"
}

// survivesMove reports whether an object's heir takes it before it is deleted.
// A Kustomization deletes only what bears its labels, and Helm looks at none.
func (p *planner) survivesMove(d deleter, ref object.ID, heir *owner) bool {
	held := p.decisions[p.tree.Find(ref)] != ""
	switch {
	case heir.ID.Kind == "", held, d.during == nil && d.id.Kind == object.Kustomization:
		return true
	case d.id.Kind != object.Kustomization, heir.ID.Kind != object.Kustomization:
		if d.during == nil || heir.Node != d.during && !p.precedes(d.during, heir.Node, map[*render.Node]bool{}) {
			d.row.warnf("%s may be deleted after %s has applied it, and is then missing until that runs again", ref, heir.ID)
		}
		return false
	case p.precedes(heir.Node, d.during, map[*render.Node]bool{}):
		return heir.runs
	case !heir.runs, p.precedes(d.during, heir.Node, map[*render.Node]bool{}):
		return false
	}
	d.row.warnf("%s moves to %s, and is deleted and made anew if %s happens to run first; a dependsOn from %[3]s to %[2]s rules that out", ref, heir.ID.Name, d.id.Name)
	return true
}

func (p *planner) delete(ctx context.Context, d deleter, ref object.ID, note string) error {
	p.gone[ref] = true
	d.row.steps = append(d.row.steps, step{ref: ref, action: Delete, by: d.id, note: note})
	if loss := losses[ref.Kind]; loss != "" && (ref.Group == "" || ref.Kind == object.CRD) {
		d.row.warnf("%s is deleted, %s", ref, loss)
	}
	n := p.tree.Find(ref)
	if n == nil || n.ID != ref || n.ID.IsSource() {
		return nil
	}
	inner := deleter{d.row, n.ID, d.during}
	if p.decisions[n] != "" {
		inner.during = nil
	}
	if n.ID.Kind == object.Kustomization {
		if i := slices.IndexFunc(p.rows, func(r *row) bool { return r.Name == ref.Name && r.Namespace == ref.Namespace }); i >= 0 {
			inner.row = p.rows[i]
		} else {
			inner.row = p.newRow(n.ID)
			inner.row.Dropped = true
		}
	}
	contents, err := p.contents(ctx, inner.row, n)
	if err != nil {
		return err
	}
	for i, content := range contents {
		ref := object.IDOf(content.Unstructured)
		unread := ref.Group == object.SourceGroup && kube.Shield(content.Object) == "" && !p.stillRead(ref) && !p.result.External(ref)
		if p.decisions[n] == kube.Retire && !unread {
			contents[i].Stays = "an adoption deletes no workload, and nothing will manage it"
		}
		if decision := p.decisions[p.tree.Find(ref)]; decision == kube.Drop || decision == kube.Retire || p.decisions[n] == kube.Retire && unread {
			contents[i].Stays = ""
		}
	}
	return p.deleteAll(ctx, inner, contents)
}

// findLeftovers lists what apply itself deletes once the release is Ready.
func (p *planner) findLeftovers(ctx context.Context) error {
	goes := func(n *kube.Node) bool { return p.decisions[n] == kube.Drop || p.decisions[n] == kube.Retire }
	for _, n := range p.tree.Nodes {
		if goes(n) && !goes(n.Parent) && !p.gone[n.ID] && p.wantedBy[n.ID] == nil {
			if err := p.delete(ctx, deleter{row: p.direct}, n.ID, ""); err != nil {
				return err
			}
		}
	}
	if len(p.tree.Sources) == 0 {
		return nil
	}
	used := map[object.ID]bool{}
	for _, source := range p.tree.Sources {
		if p.wantedBy[source.ID] != nil {
			continue
		}
		if !p.stillRead(source.ID) && !p.retains(source) {
			p.gone[source.ID], p.direct.steps = true, append(p.direct.steps, step{ref: source.ID, action: Delete})
			continue
		}
		for _, ref := range source.Secrets() {
			used[ref] = true
		}
	}
	made, err := (&cluster.Session{Cluster: &cluster.Cluster{Kube: p.kube}, Blueprint: p.plan.Name}).Setup(ctx)
	for _, o := range made {
		if o.GetName() == cluster.StateName(p.plan.Name) {
			continue
		}
		if ref := object.IDOf(o.Unstructured); ref.Kind == object.Secret && p.wantedBy[ref] == nil && !used[ref] && ref.Name != p.site.SecretRef {
			p.direct.steps = append(p.direct.steps, step{ref: ref, action: Delete})
		}
	}
	return err
}

// stillRead reports whether something will go on naming a source that the release drops.
func (p *planner) stillRead(source object.ID) bool {
	return slices.ContainsFunc(p.tree.Nodes, func(n *kube.Node) bool {
		return n.SourceID() == source && n.GetDeletionTimestamp() == nil && !p.gone[n.ID] && p.decisions[n] != kube.Retire &&
			!slices.ContainsFunc(p.owners, func(o *owner) bool { return o.live == n && !o.stuck && o.Source != source })
	})
}
