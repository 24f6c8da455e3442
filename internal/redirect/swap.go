package redirect

import (
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// Swap gives a HelmRelease another artifact than its redirect names.
type Swap struct{ From, To digest.Digest }

// WithSwaps returns a copy of the redirects below n, with the swaps made. n belongs to a render
// of the release, which tells what each redirect's object is called in the cluster.
func WithSwaps(n *render.Node, redirects []release.Redirect, swaps map[object.ID]Swap) []release.Redirect {
	byTarget := map[release.Target]*render.Node{}
	for _, child := range n.Children {
		byTarget[targetOf(child.Object.Patchable())] = child
	}
	return swapIn(redirects, swaps, func(target release.Target) *render.Node { return byTarget[target] })
}

func swapIn(redirects []release.Redirect, swaps map[object.ID]Swap, find func(release.Target) *render.Node) []release.Redirect {
	redirects = slices.Clone(redirects)
	for i := range redirects {
		r := &redirects[i]
		r.Watched = alsoWatching(r.Watched, swaps)
		n := find(r.Target)
		if n == nil {
			continue
		}
		if swap, isSwapped := swaps[n.ID]; isSwapped {
			r.Artifact = swap.To
		}
		if r.Action == release.Expand {
			r.Children = swapIn(r.Children, swaps, inExpansion(n, r.Steps))
		} else {
			r.Children = WithSwaps(n, r.Children, swaps)
		}
	}
	return redirects
}

// inExpansion finds a ResourceSet's children by their place in its steps.
func inExpansion(set *render.Node, steps []release.Step) func(release.Target) *render.Node {
	children := childrenByObject(set)
	return func(target release.Target) *render.Node {
		index := target.Index
		for _, step := range steps[:min(max(target.Step, 0), len(steps))] {
			index += len(step.Resources)
		}
		if index < 0 || index >= len(set.Objects) {
			return nil
		}
		return children[set.Objects[index]]
	}
}

// alsoWatching adds to an Alert's sources those that stand in for them.
func alsoWatching(watched []release.WatchedSource, swaps map[object.ID]Swap) []release.WatchedSource {
	var all []release.WatchedSource
	for _, source := range watched {
		all = append(all, source)
		for _, swap := range swaps {
			if swap.From == source.Artifact {
				all = append(all, release.WatchedSource{Artifact: swap.To, Namespace: source.Namespace})
				break // a chart has only one counterpart
			}
		}
	}
	return all
}
