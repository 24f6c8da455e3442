package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundle/bundle/internal/cluster"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// errNoFlux says that the cluster lacks Flux, or has one that is too old.
var errNoFlux = errors.New("the cluster does not serve Flux's APIs")

func checkServed(client *kube.Client, kind, version string) error {
	served, err := client.Serves(kind, version)
	if served || err != nil {
		return err
	}
	return fmt.Errorf("%w: it lacks %s in %s/%s; install Flux 2.7 or later", errNoFlux, kind, object.NewID(kind, "", "").Group, version)
}

// checkFluxAPIs fails unless the cluster has the two kinds that every release needs.
func checkFluxAPIs(client *kube.Client) error {
	if err := checkServed(client, object.Kustomization, "v1"); err != nil {
		return err
	}
	return checkServed(client, object.OCIRepository, "v1")
}

// checkHelmAPI fails if the release has a HelmRelease, and neither it nor the cluster has that CRD.
func checkHelmAPI(client *kube.Client, c *change) error {
	crd := object.NewID(object.CRD, "", "helmreleases."+object.HelmGroup)
	bringsCRD := len(c.fluxStages) > 0 || c.forecast.Decisions.Wanted.Has(crd)
	if !hasNodeOfKind(c.rendered, object.HelmRelease) || bringsCRD {
		return nil
	}
	return checkServed(client, object.HelmRelease, "v2")
}

func hasNodeOfKind(rendered *render.Result, kind string) bool {
	return slices.ContainsFunc(slices.Collect(rendered.All()), func(n *render.Node) bool { return n.ID.Kind == kind })
}

// fluxToInstall returns the objects that --bootstrap has to apply. It fails if the
// cluster has no Flux and is not about to get one.
func fluxToInstall(client *kube.Client, rendered *render.Result, bootstrap bool) ([]*unstructured.Unstructured, error) {
	lacksFlux := checkFluxAPIs(client)
	if lacksFlux != nil && !errors.Is(lacksFlux, errNoFlux) {
		return nil, lacksFlux // the cluster could not be asked
	}
	if lacksFlux == nil && !bootstrap {
		return nil, nil
	}

	hasOperator, err := client.Serves(object.FluxInstance)
	if err != nil {
		return nil, err
	}
	objects, cannotInstall := fluxIn(rendered, hasOperator)
	releaseHasFlux := len(objects) > 0 || cannotInstall != nil
	switch {
	case lacksFlux == nil:
		// An earlier bootstrap may have stopped after the CRDs, so apply what can be applied.
		return objects, nil
	case bootstrap && releaseHasFlux:
		return objects, cannotInstall
	case hasNodeOfKind(rendered, object.FluxInstance) && !releaseHasFlux:
		return nil, fmt.Errorf("%w\nThe release has a FluxInstance, but neither it nor the cluster has the Flux Operator: install that, and run this again with --bootstrap", lacksFlux)
	case bootstrap:
		return nil, fmt.Errorf("%w\n--bootstrap needs a release with Flux's install manifests, or with the Flux Operator and a FluxInstance, and this has neither", lacksFlux)
	case releaseHasFlux:
		return nil, fmt.Errorf("%w, or add --bootstrap to install the Flux that this release has", lacksFlux)
	}
	return nil, lacksFlux
}

// siteFlux is the Flux that the cluster has.
type siteFlux struct {
	flux cluster.Flux
	// crds is nil if the user may not read them.
	crds cluster.FluxCRDs
	err  error
}

// startReadingFlux returns a function that waits for the result.
func startReadingFlux(ctx context.Context, c *cluster.Cluster) func() siteFlux {
	read := sync.OnceValue(func() (site siteFlux) {
		site.flux, site.err = c.ReadFlux(ctx)
		crds, err := c.ReadFluxCRDs(ctx)
		if !apierrors.IsForbidden(err) {
			site.crds, site.err = crds, cmp.Or(site.err, err)
		}
		return site
	})
	go read()
	return read
}

// check fails if Flux would refuse a part of the release, for a field that its CRDs lack or for one of its flags.
func (site siteFlux) check(c *change) error {
	crds := site.crds
	if crds == nil {
		c.warnings = append(c.warnings, "Flux's CRDs were not checked for the fields that the release needs; that takes the right to get customresourcedefinitions")
	}
	if len(c.fluxStages) > 0 {
		crds = crds.After(c.rendered)
	}
	var texts []string
	for _, finding := range slices.Concat(crds.Check(c.desired.Objects(), c.rendered), site.flux.CheckFlags(c.rendered)) {
		texts = append(texts, finding.String())
	}
	if len(texts) == 0 {
		return nil
	}
	return errors.New("nothing was changed, because " + c.rendered.Redact(strings.Join(texts, "\n")))
}
