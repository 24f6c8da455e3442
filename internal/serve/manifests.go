package serve

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/distribution/distribution/v3/registry/api/errcode"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/transport"
)

const maxManifestSize = 4 << 20

// getManifest refuses to serve a damaged manifest or tag. It does not answer
// 404 for one: `bundle prune` would take the release or channel for gone, and
// delete the images that it uses.
func (f *folderRegistry) getManifest(w http.ResponseWriter, r *http.Request, to route) {
	manifest, damage := f.checkManifest(to)
	if damage == nil {
		f.distribution.ServeHTTP(w, r)
		return
	}
	f.damageWarning.Do(func() {
		f.log.Printf("manifest %s in %s can't be served: %v; import its release again with --repair", to.name, to.repository, damage)
	})
	w.Header().Set(transport.DamagedHeader, cmp.Or(manifest.String(), "unknown"))
	writeError(w, http.StatusInternalServerError, "the registry's copy of this manifest is damaged")
}

// checkManifest returns an error only for damage. It leaves a manifest that
// does not exist, and every other failure, for distribution to report.
func (f *folderRegistry) checkManifest(to route) (manifest digest.Digest, damage error) {
	repository := f.storage.repository(to.repository)
	manifest = digest.Digest(to.name)
	if tagPattern.MatchString(to.name) {
		tagged, err := f.storage.readTag(repository.tag(to.name))
		if errors.Is(err, errDamaged) {
			return "", err
		}
		manifest = tagged
	}
	if manifest.Validate() != nil {
		return "", nil
	}
	_, err := f.storage.readManifest(manifest)
	isBroken := errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist)
	if isBroken && !isGone(linkFile(repository.revisions(), manifest)) {
		return manifest, err
	}
	return manifest, nil
}

// pruneLockPrefix starts the tags with which `bundle prune` takes its lock.
const pruneLockPrefix = "_lock.prune."

func (f *folderRegistry) putManifest(w http.ResponseWriter, r *http.Request, to route) {
	// Read the body first, so that a slow client does not hold up the collector.
	// distribution refuses a body that is cut short or too large.
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxManifestSize+1))
	manifest := digest.FromBytes(body)
	f.collector.mu.RLock()
	defer f.collector.mu.RUnlock()
	tags := f.tagIndex(to.repository)
	tags.writes.RLock()
	defer tags.writes.RUnlock()

	err := f.replaceIfDamaged(manifest, body)
	if isDiskFull(err) {
		f.reportFullDisk(w, r)
		return
	}
	if err != nil {
		writeError(w, http.StatusInternalServerError, fmt.Sprintf("replace the damaged manifest: %v", outfile.Cause(err)))
		return
	}
	if tagPattern.MatchString(to.name) {
		tags.add(manifest, to.name)
	}
	store := func() (diskFull bool) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		return f.tryWrite(w, r)
	}
	diskFull := store()
	if diskFull && strings.HasPrefix(to.name, pruneLockPrefix) {
		f.collector.reserve.release()
		diskFull = store()
	}
	if diskFull {
		f.reportFullDisk(w, r)
		return
	}
	stored := w.Header().Get("Docker-Content-Digest") != ""
	if stored {
		// From now on the manifest keeps its blobs.
		named, _ := parseManifest(body)
		f.collector.leases.end(named.blobs)
	}
}

// replaceIfDamaged is needed because distribution never replaces a file that it has.
func (f *folderRegistry) replaceIfDamaged(manifest digest.Digest, content []byte) error {
	if _, err := f.storage.readManifest(manifest); !errors.Is(err, errDamaged) {
		return nil
	}
	return outfile.Replace(f.storage.blobFile(manifest), content, 0o666)
}

// deleteManifest does what distribution does, but finds the manifest's tags in
// an index. distribution reads every tag of the repository for each delete, so
// the cost of a prune would grow with the square of the number of releases.
func (f *folderRegistry) deleteManifest(w http.ResponseWriter, to route) {
	f.collector.mu.RLock()
	defer f.collector.mu.RUnlock()
	tags := f.tagIndex(to.repository)
	tags.writes.Lock()
	defer tags.writes.Unlock()

	manifest := digest.Digest(to.name)
	link := linkFile(f.storage.repository(to.repository).revisions(), manifest)
	if isGone(link) {
		_ = errcode.ServeJSON(w, errcode.ErrorCodeManifestUnknown)
		return
	}
	// The tags go first, so that a crash leaves none that points at nothing.
	err := tags.removeTagsOf(manifest)
	if err == nil {
		// The link's folder stays, as the tombstone that the collector looks for.
		err = os.Remove(link)
	}
	if err != nil {
		writeError(w, http.StatusInternalServerError, fmt.Sprintf("delete the manifest: %v", outfile.Cause(err)))
		return
	}
	f.collector.noteDelete()
	w.WriteHeader(http.StatusAccepted)
}

// listTags reads the folder of tags once, and answers in one page unless the
// client asks for less. distribution would walk all tags again for each page.
func (f *folderRegistry) listTags(w http.ResponseWriter, r *http.Request, to route) {
	folder := f.storage.repository(to.repository).tags()
	tags, err := listFolders(folder)
	switch {
	case err != nil:
		writeError(w, http.StatusInternalServerError, fmt.Sprintf("list the tags: %v", outfile.Cause(err)))
	case len(tags) == 0 && isGone(folder):
		_ = errcode.ServeJSON(w, errcode.ErrorCodeNameUnknown)
	default:
		writeJSON(w, "application/json", map[string]any{"name": to.repository, "tags": paginate(w, r, tags)})
	}
}
