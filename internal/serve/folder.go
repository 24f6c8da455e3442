package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry/handlers"
	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
)

// prepareFolder finds at the start what would otherwise fail every request.
func prepareFolder(folder string, readOnly bool) error {
	info, err := os.Stat(folder)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder; to serve an archive, add --key PUB", folder)
	}
	if readOnly {
		return err
	}
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	probe, err := os.CreateTemp(folder, ".probe")
	if isDiskFull(err) {
		return nil // the registry must start, so that `bundle prune` can make room
	}
	if err != nil {
		return fmt.Errorf("%s is not writable; fix that or add --read-only: %w", folder, err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// lockFolder keeps out a second server that writes. Its collector would not
// know of this one's pushes, and could free their blobs. A file system that has
// no locks is served without one.
func lockFolder(folder string) (unlock func(), err error) {
	lock := flock.New(filepath.Join(folder, ".lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		return nil, fmt.Errorf("another `bundle serve` writes to %s; stop it, or add --read-only", folder)
	}
	return func() { _ = lock.Unlock() }, nil
}

// folderRegistry is the registry in a folder. It stands in front of
// distribution, and passes nearly every request on to it.
type folderRegistry struct {
	folder       string
	distribution http.Handler
	storage      *storage
	collector    *collector
	// tagIndexes maps the name of each repository that has had a write to its *tagIndex.
	tagIndexes sync.Map

	log             *log.Logger
	fullDiskWarning rate.Sometimes
	damageWarning   rate.Sometimes
}

func newFolderRegistry(ctx context.Context, folder string, readOnly bool, logger *log.Logger) *folderRegistry {
	files := newStorage(folder, readOnly, logger)
	return &folderRegistry{
		folder:          folder,
		distribution:    newDistribution(ctx, newDriver(folder, files)),
		storage:         files,
		collector:       newCollector(files, spaceReserve(filepath.Join(folder, ".reserve"))),
		log:             logger,
		fullDiskWarning: rate.Sometimes{Interval: time.Minute},
		damageWarning:   rate.Sometimes{First: 5, Interval: time.Minute},
	}
}

func (f *folderRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	to := routeOf(r)
	isManifest := to.kind == "manifests"
	byDigest := digest.Digest(to.name).Validate() == nil
	switch {
	case isManifest && isRead(r):
		f.getManifest(w, r, to)
	case isManifest && r.Method == http.MethodPut:
		f.putManifest(w, r, to)
	case isManifest && r.Method == http.MethodDelete && byDigest:
		f.deleteManifest(w, to)
	case to.kind == "tags" && to.name == "list" && isRead(r):
		f.listTags(w, r, to)
	case isRead(r):
		// A push asks whether a blob is there with HEAD, or for its first byte.
		asksForPresence := r.Method == http.MethodHead || r.Header.Get("Range") == "bytes=0-0"
		if to.kind == "blobs" && asksForPresence {
			f.collector.lease(r, to.name)
		}
		f.distribution.ServeHTTP(w, r)
	default:
		query := r.URL.Query()
		f.collector.lease(r, cmp.Or(query.Get("mount"), query.Get("digest")))
		if diskFull := f.tryWrite(w, r); diskFull {
			f.reportFullDisk(w, r)
		}
	}
}

const catalogPageSize = 1000

// newDistribution uses distribution's handlers without its server, which would export traces.
func newDistribution(ctx context.Context, files *driver) http.Handler {
	// distribution logs through the global logger, and logs an error for every
	// blob that a client merely asks about. Real faults reach the client in full.
	logrus.SetOutput(io.Discard)
	logrus.SetLevel(logrus.PanicLevel)

	config := &configuration.Configuration{Storage: configuration.Storage{
		driverName: {"driver": files},
		"delete":   {"enabled": true},
		// The collector removes stale uploads.
		"maintenance": {"uploadpurging": map[any]any{"enabled": false}},
	}}
	config.HTTP.RelativeURLs = true
	config.Catalog.MaxEntries = catalogPageSize
	// Windows images name layers by URL. The registry only stores such manifests, and never fetches the URLs.
	config.Validation.Manifests.URLs.Allow = []string{"^https?://"}
	return handlers.NewApp(ctx, config)
}
