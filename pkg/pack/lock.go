package pack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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
	if bp.OnlyCluster != "" || len(bp.Overrides) > 0 {
		return nil, inputError{errors.New("a lock pins what all clusters need: lock the whole blueprint, with its own variables")}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := newPacker(bp, opts.Options, upstream.Options{UpdateAll: opts.Update && len(opts.Names) == 0, Update: opts.Names, PinsOnly: true})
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
		return nil, p.hideSecretsIn(err, found)
	}
	updated := p.upstream.Lock()
	updated.Operators = p.olmOperators
	fromSecret := p.requestsFromSecrets(ctx, updated, found)
	p.removeStandInSecrets(updated, fromSecret, found)
	p.removeSecretLookups(updated.Lookups, found)
	if err := p.checkLockHoldsOnlyCommitted(ctx, updated, fromSecret, found); err != nil {
		return nil, err
	}
	if err := updated.Write(lockPath(bp)); err != nil {
		return nil, err
	}
	changes := []lock.Change{} // [] in JSON, and not null
	for _, change := range lock.Compare(p.lock, updated) {
		changes = append(changes, p.changeForDisplay(change, fromSecret, found))
	}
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

// checkNoPinIsUnused adds a fault if the lock pins something that this run did not ask for.
func (p *packer) checkNoPinIsUnused(found resolved) {
	if p.lock == nil || !found.isWhole || !p.hasAllClusters() || len(p.blueprint.Overrides) > 0 {
		return
	}
	// A lock of an earlier version has a pin for a second source of this repository.
	for _, c := range found.clusters {
		for n := range c.All() {
			if n.ID.IsSource() && c.IsSelf(n.ID) {
				p.upstream.CountAsUsed(n.Object.Text("spec", "url"))
			}
		}
	}
	if err := p.upstream.CheckUnused(); err != nil {
		p.faults.inBlueprint(lockPath(p.blueprint))(p.hideSecretsIn(err, found))
	}
}

// hideSecrets hides the values of the stand-ins' Secrets, and of those that the clusters read.
func (p *packer) hideSecrets(text string, found resolved) string {
	for _, c := range found.clusters {
		text = c.Secrets().HideExceptShortNumbers(text)
	}
	return p.standIns.secrets.HideExceptShortNumbers(text)
}

// hideSecretsIn is for an error that lists pins.
func (p *packer) hideSecretsIn(err error, found resolved) error {
	return faultsError{text: p.hideSecrets(err.Error(), found), causes: []error{err}}
}

// changeForDisplay hides the secret values in a change, unless its new pin is known to be public.
func (p *packer) changeForDisplay(change lock.Change, fromSecret map[lock.Request]bool, found resolved) lock.Change {
	if change.New != nil && !fromSecret[change.New.Request] {
		return change
	}
	hide := func(pin *lock.Pin) *lock.Pin {
		if pin == nil {
			return nil
		}
		return new(editPin(*pin, func(text string) string { return p.hideSecrets(text, found) }))
	}
	return lock.Change{Old: hide(change.Old), New: hide(change.New)}
}

// requestsFromSecrets tells the pins of which a Secret supplied a part, such as a
// token in a Helm repository's path. It gives nil if no pin holds a secret value.
func (p *packer) requestsFromSecrets(ctx context.Context, pinned *lock.Lock, found resolved) map[lock.Request]bool {
	holdsSecretValue := func(pin lock.Pin) bool {
		text := fmt.Sprint(pin.From, " ", pin.Chart, " ", pin.Ref, " ", pin.Version, " ", pin.Archive, pin.UsedBy)
		return p.hideSecrets(text, found) != text
	}
	if !slices.ContainsFunc(pinned.Pins, holdsSecretValue) {
		return nil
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
	return fromSecret
}

// removeStandInSecrets makes a lock fit to commit. It puts a fingerprint in place of each
// part of a pin that a stand-in's Secret supplied, and adds the changed pins to fromSecret.
func (p *packer) removeStandInSecrets(pinned *lock.Lock, fromSecret map[lock.Request]bool, found resolved) {
	if fromSecret == nil {
		return
	}
	for i, pin := range pinned.Pins {
		if fromSecret[pin.Request] {
			pinned.Pins[i] = editPin(pin, p.standIns.secrets.Fingerprint)
			fromSecret[pinned.Pins[i].Request] = true
		} else {
			pinned.Pins[i].UsedBy = p.withoutSecretNames(pin.UsedBy, found)
		}
	}
}

// removeSecretLookups drops each lookup whose image or question holds a secret value.
// The next run then only has to look again. The answers come from the upstream.
func (p *packer) removeSecretLookups(lookups lock.Lookups, found resolved) {
	isPublic := map[string]bool{}
	for _, image := range found.images {
		isPublic[image.ref.Name()] = isPublic[image.ref.Name()] || !image.fromSecret
	}
	for subject, answers := range lookups {
		repository := lock.Request{Kind: lock.Image, From: subject}.WithoutVersion().From
		maps.DeleteFunc(answers, func(question string, _ []string) bool {
			if !isPublic[repository] {
				question = repository + " " + question
			}
			return p.hideSecrets(question, found) != question
		})
		if len(answers) == 0 {
			delete(lookups, subject)
		}
	}
}

// checkLockHoldsOnlyCommitted keeps the value of an uncommitted Secret out of the lock,
// which is committed. A pin may spell out the value of a committed one.
func (p *packer) checkLockHoldsOnlyCommitted(ctx context.Context, pinned *lock.Lock, fromSecret map[lock.Request]bool, found resolved) error {
	spellsSecret := func(pin lock.Pin) bool {
		return fromSecret[pin.Request] && p.hideSecrets(pin.String(), found) != pin.String()
	}
	if !slices.ContainsFunc(pinned.Pins, spellsSecret) {
		return nil
	}
	changes, _ := p.folder.Changes() // where Git can't be read, pack refuses the plain Secret
	p.refuseUncommittedSecrets(changes, plainSecretsOf(found.clusters), collectRenderInputs(found.clusters))
	return p.faults.err(ctx)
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
	usable := &lock.Lock{Lookups: p.lock.Lookups}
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
