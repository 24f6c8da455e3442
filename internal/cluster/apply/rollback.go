package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
)

// ErrNoRollback says that the cluster's history has no release to return to.
var ErrNoRollback = errors.New("there is nothing to roll back to")

// ReopenFunc is the [OpenFunc] of [Rollback], which has chosen the release and the site's settings.
type ReopenFunc func(ctx context.Context, ref oci.Reference, site emit.Site) (Target, error)

// Rollback applies the last release that was Ready, with the site patches that it had then.
//
// It is [Run] with three differences. It puts that release's Flux back without Flux's
// help. It ends the health checks and Helm actions of the release that it leaves, where
// Run would sit them out. And it waits for every HelmRelease.
func Rollback(ctx context.Context, c *cluster.Cluster, blueprint string, reopen ReopenFunc, opts Options) (*Result, error) {
	opts.AllowDowngrade = true
	opts.Bootstrap = true
	opts.isRollback = true
	var warnings []string
	open := func(ctx context.Context, s *cluster.Session) (Target, error) {
		state, err := s.ReadState(ctx, blueprint)
		if err != nil {
			return Target{}, err
		}
		earlier, ref, err := findRollback(ctx, s, state.History)
		if err != nil {
			return Target{}, err
		}
		site, err := s.Site(ctx, blueprint)
		if err != nil {
			return Target{}, err
		}
		site.Patches, warnings = patchesOf(earlier, site.Patches, state)
		target, err := reopen(ctx, ref, site)
		if errors.Is(err, oci.ErrNotFound) {
			err = fmt.Errorf("%w\nIf `bundle prune` has deleted it, `bundle import` its archive again, and then run this again", err)
		}
		if err != nil {
			return Target{}, fmt.Errorf("open %s %s, the last release that was Ready: %w", blueprint, earlier.Version, err)
		}
		return target, nil
	}
	result, err := run(ctx, c, blueprint, open, opts)
	if result != nil {
		result.Warnings = append(result.Warnings, warnings...)
	}
	return result, err
}

// findRollback returns the attempt to return to, and where its release is.
func findRollback(ctx context.Context, s *cluster.Session, history []cluster.Attempt) (cluster.Attempt, oci.Reference, error) {
	if err := checkNotFollowing(s.Tree); err != nil {
		return cluster.Attempt{}, oci.Reference{}, err
	}
	isWell, err := isAllWell(ctx, s)
	if err != nil {
		return cluster.Attempt{}, oci.Reference{}, err
	}
	const otherWay = "To install an earlier release, run `bundle apply REF --key PUB --allow-downgrade`"
	earlier, found := lastReady(history, cluster.InstalledIn(s.Tree), isWell)
	if !found {
		return cluster.Attempt{}, oci.Reference{}, fmt.Errorf("%w: the history of %s on the cluster at %s has no earlier release that was Ready.\n%s",
			ErrNoRollback, s.Blueprint, s.Server(), otherWay)
	}
	ref, err := cluster.ReleaseRepository(s.Tree, history)
	if err != nil {
		return cluster.Attempt{}, oci.Reference{}, fmt.Errorf("%w.\n%s", err, otherWay)
	}
	ref.Digest = earlier.Digest
	return earlier, ref, nil
}

// isAllWell reports whether all of the blueprint's nodes are Ready, and none of its Pods is failing.
func isAllWell(ctx context.Context, s *cluster.Session) (bool, error) {
	for n := range s.Tree.All() {
		if !n.Health().Ready || s.Tree.IsHeld(n) {
			return false, nil
		}
	}
	findings, _, err := s.FailingPods(ctx, pods.NamespacesOf(s.Tree.Roots...))
	isOurs := func(f pods.Finding) bool { return f.Owner.IsIn(s.Tree) }
	return !slices.ContainsFunc(findings, isOurs), err
}

// lastReady picks the attempt that a rollback returns to. That is the latest one that was
// Ready with another release, or other patches, than the cluster has now. The installed
// release may itself have been Ready, since a Pod can begin to crash at any time.
func lastReady(history []cluster.Attempt, installed cluster.Installed, isWell bool) (cluster.Attempt, bool) {
	if len(history) == 0 {
		return cluster.Attempt{}, false
	}
	last := history[len(history)-1]
	leaving := last
	if isInstalled := last.Digest == installed.Digest || last.Pending != nil; !isInstalled && !last.Rollback {
		leaving = cluster.Attempt{Digest: installed.Digest, Patches: installed.Patches}
		if last.Outcome != cluster.OutcomeReady && isWell {
			leaving = last // it failed before it changed anything, and what runs is fine
		}
	}
	for _, attempt := range slices.Backward(history) {
		isOther := !isSameRollout(attempt, leaving)
		// A second rollback finishes the first. It must not go on to an older release, or back to the bad one.
		if isOther && attempt.Outcome == cluster.OutcomeReady || !isOther && attempt.Rollback {
			return attempt, true
		}
	}
	return cluster.Attempt{}, false
}

func isSameRollout(a, b cluster.Attempt) bool {
	return a.Digest == b.Digest && slices.Equal(a.Patches, b.Patches)
}

// patchesOf returns the site patches with which an attempt ran, and warnings about what that changes.
//
// A patch with secret values that has been Ready stays, as it may have rotated a password.
func patchesOf(attempt cluster.Attempt, current []emit.Patch, state *cluster.SiteState) (patches []emit.Patch, warnings []string) {
	known := slices.Concat(current, state.EarlierPatches)
	var lost, dropped []string
	for _, label := range attempt.Patches {
		i := slices.IndexFunc(known, func(p emit.Patch) bool { return p.String() == label })
		if i < 0 {
			lost = append(lost, label)
			i = slices.IndexFunc(current, func(p emit.Patch) bool { return strings.HasPrefix(label, p.Name+" (") })
		}
		if i >= 0 {
			patches = append(patches, known[i])
		}
	}
	for _, patch := range current {
		wasReady := slices.ContainsFunc(state.History, func(a cluster.Attempt) bool {
			return a.Outcome == cluster.OutcomeReady && slices.Contains(a.Patches, patch.String())
		})
		i := slices.IndexFunc(patches, func(p emit.Patch) bool { return p.Name == patch.Name })
		switch keeps := patch.HasSecrets && wasReady; {
		case i < 0 && keeps:
			patches = append(patches, patch)
		case i < 0:
			dropped = append(dropped, patch.Name)
		case keeps:
			patches[i] = patch
		}
	}
	if len(dropped) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s was Ready without these site patches, so they are dropped. To keep one, give it again with --patch: %s",
			attempt.Version, strings.Join(dropped, ", ")))
	}
	if len(lost) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s was Ready with site patches that the cluster no longer has as they were. Give them again with --patch: %s",
			attempt.Version, strings.Join(lost, ", ")))
	}
	return patches, warnings
}

// patchesForRollback returns the patches that the next settings lack, and that a rollback
// may need: those of the last two rollouts that were Ready.
func patchesForRollback(state *cluster.SiteState, next emit.Site) []emit.Patch {
	var ready []cluster.Attempt
	for _, attempt := range slices.Backward(state.History) {
		if attempt.Outcome == cluster.OutcomeReady {
			ready = append(ready, attempt)
		}
	}
	ready = slices.CompactFunc(ready, isSameRollout)
	needed := map[string]bool{}
	for _, attempt := range ready[:min(len(ready), 2)] {
		// A version of bundle that noted no prefix may have stored secret values in the open.
		if attempt.Prefix.Registry == "" {
			continue
		}
		for _, label := range attempt.Patches {
			needed[label] = true
		}
	}
	var patches []emit.Patch
	for _, patch := range slices.Concat(state.Site.Patches, state.EarlierPatches) {
		isStillThere := slices.ContainsFunc(next.Patches, func(p emit.Patch) bool {
			return p.String() == patch.String() || p.Name == patch.Name && p.HasSecrets
		})
		if needed[patch.String()] && !patch.HasSecrets && !isStillThere {
			patches = append(patches, patch)
			delete(needed, patch.String())
		}
	}
	return patches
}
