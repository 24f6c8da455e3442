package release

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/pkg/oci"
)

// Pruning deletes a blueprint's old releases from a registry, with the images,
// charts and sources that no other release uses. It has two steps.
//
// [PlanPrune] only reads, and returns the plan as data. It
//
//  1. reads every release under the prefix, since blueprints share images (this file);
//  2. decides which of the blueprint's releases stay (prune_keep.go);
//  3. lists the manifests that only the others need (prune_deletions.go), and what goes with the last release (prune_whole.go).
//
// [PrunePlan.Run] takes the prefix's lock and deletes those manifests (prune_run.go).

// PruneOptions say which releases stay, besides those that a channel points at.
type PruneOptions struct {
	// Keep is how many of the highest versions stay.
	Keep int
	// Protect names further releases that stay, by version or by digest.
	Protect []string
	// Running holds the digests of the releases, charts and sources that Flux uses in a cluster.
	Running []digest.Digest
	// RunningImages are the images that a cluster's Pods and workloads use.
	RunningImages []RunningImage
	// AskCluster, if set, gives Running and RunningImages anew. [PrunePlan.Run] calls
	// it after another command's turn, during which a cluster may have been rolled back.
	AskCluster func(context.Context) ([]digest.Digest, []RunningImage, error)
	// DropUnfinished deletes unfinished imports even if their versions are among the highest.
	DropUnfinished bool
	// DropChannels deletes the blueprint's channels with its releases. It is an error if any release stays.
	DropChannels bool
}

// RunningImage is an image that something in a cluster uses.
type RunningImage struct {
	// Ref is the image's upstream name or its name in the site's registry.
	// If it has a digest, then only the digest counts.
	Ref oci.Reference
	// User names the Pod or the workload, for messages.
	User string
}

// PrunePlan is what [PlanPrune] has decided. Nothing is deleted before [PrunePlan.Run].
type PrunePlan struct {
	// Releases are all of the blueprint's releases, the highest version first.
	Releases []PruneDecision `json:"releases"`
	// Manifests are the manifests to delete.
	Manifests []oci.Reference `json:"manifests"`
	// Left has a line for each part that stays although no fully imported release will use
	// it: another tag leads to it, or an unfinished import needs it.
	Left []string `json:"left"`

	deletions deletions
	// obsoleteNotes are the tags of import notes that are of no more use.
	obsoleteNotes []string

	// Run needs the rest to tell whether the plan is out of date, and to make it again.
	client    *oci.Client
	blueprint oci.Reference
	opts      PruneOptions
	locker    *registrylock.Locker
	locks     registrylock.Snapshot
}

// PruneDecision says whether one release is deleted.
type PruneDecision struct {
	ID
	Delete bool `json:"delete"`
	// Reason says why the release stays. It is empty if Delete is set.
	Reason string `json:"reason,omitempty"`
}

// PlanPrune works out what to delete of the blueprint at PREFIX/name. It writes nothing.
func PlanPrune(ctx context.Context, client *oci.Client, blueprint oci.Reference, opts PruneOptions) (*PrunePlan, error) {
	plan := &PrunePlan{client: client.ForWriting(), blueprint: blueprint, opts: opts, locker: newLocker(client, LayoutOf(blueprint).Prefix)}
	// Planning takes no lock. It notes who has held the lock so far, before it reads
	// anything else, so that Run can tell whether the registry may have changed since.
	locks, err := readLocks(ctx, plan.locker)
	if err != nil {
		return nil, err
	}
	plan.locks, err = plan.locker.CheckGoals(ctx, locks)
	if err != nil {
		return nil, err
	}
	found, err := readForPrune(ctx, plan.client, blueprint, opts)
	if err != nil {
		return nil, err
	}
	// Removing a whole blueprint is safe to repeat, and then finds at most its marker.
	removesAll := opts.Keep == 0 && len(opts.Protect) == 0
	if len(found.own) == 0 && !removesAll {
		return nil, fmt.Errorf("%w at %s; name a blueprint as PREFIX/NAME", ErrNoSuchRelease, blueprint)
	}
	if err := checkProtected(found.own, opts.Protect); err != nil {
		return nil, err
	}
	if err := plan.decide(ctx, found, keepByRule(found, opts)); err != nil {
		return nil, err
	}
	return plan, nil
}

// decide fills in the plan. kept starts as the result of [keepByRule], and decide
// adds the releases whose images, charts or sources are still in use.
func (plan *PrunePlan) decide(ctx context.Context, found prefixState, kept *keepSet) error {
	manifests, err := readManifestGraph(ctx, plan.client, kept.without(found.own), found.all())
	if err != nil {
		return err
	}
	kept.addStillPulled(found.own, manifests, plan.opts)

	plan.Releases = []PruneDecision{}
	for _, r := range found.own {
		plan.Releases = append(plan.Releases, PruneDecision{ID: r.id(), Delete: !kept.has(r), Reason: kept.reasons[r]})
	}
	plan.deletions, plan.Left = listDeletions(kept.without(found.own), kept, manifests)
	plan.Left = append(plan.Left, describeUnfinished(found, kept)...)
	if err := plan.addWholeBlueprint(ctx, found); err != nil {
		return err
	}
	plan.Manifests = plan.deletions.manifests()
	plan.obsoleteNotes = found.obsoleteNotes
	return nil
}

// prefixState is what prune has read of a prefix. Unfinished imports count as releases.
type prefixState struct {
	// own are the releases of the blueprint that is pruned, the highest version first.
	own []*storedRelease
	// others are the releases of all other blueprints.
	others []*storedRelease
	// channels are the blueprint's.
	channels      []channelTag
	obsoleteNotes []string
}

func (s prefixState) all() []*storedRelease {
	return append(append([]*storedRelease{}, s.own...), s.others...)
}

func readForPrune(ctx context.Context, client *oci.Client, blueprint oci.Reference, opts PruneOptions) (prefixState, error) {
	named := LayoutOf(blueprint)
	found, err := readPrefix(ctx, client, named.Prefix, named.Name)
	if err != nil {
		return prefixState{}, err
	}
	if len(found.damaged) > 0 {
		return prefixState{}, fmt.Errorf("%w\nNothing is deleted while it is unknown what a release uses; `bundle import --repair` mends one", errors.Join(found.damaged...))
	}
	unfinished, obsoleteNotes, err := readUnfinishedImports(ctx, client, named.Prefix, found.releases)
	if err != nil {
		return prefixState{}, err
	}
	found.add(storedReleases{releases: unfinished})
	found.sort()

	state := prefixState{obsoleteNotes: obsoleteNotes}
	for _, r := range found.releases {
		if r.record.Name == named.Name {
			state.own = append(state.own, r)
		} else {
			state.others = append(state.others, r)
		}
	}
	if len(state.own) > 0 && !opts.DropChannels {
		state.channels, err = readChannels(ctx, client, state.own[0].layout)
	}
	return state, err
}
