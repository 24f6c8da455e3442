package pack

import (
	"context"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
)

// LockOptions adjust [Lock].
type LockOptions struct {
	Options
	// Update moves pins within their ranges: all, or those that Names picks.
	Update bool
	// Names are of objects, charts, images or URLs.
	Names []string
}

// LockResult says what [Lock] wrote.
type LockResult struct {
	Report
	File    string                `json:"file"`
	Pins    int                   `json:"pins"`
	Changes []lock.Change `json:"changes"`
}

// Lock pins every range, branch and tag in the lock beside the blueprint. It
// keeps the pins that are there, and drops those that nothing uses any more.
// After a fault the file is as it was.
func Lock(ctx context.Context, bp *blueprint.Blueprint, opts LockOptions) (*LockResult, error) {
	j, err := newJob(bp, opts.Options, upstream.Options{UpdateAll: opts.Update && len(opts.Names) == 0, Update: opts.Names})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	found, err := j.gather(ctx)
	if err == nil {
		err = j.pinEvidence(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	if err := j.upstream.CheckUpdate(); err != nil {
		return nil, err
	}
	pinned := j.upstream.Lock()
	if err := pinned.Write(lockPath(bp)); err != nil {
		return nil, err
	}
	changes := append([]lock.Change{}, lock.Compare(j.lock, pinned)...)
	return &LockResult{Report: j.report.done(), File: lockPath(bp), Pins: len(pinned.Pins), Changes: changes}, nil
}
