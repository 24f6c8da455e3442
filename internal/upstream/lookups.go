package upstream

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/pkg/oci"
)

// This file serves the search for what operators start. That search asks about images
// that may never be carried, so most of its requests leave no pin.

// Check gives nil if an image exists, and [ErrSkipped] where [Fetcher.Image] would skip
// it as a guess. An image that the lock pins is taken to exist.
func (f *Fetcher) Check(ctx context.Context, ref oci.Reference) error {
	if pin, kept := f.lockedPin("", lock.Request{Kind: lock.Image, From: ref.String()}); kept && !pin.Skipped {
		return nil
	}
	outcome, err := f.images.GetContext(ctx, imageKey{ref, true}, func() (lookup, error) {
		return withSlot(ctx, f, func() (lookup, error) { return f.lookUpImage(ctx, ref, true) })
	})
	if outcome.absent || errors.Is(err, oci.ErrDenied) {
		return skipError{err}
	}
	return err
}

// Digest pins an image as [Fetcher.Image] does, but asks no registry if the lock has the pin.
func (f *Fetcher) Digest(ctx context.Context, ref oci.Reference) (digest.Digest, error) {
	if pin, kept := f.lockedPin("", lock.Request{Kind: lock.Image, From: ref.String()}); kept && !pin.Skipped {
		return pin.Digest, nil
	}
	image, err := f.Image(ctx, ref, false)
	return image.Descriptor.Digest, err
}

type question struct{ subject, text string }

// Remember gives the lock's answer to a question about an image or a repository, or else
// what find gives. Either way, the answer goes into [Fetcher.Lock].
func (f *Fetcher) Remember(subject oci.Reference, text string, find func() ([]string, error)) ([]string, error) {
	name := subject.String()
	return f.answers.Get(question{name, text}, func() (found []string, err error) {
		known := false
		if f.opts.Lock != nil && !f.isUpdated(lock.Pin{Request: lock.Request{Kind: lock.Image, From: name}}) {
			found, known = f.opts.Lock.Lookups[name][text]
		}
		if !known {
			found, err = find()
		}
		if err != nil {
			return nil, err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.lookups == nil {
			f.lookups = lock.Lookups{}
		}
		if f.lookups[name] == nil {
			f.lookups[name] = map[string][]string{}
		}
		f.lookups[name][text] = found
		return found, nil
	})
}
