package pack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
)

// LockOptions adjust [Lock].
type LockOptions struct {
	Options
	// Update moves pins within their ranges: all of them, or those that Names picks.
	Update bool
	// Names are those of Flux objects, charts or images, or URLs.
	Names []string
}

// LockResult says what [Lock] wrote.
type LockResult struct {
	Report
	File    string        `json:"file"`
	Pins    int           `json:"pins"`
	Changes []lock.Change `json:"changes"`
}

// Lock pins every range, branch and tag in the lock beside the blueprint. It keeps
// the pins that are there, and drops those that nothing uses any more. After an
// error the file is as it was.
func Lock(ctx context.Context, bp *blueprint.Blueprint, opts LockOptions) (*LockResult, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := newPacker(bp, opts.Options, upstream.Options{UpdateAll: opts.Update && len(opts.Names) == 0, Update: opts.Names})
	if err != nil {
		return nil, err
	}
	found, err := p.resolve(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.pinEvidence(ctx, found); err != nil {
		return nil, err
	}
	if err := p.upstream.CheckUpdate(); err != nil {
		return nil, p.hideStandIns(err)
	}
	updated := p.withoutStandInSecrets(ctx, p.upstream.Lock(), found)
	if err := updated.Write(lockPath(bp)); err != nil {
		return nil, err
	}
	changes := append([]lock.Change{}, lock.Compare(p.lock, updated)...) // [] in JSON, and not null
	return &LockResult{Report: p.report.finish(), File: lockPath(bp), Pins: len(updated.Pins), Changes: changes}, nil
}

func lockPath(bp *blueprint.Blueprint) string {
	return filepath.Join(filepath.Dir(bp.File), lock.FileName)
}

// readLock gives nil if there is no lock, unless one is required.
func readLock(bp *blueprint.Blueprint, required bool) (*lock.Lock, error) {
	found, err := lock.Read(lockPath(bp))
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return found, err
	case required:
		return nil, inputError{fmt.Errorf("there is no %s: run `bundle lock`, and commit the file", lockPath(bp))}
	}
	return nil, nil
}

// checkNoPinIsUnused fails if the lock pins something that this run did not ask for.
func (p *packer) checkNoPinIsUnused() error {
	if p.lock == nil {
		return nil
	}
	if err := p.upstream.CheckUnused(); err != nil {
		return inputError{p.hideStandIns(err)}
	}
	return nil
}

// hideStandIns is for an error that lists pins, which may hold a stand-in's secret value.
func (p *packer) hideStandIns(err error) error {
	return faultsError{text: p.standIns.secrets.HideExceptShortNumbers(err.Error()), causes: []error{err}}
}

// withoutStandInSecrets makes a lock fit to commit. A stand-in's Secret may have
// supplied part of a URL or of an image's name, such as a token in a Helm
// repository's path. That part is replaced by a fingerprint of it.
func (p *packer) withoutStandInSecrets(ctx context.Context, pinned *lock.Lock, found resolved) *lock.Lock {
	fingerprint := p.standIns.secrets.Fingerprint
	holdsSecretValue := func(pin lock.Pin) bool { return fmt.Sprint(editPin(pin, fingerprint)) != fmt.Sprint(pin) }
	if !slices.ContainsFunc(pinned.Pins, holdsSecretValue) {
		return pinned
	}
	// The match may be a coincidence, as with a user named "postgres". A request
	// came from a Secret only if the scrambled renders don't repeat it.
	for _, c := range found.clusters {
		p.scrambledRender(ctx, c)
	}
	fromSecret := p.fetcher.log.notReplayed()
	for _, image := range found.images {
		fromSecret[imageRequest(image.ref)] = image.fromSecret
	}
	for i, pin := range pinned.Pins {
		if fromSecret[pin.Request] {
			pinned.Pins[i] = editPin(pin, fingerprint)
		} else {
			pinned.Pins[i].UsedBy = p.withoutSecretNames(pin.UsedBy, found)
		}
	}
	return pinned
}

// withoutSecretNames drops the names of Flux objects that came from a stand-in's Secret:
// those that hold one of its values, and are gone from the scrambled renders.
func (p *packer) withoutSecretNames(names []string, found resolved) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		holdsSecretValue := p.standIns.secrets.Fingerprint(name) != name
		return holdsSecretValue && !scrambledRenderHasName(found.clusters, name)
	})
}

func scrambledRenderHasName(clusters []*cluster, name string) bool {
	for _, c := range clusters {
		for n := range c.scrambled.All() {
			if n.ID.Name == name {
				return true
			}
		}
	}
	return false
}

// usablePins is the lock as the fetcher needs it, with each fingerprint turned
// back into the stand-in's value.
func (p *packer) usablePins() *lock.Lock {
	usable := &lock.Lock{}
	for _, pin := range p.lock.Pins {
		if !isMaskedSkip(pin) {
			usable.Pins = append(usable.Pins, editPin(pin, p.standIns.secrets.Restore))
		}
	}
	return usable
}

// isMaskedSkip recognises a pin that only older versions of bundle wrote: a guess
// that no registry had, with *** in place of a secret value.
func isMaskedSkip(pin lock.Pin) bool {
	return pin.Skipped && strings.Contains(pin.From, redact.Hidden)
}

// editPin passes each of a pin's names and URLs through edit.
func editPin(pin lock.Pin, edit func(string) string) lock.Pin {
	pin.UsedBy = slices.Clone(pin.UsedBy)
	for _, field := range []*string{&pin.From, &pin.Chart, &pin.Ref, &pin.Version, &pin.Archive} {
		*field = edit(*field)
	}
	for i, name := range pin.UsedBy {
		pin.UsedBy[i] = edit(name)
	}
	return pin
}
