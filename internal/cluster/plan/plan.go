// Package plan says what applying a release would change in a cluster.
package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Options adjust [Make].
type Options struct {
	// Names picks Kustomizations, at any depth, as name or namespace/name.
	Names []string
	// Adopt previews the taking over of what something else owns. Without it,
	// that is [ErrOwned].
	Adopt bool
	// Client and Prefix reach the site's registry, for its tags and for the
	// installed release. Without that, fewer old values can be shown.
	Client *oci.Client
	Prefix oci.Prefix
}

// planner works out one plan. Its steps hold secret values; only [planner.tell]
// turns them into a result.
type planner struct {
	*providedByRelease
	Options
	release   *release.Release
	site      emit.Site
	want      *emit.Desired
	result    *render.Result
	live      *liveRender
	tree      *kube.Tree
	decisions *transition.Decisions
	deletions []transition.Deletion

	plan *Plan
	// direct stands for the command itself, and rows for the Kustomizations.
	direct *row
	rows   []*row
	// owners are in the order of the tree.
	owners []*owner
	// wantedBy has the owner that will apply each object, and gone what will be deleted.
	wantedBy map[object.ID]*owner
	gone     map[object.ID]bool
	// dropped has what the release no longer has, be it deleted or left.
	dropped map[object.ID]bool
}

// Make says what applying a release would change, and changes nothing. For a nil
// cluster everything is new. A fault in one Kustomization is on its row, and is
// no error here: see [Plan.Failed].
func Make(ctx context.Context, c *cluster.Cluster, r *release.Release, site emit.Site, opts Options) (*Plan, error) {
	v, err := newView(ctx, c)
	if err != nil {
		return nil, err
	}
	p := &planner{
		Options: opts, release: r, site: site,
		live: &liveRender{view: v, secrets: &redact.Origins{}, sawSecret: &atomic.Bool{}},
		plan: &Plan{Name: r.Record().Name, Version: r.Record().Version, Kustomizations: []KustomizationPlan{}, MissingImages: []string{}},
		tree: &kube.Tree{}, direct: &row{}, wantedBy: map[object.ID]*owner{}, gone: map[object.ID]bool{}, dropped: map[object.ID]bool{},
	}
	if p.want, err = emit.Desire(ctx, r, site, c.SiteValues()); err != nil {
		return nil, err
	}
	p.site = p.want.Site // it now knows which patches have secret values
	if v.hasFlux {
		if p.tree, err = c.Kube.ReadTree(ctx, p.plan.Name); err != nil {
			return nil, err
		}
		v.remember(p.tree)
	}
	if p.result, err = p.live.render(ctx, p.want); err != nil {
		return nil, err
	}
	p.providedByRelease = newProvided(v, p.topLevel(), p.result)
	if err := p.decide(ctx, c); err != nil {
		return nil, err
	}
	refusal := p.decisions.Refusal(p.Adopt)
	if refusal == nil {
		if err := p.work(ctx); err != nil {
			return nil, err
		}
		if err := p.planPatchedSecrets(ctx, c); err != nil {
			return nil, err
		}
		if err := cluster.CheckUpgradeArrives(p.tree, p.result); err != nil {
			p.warnf("apply will refuse: %s", err)
		}
	}
	installed := p.installed(ctx)
	if err := p.learnSecrets(ctx, installed); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, render.Fault{Where: p.plan.Name, Text: p.live.secrets.Message(refusal.Error()), Cause: refusal}
	}
	if err := p.advise(ctx, installed); err != nil {
		return nil, err
	}
	return p.maskedPlan(), ctx.Err()
}

// work finds the deletions first, since what is deleted and still wanted is
// made anew, and not updated.
func (p *planner) work(ctx context.Context) error {
	p.findOwners()
	if err := p.addDeletions(ctx); err != nil {
		return err
	}
	if err := p.pick(); err != nil {
		return err
	}
	var tasks []task
	for _, o := range p.owners {
		if o.row.picked && o.runs {
			tasks = append(tasks, p.tasksOf(ctx, o)...)
		}
	}
	outcomes := make([]row, len(tasks))
	err := kube.Each(tasks, func(i int, t task) error { return t.run(&outcomes[i]) })
	for i, t := range tasks {
		t.row.add(&outcomes[i])
	}
	return err
}

// pick marks the rows that were asked for.
func (p *planner) pick() error {
	p.direct.picked = len(p.Names) == 0
	unmatched := slices.Clone(p.Names)
	var choices []string
	for _, r := range p.rows {
		isNamed := func(name string) bool { return name == r.Name || name == r.Namespace+"/"+r.Name }
		r.picked = len(p.Names) == 0 || slices.ContainsFunc(p.Names, isNamed)
		unmatched, choices = slices.DeleteFunc(unmatched, isNamed), append(choices, r.Name)
	}
	if len(unmatched) == 0 {
		return nil
	}
	slices.Sort(choices)
	return fmt.Errorf("%w: no Kustomization is named %s; there are: %s", blueprint.ErrInvalid,
		strings.Join(unmatched, " or "), p.result.Redact(strings.Join(slices.Compact(choices), ", ")))
}

func (p *planner) notef(format string, args ...any) {
	p.plan.Notes = append(p.plan.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) warnf(format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf(format, args...))
}
