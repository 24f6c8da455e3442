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

// stored gives the objects and hooks in Helm's record of a live HelmRelease.
func (p *planner) stored(ctx context.Context, n *kube.Node) (map[object.ID]*object.Object, error) {
	record, err := p.helmRecord(ctx, n.Object)
	if record == nil {
		return nil, err
	}
	objects, err := storedObjects(record)
	stored := map[object.ID]*object.Object{}
	for _, o := range objects {
		stored[p.place(o.Unstructured, record.Namespace)] = o
		p.live.secrets.AddSecret(o.Unstructured)
	}
	return stored, err
}

func (p *planner) helmTasks(ctx context.Context, o *owner) (tasks []task) {
	release, upgrade := o.helm.release, o.helm.upgrade && !p.gone[o.ID]
	var stored map[object.ID]*object.Object
	event, noHooks, crds := "install", release.GetInstall().DisableHooks, release.GetInstall().CRDs
	switch {
	case upgrade && o.helm.idle:
		return nil
	case upgrade:
		event, noHooks, crds = "upgrade", release.GetUpgrade().DisableHooks, release.GetUpgrade().CRDs
		stored, _ = p.stored(ctx, o.live) // it was read for the deletions
	case release.GetInstall().CreateNamespace:
		if home := object.NamespaceID(o.DefaultNamespace()); p.provided[home] == nil {
			p.provided[home] = object.New(&unstructured.Unstructured{})
			if p.pending(ctx, home) {
				o.row.steps = append(o.row.steps, step{ref: home, action: Create, by: o.ID})
			}
		}
	}
	for i, wanted := range o.Objects {
		ref, random := o.refs[i], redact.Lines{}
		if len(o.helm.again) == len(o.Objects) {
			random = redact.LinesOnlyIn(wanted.Unstructured, o.helm.again[i].Unstructured)
		}
		if wanted.Hook {
			if !noHooks {
				o.row.hook(o.ID, ref, wanted, event)
			}
			continue
		}
		tasks = append(tasks, task{o.row, func(out *row) error {
			live, err := p.existing(ctx, ref)
			switch before := stored[ref]; {
			case err != nil, wanted.Static && live != nil && crds != helmv2.CreateReplace:
			case live == nil:
				out.steps = append(out.steps, step{ref: ref, action: Create, by: o.ID})
			case before == nil || before.Hook || opaque(o, wanted):
				err = p.compare(ctx, o, ref, wanted, out)
			default:
				p.compareManifests(ctx, o, ref, diff.Pair{Old: asApplied(o, ref, before), New: asApplied(o, ref, wanted)}, live, out)
			}
			for i := range out.steps {
				if out.steps[i].pair.Random = random; random[ref.Name] {
					out.steps[i].note = "its name is random on each render"
				}
			}
			return err
		}})
	}
	return tasks
}

// compareManifests asks the API server only whether it would take the change.
func (p *planner) compareManifests(ctx context.Context, o *owner, ref object.ID, pair diff.Pair, live *object.Object, out *row) {
	if !pair.Differs() {
		return
	}
	out.steps = append(out.steps, step{ref: ref, action: Update, by: o.ID, pair: pair})
	if _, _, err := p.dryRun(ctx, o, pair.New, live); err != nil {
		p.excuse(ctx, o, ref, live, err, out)
	}
}

// hook adds an object if it is a hook that runs before or after an event.
func (r *row) hook(by object.ID, ref object.ID, o *object.Object, event string) {
	events := strings.Split(strings.ReplaceAll(o.Text("metadata", "annotations", "helm.sh/hook"), " ", ""), ",")
	if events = slices.DeleteFunc(events, func(name string) bool { return !strings.HasSuffix(name, "-"+event) }); len(events) > 0 {
		r.steps = append(r.steps, step{ref: ref, by: by, events: events})
	}
}
