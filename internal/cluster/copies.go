package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Neighbour is another blueprint's release, which is to run in the same cluster as a copy.
type Neighbour struct {
	release.Unverified
	// Where ends a message's phrase about it, as "in the channel preview:default" does.
	Where string
}

// CheckApart fails with [transition.ErrOwned] if a copy has objects of one of its neighbours.
// It renders each with the copy's settings. No signature of theirs is checked, since all
// that they can bring about is a refusal.
func CheckApart(ctx context.Context, copied *emit.Desired, neighbours []Neighbour) error {
	if len(neighbours) == 0 {
		return nil
	}
	rendered, err := copied.Render(ctx)
	if err != nil {
		return err
	}
	errs := make([]error, len(neighbours))
	_ = kube.Each(neighbours, func(i int, n Neighbour) error {
		errs[i] = checkApartFrom(ctx, copied, rendered, n)
		return nil
	})
	return cmp.Or(errs...)
}

func checkApartFrom(ctx context.Context, copied *emit.Desired, rendered *render.Result, n Neighbour) error {
	site := copied.Site
	site.ForgetUnusedCluster(n.Record)
	target, noSuchCluster := emit.ClusterOf(n.Record, site.Cluster)
	if noSuchCluster != nil {
		return nil // it runs in other clusters
	}
	carried := emit.ReleaseOf(n.Unverified)
	set := emit.NewSet(carried, target, site, nil)
	in := set.Input()
	in.Site, in.Flux = copied.Values, copied.Flux
	owner := fmt.Sprintf("%s %s %s", n.Record.Name, n.Record.Version, n.Where)
	theirs, err := copied.Renderer.From(emit.NewFetcher(carried, site.Registry)).Render(ctx, in)
	if errors.Is(err, oci.ErrNotFound) { // it has just been pruned
		return nil
	}
	if err != nil {
		return fmt.Errorf("compare this copy's objects with those of %s: %w", owner, err)
	}

	place := transition.PlaceByCRDs(transition.AssumeNamespaced, rendered, theirs)
	err = transition.CheckApart(transition.NewWanted(copied.Objects(), rendered, place), transition.NewWanted(set.Objects(), theirs, place), owner)
	if err != nil {
		return rendered.Fault("nothing was changed", err)
	}
	return nil
}
