// Package memo does each distinct piece of work once, however many goroutines
// ask for it, and gives all of them the same result.
package memo

import (
	"context"
	"sync"
)

// Map remembers results by key, errors included. Its zero value is ready to use.
type Map[K comparable, V any] struct{ calls sync.Map }

type call[V any] struct {
	done  chan struct{}
	value V
	err   error
	// cancelled means that the call failed because its caller gave up.
	cancelled bool
}

// Get returns what the first compute for this key returned.
func (m *Map[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	return m.GetContext(context.Background(), key, compute)
}

// GetContext is Get for work that stops when ctx ends. Such a failure says
// nothing about the work, so it is forgotten and the next caller computes again.
func (m *Map[K, V]) GetContext(ctx context.Context, key K, compute func() (V, error)) (V, error) {
	for {
		entry, started := m.calls.Load(key)
		if !started {
			entry, started = m.calls.LoadOrStore(key, &call[V]{done: make(chan struct{})})
		}
		c := entry.(*call[V])
		if !started {
			defer close(c.done)
			c.value, c.err = compute()
			c.cancelled = c.err != nil && ctx.Err() != nil
			if c.cancelled {
				m.calls.Delete(key)
			}
			return c.value, c.err
		}
		select {
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		case <-c.done:
			if !c.cancelled {
				return c.value, c.err
			}
		}
	}
}
