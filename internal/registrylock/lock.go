// Package registrylock lets the commands that change one registry prefix take
// turns, from any machine. A registry has no compare-and-swap for tags, and may
// refuse to move or delete them. So the lock only ever adds tags to one repository,
// and lists them:
//
//	_lock.<command>.<group>.<nonce>        asks for the lock
//	_lock.<command>.<group>.<nonce>.<n>    says, for the nth time, that the command still runs
//	_lock.<command>.<group>.<nonce>.done   ends the request
//
// A command writes its request, and then lists the tags. It holds the lock if
// the list has its own request and no other that is still open. Two commands
// can't both find that, because whichever lists later sees the other's tag.
//
// Requests of one [Request.Group] don't exclude each other.
//
// A request ends in one of three ways:
//
//   - Its command writes the ".done" tag.
//   - Its command writes the tag that it named as [Request.Goal].
//   - Its command is killed, and another that has watched it go without a renewal for
//     [Options.Expiry] writes the ".done" tag. No two machines' clocks are ever compared.
package registrylock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

const (
	defaultExpiry = 30 * time.Second
	// maxAttempts is how often [Locker.Do] starts over after it has lost the lock.
	maxAttempts = 3
	// maxListDelay is how long a registry may take to list a new tag. Quay caches lists for two minutes.
	maxListDelay = 150 * time.Second
)

// errLost says that a command could not renew its request in time, so that another may hold the lock by now.
var errLost = errors.New("the registry did not answer for too long, so the lock on it ran out; run the command again")

// Options adjust every lock that is taken under a context. The zero value works.
type Options struct {
	// OnWait is called once for each command that has to be waited for, with its name.
	OnWait func(command string)
	// Expiry is how long a request lasts without a renewal. All who share a
	// registry must agree on it, so only tests set it.
	Expiry time.Duration
}

type optionsKey struct{}

// WithOptions returns a context under which locks follow opts.
func WithOptions(ctx context.Context, opts Options) context.Context {
	return context.WithValue(ctx, optionsKey{}, opts)
}

func optionsOf(ctx context.Context) Options {
	opts, _ := ctx.Value(optionsKey{}).(Options)
	opts.Expiry = cmp.Or(opts.Expiry, defaultExpiry)
	return opts
}

// Request says who asks for the lock.
type Request struct {
	// Command is a lower-case word, such as "import".
	Command string
	// Group, if set, lets all requests of that group hold the lock together. It
	// is for work that is safe to do twice at once, and means that a rerun does
	// not wait for the run that was killed.
	Group digest.Digest
	// Goal, if set, is the work's last write: a tag under the prefix, with the digest
	// that it will point at. Other commands take the request as ended once the tag has
	// that digest, so this command saves the round trip of writing a ".done" tag.
	Goal oci.Reference
}

// Locker takes the lock of one prefix, for one command.
type Locker struct {
	client     *oci.Client
	prefix     oci.Prefix
	repository oci.Reference
	// listIsCached is set once the registry has failed to list a tag that was just written.
	listIsCached atomic.Bool

	mu sync.Mutex
	// reachedGoal has the other commands' requests whose goal was seen to be reached.
	// The value is the manifest that [Locker.writeDoneTags] needs for the request's
	// ".done" tag, and is nil once that was tried.
	reachedGoal map[requestID]*oci.Artifact
}

// New returns a Locker that keeps its tags in the named repository under prefix.
func New(client *oci.Client, prefix oci.Prefix, repository string) *Locker {
	return &Locker{
		client: client.ForWriting(), prefix: prefix, repository: prefix.Repository(repository),
		reachedGoal: map[requestID]*oci.Artifact{},
	}
}

// Do waits for the lock, and runs work while holding it. work is given the other
// commands' requests as they were when the lock was taken. If the lock is lost,
// work's context ends and Do starts over, so work must be safe to repeat.
func (l *Locker) Do(ctx context.Context, request Request, work func(context.Context, Snapshot) error) error {
	var err error
	for range maxAttempts {
		err = l.doOnce(ctx, request, work)
		if !errors.Is(err, errLost) {
			break
		}
	}
	return err
}

func (l *Locker) doOnce(ctx context.Context, request Request, work func(context.Context, Snapshot) error) error {
	held, others, err := l.acquire(ctx, request)
	if errors.Is(err, oci.ErrDenied) {
		err = fmt.Errorf("%w\nCommands that change a registry take turns through that repository's tags, so let this login list and push them", err)
	}
	if err != nil {
		return fmt.Errorf("take the lock in %s: %w", l.repository.Name(), err)
	}
	var asking sync.WaitGroup
	goalIsReadable := false
	if request.Goal != (oci.Reference{}) {
		asking.Go(func() { goalIsReadable = !held.isWithheld(held.ctx) })
	}
	err = work(held.ctx, others)
	interruption := context.Cause(held.ctx)
	asking.Wait()
	switch {
	case err != nil && interruption != nil:
		// A write that was cut off may still reach the registry. The request is left
		// to expire, so that the write can't land in the middle of another command's turn.
		held.stopRenewing()
		return interruption
	case err == nil && goalIsReadable:
		// The work's last write has reached the goal, and so has ended the request.
		held.stopRenewing()
	default:
		held.end(ctx)
	}
	return err
}

// acquire writes requests until one is granted.
func (l *Locker) acquire(ctx context.Context, request Request) (*lease, Snapshot, error) {
	watch := &watcher{Locker: l, lastChange: map[requestID]renewalSeen{}, announced: map[string]bool{}}
	for {
		own, err := l.writeRequest(ctx, request)
		if err != nil {
			return nil, Snapshot{}, err
		}
		others, granted, err := watch.awaitTurn(own)
		if granted {
			return own, others, nil
		}
		own.end(ctx)
		if err != nil {
			return nil, Snapshot{}, err
		}
		if err := watch.awaitIdle(ctx, own.id); err != nil {
			return nil, Snapshot{}, err
		}
	}
}

// watcher follows the other commands' requests while one command waits.
type watcher struct {
	*Locker
	lastChange map[requestID]renewalSeen
	// announced has the commands that [Options.OnWait] was told of.
	announced map[string]bool
	delay     time.Duration
}

// renewalSeen is a request's latest count of renewals, and when this command first saw that count.
type renewalSeen struct {
	renewals int
	at       time.Time
}

// awaitTurn polls until own is granted, or has to be withdrawn. Where two open
// requests see each other, the one with the higher nonce is withdrawn.
func (w *watcher) awaitTurn(own *lease) (others Snapshot, granted bool, err error) {
	ctx := own.ctx
	lastListed := time.Now()
	for {
		snapshot, rivals, err := w.poll(ctx, own.id)
		if err != nil {
			return Snapshot{}, false, cmp.Or(context.Cause(ctx), err)
		}
		state := snapshot.requests[own.id]
		if state.requested {
			lastListed = time.Now()
		}
		switch {
		case state.done: // another command saw no renewal, and ended this request
			return Snapshot{}, false, nil
		case !state.requested && time.Since(lastListed) > maxListDelay:
			return Snapshot{}, false, errors.New("the registry does not list a tag that was just written")
		case !state.requested: // the list is an old one, or a prune has deleted the tag
			w.listIsCached.Store(true)
			if err := own.write(ctx, own.id.tag()); err != nil {
				return Snapshot{}, false, err
			}
		case len(rivals) == 0:
			delete(snapshot.requests, own.id)
			return snapshot, true, nil
		case slices.ContainsFunc(rivals, func(rival requestID) bool { return rival.nonce < own.id.nonce }):
			return Snapshot{}, false, nil
		}
		if err := w.pause(ctx, rivals); err != nil {
			return Snapshot{}, false, err
		}
	}
}

// awaitIdle polls until no other group has an open request.
func (w *watcher) awaitIdle(ctx context.Context, own requestID) error {
	for {
		_, rivals, err := w.poll(ctx, own)
		if err != nil || len(rivals) == 0 {
			return err
		}
		if err := w.pause(ctx, rivals); err != nil {
			return err
		}
	}
}

// poll lists the requests, and returns the rivals: the open requests of other groups
// than own's. It also ends those that have expired, which the next poll will show.
func (w *watcher) poll(ctx context.Context, own requestID) (snapshot Snapshot, rivals []requestID, err error) {
	listedAt := time.Now()
	snapshot, err = w.Read(ctx)
	if err != nil {
		return Snapshot{}, nil, err
	}
	isRival := func(id requestID) bool { return id.group != own.group }
	snapshot, err = w.checkGoals(ctx, snapshot, isRival)
	if err != nil {
		return Snapshot{}, nil, err
	}
	w.writeDoneTags(ctx)
	for id, state := range snapshot.requests {
		if !state.isOpen() || !isRival(id) {
			continue
		}
		rivals = append(rivals, id)
		last, seen := w.lastChange[id]
		if !seen || state.renewals > last.renewals {
			w.lastChange[id] = renewalSeen{renewals: state.renewals, at: time.Now()}
		} else if listedAt.Sub(last.at) > optionsOf(ctx).Expiry {
			if err := w.expire(ctx, id); err != nil {
				return Snapshot{}, nil, err
			}
		}
	}
	return snapshot, rivals, nil
}

// expire ends a request for which the list has shown no renewal. The list may
// be a cached one, so it first asks for the next renewal by name.
func (w *watcher) expire(ctx context.Context, id requestID) error {
	next := w.lastChange[id].renewals + 1
	_, err := w.client.Resolve(ctx, w.repository.WithTag(id.renewalTag(next)))
	if err == nil || errors.Is(err, oci.ErrWithheld) {
		w.lastChange[id] = renewalSeen{renewals: next, at: time.Now()}
		return nil
	}
	if !errors.Is(err, oci.ErrNotFound) {
		return err
	}
	manifest, err := newManifest(nil)
	if err != nil {
		return err
	}
	return w.writeTag(ctx, id.doneTag(), manifest)
}

// pause sleeps between two polls, a little longer each time. The jitter keeps
// several waiting commands from writing their next requests at the same moment.
func (w *watcher) pause(ctx context.Context, rivals []requestID) error {
	opts := optionsOf(ctx)
	for _, rival := range rivals {
		if opts.OnWait != nil && !w.announced[rival.command] {
			w.announced[rival.command] = true
			opts.OnWait(rival.command)
		}
	}
	w.delay = min(max(2*w.delay, 20*time.Millisecond), opts.Expiry/30)
	select {
	case <-time.After(w.delay/2 + rand.N(w.delay/2+1)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
