package flux

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

// DestroyOptions adjust [Cluster.Destroy].
type DestroyOptions struct {
	WaitOptions
	// Names picks Kustomizations at any depth, as name or namespace/name.
	Names []string
	// Confirm is shown what would go, if anything, before the first write. Unless
	// it returns true, nothing is deleted. Nil confirms.
	Confirm func(*Destruction) (bool, error)
}

// Destruction is what [Cluster.Destroy] deletes, with the Kustomizations in order.
type Destruction struct {
	Plan
	// RunFirst are the Kustomizations that only destroy runs.
	RunFirst []string `json:"runFirst,omitempty"`
	// Skipped have `destroy: false`.
	Skipped []string `json:"skipped,omitempty"`
	// NotDeployed has the names that the cluster lacks.
	NotDeployed []string `json:"notDeployed,omitempty"`
	// Removal's LeftBehind is a forecast until anything is deleted.
	Removal
}

// demolition is one run of Destroy.
type demolition struct {
	*session
	Destruction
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

// Destroy deletes an installed blueprint, whatever applied it. Flux does the
// deleting, so what Flux would not prune is left behind, and reported. If it is
// interrupted, the same call finishes the job.
func (c *Cluster) Destroy(ctx context.Context, blueprint string, opts DestroyOptions) (*Destruction, error) {
	s, err := c.session(ctx, blueprint, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	d := &demolition{session: s}
	d.Plan = Plan{Name: blueprint, Version: installedIn(s.tree).Version, Kustomizations: []KustomizationPlan{}, MissingImages: []string{}}
	if err := d.survey(ctx, opts.Names); err != nil {
		return nil, err
	}
	if err := d.surveyFollower(ctx, opts.Names); err != nil {
		return nil, err
	}
	if len(d.doomed)+len(d.steps)+len(d.Direct) == 0 {
		return &d.Destruction, nil
	}
	if opts.Confirm != nil {
		if confirmed, err := opts.Confirm(&d.Destruction); !confirmed || err != nil {
			return &d.Destruction, err
		}
	}
	return &d.Destruction, d.run(ctx)
}

func isKept(n *kube.Node) bool { return n.Root().GetAnnotations()[emit.DestroyAnnotation] == "false" }

func (d *demolition) survey(ctx context.Context, names []string) (err error) {
	if d.steps, err = d.destroySteps(ctx, names); err != nil {
		return err
	}
	if err := d.findShelters(ctx); err != nil {
		return err
	}
	picked, unknown := d.tree.Pick(names)
	for _, step := range d.steps {
		d.RunFirst, unknown = append(d.RunFirst, step.ID.String()), slices.DeleteFunc(unknown, step.Called)
	}
	d.NotDeployed = unknown
	if len(names) == 0 { // with those that an unfinished upgrade was about to drop
		picked = slices.DeleteFunc(slices.Clone(d.tree.Nodes), func(n *kube.Node) bool {
			return !slices.Contains(d.tree.Roots, n) && (n.Parent != nil || d.tree.Fate(n) != kube.Drop)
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
			d.Kustomizations = append(d.Kustomizations, KustomizationPlan{Name: n.ID.Name, Namespace: n.ID.Namespace, Dropped: true, Changes: d.deletions(n)})
		}
		if d.contents[n.Parent] == nil {
			d.Direct = append(d.Direct, Change{Address: n.ID.String(), Action: Delete})
		}
		if n.Parent != nil && d.contents[n.Parent] == nil {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%s will make %s again when it next runs", n.Parent.ID, n.ID.Name))
		}
	}
	for _, leftover := range d.LeftBehind {
		if slices.ContainsFunc(d.Kustomizations, func(k KustomizationPlan) bool {
			return slices.ContainsFunc(k.Changes, func(c Change) bool { return c.Address == "Namespace/"+leftover.ref.Namespace })
		}) {
			d.Warnings = append(d.Warnings, leftover.Address+" would stay, but goes with its Namespace")
		}
	}
	d.warnOfBystanders()
	return d.surveyRest(ctx, len(names) == 0)
}

// surveyRest adds the sources and settings, if they go too.
func (d *demolition) surveyRest(ctx context.Context, all bool) error {
	d.whole = (all || len(d.doomed) > 0) && !slices.ContainsFunc(d.tree.Roots, func(root *kube.Node) bool {
		return !slices.Contains(d.doomed, root) && !slices.Contains(d.RunFirst, root.ID.String())
	})
	if !d.whole {
		return nil
	}
	made, err := d.setup(ctx)
	for _, source := range d.tree.Sources {
		if d.readerOf(source.ID, slices.Concat(d.doomed, d.tree.Sources, d.tree.Roots)) == nil {
			made = append(made, source.Object)
		}
	}
	for _, o := range made {
		d.Direct = append(d.Direct, Change{Address: o.Address(), Action: Delete})
	}
	if len(d.Direct) == 0 && len(d.tree.Sources) == 0 && d.tree.Follower == nil {
		d.NotDeployed = append(d.NotDeployed, d.blueprint)
	}
	return err
}

// doom adds a node, and those below it that Flux would delete with it.
func (d *demolition) doom(ctx context.Context, n *kube.Node) error {
	if d.contents[n] != nil {
		return nil
	}
	own, err := d.kube.Contents(ctx, n)
	d.contents[n], d.doomed = append([]kube.Content{}, own...), append(d.doomed, n)
	for _, content := range own {
		// Helm deletes by its manifest, so nothing on the live object would save it.
		if n.ID.Kind == object.HelmRelease && content.Stays == "" && d.housesKept(object.IDOf(content.Unstructured)) {
			return fmt.Errorf("%w: uninstalling %s would delete %s, which holds objects that have `destroy: false`: suspend that HelmRelease to leave it installed, or name other Kustomizations",
				blueprint.ErrInvalid, n.ID, content.Address())
		}
		child := d.tree.Find(object.IDOf(content.Unstructured))
		if content.Stays == "" && slices.Contains(n.Children, child) && child.ID.Kind != object.ResourceSet {
			err = errors.Join(err, d.doom(ctx, child))
		}
	}
	return err
}

// deletions lists what goes with a node, and with the HelmReleases in it.
func (d *demolition) deletions(n *kube.Node) []Change {
	changes := []Change{}
	for _, content := range d.contents[n] {
		ref, change := object.IDOf(content.Unstructured), Change{Address: content.Address(), Action: Delete}
		if d.housesKept(ref) {
			content.Stays = "it holds objects that have `destroy: false`"
		}
		if content.Stays != "" {
			d.leave(ref, content.Stays)
			continue
		}
		if n.ID.Kind == object.HelmRelease {
			change.HelmRelease = n.ID.String()
		}
		if changes = append(changes, change); ref.Kind == object.HelmRelease && d.contents[d.tree.Find(ref)] != nil {
			changes = append(changes, d.deletions(d.tree.Find(ref))...)
		}
	}
	return changes
}

func (d *demolition) run(ctx context.Context) error {
	d.deadline = deadlineFor(d.Timeout) // a person may have taken a while to confirm
	if err := d.stopFollower(ctx); err != nil {
		return err
	}
	for _, step := range d.steps {
		if err := d.runStep(ctx, step); err != nil {
			return err
		}
	}
	// A parent that ran on would make its children again.
	fates := map[*kube.Node]kube.Fate{}
	for _, n := range d.doomed {
		if n.ID.Kind == object.Kustomization {
			fates[n] = kube.Drop
		}
	}
	if err := d.holdAll(ctx, fates); err != nil {
		return err
	}
	for _, n := range d.doomed {
		if err := d.demolish(ctx, n); err != nil {
			return err
		}
	}
	if d.whole {
		if err := d.sweep(ctx, &d.Removal, d.housesKept, true); err != nil {
			return err
		}
	}
	if err := d.recount(ctx, &d.Removal); err != nil {
		return err
	}
	if slices.ContainsFunc(d.LeftBehind, func(l Leftover) bool { return l.Unexpected }) {
		return errors.New("some objects that should have gone are still there")
	}
	return nil
}

// demolish also checks on a node that went before its turn, as with its Namespace.
// It was held then, so Flux deleted nothing with it.
func (d *demolition) demolish(ctx context.Context, n *kube.Node) error {
	if now := d.tree.Find(n.ID); now != nil {
		return d.tearDown(ctx, now, &d.Removal, d.housesKept)
	}
	var going []*object.Object
	for _, content := range d.contents[n] {
		if content.Stays == "" && !d.housesKept(object.IDOf(content.Unstructured)) {
			going = append(going, content.Object)
		}
	}
	return d.awaitContents(ctx, n, going, &d.Removal)
}
