// Package destroy deletes an installed blueprint, or some of its Kustomizations. It
// needs neither the release nor a key, since all that it goes by is in the cluster.
//
// A destroy is the transition to nothing, so package transition decides what is deleted
// and what stays. The phases are fixed: stop a channel's follower, run the destroyOnly
// Kustomizations, hold the rest, have Flux delete them one by one, and then delete the
// sources and settings.
package destroy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

// Options adjust [Run].
type Options struct {
	cluster.WaitOptions
	// Names picks Kustomizations at any depth, as name or namespace/name.
	Names []string
	// DryRun only lists what would be deleted.
	DryRun bool
	// Confirm, if set, is shown the list before anything is changed. If it returns an
	// error, nothing is deleted. It is not called if there is nothing to do.
	Confirm func(*Result) error
}

// Result lists what [Run] deletes, with the Kustomizations in order, and what it leaves.
type Result struct {
	plan.Plan
	// RunFirst are the Kustomizations that only destroy runs.
	RunFirst []string `json:"runFirst,omitempty"`
	// Skipped are the Kustomizations that have `destroy: false`.
	Skipped []string `json:"skipped,omitempty"`
	// NotDeployed has the given names that the cluster lacks.
	NotDeployed []string `json:"notDeployed,omitempty"`
	// Until anything is deleted, LeftBehind is a forecast.
	cluster.Removal
}

// destroyer is one run of destroy.
type destroyer struct {
	*cluster.Session
	Result
	steps    []step
	forecast *cluster.Forecast
	// whole says that no top-level Kustomization will be left.
	whole bool
	// following has the objects with which the cluster follows a channel, if they go too.
	following       []*object.Object
	suspendFollower bool
}

// Run deletes an installed blueprint, whatever applied it. Flux does the deleting, so what
// Flux would not prune is left behind and reported. If Run is interrupted, the same call
// finishes the job. The result is nil if it fails before it has listed anything.
func Run(ctx context.Context, c *cluster.Cluster, blueprint string, opts Options) (*Result, error) {
	if opts.DryRun {
		s, err := c.NewSession(ctx, blueprint, opts.WaitOptions)
		if err != nil {
			return nil, err
		}
		d, err := prepare(ctx, s, opts.Names)
		if err != nil {
			return nil, err
		}
		return &d.Result, nil
	}

	var result *Result
	work := func(ctx context.Context, s *cluster.Session) error {
		d, err := prepare(ctx, s, opts.Names)
		if err != nil {
			return err
		}
		result = &d.Result
		return d.confirmAndRun(ctx, opts.Confirm)
	}
	rights := func(ctx context.Context, s *cluster.Session) ([]kube.Right, error) {
		d, err := prepare(ctx, s, opts.Names)
		if err != nil {
			return nil, err
		}
		return d.rights(), nil
	}
	err := c.Exclusively(ctx, blueprint, work, cluster.ExclusiveOptions{WaitOptions: opts.WaitOptions, Command: "destroy", Rights: rights})
	return result, err
}

// prepare works out all that a destroy would do. It writes nothing.
func prepare(ctx context.Context, s *cluster.Session, names []string) (*destroyer, error) {
	d := &destroyer{Session: s}
	d.Plan = plan.Plan{Name: s.Blueprint, Version: cluster.InstalledIn(s.Tree).Version, Kustomizations: []plan.KustomizationPlan{}, MissingImages: []string{}}
	if err := d.findSteps(ctx, names); err != nil {
		return nil, err
	}
	picked, err := d.pick(names)
	if err != nil {
		return nil, err
	}
	leavesRoot := slices.ContainsFunc(s.Tree.Roots, func(root *kube.Node) bool { return !slices.Contains(picked, root) })
	d.whole = !leavesRoot && (len(names) == 0 || len(picked) > 0)

	d.forecast, err = s.Forecast(ctx, s.Tree, transition.Nothing(picked, d.whole))
	if err != nil {
		return nil, err
	}
	d.list()
	if err := d.findFollower(ctx, names, picked); err != nil {
		return nil, err
	}
	hasLeftNoTrace := d.hasNothingToDo() && len(s.Tree.Sources) == 0
	if d.whole && hasLeftNoTrace {
		d.NotDeployed = append(d.NotDeployed, s.Blueprint)
	}
	return d, nil
}

// pick returns the Kustomizations to delete: the named ones, or else all top-level ones.
func (d *destroyer) pick(names []string) ([]*kube.Node, error) {
	candidates, unknown := d.Tree.Pick(names)
	for _, step := range d.steps {
		unknown = slices.DeleteFunc(unknown, step.HasName)
	}
	d.NotDeployed = unknown
	if len(names) == 0 {
		// An unfinished upgrade or destroy may have left held nodes that no parent lists any more.
		candidates = slices.DeleteFunc(slices.Clone(d.Tree.Nodes), func(n *kube.Node) bool {
			isOrphan := n.Parent == nil && d.Tree.Decision(n) == kube.Drop
			return !isOrphan && !slices.Contains(d.Tree.Roots, n)
		})
	}

	var picked []*kube.Node
	for _, n := range candidates {
		switch root := n.Root(); {
		case root.GetAnnotations()[emit.DestroyAnnotation] != "false":
			picked = append(picked, n)
		case len(names) > 0:
			return nil, fmt.Errorf("%w: %s is not to be destroyed, as %s has `destroy: false` in the blueprint: leave its name out",
				blueprint.ErrInvalid, n.ID.Name, root.ID.Name)
		default:
			d.Skipped = append(d.Skipped, n.ID.String())
		}
	}
	return picked, nil
}

// list fills the result from the forecast.
func (d *destroyer) list() {
	f := d.forecast
	// Each object is listed under the nearest Kustomization above it.
	changes := map[object.ID][]plan.Change{}
	listedUnder := map[object.ID]object.ID{}
	for _, deletion := range f.Deletions {
		d.LeaveIfOrphaned(deletion)
		if !deletion.IsDeleted() {
			continue
		}
		change := plan.Change{Address: deletion.ID.String(), Action: plan.Delete}
		if deletion.Owner.Kind == object.HelmRelease {
			change.HelmRelease = deletion.Owner.String()
		}
		kustomization := deletion.Owner
		if kustomization.Kind != object.Kustomization {
			kustomization = listedUnder[deletion.Owner]
		}
		listedUnder[deletion.ID] = kustomization
		changes[kustomization] = append(changes[kustomization], change)
		n := d.Tree.Find(deletion.ID)
		isNamedChild := deletion.ByCommand() && n != nil && n.Parent != nil
		if isNamedChild {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%s will make %s again when it next runs", n.Parent.ID, n.ID.Name))
		}
	}

	d.Direct = changes[object.ID{}]
	delete(changes, object.ID{})
	var order []object.ID
	for _, n := range transition.TeardownOrder(f.Snapshot, f.Decisions, f.Deletions) {
		order = append(order, n.ID)
	}
	// These go with another node, and have no turn of their own.
	for _, id := range slices.SortedFunc(maps.Keys(changes), object.ID.Compare) {
		if !slices.Contains(order, id) {
			order = append(order, id)
		}
	}
	for _, id := range order {
		if id.Kind == object.Kustomization {
			row := plan.KustomizationPlan{Name: id.Name, Namespace: id.Namespace, Dropped: true, Changes: append([]plan.Change{}, changes[id]...)}
			d.Kustomizations = append(d.Kustomizations, row)
		}
	}
}

func (d *destroyer) hasNothingToDo() bool {
	return len(d.steps) == 0 && len(d.Direct) == 0 && !d.forecast.IsUnfinished()
}

// rights lists what the user must be allowed to do. A destroy that failed halfway for
// lack of a right would leave the blueprint suspended.
func (d *destroyer) rights() []kube.Right {
	rights := d.forecast.Rights()
	for _, step := range d.steps {
		rights = append(rights, kube.RightsTo(step.ID, "create", "patch", "delete")...)
		rights = append(rights, kube.RightsTo(step.carrier.ID, "patch")...)
	}
	if d.suspendFollower {
		rights = append(rights, kube.RightsTo(d.Tree.Follower.ID, "patch")...)
	}
	for _, o := range d.following {
		rights = append(rights, kube.RightsTo(object.IDOf(o.Unstructured), "delete")...)
	}
	return rights
}

func (d *destroyer) confirmAndRun(ctx context.Context, confirm func(*Result) error) error {
	if d.hasNothingToDo() {
		return nil
	}
	if err := d.Kube.CheckRights(ctx, d.rights()); err != nil {
		return err
	}
	if confirm != nil {
		if err := confirm(&d.Result); err != nil {
			return err
		}
		d.RestartTimeout() // a person may have taken a while to answer
	}
	return d.run(ctx)
}

func (d *destroyer) run(ctx context.Context) error {
	if err := d.stopFollower(ctx); err != nil {
		return err
	}
	if err := d.AwaitEarlierDeletion(ctx, d.forecast, &d.Removal); err != nil {
		return err
	}
	for _, step := range d.steps {
		if err := d.runStep(ctx, step); err != nil {
			return err
		}
	}

	// Time has passed since the list was made. A parent that kept running would also make
	// its children again, so all are held before any is deleted.
	f, err := d.Reforecast(ctx, d.forecast, cluster.ReforecastOptions{})
	if err != nil {
		return err
	}
	if err := d.Hold(ctx, f, f.NodesToHold()); err != nil {
		return err
	}
	if err := d.TearDown(ctx, f, &d.Removal); err != nil {
		return err
	}

	f, err = d.Reforecast(ctx, f, cluster.ReforecastOptions{})
	if err != nil {
		return err
	}
	if err := d.RemoveUnused(ctx, f, &d.Removal); err != nil {
		return err
	}
	return d.CheckNoneUnexpected()
}
