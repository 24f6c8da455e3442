package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// storedIn returns the objects and hooks in a Helm record, which may be nil.
func (p *planner) storedIn(record *kube.HelmRecord) (map[object.ID]*object.Object, error) {
	if record == nil {
		return nil, nil
	}
	objects, err := p.storedObjects(record, true)
	stored := map[object.ID]*object.Object{}
	for _, o := range objects {
		stored[p.place(o.Unstructured, record.Namespace)] = o
		p.live.secrets.AddSecret(o.Unstructured)
	}
	return stored, err
}

// chartComparisons compares a chart's new render with the cluster. It also adds the hooks that will run.
func (p *planner) chartComparisons(ctx context.Context, o *owner) (comparisons []comparison) {
	if p.gone[o.ID] { // the HelmRelease is made anew, and so uninstalled first
		o.helm.latest, o.helm.unchanged = nil, false
	}
	if o.helm.unchanged {
		return nil
	}
	stored, err := p.storedIn(o.helm.latest.UpgradeBase())
	if err != nil {
		o.row.failf("%s", err)
		return nil
	}
	p.checkStoredAPIs(o, stored)
	if o.helm.takesOver {
		o.row.notef("%s upgrades the Helm release %s, which it did not install", o.ID, o.helm.name)
	}
	if !o.helm.isUpgrade() && o.helm.release.GetInstall().CreateNamespace {
		p.addReleaseNamespace(ctx, o)
	}

	for i, wanted := range o.Objects {
		w := write{owner: o, id: o.ids[i], wanted: wanted}
		if wanted.Hook {
			if o.helm.runsHooks && o.row.addHook(o.ID, w.id, wanted, o.helm.event()) {
				comparisons = append(comparisons, comparison{o.row, func(out *row) error { return p.checkHook(ctx, w, out) }})
			}
			continue
		}
		if before := stored[w.id]; before != nil && !before.Hook {
			w.stored = before
		}
		random := redact.Lines{}
		if len(o.helm.secondRender) == len(o.Objects) {
			random = redact.LinesOnlyIn(wanted.Unstructured, o.helm.secondRender[i].Unstructured)
		}
		comparisons = append(comparisons, comparison{o.row, func(out *row) error {
			defer out.markRandom(random)
			return p.compare(ctx, w, out)
		}})
	}
	return comparisons
}

// checkStoredAPIs fails an upgrade whose last manifest Helm can no longer read.
func (p *planner) checkStoredAPIs(o *owner, stored map[object.ID]*object.Object) {
	for _, id := range slices.SortedFunc(maps.Keys(stored), object.ID.Compare) {
		before := stored[id]
		if !before.Hook && !p.serves(before.GroupVersionKind()) && p.crds[id.GroupKind()] == nil {
			o.row.failf("Helm can't upgrade %s, as its last manifest has %s in %s, which the cluster no longer serves: mend Helm's record with `helm mapkubeapis`",
				o.ID, id, before.GetAPIVersion())
			return
		}
	}
}

// helmLeavesAlone reports whether Helm will not change a chart's object, as far as that shows without a dry run.
func (p *planner) helmLeavesAlone(w write) bool {
	action := w.owner.helm
	switch {
	case w.wanted.Static && w.id.Kind != object.CRD:
		return p.flux.AppliesOnlyCRDs()
	case w.live == nil:
		return false
	case w.wanted.Static:
		return !action.updatesCRDs()
	}
	// A revision that failed may have left fields that neither manifest has.
	isSameAsLast := action.latest == action.latest.UpgradeBase() && w.stored.Equal(w.wanted)
	return isSameAsLast && !action.release.GetUpgrade().Force && !w.estimate().Differs()
}

// checkHelmOwnership fails an object that exists outside a Helm release that may not take it over.
func checkHelmOwnership(w write, out *row) {
	if w.owner.helm.takesOwnership || w.live == nil || w.stored != nil || w.wanted.Static {
		return
	}
	for key, value := range helmAnnotations(w.owner) {
		if w.live.GetAnnotations()[key] != value {
			out.failf("%s exists already, and %s has disableTakeOwnership: delete the object, or drop that setting", w.id, w.owner.ID)
			return
		}
	}
}

func helmAnnotations(o *owner) map[string]string {
	return map[string]string{"meta.helm.sh/release-name": o.helm.name, "meta.helm.sh/release-namespace": o.DefaultNamespace()}
}

// checkHook asks whether the API server would take a hook. Helm deletes the hook of an earlier run first.
func (p *planner) checkHook(ctx context.Context, w write, out *row) error {
	if !p.hasFlux || isOpaque(w.owner, w.wanted) || !p.serves(w.wanted.GroupVersionKind()) {
		return nil
	}
	_, _, failure := p.dryRun(ctx, w)
	if failure != nil && ctx.Err() == nil {
		p.explainFailure(ctx, w, failure, out)
	}
	return ctx.Err()
}

// addReleaseNamespace adds the Namespace that install.createNamespace makes, unless it exists or another owner makes it.
func (p *planner) addReleaseNamespace(ctx context.Context, o *owner) {
	id := object.NamespaceID(o.DefaultNamespace())
	if p.provided[id] != nil {
		return
	}
	p.provided[id] = object.New(&unstructured.Unstructured{})
	if p.isPending(ctx, id) {
		o.row.steps = append(o.row.steps, step{ref: id, action: Create, by: o.ID})
	}
}

// markRandom tells a row's steps which values the chart makes up anew on each render.
func (r *row) markRandom(random redact.Lines) {
	for i := range r.steps {
		s := &r.steps[i]
		s.pair.Random = random
		if random[s.ref.Name] {
			s.note = "its name is random on each render"
		}
	}
}

// addHook adds a chart's object if it is a hook that runs before or after an event, such as
// "upgrade", and reports whether it is.
func (r *row) addHook(release, id object.ID, o *object.Object, event string) bool {
	events := slices.DeleteFunc(hookEvents(o), func(name string) bool { return !strings.HasSuffix(name, "-"+event) })
	if len(events) > 0 {
		r.steps = append(r.steps, step{ref: id, by: release, events: events})
	}
	return len(events) > 0
}

func hookEvents(o *object.Object) []string {
	return strings.Split(strings.ReplaceAll(o.Text("metadata", "annotations", "helm.sh/hook"), " ", ""), ",")
}

// runsHookFirst reports whether a chart has a hook that runs before its objects are applied.
func (o *owner) runsHookFirst() bool {
	return o.helm.runsHooks && slices.ContainsFunc(o.Objects, func(wanted *object.Object) bool {
		return wanted.Hook && slices.Contains(hookEvents(wanted), "pre-"+o.helm.event())
	})
}
