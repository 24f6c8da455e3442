package pack

import "golang.org/x/sync/errgroup"

// maxParallel is how many calls of [inParallel] run at once. Most wait on a small request.
const maxParallel = 32

// inParallel calls do for every index of items, and returns when all calls have.
func inParallel[T any](items []T, do func(i int)) { inParallelUpTo(maxParallel, items, do) }

// maxParallelClusters is how many clusters are rendered at once. Each runs many builds side by side.
const maxParallelClusters = 3

func inParallelUpTo[T any](limit int, items []T, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range items {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // no call fails
}
