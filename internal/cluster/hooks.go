package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
)

// PinOptions returns what [SiteImages.Pin] needs to know of a cluster, which may be nil.
func (c *Cluster) PinOptions(ctx context.Context) PinOptions {
	if c == nil {
		return PinOptions{}
	}
	return PinOptions{Existing: c.SiteValues(), PinsHooks: sync.OnceValues(func() (bool, error) {
		postRenders, err := c.postRendersHooks(ctx)
		if apierrors.IsForbidden(err) {
			return false, nil
		}
		return postRenders, err
	})}
}

// postRendersHooks reports whether helm-controller gives hooks to a post-renderer. It does
// from Flux 2.9, whose CRD is the first with postRenderStrategy, unless a gate turns that off.
func (c *Cluster) postRendersHooks(ctx context.Context) (bool, error) {
	crd, err := c.Kube.Read(ctx, object.NewID(object.CRD, "", "helmreleases."+object.HelmGroup))
	if crd == nil || !strings.Contains(crd.JSON(), `"postRenderStrategy":`) {
		return false, err
	}
	controllers, err := c.Kube.Find(ctx, object.ID{Group: "apps", Kind: "Deployment"}, client.MatchingLabels{"app.kubernetes.io/part-of": "flux"})
	hasGate := func(o *object.Object) bool {
		return strings.Contains(object.Key(o.Field("spec")), "UseHelm3Defaults=true")
	}
	return !slices.ContainsFunc(controllers, hasGate), err
}
