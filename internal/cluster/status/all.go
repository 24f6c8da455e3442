package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// ReadAll reports on every blueprint that the cluster runs or follows, in the order of
// their names. The timeout is for all of them together.
func ReadAll(ctx context.Context, c *cluster.Cluster, opts Options) ([]*Status, error) {
	deadline := time.Now().Add(opts.Timeout)
	names, err := Blueprints(ctx, c, object.Kustomization)
	if err != nil {
		return nil, err
	}
	var all []*Status
	for _, name := range names {
		if opts.Timeout > 0 {
			opts.Timeout = max(time.Until(deadline), time.Second)
		}
		status, err := Read(ctx, c, name, opts)
		if errors.Is(err, errNotDeployed) { // destroyed since it was listed
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

// Blueprints names, sorted, those that have an object of one of Flux's kinds in the cluster.
func Blueprints(ctx context.Context, c *cluster.Cluster, kind string) ([]string, error) {
	objects, err := c.Kube.Find(ctx, object.NewID(kind, "", ""))
	names := map[string]bool{}
	for _, o := range objects {
		for _, label := range []string{emit.BlueprintLabel, emit.FollowsLabel} {
			if name := o.GetLabels()[label]; cluster.CheckName(name) == nil {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names)), err
}
