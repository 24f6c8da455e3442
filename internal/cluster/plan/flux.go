package plan

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/object"
)

// checkFlux adds what the cluster's Flux would refuse for its flags or its version.
func (p *planner) checkFlux(ctx context.Context, c *cluster.Cluster) error {
	for _, finding := range p.flux.CheckFlags(p.result) {
		onRow := map[*row][]object.ID{}
		for _, o := range p.owners {
			if slices.Contains(finding.Objects, o.ID) {
				onRow[o.row] = append(onRow[o.row], o.ID)
			}
		}
		for r, ids := range onRow {
			finding.Objects = ids
			r.failf("%s", finding)
		}
	}

	// A field that a CRD lacks has failed a dry run. The CRDs are read only to say why.
	hasFaults := func(r *row) bool { return len(r.faults) > 0 }
	if !p.hasFlux || !hasFaults(p.direct) && !slices.ContainsFunc(p.rows, hasFaults) {
		return nil
	}
	crds, err := c.ReadFluxCRDs(ctx)
	if apierrors.IsForbidden(err) {
		return nil
	}
	for _, finding := range crds.Check(p.want.Objects(), p.result) {
		p.direct.warnf("apply will refuse: %s", finding)
	}
	return err
}
