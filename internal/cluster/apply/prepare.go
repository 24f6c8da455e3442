package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
)

// change is what an apply is to do. It is not modified once prepare has returned it.
type change struct {
	target Target
	// previous is the release that is installed, and is empty before the first install.
	previous cluster.Installed
	// flux is the Flux that the cluster runs.
	flux cluster.Flux
	// desired is the release with the site's settings and patches applied.
	desired *emit.Desired
	// rendered has all that Flux will build from it.
	rendered *render.Result

	// fluxStages are what --bootstrap applies before all else. Without that flag there are none.
	fluxStages []stage
	// overridesFlux says that they are applied even where Flux manages them.
	overridesFlux bool
	isRollback    bool
	// setup has the Namespaces, accounts and Secrets that the sources and the roots need.
	setup   []*unstructured.Unstructured
	sources []*unstructured.Unstructured
	// roots are the top-level Kustomizations, each after those that it depends on.
	roots []*unstructured.Unstructured
	// images is what the registry has of the release's images, and pins is how nodes come to run them.
	images *cluster.SiteImages
	pins   *cluster.Pins
	// forecast says what changes hands and what is deleted, as the cluster stood at the start.
	forecast *cluster.Forecast
	warnings []string
}

// prepare works out the change, and refuses one that must not be made. It only reads.
func prepare(ctx context.Context, s *cluster.Session, open openInSession, opts Options) (*change, error) {
	readFlux := startReadingFlux(ctx, s.Cluster) // while the release is verified
	target, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	previous := cluster.InstalledIn(s.Tree)
	if err := checkNotFollowing(s.Tree); err != nil {
		return nil, err
	}
	if err := cluster.CheckDowngrade(cluster.InstalledAs(target.Release, target.Site), previous.Version, opts.AllowDowngrade); err != nil {
		return nil, err
	}

	// What will apply write, and what will Flux make of it?
	c := &change{target: target, previous: previous, isRollback: opts.isRollback}
	c.images = cluster.ReadSiteImages(ctx, target.Release, target.Client, target.Prefix, oci.MissingOptions{})
	site := readFlux()
	if site.err != nil {
		return nil, site.err
	}
	c.flux = site.flux
	if err := c.listObjects(ctx, s, opts); err != nil {
		return nil, err
	}
	c.warnings, err = checkRender(s.Tree, c.rendered, c.roots, opts.AllowUnchecked)
	if err != nil {
		return nil, err
	}
	if err := site.check(c); err != nil {
		return nil, err
	}
	if err := cluster.CheckFluxVersion(cluster.FluxVersionsIn(s.Tree), c.rendered); err != nil {
		return nil, fmt.Errorf("nothing was changed, because %w", err)
	}
	if err := cluster.CheckNoChildIsSkipped(s.Tree, c.rendered); err != nil {
		return nil, err
	}
	if err := s.CheckNoProviderIsLost(ctx, s.Tree, c.rendered); err != nil {
		return nil, err
	}
	if err := s.CheckPatchedKeysSurviveHelm(ctx, s.Tree, c.desired, c.rendered); err != nil {
		return nil, err
	}

	// What becomes of the objects that are there now?
	c.forecast, err = forecast(ctx, s, c)
	if apierrors.IsForbidden(err) {
		return nil, errors.Join(checkRights(ctx, s, c), err) // it may not be the only missing right
	}
	if err != nil {
		return nil, err
	}
	if err := checkHelmAPI(s.Kube, c); err != nil {
		return nil, err
	}
	if err := c.forecast.Decisions.Refusal(opts.Adopt); err != nil {
		return nil, err
	}
	if err := checkApartFromUnfinished(ctx, s.Tree, c); err != nil {
		return nil, err
	}
	c.warnings = append(c.warnings, c.forecast.Snapshot.SyncWarnings(c.forecast.Decisions)...)

	// Will the nodes pull this release's images?
	if c.pins.Refusal != nil {
		return nil, c.pins.Refusal
	}
	c.warnings = append(c.warnings, c.pins.Warnings...)
	return c, nil
}

// listObjects fills in the objects that apply writes itself, and renders what Flux will make of them.
func (c *change) listObjects(ctx context.Context, s *cluster.Session, opts Options) error {
	site := c.target.Site
	// A release with one cluster needs no --cluster. Store the name all the same, for one with more.
	chosen, err := emit.ClusterOf(c.target.Release.Record(), site.Cluster)
	if err != nil {
		return err
	}
	site.Cluster = chosen.Name
	pull, err := findPullSecret(ctx, s, c.target, opts.PullSecret)
	if err != nil {
		return err
	}
	site.SecretRef = pull.name
	site.KeptCharts = cluster.KeptCharts(s.Tree, c.target.Release.Record())

	c.desired, err = emit.NewDesired(ctx, c.target.Release, site, s.SiteValues())
	if err != nil {
		return err
	}
	c.desired.Flux = c.flux.ForRender()
	if err := c.renderAndPin(ctx, s, opts); err != nil {
		return err
	}
	fluxObjects, err := fluxToInstall(s.Kube, c.rendered, opts.Bootstrap)
	if err != nil {
		return err
	}
	c.fluxStages = bootstrapStages(c.desired.WithPatchedValues(fluxObjects), site.NamespaceOrDefault(), pull)
	c.overridesFlux, err = mustOverrideFlux(ctx, s, fluxObjects, opts.isRollback)
	if err != nil {
		return err
	}

	var roots, others []*unstructured.Unstructured
	for _, o := range c.desired.Objects() {
		if o.GetKind() == object.Kustomization {
			roots = append(roots, o)
		} else {
			others = append(others, o)
		}
	}
	c.roots = dependenciesFirst(roots)
	c.sources = others[len(c.desired.Setup):] // Objects lists the setup first
	c.setup = slices.Concat(c.desired.Setup, pull.in(namespacesThatPull(c.desired, c.rendered)))
	return nil
}

// renderAndPin renders while the registry is being read, and again only if an image gains its digest.
func (c *change) renderAndPin(ctx context.Context, s *cluster.Session, opts Options) (err error) {
	c.rendered, err = c.desired.Render(ctx)
	if err != nil {
		return err
	}
	pinOptions := s.PinOptions(ctx)
	pinOptions.MoveTags = opts.MoveTags
	c.pins, err = c.images.Pin(ctx, c.desired, pinOptions)
	if err == nil && len(c.pins.Images) > 0 {
		c.rendered, err = c.desired.Render(ctx)
	}
	return err
}

// dependenciesFirst orders the roots by dependsOn. A dependency must get its new spec
// first, or its dependent would take its old Ready condition as leave to start.
func dependenciesFirst(roots []*unstructured.Unstructured) []*unstructured.Unstructured {
	byID := map[object.ID]*unstructured.Unstructured{}
	for _, root := range roots {
		byID[object.IDOf(root)] = root
	}
	return kube.TopologicalOrder(roots, func(root *unstructured.Unstructured) (dependencies []*unstructured.Unstructured) {
		node := kube.Node{Object: object.New(root), ID: object.IDOf(root)}
		for _, id := range node.DependsOn() {
			if byID[id] != nil {
				dependencies = append(dependencies, byID[id])
			}
		}
		return dependencies
	})
}

// forecast compares the release with the cluster, exactly as plan does.
func forecast(ctx context.Context, s *cluster.Session, c *change) (*cluster.Forecast, error) {
	wanted, err := plan.Wanted(ctx, s.Cluster, c.flux, s.Tree, c.desired, c.rendered)
	if err != nil {
		return nil, err
	}
	return s.Forecast(ctx, s.Tree, wanted)
}

// ErrFollowing says that a channel decides what the cluster runs.
var ErrFollowing = errors.New("the cluster follows a channel")

func checkNotFollowing(tree *kube.Tree) error {
	if tree.Follower == nil {
		return nil
	}
	return fmt.Errorf("%w, %s, and %s would undo an apply: use `bundle promote`.\n"+
		"To stop following, with all workloads left running: kubectl delete kustomizations,ocirepositories,secrets,configmaps -A -l %s=%s",
		ErrFollowing, cluster.ChannelOf(tree), tree.Follower.ID, emit.FollowsLabel, tree.Blueprint)
}
