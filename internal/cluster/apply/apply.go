// Package apply installs or upgrades a release in a cluster that runs Flux.
//
// It does not apply workloads. It gives Flux the release's sources and its top-level
// Kustomizations, here called roots, and Flux applies all that lies below them. The
// work lies in the order: no root changes before Flux has verified the new sources,
// no object is deleted while it moves from one Kustomization to another, and nothing
// of the previous version is cleaned up before the new one is Ready.
//
// [Run] lists the phases. prepare reads the cluster and returns a change, which is
// data. A rollout then makes that change. What is held, protected and deleted is
// decided by package transition, as it is for plan and destroy.
package apply

import (
	"context"
	"errors"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Run installs or upgrades a blueprint, and returns once Flux runs the release and
// the previous version is cleaned up. If it is interrupted, the same call finishes
// the job, since every phase can be repeated and all progress is kept in the cluster.
//
// A refusal comes before any write but the Lease's, and has no result. After a later
// failure, the result says how far the rollout got.
func Run(ctx context.Context, c *cluster.Cluster, blueprint string, open OpenFunc, opts Options) (*Result, error) {
	return run(ctx, c, blueprint, func(ctx context.Context, _ *cluster.Session) (Target, error) { return open(ctx) }, opts)
}

// openInSession is an [OpenFunc] that may look at the cluster.
type openInSession func(context.Context, *cluster.Session) (Target, error)

func run(ctx context.Context, c *cluster.Cluster, blueprint string, open openInSession, opts Options) (*Result, error) {
	var result *Result
	work := func(ctx context.Context, s *cluster.Session) error {
		var turn copiesTurn
		defer func() { _ = turn.end(ctx) }()
		change, err := prepare(ctx, s, turn.takeAfter(open), opts)
		if err != nil {
			return err
		}
		if err := checkRights(ctx, s, change); err != nil {
			return err
		}

		ro := newRollout(s, change)
		result = ro.result
		err = inOrder(ctx,
			ro.installFlux,    // with --bootstrap: apply Flux itself, and wait until it runs
			ro.recordAttempt,  // add this run to the history in the cluster
			ro.applySources,   // apply the keys and sources, and wait until Flux has verified them
			ro.moveTags,       // with --move-tags: point the registry's image tags at this release
			ro.storeSettings,  // keep the site's settings, which have now proved to work
			ro.patchSecrets,   // write the site patches' values into the release's Secrets
			ro.interruptFlux,  // in a rollback: from here on, sit out no health check of the failed release
			ro.handOver,       // suspend old owners, and protect what Flux must not prune
			ro.endSyncs,       // with --adopt: remove a FluxInstance's sync, which would take a root back
			ro.takeOverCharts, // let Flux replace a spec.chart that was set by hand
			ro.switchRoots,    // point the roots at the new sources: the workloads change from here on
			turn.end,          // for a copy: let the next copy of its blueprint go on
			ro.awaitRoots,     // wait until the roots, and all below them, are Ready
			ro.cleanUp,        // delete what the release has dropped
		)
		return errors.Join(err, ro.recordOutcome(ctx, err))
	}

	// This runs in place of work if the user may not even take the Lease, so that one
	// error lists all the rights that are missing.
	listRights := func(ctx context.Context, s *cluster.Session) ([]kube.Right, error) {
		change, err := prepare(ctx, s, open, opts)
		if err != nil {
			return nil, err
		}
		return neededRights(ctx, s, change)
	}
	command := "apply"
	if opts.isRollback {
		command = "rollback"
	}
	err := c.Exclusively(ctx, blueprint, work, cluster.ExclusiveOptions{WaitOptions: opts.WaitOptions, Command: command, Rights: listRights})
	return result, err
}

// inOrder runs phases until one fails.
func inOrder(ctx context.Context, phases ...func(context.Context) error) error {
	for _, phase := range phases {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

// OpenFunc reads the settings that earlier runs stored in the cluster, lays the user's
// flags over them, and verifies the release. It may refuse a change of settings, such as
// another --cluster. [Run] calls it only once it has the Lease, since the run before may
// have changed the settings.
type OpenFunc func(context.Context) (Target, error)

// Target is a verified release in the site's registry, with the settings to apply it with.
type Target struct {
	Release *release.Release
	Site    emit.Site
	// Client and Prefix are how this program reaches the registry. The cluster may know
	// it by another name, which is in Site.
	Client *oci.Client
	Prefix oci.Prefix
}

// Options adjust [Run].
type Options struct {
	cluster.WaitOptions
	// AllowDowngrade accepts a lower version than the installed one.
	AllowDowngrade bool
	// Adopt takes over the release's objects that something else owns.
	Adopt bool
	// AllowUnchecked goes on though a part of the release can't be checked for such objects.
	AllowUnchecked bool
	// MoveTags points image tags that lead to other content at this release's images.
	MoveTags bool
	// Bootstrap first installs the Flux that the release has, or puts it in place of one that is down.
	Bootstrap bool
	// PullSecret is a Docker config. Its login for the site's registry is tested, and
	// then written into each namespace that has a source.
	PullSecret []byte

	// isRollback is set by [Rollback].
	isRollback bool
}

// Result is what [Run] did. It holds no secret value.
type Result struct {
	cluster.Installed
	// Previous is the version that was installed before, if any.
	Previous  string                `json:"previous,omitempty"`
	Adopted   []transition.Claim    `json:"adopted,omitempty"`
	MovedTags []release.TagConflict `json:"movedTags,omitempty"`
	// PinnedImages have gained their digests, because their tags have meant two things.
	PinnedImages []oci.Reference `json:"pinnedImages,omitempty"`
	// Suspended has the objects that a user had suspended. They were not waited for,
	// and still run what they ran before.
	Suspended []string `json:"suspended,omitempty"`
	cluster.Removal
	Warnings []string `json:"warnings,omitempty"`
}
