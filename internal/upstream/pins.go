package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// fetchPinned runs the two steps of a request, and names the request in any
// error. resolve asks the upstream for a pin, and runs only if the lock has none.
// load reads the pinned content. name is the Flux object that asks.
func fetchPinned[V any](ctx context.Context, f *Fetcher, name string, request lock.Request,
	resolve func() (lock.Pin, error), load func(lock.Pin) (V, error),
) (value V, err error) {
	pin, err := f.pins.GetContext(ctx, request, func() (lock.Pin, error) {
		if pin, ok := f.lockedPin(name, request); ok {
			return pin, nil
		}
		if f.opts.Frozen {
			return lock.Pin{}, errUnpinned
		}
		return resolve()
	})
	if err == nil {
		pin.Request = request
		f.recordPin(name, pin)
		value, err = load(pin)
		err = f.withUpdateAdvice(pin, err)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", request, err)
	}
	return value, nil
}

var errUnpinned = fmt.Errorf("%w: it has no pin for this; run `bundle lock`", ErrStale)

// lockedPin is the lock's pin for a request. It reports false if there is none,
// or if --update asks for a new one.
func (f *Fetcher) lockedPin(name string, request lock.Request) (lock.Pin, bool) {
	pin, ok := f.locked[request]
	pin.UsedBy = slices.Concat(pin.UsedBy, []string{name})
	return pin, ok && !f.isUpdated(pin)
}

// isUpdated reports whether --update asks for a new pin.
func (f *Fetcher) isUpdated(pin lock.Pin) bool {
	return f.opts.UpdateAll || slices.ContainsFunc(f.opts.Update, func(update string) bool { return matchesName(pin, update) })
}

// withUpdateAdvice says how to move a pin, where the upstream no longer has what the lock pins.
func (f *Fetcher) withUpdateAdvice(pin lock.Pin, err error) error {
	if !errors.Is(err, ErrMismatch) && !errors.Is(err, source.ErrNoMatch) {
		return err
	}
	locked, ok := f.locked[pin.Request]
	if !ok || locked.Answer() != pin.Answer() {
		return err
	}
	return fmt.Errorf("%w\n%s pins %s. To take what the upstream has now, run `bundle lock --update %s`",
		err, lock.FileName, pin.Answer(), shortName(pin))
}

// recordPin notes that this run has used a pin, on behalf of the named Flux object.
func (f *Fetcher) recordPin(name string, pin lock.Pin) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, ok := f.used[pin.Request]
	if ok && pin.Skipped {
		return // another mention of this image has found it
	}
	pin.UsedBy = earlier.UsedBy
	at, listed := slices.BinarySearch(pin.UsedBy, name)
	if !listed && name != "" {
		pin.UsedBy = slices.Insert(slices.Clone(pin.UsedBy), at, name)
	}
	f.used[pin.Request] = pin
}

// Lock holds the pins that this run has used so far.
func (f *Fetcher) Lock() *lock.Lock {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &lock.Lock{Lookups: f.lookups, Pins: slices.SortedFunc(maps.Values(f.used), func(a, b lock.Pin) int {
		return cmp.Compare(a.String(), b.String())
	})}
}

// CountAsUsed keeps [Fetcher.CheckUnused] from failing on the lock's pins for an address.
func (f *Fetcher) CountAsUsed(address string) {
	for request, pin := range f.locked {
		if request.From == withoutCredentials(strings.TrimRight(address, "/")) {
			f.recordPin("", pin)
		}
	}
}

// CheckUnused fails with [ErrStale] if the lock has pins that nothing asked for.
// Call it only after a run that has asked for everything, images included.
func (f *Fetcher) CheckUnused() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var unused []string
	for request := range f.locked {
		if _, ok := f.used[request]; !ok {
			unused = append(unused, request.String())
		}
	}
	if len(unused) == 0 {
		return nil
	}
	slices.Sort(unused)
	return fmt.Errorf("%w: it pins what nothing uses:\n  %s\nRun `bundle lock`", ErrStale, strings.Join(unused, "\n  "))
}

// CheckUpdate fails with [blueprint.ErrInvalid] if a name in [Options.Update]
// matches no pin, of the lock or of this run.
func (f *Fetcher) CheckUpdate() error {
	pins := slices.AppendSeq(f.Lock().Pins, maps.Values(f.locked))
	unknown := slices.DeleteFunc(slices.Clone(f.opts.Update), func(name string) bool {
		return slices.ContainsFunc(pins, func(pin lock.Pin) bool { return matchesName(pin, name) })
	})
	if len(unknown) == 0 {
		return nil
	}
	var choices []string
	for _, pin := range pins {
		choices = append(choices, shortName(pin))
		for _, name := range pin.UsedBy {
			choices = append(choices, path.Base(name))
		}
	}
	slices.Sort(choices)
	return fmt.Errorf("%w: nothing to update is named %s; the choices are: %s", blueprint.ErrInvalid,
		strings.Join(unknown, " or "), cmp.Or(strings.Join(slices.Compact(choices), ", "), "none"))
}

// matchesName reports whether a NAME of `bundle lock --update` means a pin.
func matchesName(pin lock.Pin, name string) bool {
	names := append([]string{pin.From, strings.TrimSuffix(pin.From, ".git"), shortName(pin)}, pin.UsedBy...)
	if pin.Kind == lock.Chart {
		names = append(names, pin.From+"/"+pin.Chart)
	}
	if pin.Kind == lock.Image {
		if image, err := oci.ParseImage(pin.From); err == nil {
			names = append(names, image.Name())
		}
	}
	name = strings.TrimRight(name, "/")
	return name != "" && slices.ContainsFunc(names, func(full string) bool {
		return full == name || strings.HasSuffix(full, "/"+name)
	})
}

// shortName is the shortest name that [matchesName] a pin: that of its chart, image or repository.
func shortName(pin lock.Pin) string {
	name, _, _ := strings.Cut(cmp.Or(pin.Chart, pin.From), "?")
	name = path.Base(name)
	if end := strings.IndexAny(name, ":@"); pin.Kind == lock.Image && end >= 0 {
		return name[:end]
	}
	return strings.TrimSuffix(name, ".git")
}
