package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/bundle/bundle/internal/cluster"
)

// checkSyncs refuses to print objects with which the named or the current cluster could lose its
// workloads: see [cluster.Cluster.CheckSyncs]. If none can be asked, it warns of a release that dropsSync.
func (c *call) checkSyncs(ctx context.Context, dropsSync bool) error {
	ctx, cancel := c.limitForCurrentCluster(ctx)
	defer cancel()
	target, err := c.connect()
	if err == nil {
		// API discovery takes no context, and would sit out a server that never answers.
		_, err = interruptible(ctx, func() (struct{}, error) { return struct{}{}, target.CheckSyncs(ctx) })
	}
	isRefusal := errors.Is(err, cluster.ErrUnprotectedSync)
	switch {
	case err == nil, c.namesCluster():
		return err
	case isRefusal:
		return fmt.Errorf("%w\nIf the objects are for another cluster than that at %s, name it with --context, or set KUBECONFIG=/dev/null", err, target.Server())
	case dropsSync:
		c.out.Warnf("no cluster could be asked whether a FluxInstance syncs it. If one does, run this there first, or the Flux Operator may delete every workload:\n  %s", cluster.ProtectSyncsCommand)
	}
	return nil
}
