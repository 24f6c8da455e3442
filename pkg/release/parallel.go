package release

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// maxParallel is how many requests, or chains of them, run at a time.
const maxParallel = 32

// mapParallel calls fn for all the items side by side, and returns the results
// in the order of the items. The first error cancels the other calls.
func mapParallel[In, Out any](ctx context.Context, items []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxParallel)
	for i, item := range items {
		calls.Go(func() (err error) {
			results[i], err = fn(ctx, item)
			return err
		})
	}
	return results, calls.Wait()
}

// tryAll calls fn for all the items side by side, even after an error, and
// returns each call's error in the order of the items.
func tryAll[In any](items []In, fn func(In) error) []error {
	errs := make([]error, len(items))
	var calls errgroup.Group
	calls.SetLimit(maxParallel)
	for i, item := range items {
		calls.Go(func() error {
			errs[i] = fn(item)
			return nil
		})
	}
	_ = calls.Wait()
	return errs
}
