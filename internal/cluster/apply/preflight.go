package apply

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/render"
)

// This file lets doctor ask what an apply would need, with no Lease and no write.

// Rights lists the rights that [Run] would need. If the apply would be refused for some
// other cause, it lists only those that every apply needs.
func Rights(ctx context.Context, c *cluster.Cluster, target Target, opts Options) []kube.Right {
	blueprint := target.Release.Record().Name
	always := slices.Concat(cluster.RightsToRead(), kube.RightsToLease(blueprint))
	s, err := c.NewSession(ctx, blueprint, opts.WaitOptions)
	if err != nil {
		return always
	}
	change, err := prepare(ctx, s, func(context.Context, *cluster.Session) (Target, error) { return target, nil }, opts)
	if err != nil {
		return always
	}
	rights, _ := neededRights(ctx, s, change)
	return append(always, rights...)
}

// CanBootstrap reports whether a release has a Flux that [Options.Bootstrap] can install.
func CanBootstrap(c *cluster.Cluster, rendered *render.Result) bool {
	objects, err := fluxToInstall(c.Kube, rendered, true)
	return len(objects) > 0 && err == nil
}
