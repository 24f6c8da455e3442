package cluster

import (
	"context"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundle/bundle/internal/object"
)

// PinOptions returns what [SiteImages.Pin] needs to know of a cluster, which may be nil.
func (c *Cluster) PinOptions(ctx context.Context) PinOptions {
	if c == nil {
		return PinOptions{}
	}
	return PinOptions{Existing: c.SiteValues(), PinsHooks: sync.OnceValues(func() (bool, error) { return c.canPostRenderHooks(ctx) })}
}

// canPostRenderHooks reports whether the cluster has Flux 2.9, whose CRD is the first with
// postRenderStrategy. A render assumes that version where Flux's Deployments tell none.
func (c *Cluster) canPostRenderHooks(ctx context.Context) (bool, error) {
	crds, err := c.ReadFluxCRDs(ctx)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	crd := crds[object.HelmRelease]
	return crd != nil && strings.Contains(crd.JSON(), `"postRenderStrategy":`), err
}
