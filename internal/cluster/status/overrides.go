package status

import (
	"fmt"
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
)

// overrides says, by address, why an object counts as not Ready whatever Flux says of it.
type overrides map[string]string

// forAbsentObjects makes a row for each override that no listed object has.
func (o overrides) forAbsentObjects(listed []ObjectStatus) []ObjectStatus {
	absent := maps.Clone(o)
	for _, row := range listed {
		delete(absent, row.Address)
	}
	var rows []ObjectStatus
	for _, address := range slices.Sorted(maps.Keys(absent)) {
		rows = append(rows, ObjectStatus{Address: address, Message: absent[address]})
	}
	return rows
}

// setBackOverrides marks all that a channel applies, if the cluster has run a later version from it.
func setBackOverrides(tree *kube.Tree, later string) overrides {
	if later == "" {
		return nil
	}
	found := overrides{tree.Follower.ID.String(): fmt.Sprintf(
		"the channel was set back: this cluster has run a later promotion, of %s. Run `bundle promote` with that release again, or with --allow-downgrade to stay on this one", later)}
	for _, root := range tree.Roots {
		found[root.ID.String()] = "the channel was set back from " + later
	}
	return found
}

// unfinishedApplyOverrides marks the top-level Kustomizations that an interrupted
// apply has yet to create or change. Those of the old release may all be Ready.
func unfinishedApplyOverrides(tree *kube.Tree, history []cluster.Attempt) overrides {
	if len(history) == 0 || history[len(history)-1].Outcome == cluster.OutcomeReady {
		return nil
	}
	digests := map[string]string{}
	for _, root := range tree.Roots {
		digests[root.ID.String()] = root.GetAnnotations()[emit.DigestAnnotation]
	}
	installed := slices.Compact(slices.Sorted(maps.Values(digests)))

	last := history[len(history)-1]
	pending := last.Pending
	if pending == nil {
		if len(installed) < 2 {
			return nil
		}
		// Earlier versions of bundle noted nothing, but two releases at once give it away.
		pending = &cluster.PendingSwitch{Version: last.Version, To: last.Digest, Roots: slices.Collect(maps.Keys(digests))}
	} else if !slices.Contains(installed, pending.From.String()) && !slices.Contains(installed, pending.To.String()) {
		return nil // something other than apply has installed a third release since
	}

	found := overrides{}
	for _, address := range pending.Roots {
		if digests[address] != pending.To.String() {
			found[address] = "the apply of " + pending.Version + " has not reached it; run that again"
		}
	}
	if len(found) == 0 {
		// The release is the same and the site's settings may not be, which no digest shows.
		for _, address := range pending.Roots {
			found[address] = "the apply of " + pending.Version + " is unfinished; run that again"
		}
	}
	return found
}
