// Package prune plans which of a blueprint's releases to delete from a site's
// registry. It adds one thing to [release.PlanPrune], which knows only the
// registry: it asks the cluster what is still in use.
package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Options adjust [MakePlan].
type Options struct {
	// Keep, Protect, DropUnfinished and DropChannels are as in [release.PruneOptions].
	Keep           int
	Protect        []string
	DropUnfinished bool
	DropChannels   bool
	// Cluster is asked what it uses. It is nil where no cluster is configured.
	Cluster *cluster.Cluster
	// IgnoreClusterErrors goes on with what could be read, if the cluster does not answer or refuses.
	IgnoreClusterErrors bool
}

// Plan is what prune will delete. [release.PrunePlan.Run] deletes it.
type Plan struct {
	*release.PrunePlan
	// Warnings say what the plan could not take into account.
	Warnings []string `json:"-"`

	remake func(context.Context) (*Plan, error)
}

// MakePlan asks the cluster and the registry, and writes to neither. It fails if
// it can't list all that the cluster runs, since any release might then be in use.
func MakePlan(ctx context.Context, client *oci.Client, blueprint oci.Reference, opts Options) (*Plan, error) {
	name := release.LayoutOf(blueprint).Name
	used, warning, err := askCluster(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	registryPlan, err := release.PlanPrune(ctx, client, blueprint, release.PruneOptions{
		Keep: opts.Keep, Protect: opts.Protect, DropUnfinished: opts.DropUnfinished, DropChannels: opts.DropChannels,
		Running: used.artifacts, RunningImages: used.images,
		AskCluster: func(ctx context.Context) ([]digest.Digest, []release.RunningImage, error) {
			now, _, err := askCluster(ctx, name, opts)
			return slices.Concat(used.artifacts, now.artifacts), slices.Concat(used.images, now.images), err
		},
	})
	if err != nil {
		return nil, err
	}
	plan := &Plan{
		PrunePlan: registryPlan,
		remake:    func(ctx context.Context) (*Plan, error) { return MakePlan(ctx, client, blueprint, opts) },
	}
	if len(plan.Releases) == 0 {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("there is no release at %s; `bundle list PREFIX` names the blueprints", blueprint))
	}
	if warning != "" && len(plan.Manifests) > 0 {
		plan.Warnings = append(plan.Warnings, warning)
	}
	return plan, nil
}

// askCluster returns a warning if prune may go on without knowing all that the cluster uses.
func askCluster(ctx context.Context, blueprint string, opts Options) (used usage, warning string, err error) {
	if opts.Cluster == nil {
		return usage{}, "no cluster is configured, so what a cluster runs is unknown; name one with --kubeconfig, or keep its release with --protect", nil
	}
	used, err = readUsage(ctx, opts.Cluster.Kube, blueprint)
	switch {
	case err == nil:
		return used, "", nil
	case opts.IgnoreClusterErrors && ctx.Err() == nil:
		return used, fmt.Sprintf("the cluster at %s did not say all that it runs, so keep its release with --protect: %v", opts.Cluster.Server(), err), nil
	}
	return usage{}, "", fmt.Errorf("nothing was deleted, because the cluster at %s did not say all that it runs: %w\n"+
		"Run this again once it answers and lets you list those objects. "+
		"To go on without it, keep its release with --protect, and add --ignore-cluster-errors", opts.Cluster.Server(), err)
}

// CheckCurrent plans again, and fails if other manifests would be deleted now. Call it
// after a long wait, such as for a user's answer. Run asks the cluster again only
// if another command has been at work in the registry.
func (p *Plan) CheckCurrent(ctx context.Context) error {
	now, err := p.remake(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(now.Manifests, p.Manifests) {
		return errors.New("the registry or the cluster has changed meanwhile, so nothing was deleted; run the command again")
	}
	return nil
}
