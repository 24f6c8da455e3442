package oci

import (
	"bytes"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
)

// uploadsFolder is where the journals lie in the cache.
const uploadsFolder = "uploads"

// uploadJournal keeps an upload's session in a file, so that the next process
// can continue it. It is only a hint: if the file is lost or wrong, the upload
// starts over. So no method fails, and all of them work on a nil journal.
type uploadJournal struct {
	cache outfile.Cache
	name  string
	lock  *flock.Flock
}

type journalEntry struct {
	Session    string     `json:"session"`
	Checkpoint checkpoint `json:"mark"`
}

// openUploadJournal returns nil for a small blob, and while another process is
// uploading the same blob to the same repository.
func openUploadJournal(cache outfile.Cache, repo repository, desc ocispec.Descriptor) *uploadJournal {
	if cache.Dir == "" || desc.Size < largeBlobSize {
		return nil
	}
	folder := filepath.Join(cache.Dir, uploadsFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil
	}
	name := digest.FromString(repo.host + "/" + repo.name + "@" + desc.Digest.String()).Encoded()
	lock := flock.New(filepath.Join(folder, name+".lock"))
	if locked, _ := lock.TryLock(); !locked {
		return nil
	}
	return &uploadJournal{cache: cache, name: name, lock: lock}
}

// read returns a nil session if there is none to continue.
func (j *uploadJournal) read() (*url.URL, checkpoint) {
	if j == nil {
		return nil, checkpoint{}
	}
	data, _ := j.cache.Read(uploadsFolder, j.name)
	var entry journalEntry
	if err := json.Unmarshal(data, &entry); err != nil {
		return nil, checkpoint{}
	}
	session, _ := url.Parse(entry.Session)
	return session, entry.Checkpoint
}

func (j *uploadJournal) write(session *url.URL, at checkpoint) {
	if j == nil {
		return
	}
	data, err := json.Marshal(journalEntry{Session: session.String(), Checkpoint: at})
	if err != nil {
		return
	}
	// The session's address may hold a token, which the cache lets only its owner read.
	j.cache.Write(uploadsFolder, j.name, bytes.NewReader(data))
}

func (j *uploadJournal) close(keep bool) {
	if j == nil {
		return
	}
	if !keep {
		_ = os.Remove(filepath.Join(j.cache.Dir, uploadsFolder, j.name))
	}
	_ = j.lock.Unlock()
	_ = os.Remove(j.lock.Path())
}
