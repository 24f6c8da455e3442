package registrylock_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/pkg/oci"
)

type site struct {
	*lab.Registry
	client *oci.Client
	prefix oci.Prefix
}

func newSite(t *testing.T) site {
	t.Parallel()
	registry := lab.NewReferrersRegistry(t, lab.RegistryOptions{})
	client, err := oci.NewClient(oci.ClientOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return site{registry, client, oci.Prefix{Registry: registry.Host, Path: "site"}}
}

func (s site) locker() *registrylock.Locker { return registrylock.New(s.client, s.prefix, "bundles") }

// do runs work under the lock, and returns the commands that it had to wait for.
func (s site) do(t *testing.T, expiry time.Duration, request registrylock.Request, work func(context.Context) error) (waitedFor []string) {
	ctx := registrylock.WithOptions(t.Context(), registrylock.Options{Expiry: expiry, OnWait: func(command string) { waitedFor = append(waitedFor, command) }})
	if err := s.locker().Do(ctx, request, func(ctx context.Context, _ registrylock.Snapshot) error { return work(ctx) }); err != nil {
		t.Error(err)
	}
	return waitedFor
}

// kill takes the lock, and is cut off while it holds it.
func (s site) kill(t *testing.T, request registrylock.Request) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := s.locker().Do(ctx, request, func(ctx context.Context, _ registrylock.Snapshot) error {
		cancel()
		return ctx.Err()
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func nothing(context.Context) error { return nil }

var prune, sign = registrylock.Request{Command: "prune"}, registrylock.Request{Command: "sign"}

func TestOneCommandHoldsTheLockAtATime(t *testing.T) {
	for name, wrap := range map[string]func(http.Handler) http.Handler{"plain": nil, "no deletes, and cached lists": addOnlyWithCachedLists} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Wrap(wrap)
			var holders, turns atomic.Int32
			var commands sync.WaitGroup
			for range 6 {
				commands.Go(func() {
					s.do(t, 0, prune, func(context.Context) error {
						if holders.Add(1) > 1 {
							t.Error("two commands hold the lock")
						}
						time.Sleep(10 * time.Millisecond)
						holders.Add(-1)
						turns.Add(1)
						return nil
					})
				})
			}
			commands.Wait()
			if turns.Load() != 6 {
				t.Errorf("%d commands had their turn", turns.Load())
			}
		})
	}
}

// addOnlyWithCachedLists refuses deletes, and answers each query for tags as it did the first time.
func addOnlyWithCachedLists(next http.Handler) http.Handler {
	var cache sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodDelete:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case strings.HasSuffix(r.URL.Path, "/tags/list"):
			fresh := httptest.NewRecorder()
			next.ServeHTTP(fresh, r)
			if r.URL.RawQuery == "" {
				fresh = httptest.NewRecorder()
				_, _ = fresh.WriteString(`{"tags":[]}`)
			}
			cached, _ := cache.LoadOrStore(r.URL.String(), fresh)
			_, _ = w.Write(cached.(*httptest.ResponseRecorder).Body.Bytes())
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func TestAKilledCommandIsWaitedOutOnce(t *testing.T) {
	s := newSite(t)
	s.kill(t, prune)
	if waitedFor := s.do(t, 2*time.Second, sign, nothing); !slices.Equal(waitedFor, []string{"prune"}) {
		t.Errorf("the first command after the kill waited for %v", waitedFor)
	}
	if waitedFor := s.do(t, 0, sign, nothing); waitedFor != nil {
		t.Errorf("the second waited for %v", waitedFor)
	}
}

func TestALiveCommandKeepsTheLockPastTheExpiry(t *testing.T) {
	const expiry = 2 * time.Second
	s := newSite(t)
	var waiter sync.WaitGroup
	var start sync.Once
	var holding atomic.Bool
	s.do(t, expiry, prune, func(ctx context.Context) error {
		holding.Store(true)
		defer holding.Store(false)
		start.Do(func() {
			waiter.Go(func() {
				s.do(t, expiry, sign, func(context.Context) error {
					if holding.Load() {
						t.Error("the lock was taken from a command that still runs")
					}
					return nil
				})
			})
		})
		select {
		case <-time.After(2 * expiry):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	waiter.Wait()
}

func TestWorkStopsAndStartsOverWhenRenewalsFail(t *testing.T) {
	s := newSite(t)
	runs := 0
	s.do(t, 2*time.Second, prune, func(ctx context.Context) error {
		if runs++; runs > 1 {
			return nil
		}
		s.Wrap(func(http.Handler) http.Handler { return http.NotFoundHandler() })
		<-ctx.Done()
		s.Wrap(nil)
		return ctx.Err()
	})
	if runs != 2 {
		t.Errorf("the work ran %d times", runs)
	}
}

func TestARerunDoesNotWaitAndItsGoalEndsBothRequests(t *testing.T) {
	s := newSite(t)
	artifact, err := oci.NewArtifact(oci.Blob{MediaType: "application/json", Data: []byte("{}")}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	goal := s.prefix.Repository("shop").WithTag("1.0.0")
	goal.Digest = artifact.Descriptor.Digest
	request := registrylock.Request{Command: "import", Group: digest.FromString("shop"), Goal: goal}
	before, err := s.locker().Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	s.kill(t, request)
	waitedFor := s.do(t, 0, request, func(ctx context.Context) error { return s.client.Put(ctx, goal.WithTag(goal.Tag), artifact) })
	waitedFor = append(waitedFor, s.do(t, 0, prune, nothing)...)
	if waitedFor != nil {
		t.Errorf("waited for %v", waitedFor)
	}

	after, err := s.locker().Read(t.Context())
	if active := slices.Sorted(slices.Values(after.ActiveSince(before))); err != nil || !slices.Equal(active, []string{"import", "import", "prune"}) {
		t.Errorf("active in between: %v (%v)", active, err)
	}
	if active := after.ActiveSince(after); active != nil {
		t.Errorf("still open: %v", active)
	}
}
