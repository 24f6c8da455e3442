package plan

import (
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// storedIn returns the objects and hooks in a Helm record, which may be nil.
func (p *planner) storedIn(record *kube.HelmRecord) (map[object.ID]*object.Object, error) {
	if record == nil {
		return nil, nil
	}
	objects, err := storedObjects(record)
	stored := map[object.ID]*object.Object{}
	for _, o := range objects {
		stored[p.place(o.Unstructured, record.Namespace)] = o
		p.live.secrets.AddSecret(o.Unstructured)
	}
	return stored, err
}

// chartComparisons compares a chart's new render with the manifest in Helm's record, as an
// upgrade does. It also adds the hooks that will run.
func (p *planner) chartComparisons(ctx context.Context, o *owner) (comparisons []comparison) {
	release := o.helm.release
	event, hooksDisabled, crdPolicy := "install", release.GetInstall().DisableHooks, release.GetInstall().CRDs
	var stored map[object.ID]*object.Object
	switch isUpgrade := o.helm.upgrade && !p.gone[o.ID]; {
	case isUpgrade && o.helm.unchanged:
		return nil
	case isUpgrade:
		event, hooksDisabled, crdPolicy = "upgrade", release.GetUpgrade().DisableHooks, release.GetUpgrade().CRDs
		record, err := p.helmRecord(ctx, o.live.Object)
		if err == nil {
			stored, err = p.storedIn(record.UpgradeBase())
		}
		if err != nil {
			o.row.failf("%s", err)
			return nil
		}
	case release.GetInstall().CreateNamespace:
		p.addReleaseNamespace(ctx, o)
	}

	for i, wanted := range o.Objects {
		id := o.ids[i]
		if wanted.Hook {
			if !hooksDisabled {
				o.row.addHook(o.ID, id, wanted, event)
			}
			continue
		}
		random := redact.Lines{}
		if len(o.helm.secondRender) == len(o.Objects) {
			random = redact.LinesOnlyIn(wanted.Unstructured, o.helm.secondRender[i].Unstructured)
		}
		comparisons = append(comparisons, comparison{o.row, func(out *row) error {
			live, err := p.existing(ctx, id)
			isUntouchedCRD := wanted.Static && live != nil && crdPolicy != helmv2.CreateReplace
			switch before := stored[id]; {
			case err != nil, isUntouchedCRD:
			case live == nil:
				out.steps = append(out.steps, step{ref: id, action: Create, by: o.ID})
			case before == nil || before.Hook || isOpaque(o, wanted):
				err = p.compare(ctx, o, id, wanted, out)
			default:
				p.compareManifests(ctx, o, id, diff.Pair{Old: asApplied(o, id, before), New: asApplied(o, id, wanted)}, live, out)
			}
			out.markRandom(random)
			return err
		}})
	}
	return comparisons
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

// compareManifests takes the diff from the two manifests. The dry run only finds out whether the API server would refuse the change.
func (p *planner) compareManifests(ctx context.Context, o *owner, id object.ID, pair diff.Pair, live *object.Object, out *row) {
	if !pair.Differs() {
		return
	}
	out.steps = append(out.steps, step{ref: id, action: Update, by: o.ID, pair: pair})
	if _, _, err := p.dryRun(ctx, o, pair.New, live); err != nil {
		p.explainFailure(ctx, o, id, live, err, out)
	}
}

// addHook adds a chart's object if it is a hook that runs before or after an event, such as "upgrade".
func (r *row) addHook(release, id object.ID, o *object.Object, event string) {
	events := strings.Split(strings.ReplaceAll(o.Text("metadata", "annotations", "helm.sh/hook"), " ", ""), ",")
	events = slices.DeleteFunc(events, func(name string) bool { return !strings.HasSuffix(name, "-"+event) })
	if len(events) > 0 {
		r.steps = append(r.steps, step{ref: id, by: release, events: events})
	}
}
