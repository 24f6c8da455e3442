package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/pkg/oci"
)

// Run deletes the plan's manifests, under the prefix's lock. Freeing their blobs
// is the registry's own job. A plan with nothing to delete writes nothing.
//
// If another command has been at work since the plan was made, Run first brings the
// plan up to date. That may spare releases and content, but never deletes a further release.
func (plan *PrunePlan) Run(ctx context.Context) error {
	if len(plan.Manifests) == 0 {
		return nil
	}
	err := plan.runUnderLock(ctx)
	if errors.Is(err, oci.ErrNoSpace) {
		err = plan.runOnFullDisk(ctx)
	}
	if errors.Is(err, oci.ErrNoDeletes) {
		return fmt.Errorf("%w\nHave its administrator allow them (for distribution, set storage.delete.enabled, or REGISTRY_STORAGE_DELETE_ENABLED=true), and prune again", err)
	}
	return err
}

func (plan *PrunePlan) runUnderLock(ctx context.Context) error {
	return plan.locker.Do(ctx, registrylock.Request{Command: pruneCommand}, func(ctx context.Context, locks registrylock.Snapshot) error {
		if plan.isOutOfDate(locks) {
			if err := plan.update(ctx); err != nil {
				return err
			}
		}
		for _, stage := range plan.deletions.stages() {
			if err := deleteAll(ctx, plan.client, stage); err != nil {
				return err
			}
		}
		// These tags do no harm where the registry refuses to delete them, and the next prune tries again.
		_ = plan.tidyMarkerRepository(ctx, slices.Concat(plan.obsoleteNotes, locks.EndedTags()))
		return nil
	})
}

// runOnFullDisk makes room for the lock's tag by deleting the old releases' own
// signatures first. No other release needs those, and while the disk is full
// no other command can take the lock either.
func (plan *PrunePlan) runOnFullDisk(ctx context.Context) error {
	if err := plan.update(ctx); err != nil {
		return err
	}
	if err := deleteAll(ctx, plan.client, plan.deletions.releaseSignatures); err != nil {
		return err
	}
	err := plan.runUnderLock(ctx)
	if errors.Is(err, oci.ErrNoSpace) {
		return fmt.Errorf("the registry at %s has %w, not even for the tag with which prune takes its turn; free 1 MiB there, and prune again", plan.blueprint.Registry, oci.ErrNoSpace)
	}
	return err
}

// isOutOfDate reports whether another command has held the lock, or an import has started, since the plan was made.
func (plan *PrunePlan) isOutOfDate(now registrylock.Snapshot) bool {
	isNewNote := func(tag string) bool { return isImportNoteTag(tag) && !slices.Contains(plan.locks.Tags, tag) }
	return len(now.ActiveSince(plan.locks)) > 0 || slices.ContainsFunc(now.Tags, isNewNote)
}

// update makes the plan again. It keeps each release that the old plan did not delete, since nobody has agreed to lose it.
func (plan *PrunePlan) update(ctx context.Context) error {
	decided := map[digest.Digest]PruneDecision{}
	for _, decision := range plan.Releases {
		decided[decision.Digest] = decision
	}
	found, err := readForPrune(ctx, plan.client, plan.blueprint, plan.opts)
	if err != nil {
		return err
	}
	if plan.opts.AskCluster != nil {
		plan.opts.Running, plan.opts.RunningImages, err = plan.opts.AskCluster(ctx)
		if err != nil {
			return err
		}
	}
	kept := keepByRule(found, plan.opts)
	for _, r := range kept.without(found.own) {
		if earlier := decided[r.Digest()]; !earlier.Delete {
			kept.add(r, cmp.Or(earlier.Reason, "it has arrived since prune started"))
		}
	}
	return plan.decide(ctx, found, kept)
}

// tidyMarkerRepository deletes tags that earlier commands have left in PREFIX/bundles.
func (plan *PrunePlan) tidyMarkerRepository(ctx context.Context, tags []string) error {
	repository := LayoutOf(plan.blueprint).Prefix.Repository(markerRepository)
	digests, err := mapParallel(ctx, tags, func(ctx context.Context, tag string) (digest.Digest, error) {
		// No repair writes these manifests again, so a damaged one must be deleted too.
		return digestHoldingTag(ctx, plan.client.ForRepair(), repository.WithTag(tag), "")
	})
	if err != nil {
		return err
	}
	tagsOf := map[digest.Digest][]string{}
	for i, sum := range digests {
		if sum != "" {
			tagsOf[sum] = append(tagsOf[sum], tags[i])
		}
	}
	var leftovers []deletion
	for _, sum := range slices.Sorted(maps.Keys(tagsOf)) {
		leftovers = append(leftovers, deletion{ref: withDigest(repository, sum), tags: tagsOf[sum]})
	}
	return deleteAll(ctx, plan.client, leftovers)
}

// deleteAll works on the repositories side by side. Within one it goes in order,
// because some registries fail on two deletes at once. A failure does not cut off
// the requests to other repositories, so that none is still under way when the lock ends.
func deleteAll(ctx context.Context, client *oci.Client, all []deletion) error {
	byRepository := map[string][]deletion{}
	for _, d := range all {
		byRepository[d.ref.Name()] = append(byRepository[d.ref.Name()], d)
	}
	errs := tryAll(slices.Collect(maps.Values(byRepository)), func(inOrder []deletion) error {
		for _, d := range inOrder {
			if err := d.run(ctx, client); err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(errs...)
}

func (d deletion) run(ctx context.Context, client *oci.Client) error {
	if d.ref.Digest == "" {
		_ = client.Delete(ctx, d.ref) // many registries can't delete a tag alone, and it does no harm
		return nil
	}
	// The children go first, because only their index leads to them. A registry
	// that refuses while the index is there is asked again afterwards.
	var refused []oci.Reference
	for _, child := range d.children {
		if client.Delete(ctx, child) != nil {
			refused = append(refused, child)
		}
	}
	if err := d.deleteManifest(ctx, client); err != nil {
		return err
	}
	for _, child := range refused {
		if err := client.Delete(ctx, child); err != nil {
			return err
		}
	}
	return nil
}

// deleteManifest deletes the manifest and its tags. Most registries delete the tags
// with the manifest. Some leave them behind, and some refuse while a tag is there.
func (d deletion) deleteManifest(ctx context.Context, client *oci.Client) error {
	err := client.Delete(ctx, d.ref)
	refusedForTags := errors.Is(err, oci.ErrUnsupported) && !errors.Is(err, oci.ErrNoDeletes)
	if err != nil && !refusedForTags {
		return err
	}
	for _, tag := range d.tags {
		current, _ := digestAt(ctx, client, d.ref.WithTag(tag))
		if current == d.ref.Digest {
			_ = client.Delete(ctx, d.ref.WithTag(tag))
		}
	}
	if refusedForTags {
		return client.Delete(ctx, d.ref)
	}
	return nil
}
