package pack

import (
	"context"
	"errors"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// recordingFetcher stands between the renderer and the upstreams. It passes each
// error through [classify], and records each answer.
//
// The record serves the render in which Secrets are scrambled. That render must
// send no request, because a URL in it may hold a scrambled secret value.
type recordingFetcher struct {
	from source.Fetcher
	log  *fetchLog
	// replaying makes the fetcher answer from the log alone.
	replaying bool
}

type fetchLog struct {
	mu sync.Mutex
	// byRequest is keyed by what was asked for, and byObject by the Flux object that asked.
	byRequest, byObject map[string]*loggedAnswer
}

type loggedAnswer struct {
	request string
	value   any
	// replayed says that a scrambled render made the very same request.
	replayed bool
}

func newRecordingFetcher(from source.Fetcher) *recordingFetcher {
	return &recordingFetcher{from: from, log: &fetchLog{byRequest: map[string]*loggedAnswer{}, byObject: map[string]*loggedAnswer{}}}
}

// replay gives a fetcher that repeats this one's answers, and uses no network.
func (f *recordingFetcher) replay() *recordingFetcher {
	return &recordingFetcher{log: f.log, replaying: true}
}

func (f *recordingFetcher) Git(ctx context.Context, name string, spec sourcev1.GitRepositorySpec) (*source.Snapshot, error) {
	request := object.Key("git", spec.URL, spec.Reference, spec.RecurseSubmodules)
	return fetch(f, "git "+name, request, func() (*source.Snapshot, error) { return f.from.Git(ctx, name, spec) })
}

func (f *recordingFetcher) OCI(ctx context.Context, name string, spec sourcev1.OCIRepositorySpec) (*source.Layer, error) {
	request := object.Key("oci", spec.URL, spec.Reference, spec.LayerSelector)
	return fetch(f, "oci "+name, request, func() (*source.Layer, error) { return f.from.OCI(ctx, name, spec) })
}

func (f *recordingFetcher) Chart(ctx context.Context, name string, repository sourcev1.HelmRepositorySpec, chart, versions string) (*source.Chart, error) {
	request := object.Key("chart", repository.URL, chart, versions)
	return fetch(f, "chart "+name, request, func() (*source.Chart, error) { return f.from.Chart(ctx, name, repository, chart, versions) })
}

func (f *recordingFetcher) File(ctx context.Context, url string) ([]byte, error) {
	request := "file " + url
	return fetch(f, request, request, func() ([]byte, error) { return f.from.File(ctx, url) })
}

var errNotRecorded = errors.New("the actual render made no such request")

func fetch[T any](f *recordingFetcher, objectName, request string, download func() (T, error)) (T, error) {
	if f.replaying {
		value, found := f.log.find(objectName, request).(T)
		if !found {
			return value, errNotRecorded
		}
		return value, nil
	}
	value, err := download()
	if err == nil {
		f.log.add(objectName, request, value)
	}
	return value, classify(err)
}

func (l *fetchLog) add(objectName, request string, value any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byRequest[request] == nil {
		l.byRequest[request] = &loggedAnswer{request: request, value: value}
	}
	// Objects may share a name. Keeping the first request in sort order makes the
	// choice the same on every run.
	if earlier := l.byObject[objectName]; earlier == nil || request < earlier.request {
		l.byObject[objectName] = l.byRequest[request]
	}
}

// find gives the answer to a request, or nil. A request that scrambling changed
// gets the answer that the same object got in the actual render.
func (l *fetchLog) find(objectName, request string) any {
	l.mu.Lock()
	defer l.mu.Unlock()
	if answer := l.byRequest[request]; answer != nil {
		answer.replayed = true
		return answer.value
	}
	if answer := l.byObject[objectName]; answer != nil {
		return answer.value
	}
	return nil
}

// notReplayed gives the pins of the requests that no scrambled render repeated.
// Once every cluster has had that render, these are the requests with a Secret's value in them.
func (l *fetchLog) notReplayed() map[lock.Request]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	pins := map[lock.Request]bool{}
	for _, answer := range l.byRequest {
		if answer.replayed {
			continue
		}
		switch value := answer.value.(type) {
		case *source.Snapshot:
			pins[value.Pin] = true
		case *source.Layer:
			pins[value.Pin] = true
		case *source.Chart:
			pins[value.Pin] = true
		}
	}
	return pins
}
