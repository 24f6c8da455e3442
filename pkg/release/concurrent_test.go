package release_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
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
	"github.com/bundle/bundle/pkg/release"
)

// sealWith makes a release that has some images and nothing else. An image that is not upstream yet is put there.
func (w *world) sealWith(name, version string, images ...string) *release.Release {
	draft := w.draft
	draft.Record = release.Record{Name: name, Version: version}
	for _, image := range images {
		if _, exists := w.images[image]; !exists {
			w.setImage(image, lab.ImageOptions{})
		}
		i := slices.IndexFunc(w.draft.Record.Images, func(pinned release.Image) bool { return pinned.Ref.String() == image })
		draft.Record.Images = append(draft.Record.Images, w.draft.Record.Images[i])
	}
	return must(release.Seal(w.t.Context(), draft, vendor()))
}

func (w *world) pruneAt(ctx context.Context, prefix oci.Prefix, opts release.PruneOptions) (*release.PrunePlan, error) {
	plan, err := release.PlanPrune(ctx, w.client, prefix.Repository("shop"), opts)
	if err != nil {
		return nil, err
	}
	return plan, plan.Run(ctx)
}

// pauseAt holds the first request with that method whose path has the text, until resume is called.
func pauseAt(t *testing.T, site *lab.Registry, method, text string) (reached <-chan struct{}, resume func()) {
	arrived, resumed := make(chan struct{}), make(chan struct{})
	first := make(chan bool, 1)
	first <- true
	close(first)
	intercept(site, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == method && strings.Contains(r.URL.Path, text) && <-first {
			r.Body = io.NopCloser(bytes.NewReader(must(io.ReadAll(r.Body))))
			close(arrived)
			<-resumed
		}
		return false
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return arrived, resume
}

func await(t *testing.T, what string, isThere func() bool) {
	t.Helper()
	for deadline := time.Now().Add(lab.Patience); !isThere(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s never came", what)
		}
	}
}

// onWait returns a context under which a command calls do when it has to wait for the lock.
func onWait(t *testing.T, do func()) context.Context {
	return registrylock.WithOptions(t.Context(), registrylock.Options{OnWait: func(string) { do() }})
}

func inBackground(work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}

func (w *world) startPublish(ctx context.Context, r *release.Release, prefix oci.Prefix) (wait func() error) {
	return inBackground(func() error {
		_, err := release.Publish(ctx, r, w.client, prefix, release.PublishOptions{})
		return err
	})
}

const oldWeb, newWeb, worker = "ghcr.io/shop/web:1", "ghcr.io/shop/web:2", "ghcr.io/shop/worker:1"

// In each round the import goes back to an image that only the release which prune deletes has.
func TestPruneRacesImport(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	w.setImage(oldWeb, lab.ImageOptions{Platforms: twoPlatforms})
	old, current := w.sealWith("shop", "1.0.0", oldWeb), w.sealWith("shop", "2.0.0")
	imports := []*release.Release{w.sealWith("shop", "3.0.0", oldWeb), w.sealWith("till", "1.0.0", oldWeb), w.sealWith("shop", "0.9.0", oldWeb), old}

	var racing sync.Map // the prefixes whose requests are delayed
	intercept(site, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if _, ok := racing.Load(strings.Split(r.URL.Path, "/")[2]); ok {
			// The path has the round's number, so each round delays other requests.
			seed := fnv.New64()
			fmt.Fprint(seed, r.Method, strings.SplitAfterN(r.URL.Path, "_lock", 2)[0])
			if random := rand.New(rand.NewPCG(seed.Sum64(), 11)); random.IntN(6) == 0 {
				time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
			}
		}
		return false
	})
	race := func(round int) {
		prefix, imported := oci.Prefix{Registry: site.Host, Path: fmt.Sprint("round", round)}, imports[round%len(imports)]
		must(0, errors.Join(w.startPublish(t.Context(), old, prefix)(), w.startPublish(t.Context(), current, prefix)()))
		racing.Store(prefix.Path, true)
		lead := time.Duration(rand.New(rand.NewPCG(uint64(round), 11)).IntN(400)-300) * time.Millisecond
		pruned := inBackground(func() error {
			time.Sleep(lead)
			_, err := w.pruneAt(t.Context(), prefix, release.PruneOptions{Keep: 1})
			return err
		})
		time.Sleep(-lead)
		if err := errors.Join(w.startPublish(t.Context(), imported, prefix)(), pruned()); err != nil {
			t.Errorf("round %d: %v", round, err)
		}
		racing.Delete(prefix.Path)

		// Prune may have come second, and have deleted a low version. What has its tag must be whole.
		for _, r := range []*release.Release{old, current, imported} {
			record := r.Record()
			err := w.verify(prefix.Repository(record.Name).WithTag(record.Version), keysOf(vendor()))
			mustStay := record.Name == "till" || record.Version == "3.0.0" || r == current && imported != imports[0]
			if err != nil && (mustStay || !errors.Is(err, oci.ErrNotFound)) {
				t.Errorf("round %d: %s %s: %v", round, record.Name, record.Version, err)
			}
		}
	}
	var lanes sync.WaitGroup
	for lane := range 2 {
		lanes.Go(func() {
			for round := lane; round < 50; round += 2 {
				race(round)
			}
		})
	}
	lanes.Wait()
}

func TestAnImportRestoresWhatAPruneDeletedUnderIt(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	w.publish(w.sealWith("shop", "1.0.0", oldWeb), site, release.PublishOptions{})
	w.publish(w.sealWith("shop", "2.0.0", newWeb), site, release.PublishOptions{})
	low := w.sealWith("shop", "0.9.0", oldWeb, worker)
	reached, resume := pauseAt(t, site, http.MethodPut, "/worker/blobs/")
	imported := w.startPublish(t.Context(), low, prefixOf(site))
	<-reached
	await(t, "the import's note", func() bool { return site.Digest(t, "site/bundles:_import."+low.Digest().Encoded()) != "" })
	must(w.pruneAt(t.Context(), prefixOf(site), release.PruneOptions{Keep: 1}))
	if site.Digest(t, "site/"+oldWeb) != "" {
		t.Fatal("prune left the image, so this shows nothing")
	}
	resume()
	must(0, imported())
	w.wantWhole(prefixOf(site).Repository("shop").WithTag("0.9.0"))
}

func TestAnImportWaitsForAPruneThatIsDeleting(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	w.publish(w.sealWith("shop", "1.0.0", oldWeb), site, release.PublishOptions{})
	w.publish(w.sealWith("shop", "2.0.0", newWeb), site, release.PublishOptions{})
	reached, resume := pauseAt(t, site, http.MethodDelete, "/web/manifests/")
	pruned := inBackground(func() error { return second(w.pruneAt(t.Context(), prefixOf(site), release.PruneOptions{Keep: 1})) })
	<-reached
	must(0, w.startPublish(onWait(t, resume), w.sealWith("till", "1.0.0", oldWeb), prefixOf(site))())
	resume()
	must(0, pruned())
	w.wantWhole(prefixOf(site).Repository("till").WithTag("1.0.0"))
}

func second[T any](_ T, err error) error { return err }

func TestAPlanThatIsOutOfDateDeletesLessAndNeverMore(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	w.publish(w.sealWith("shop", "1.0.0", oldWeb), site, release.PublishOptions{})
	current := w.publish(w.sealWith("shop", "2.0.0", newWeb), site, release.PublishOptions{})
	plan := must(release.PlanPrune(t.Context(), w.client, prefixOf(site).Repository("shop"), release.PruneOptions{Keep: 1}))
	next := w.publish(w.sealWith("shop", "3.0.0", oldWeb), site, release.PublishOptions{})
	must(0, plan.Run(t.Context()))
	w.wantWhole(current.Ref)
	w.wantWhole(next.Ref)
	if site.Digest(t, "site/shop:1.0.0") != "" {
		t.Error("1.0.0 is still there")
	}
}

func TestTwoContentsCannotBothWinAVersion(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	blue, green := w.sealWith("shop", "1.0.0", oldWeb), w.sealWith("shop", "1.0.0", newWeb)
	reached, resume := pauseAt(t, site, http.MethodPut, "/shop/manifests/1.0.0")
	first := w.startPublish(t.Context(), blue, prefixOf(site))
	<-reached
	err := w.startPublish(onWait(t, resume), green, prefixOf(site))()
	resume()
	must(0, first())
	wantError(t, err, release.ErrVersionExists)
	if site.Digest(t, "site/shop:1.0.0") != blue.Digest().String() || site.Digest(t, "site/"+newWeb) != "" {
		t.Error("the loser has written a tag")
	}
	// The loser's content is freed like any other.
	must(w.pruneAt(t.Context(), prefixOf(site), release.PruneOptions{Keep: 1}))
	if site.Digest(t, "site/ghcr.io/shop/web@"+w.images[newWeb].Digest) != "" {
		t.Error("the loser's image is still there")
	}
	if site.Digest(t, "site/shop:sha256-"+green.Digest().Encoded()+".sig") != "" {
		t.Error("the loser's signature is still there")
	}
	w.wantWhole(prefixOf(site).Repository("shop").WithTag("1.0.0"))
}

func TestOfTwoImportsThatWantOneImageTagTheSecondReportsTheConflict(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	shop := w.sealWith("shop", "1.0.0", oldWeb)
	w.setImage(oldWeb, lab.ImageOptions{Seed: "rebuilt"})
	reached, resume := pauseAt(t, site, http.MethodPut, "/web/manifests/1")
	first := w.startPublish(t.Context(), shop, prefixOf(site))
	<-reached
	till := must(release.Publish(onWait(t, resume), w.sealWith("till", "1.0.0", oldWeb), w.client, prefixOf(site), release.PublishOptions{}))
	resume()
	must(0, first())
	if len(till.TagConflicts) != 1 || site.Digest(t, "site/"+oldWeb) != shop.Record().Images[0].Digest.String() {
		t.Errorf("the conflicts are %v, and the tag is at %s", till.TagConflicts, site.Digest(t, "site/"+oldWeb))
	}
}

func TestPromoteAndSignNoticeThatTheReleaseWasPruned(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	old := w.publish(w.sealWith("shop", "1.0.0", oldWeb), site, release.PublishOptions{}).Ref
	w.publish(w.sealWith("shop", "2.0.0", newWeb), site, release.PublishOptions{})
	reached, resume := pauseAt(t, site, http.MethodDelete, "/site/shop/manifests/")
	pruned := inBackground(func() error { return second(w.pruneAt(t.Context(), prefixOf(site), release.PruneOptions{Keep: 1})) })
	<-reached

	signWaits := make(chan struct{})
	signed := inBackground(func() error {
		ctx := onWait(t, sync.OnceFunc(func() { close(signWaits) }))
		return second(release.Countersign(ctx, w.client, old, keysOf(vendor()), stranger()))
	})
	<-signWaits
	layout, promotion := release.LayoutOf(old), release.Promotion{Releases: []digest.Digest{old.Digest}, Config: []byte("{}"), Layer: []byte("layer")}
	_, err := layout.Promote(onWait(t, resume), w.client, "stable", "default", promotion, "", vendor())
	wantError(t, err, release.ErrNoSuchRelease, "has been pruned")
	wantError(t, signed(), oci.ErrNotFound)
	must(0, pruned())
}

func TestTheLockAndTheSignaturesDoNotWaitForTheManifests(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	sealed := w.sealWith("shop", "1.0.0", oldWeb)
	reached, resume := pauseAt(t, site, http.MethodPut, "/web/manifests/")
	imported := w.startPublish(t.Context(), sealed, prefixOf(site))
	<-reached
	for _, text := range []string{"_lock.", ".sig"} {
		await(t, "a write to "+text, func() bool {
			return slices.ContainsFunc(site.Writes(), func(r lab.Request) bool { return strings.Contains(r.Path, text) })
		})
	}
	if site.Digest(t, "site/shop@"+sealed.Digest().String()) != "" {
		t.Error("the release's manifest is there before its image")
	}
	resume()
	must(0, imported())
	w.wantWhole(prefixOf(site).Repository("shop").WithTag("1.0.0"))
}

func TestASignatureThatIsRefusedBeforeTheLockIsWrittenUnderIt(t *testing.T) {
	w, site := newWorld(t), lab.NewRegistry(t, lab.RegistryOptions{})
	var refused atomic.Bool
	site.Wrap(answering(http.StatusBadRequest, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".sig") && !refused.Swap(true)
	}))
	w.wantWhole(w.publish(w.sealWith("shop", "1.0.0", oldWeb), site, release.PublishOptions{}).Ref)
}
