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

// pinned answers a request in its two steps, and names it in any error.
// resolve fills in the answer's fields, and runs only where the lock has none to keep.
func pinned[V any](ctx context.Context, f *Fetcher, name string, request lock.Request,
	resolve func() (lock.Pin, error), load func(lock.Pin) (V, error),
) (value V, err error) {
	pin, err := f.pins.GetContext(ctx, request, func() (lock.Pin, error) {
		if pin, ok := f.kept(name, request); ok {
			return pin, nil
		}
		if f.opts.Frozen {
			return lock.Pin{}, errUnpinned
		}
		return resolve()
	})
	if err == nil {
		pin.Request = request
		f.use(name, pin)
		value, err = load(pin)
		err = f.explain(pin, err)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", request, err)
	}
	return value, nil
}

var errUnpinned = fmt.Errorf("%w: it has no pin for this; run `bundle lock`", ErrStale)

// kept is the lock's pin for a request, unless an update moves it.
func (f *Fetcher) kept(name string, request lock.Request) (lock.Pin, bool) {
	pin, ok := f.locked[request]
	if !ok || f.opts.UpdateAll {
		return pin, false
	}
	pin.UsedBy = slices.Concat(pin.UsedBy, []string{name})
	return pin, !slices.ContainsFunc(f.opts.Update, func(update string) bool { return answersTo(pin, update) })
}

// explain adds the way out where the upstream no longer has what the lock pins.
func (f *Fetcher) explain(pin lock.Pin, err error) error {
	if !errors.Is(err, ErrMismatch) && !errors.Is(err, source.ErrNoMatch) {
		return err
	}
	if locked, ok := f.locked[pin.Request]; !ok || locked.Answer() != pin.Answer() {
		return err
	}
	return fmt.Errorf("%w\n%s pins %s. To take what the upstream has now, run `bundle lock --update %s`",
		err, lock.FileName, pin.Answer(), shortName(pin))
}

func (f *Fetcher) use(name string, pin lock.Pin) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, ok := f.used[pin.Request]
	if ok && pin.Skipped {
		return // an image that was found stays so
	}
	pin.UsedBy = earlier.UsedBy
	if at, listed := slices.BinarySearch(pin.UsedBy, name); !listed && name != "" {
		pin.UsedBy = slices.Insert(slices.Clone(pin.UsedBy), at, name)
	}
	f.used[pin.Request] = pin
}

// Lock holds the pins that this run has used so far.
func (f *Fetcher) Lock() *lock.Lock {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &lock.Lock{Pins: slices.SortedFunc(maps.Values(f.used), func(a, b lock.Pin) int {
		return cmp.Compare(a.String(), b.String())
	})}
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
		return slices.ContainsFunc(pins, func(pin lock.Pin) bool { return answersTo(pin, name) })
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

// answersTo reports whether a user may mean a pin by a name.
func answersTo(pin lock.Pin, name string) bool {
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

func shortName(pin lock.Pin) string {
	name, _, _ := strings.Cut(cmp.Or(pin.Chart, pin.From), "?")
	name = path.Base(name)
	if end := strings.IndexAny(name, ":@"); pin.Kind == lock.Image && end >= 0 {
		return name[:end]
	}
	return strings.TrimSuffix(name, ".git")
}
