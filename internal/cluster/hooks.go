package cluster

import (
	"context"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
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
	flux, err := c.ReadFlux(ctx)
	return !render.FluxOf(flux.deployments).HooksUntouched, err
}
