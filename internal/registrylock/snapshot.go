package registrylock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/pkg/oci"
)

const (
	tagPrefix  = "_lock"
	doneSuffix = "done"
)

// requestID is what all the tags of one request have in common.
type requestID struct{ command, group, nonce string }

func (id requestID) tag() string {
	return strings.Join([]string{tagPrefix, id.command, id.group, id.nonce}, ".")
}

func (id requestID) renewalTag(n int) string { return id.tag() + "." + strconv.Itoa(n) }
func (id requestID) doneTag() string         { return id.tag() + "." + doneSuffix }

// parseTag returns the request that a tag belongs to, and the tag's suffix if it has one.
func parseTag(tag string) (id requestID, suffix string, ok bool) {
	fields := strings.SplitN(tag, ".", 5)
	if len(fields) < 4 || fields[0] != tagPrefix {
		return requestID{}, "", false
	}
	if len(fields) == 5 {
		suffix = fields[4]
	}
	return requestID{command: fields[1], group: fields[2], nonce: fields[3]}, suffix, true
}

// requestState is what is known of one request.
type requestState struct {
	// requested is false if the list has only the request's renewals or its ".done" tag.
	requested   bool
	renewals    int
	done        bool
	reachedGoal bool
}

func (s requestState) isOpen() bool { return s.requested && !s.done && !s.reachedGoal }

// Snapshot is the lock's repository at one moment. Ended requests stay there
// until a prune deletes them, and that prune's own request stays in turn. So two
// snapshots tell whether any command has had the lock in between.
type Snapshot struct {
	// Tags are all the tags of the repository, the lock's and others.
	Tags     []string
	requests map[requestID]requestState
}

// ActiveSince names the commands that may have held the lock at any time between
// the earlier snapshot and this one.
func (s Snapshot) ActiveSince(earlier Snapshot) []string {
	var commands []string
	for id := range s.requests {
		before, known := earlier.requests[id]
		if !known || before.isOpen() {
			commands = append(commands, id.command)
		}
	}
	return commands
}

// Read takes a snapshot by listing the repository's tags. It writes nothing.
func (l *Locker) Read(ctx context.Context) (Snapshot, error) {
	var after string
	if l.listIsCached.Load() {
		// A starting point that was never asked for misses the cache. Digits sort before the lock's tags.
		after = fmt.Sprintf("0%d", rand.Uint32())
	}
	tags, err := l.client.TagsAfter(ctx, l.repository, after)
	if err != nil && !errors.Is(err, oci.ErrNotFound) {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Tags: tags, requests: map[requestID]requestState{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tag := range tags {
		id, suffix, ok := parseTag(tag)
		if !ok {
			continue
		}
		state := snapshot.requests[id]
		_, state.reachedGoal = l.reachedGoal[id]
		switch suffix {
		case "":
			state.requested = true
		case doneSuffix:
			state.done = true
		default:
			n, _ := strconv.Atoi(suffix) // an unknown suffix, as a newer bundle may write, gives 0
			state.renewals = max(state.renewals, n)
		}
		snapshot.requests[id] = state
	}
	return snapshot, nil
}

// CheckGoals looks up each open request's [Request.Goal], and returns a snapshot in
// which those that have reached it are ended. It writes nothing. [Locker.Do] need
// not look at them again, so calling this beside other work saves round trips later.
func (l *Locker) CheckGoals(ctx context.Context, snapshot Snapshot) (Snapshot, error) {
	return l.checkGoals(ctx, snapshot, func(requestID) bool { return true })
}

func (l *Locker) checkGoals(ctx context.Context, snapshot Snapshot, matters func(requestID) bool) (Snapshot, error) {
	checked := Snapshot{Tags: snapshot.Tags, requests: maps.Clone(snapshot.requests)}
	var lookups errgroup.Group
	for id, state := range snapshot.requests {
		if !state.isOpen() || !matters(id) {
			continue
		}
		lookups.Go(func() error {
			manifest, reached, err := l.hasReachedGoal(ctx, id)
			if reached {
				l.mu.Lock()
				defer l.mu.Unlock()
				state.reachedGoal = true
				checked.requests[id] = state
				l.reachedGoal[id] = &manifest
			}
			return err
		})
	}
	err := lookups.Wait()
	return checked, err
}

// hasReachedGoal also returns the request's manifest. A goal that this login
// may not read counts as not reached, so the request has to expire.
func (l *Locker) hasReachedGoal(ctx context.Context, id requestID) (oci.Artifact, bool, error) {
	request, err := l.client.Resolve(ctx, l.repository.WithTag(id.tag()))
	if err != nil {
		return request, false, ignoreUnreadable(err)
	}
	manifest, err := request.ReadManifest(ctx)
	if err != nil {
		return request, false, ignoreUnreadable(err)
	}
	text, hasGoal := manifest.Annotations[goalAnnotation]
	if !hasGoal {
		return request, false, nil
	}
	goal, err := oci.ParseReference("oci://" + l.prefix.String() + "/" + text)
	if err != nil {
		return request, false, ignoreUnreadable(err)
	}
	current, err := l.client.Resolve(ctx, goal.WithTag(goal.Tag))
	if err != nil {
		return request, false, ignoreUnreadable(err)
	}
	return request, current.Descriptor.Digest == goal.Digest, nil
}

func ignoreUnreadable(err error) error {
	for _, kind := range []error{oci.ErrNotFound, oci.ErrDenied, oci.ErrWithheld, oci.ErrCorrupt, oci.ErrInvalidReference} {
		if errors.Is(err, kind) {
			return nil
		}
	}
	return err
}

// writeDoneTags writes the ".done" tags of the requests that have reached
// their goals. Later commands then need not check those goals, whose tags may move on.
func (l *Locker) writeDoneTags(ctx context.Context) {
	l.mu.Lock()
	unmarked := maps.Clone(l.reachedGoal)
	for id := range l.reachedGoal {
		l.reachedGoal[id] = nil
	}
	l.mu.Unlock()
	for id, manifest := range unmarked {
		if manifest != nil {
			// If this fails, the next command checks the goal again.
			_ = l.client.Put(ctx, l.repository.WithTag(id.doneTag()), *manifest)
		}
	}
}

// EndedTags lists the tags of the requests that have ended. Only the holder of
// the lock may delete them, and its own tags must stay.
func (s Snapshot) EndedTags() []string {
	return slices.DeleteFunc(slices.Clone(s.Tags), func(tag string) bool {
		id, _, ok := parseTag(tag)
		state, known := s.requests[id]
		return !ok || !known || state.isOpen()
	})
}
