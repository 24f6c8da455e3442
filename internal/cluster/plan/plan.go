// Package plan says what applying a release would change in a cluster, and changes nothing.
//
// [Make] renders the release with the cluster's own values, takes the deletions from package
// transition, and finds the creates and updates by server-side dry runs. It gathers these
// on one row for each Kustomization. The rows hold secret values, which are masked in one
// place, as the rows become the [Plan].
package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Options adjust [Make].
type Options struct {
	// Names picks Kustomizations, at any depth, as name or namespace/name.
	Names []string
	// Adopt previews the taking over of objects that something else owns. Without it,
	// such objects are a [transition.ErrOwned].
	Adopt bool
	// Client and Prefix reach the site's registry, to check its image tags and to read the
	// installed release. Without them, fewer old values can be shown.
	Client *oci.Client
	Prefix oci.Prefix
}

// planner is one run of Make.
type planner struct {
	*providedByRelease
	Options
	release *release.Release
	site    emit.Site
	want    *emit.Desired
	// result is the release as live rendered it, and tree is what runs now.
	result *render.Result
	live   *liveRender
	tree   *kube.Tree
	// installed returns the release that runs now, or nil.
	installed func() *release.Unverified
	// unfit waits for the comparison of the release's images with the nodes' platforms.
	unfit func() unfitImages
	// isPreflight leaves out the warnings about nodes, which the caller of [Check] looks into itself.
	isPreflight bool

	decisions *transition.Decisions
	deletions []transition.Deletion

	plan *Plan
	// direct has what the apply command does itself, and rows what each Kustomization does.
	direct *row
	rows   []*row
	// owners has the command first, and then the release's tree, parents first.
	owners []*owner
	// wantedBy has the owner under which each object of the release is shown.
	wantedBy map[object.ID]*owner
	// gone has the objects that are deleted. dropped has those that the release no
	// longer has, whether they are deleted or stay.
	gone, dropped map[object.ID]bool
	// installers has what [planner.findInstaller] has found for each owner.
	installers memo.Map[*owner, *owner]
}

// Make says what applying a release would change. With a nil cluster, everything is new.
// A fault in one Kustomization is no error here, but is on its row: see [Plan.Failed].
func Make(ctx context.Context, c *cluster.Cluster, r *release.Release, site emit.Site, opts Options) (*Plan, error) {
	return newPlanner(r, opts).run(ctx, c, site)
}

func newPlanner(r *release.Release, opts Options) *planner {
	return &planner{
		Options: opts, release: r, direct: &row{},
		plan:     &Plan{Name: r.Record().Name, Version: r.Record().Version, Kustomizations: []KustomizationPlan{}, MissingImages: []string{}},
		wantedBy: map[object.ID]*owner{}, gone: map[object.ID]bool{}, dropped: map[object.ID]bool{},
	}
}

func (p *planner) run(ctx context.Context, c *cluster.Cluster, site emit.Site) (*Plan, error) {
	p.unfit = findUnfitImages(ctx, c, p.release)
	if err := p.readAndRender(ctx, c, site); err != nil {
		return nil, err
	}
	if err := p.decide(ctx, c); err != nil {
		return nil, err
	}
	refusal := p.decisions.Refusal(p.Adopt)
	if refusal == nil {
		if err := p.fillRows(ctx, c); err != nil {
			return nil, err
		}
	}

	// A refusal names objects, so even that must wait until it is known what is secret.
	installed := p.installed()
	if err := p.learnSecrets(ctx, installed); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, render.Fault{Where: p.plan.Name, Text: p.live.secrets.Message(refusal.Error()), Cause: refusal}
	}
	p.advise(ctx)
	if !p.isPreflight {
		p.findNewHosts(ctx, installed)
		p.warnOfUnfitImages()
	}
	p.warnOfOverriddenVersions()
	return p.maskedPlan(), ctx.Err()
}

// readAndRender reads the cluster's APIs and its tree, and renders the release against them.
func (p *planner) readAndRender(ctx context.Context, c *cluster.Cluster, site emit.Site) error {
	var images *cluster.SiteImages
	if p.Client != nil {
		images = cluster.ReadSiteImages(ctx, p.release, p.Client, p.Prefix, oci.MissingOptions{ManifestsOnly: true})
	}
	v, err := newView(ctx, c, p.plan.Name)
	if err != nil {
		return err
	}
	p.tree = v.tree
	running := cluster.InstalledIn(p.tree)
	p.plan.Installed = running.Version
	p.installed = sync.OnceValue(func() *release.Unverified { return p.readInstalled(ctx, running) })
	go p.installed() // the registry answers while the release is rendered

	if v.hasFlux {
		site.KeptCharts = cluster.KeptCharts(p.tree, p.release.Record())
	}
	p.want, err = emit.NewDesired(ctx, p.release, site, c.SiteValues())
	if err != nil {
		return err
	}
	if p.tree.Follower != nil {
		if _, err := p.want.WaitForSyncs(ctx); err != nil {
			return err
		}
	}
	p.want.Flux = v.flux.ForRender()
	p.site = p.want.Site // it now knows which patches have secret values
	p.live = newLiveRender(v)
	p.live.generated = newGeneratedSecrets(v.tree)
	p.result, err = p.live.render(ctx, p.want)
	if err == nil && p.findRenamedSecrets(ctx) {
		p.result, err = p.live.render(ctx, p.want)
	}
	if err != nil {
		return err
	}
	if err := p.pinImages(ctx, c, images); err != nil {
		return err
	}
	p.providedByRelease = newProvided(p.live, p.topLevel(), p.result)
	return nil
}

func (p *planner) fillRows(ctx context.Context, c *cluster.Cluster) error {
	p.findOwners()
	// Deletions come first: an object that is deleted and still wanted is created, not updated.
	if err := p.addDeletions(ctx); err != nil {
		return err
	}
	if err := p.pick(); err != nil {
		return err
	}
	if err := p.addChanges(ctx); err != nil {
		return err
	}
	if err := p.checkFlux(ctx, c); err != nil {
		return err
	}
	if err := cluster.CheckFluxVersion(cluster.FluxVersionsIn(p.tree), p.result); err != nil {
		p.direct.failf("%s", err)
	}
	if err := cluster.CheckNoChildIsSkipped(p.tree, p.result); err != nil {
		p.warnf("apply will refuse: %s", err)
	}
	if err := c.CheckNoProviderIsLost(ctx, p.tree, p.result); err != nil {
		p.warnf("apply will refuse: %s", err)
	}
	if err := c.CheckPatchedKeysSurviveHelm(ctx, p.tree, p.want, p.result); err != nil {
		p.warnf("apply will refuse: %s", err)
	}
	return p.planPatchedSecrets(ctx, c)
}

// pick marks the rows that were asked for.
func (p *planner) pick() error {
	p.direct.picked = len(p.Names) == 0
	unmatched := slices.Clone(p.Names)
	var choices []string
	for _, r := range p.rows {
		isNamed := func(name string) bool { return name == r.Name || name == r.Namespace+"/"+r.Name }
		r.picked = len(p.Names) == 0 || slices.ContainsFunc(p.Names, isNamed)
		unmatched = slices.DeleteFunc(unmatched, isNamed)
		choices = append(choices, r.Name)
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
