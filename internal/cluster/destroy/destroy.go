// Package destroy deletes an installed blueprint.
package destroy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/plan"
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
	// Confirm is shown what would go, if anything, before the first write. Unless
	// it returns true, nothing is deleted. Nil confirms.
	Confirm func(*Result) (bool, error)
}

// Result is what [Run] deletes, with the Kustomizations in order.
type Result struct {
	plan.Plan
	// RunFirst are the Kustomizations that only destroy runs.
	RunFirst []string `json:"runFirst,omitempty"`
	// Skipped have `destroy: false`.
	Skipped []string `json:"skipped,omitempty"`
	// NotDeployed has the names that the cluster lacks.
	NotDeployed []string `json:"notDeployed,omitempty"`
	// Removal's LeftBehind is a forecast until anything is deleted.
	cluster.Removal
}

// destroyer is one run of Destroy.
type destroyer struct {
	*cluster.Session
	Result
	steps []destroyStep
	// doomed are the Kustomizations and HelmReleases to delete, in order.
	doomed []*kube.Node
	// contents has what each of them had when it was listed.
	contents map[*kube.Node][]kube.Content
	// shelters are the Namespaces and CRDs that hold what destroy skips.
	shelters map[object.ID]bool
	// whole says that no top-level Kustomization will be left.
	whole bool
	// unfollow has what makes the cluster follow a channel, if that goes too.
	unfollow      []*object.Object
	pauseFollower bool
}

// Run deletes an installed blueprint, whatever applied it. Flux does the
// deleting, so what Flux would not prune is left behind, and reported. If it is
// interrupted, the same call finishes the job.
func Run(ctx context.Context, c *cluster.Cluster, blueprint string, opts Options) (*Result, error) {
	s, err := c.NewSession(ctx, blueprint, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	d := &destroyer{Session: s}
	d.Plan = plan.Plan{Name: blueprint, Version: cluster.InstalledIn(s.Tree).Version, Kustomizations: []plan.KustomizationPlan{}, MissingImages: []string{}}
	if err := d.survey(ctx, opts.Names); err != nil {
		return nil, err
	}
	if err := d.surveyFollower(ctx, opts.Names); err != nil {
		return nil, err
	}
	if len(d.doomed)+len(d.steps)+len(d.Direct) == 0 {
		return &d.Result, nil
	}
	if opts.Confirm != nil {
		if confirmed, err := opts.Confirm(&d.Result); !confirmed || err != nil {
			return &d.Result, err
		}
	}
	return &d.Result, d.run(ctx)
}

func isKept(n *kube.Node) bool { return n.Root().GetAnnotations()[emit.DestroyAnnotation] == "false" }

func (d *destroyer) survey(ctx context.Context, names []string) (err error) {
	if d.steps, err = d.destroySteps(ctx, names); err != nil {
		return err
	}
	if err := d.findShelters(ctx); err != nil {
		return err
	}
	picked, unknown := d.Tree.Pick(names)
	for _, step := range d.steps {
		d.RunFirst, unknown = append(d.RunFirst, step.ID.String()), slices.DeleteFunc(unknown, step.HasName)
	}
	d.NotDeployed = unknown
	if len(names) == 0 { // with those that an unfinished upgrade was about to drop
		picked = slices.DeleteFunc(slices.Clone(d.Tree.Nodes), func(n *kube.Node) bool {
			return !slices.Contains(d.Tree.Roots, n) && (n.Parent != nil || d.Tree.Decision(n) != kube.Drop)
		})
	}
	d.contents = map[*kube.Node][]kube.Content{}
	for _, n := range picked {
		switch {
		case isKept(n) && len(names) > 0:
			return fmt.Errorf("%w: %s has `destroy: false` in the blueprint, so %s is not to be destroyed", blueprint.ErrInvalid, n.Root().ID.Name, n.ID.Name)
		case isKept(n):
			d.Skipped = append(d.Skipped, n.ID.String())
		case slices.ContainsFunc(d.steps, func(step destroyStep) bool { return step.ID == n.ID }):
		default:
			if err := d.doom(ctx, n); err != nil {
				return err
			}
		}
	}
	d.doomed = kube.TeardownOrder(d.doomed)
	for _, n := range d.doomed {
		if n.ID.Kind == object.Kustomization {
			d.Kustomizations = append(d.Kustomizations, plan.KustomizationPlan{Name: n.ID.Name, Namespace: n.ID.Namespace, Dropped: true, Changes: d.deletions(n)})
		}
		if d.contents[n.Parent] == nil {
			d.Direct = append(d.Direct, plan.Change{Address: n.ID.String(), Action: plan.Delete})
		}
		if n.Parent != nil && d.contents[n.Parent] == nil {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%s will make %s again when it next runs", n.Parent.ID, n.ID.Name))
		}
	}
	for _, leftover := range d.LeftBehind {
		if slices.ContainsFunc(d.Kustomizations, func(k plan.KustomizationPlan) bool {
			return slices.ContainsFunc(k.Changes, func(c plan.Change) bool { return c.Address == "Namespace/"+leftover.ID.Namespace })
		}) {
			d.Warnings = append(d.Warnings, leftover.Address+" would stay, but goes with its Namespace")
		}
	}
	d.warnOfBystanders()
	return d.surveyRest(ctx, len(names) == 0)
}

// surveyRest adds the sources and settings, if they go too.
func (d *destroyer) surveyRest(ctx context.Context, all bool) error {
	d.whole = (all || len(d.doomed) > 0) && !slices.ContainsFunc(d.Tree.Roots, func(root *kube.Node) bool {
		return !slices.Contains(d.doomed, root) && !slices.Contains(d.RunFirst, root.ID.String())
	})
	if !d.whole {
		return nil
	}
	made, err := d.Setup(ctx)
	for _, source := range d.Tree.Sources {
		if d.ReaderOf(source.ID, slices.Concat(d.doomed, d.Tree.Sources, d.Tree.Roots)) == nil {
			made = append(made, source.Object)
		}
	}
	for _, o := range made {
		d.Direct = append(d.Direct, plan.Change{Address: o.Address(), Action: plan.Delete})
	}
	if len(d.Direct) == 0 && len(d.Tree.Sources) == 0 && d.Tree.Follower == nil {
		d.NotDeployed = append(d.NotDeployed, d.Blueprint)
	}
	return err
}

// doom adds a node, and those below it that Flux would delete with it.
func (d *destroyer) doom(ctx context.Context, n *kube.Node) error {
	if d.contents[n] != nil {
		return nil
	}
	own, err := d.Kube.Contents(ctx, n)
	d.contents[n], d.doomed = append([]kube.Content{}, own...), append(d.doomed, n)
	for _, content := range own {
		// Helm deletes by its manifest, so nothing on the live object would save it.
		if n.ID.Kind == object.HelmRelease && content.Stays == "" && d.housesKept(object.IDOf(content.Unstructured)) {
			return fmt.Errorf("%w: uninstalling %s would delete %s, which holds objects that have `destroy: false`: suspend that HelmRelease to leave it installed, or name other Kustomizations",
				blueprint.ErrInvalid, n.ID, content.Address())
		}
		child := d.Tree.Find(object.IDOf(content.Unstructured))
		if content.Stays == "" && slices.Contains(n.Children, child) && child.ID.Kind != object.ResourceSet {
			err = errors.Join(err, d.doom(ctx, child))
		}
	}
	return err
}

// deletions lists what goes with a node, and with the HelmReleases in it.
func (d *destroyer) deletions(n *kube.Node) []plan.Change {
	changes := []plan.Change{}
	for _, content := range d.contents[n] {
		ref, change := object.IDOf(content.Unstructured), plan.Change{Address: content.Address(), Action: plan.Delete}
		if d.housesKept(ref) {
			content.Stays = "it holds objects that have `destroy: false`"
		}
		if content.Stays != "" {
			d.Leave(ref, content.Stays)
			continue
		}
		if n.ID.Kind == object.HelmRelease {
			change.HelmRelease = n.ID.String()
		}
		if changes = append(changes, change); ref.Kind == object.HelmRelease && d.contents[d.Tree.Find(ref)] != nil {
			changes = append(changes, d.deletions(d.Tree.Find(ref))...)
		}
	}
	return changes
}

func (d *destroyer) run(ctx context.Context) error {
	d.RestartTimeout() // a person may have taken a while to confirm
	if err := d.stopFollower(ctx); err != nil {
		return err
	}
	for _, step := range d.steps {
		if err := d.runStep(ctx, step); err != nil {
			return err
		}
	}
	// A parent that ran on would make its children again.
	decisions := map[*kube.Node]kube.Decision{}
	for _, n := range d.doomed {
		if n.ID.Kind == object.Kustomization {
			decisions[n] = kube.Drop
		}
	}
	if err := d.HoldAll(ctx, decisions); err != nil {
		return err
	}
	for _, n := range d.doomed {
		if err := d.demolish(ctx, n); err != nil {
			return err
		}
	}
	if d.whole {
		if err := d.Sweep(ctx, &d.Removal, d.housesKept, true); err != nil {
			return err
		}
	}
	if err := d.Recount(ctx, &d.Removal); err != nil {
		return err
	}
	if slices.ContainsFunc(d.LeftBehind, func(l cluster.Leftover) bool { return l.Unexpected }) {
		return errors.New("some objects that should have gone are still there")
	}
	return nil
}

// demolish also checks on a node that went before its turn, as with its Namespace.
// It was held then, so Flux deleted nothing with it.
func (d *destroyer) demolish(ctx context.Context, n *kube.Node) error {
	if now := d.Tree.Find(n.ID); now != nil {
		return d.TearDown(ctx, now, &d.Removal, d.housesKept)
	}
	var going []*object.Object
	for _, content := range d.contents[n] {
		if content.Stays == "" && !d.housesKept(object.IDOf(content.Unstructured)) {
			going = append(going, content.Object)
		}
	}
	return d.AwaitContents(ctx, n, going, &d.Removal)
}
