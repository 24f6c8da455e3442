package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"

	storagedriver "github.com/distribution/distribution/v3/registry/storage/driver"

	"github.com/bundle/bundle/internal/outfile"
)

// writeRequest is what a request that writes shares with the storage [driver],
// through its context. distribution turns every error of the driver into a 500,
// so this is the only way to learn of a full disk.
type writeRequest struct {
	// finishesUpload says that the request ends an upload, and so stores a blob.
	finishesUpload bool
	// diskFullAt is the driver's path of the first file that found no space.
	diskFullAt atomic.Pointer[string]
	// upload is the file that the request writes an upload to, if any.
	upload storagedriver.FileWriter
}

type writeKey struct{}

// writeOf returns nil for a request that only reads.
func writeOf(ctx context.Context) *writeRequest {
	write, _ := ctx.Value(writeKey{}).(*writeRequest)
	return write
}

// check returns err, and notes it if it is a full disk.
func (w *writeRequest) check(name string, err error) error {
	if w != nil && err != nil && isDiskFull(err) {
		w.diskFullAt.CompareAndSwap(nil, &name)
	}
	return err
}

func isDiskFull(err error) bool {
	if wrapped, ok := errors.AsType[storagedriver.Error](err); ok {
		err = wrapped.Detail // it has no Unwrap method
	}
	return outfile.IsDiskFull(err)
}

// tryWrite passes a request that writes on to distribution. If it fails for
// lack of space, nothing has been sent to the client, and diskFull is true.
func (f *folderRegistry) tryWrite(w http.ResponseWriter, r *http.Request) (diskFull bool) {
	write := &writeRequest{finishesUpload: r.Method == http.MethodPut && r.URL.Query().Has("digest")}
	response := &filteredResponse{ResponseWriter: w, write: write}
	f.distribution.ServeHTTP(response, r.WithContext(context.WithValue(r.Context(), writeKey{}, write)))
	if !response.dropped {
		return false
	}
	// distribution leaves the file open on a full disk, and an open file keeps its space.
	if write.upload != nil {
		_ = write.upload.Close()
	}
	// What was uploaded so far would keep the disk full for every other push.
	if upload := uploadFolderPattern.FindString(*write.diskFullAt.Load()); upload != "" {
		_ = os.RemoveAll(filepath.Join(f.folder, filepath.FromSlash(upload)))
	}
	return true
}

var uploadFolderPattern = regexp.MustCompile(`^.*/_uploads/[^/]+`)

// filteredResponse drops distribution's error response if a full disk caused it.
type filteredResponse struct {
	http.ResponseWriter
	write   *writeRequest
	dropped bool
}

func (r *filteredResponse) WriteHeader(status int) {
	if status >= http.StatusBadRequest && r.write.diskFullAt.Load() != nil {
		r.dropped = true
		return
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *filteredResponse) Write(data []byte) (int, error) {
	if r.dropped {
		return len(data), nil
	}
	return r.ResponseWriter.Write(data)
}

// maxDrainedBody is the largest request that `bundle` sends by choice.
const maxDrainedBody = 64 << 20

// reportFullDisk tells both the operator and the client.
func (f *folderRegistry) reportFullDisk(w http.ResponseWriter, r *http.Request) {
	f.fullDiskWarning.Do(func() {
		f.log.Printf("the disk of %s is full, so pushes are refused; make room on it, or delete old releases with `bundle prune`", f.folder)
	})
	f.collector.noteFullDisk()
	// A client that is cut off while it sends sees a broken connection, and not the answer.
	_, _ = io.CopyN(io.Discard, r.Body, maxDrainedBody)
	writeError(w, http.StatusInsufficientStorage, "no space left on the registry's disk")
}

const reserveSize = 1 << 20

// spaceReserve is the path of a file that only takes up space. `bundle prune`
// has to write the tags of its lock before it deletes anything. On a full disk
// the reserve is removed to make room for them.
type spaceReserve string

// fill creates the reserve if it is missing and there is room for it.
func (r spaceReserve) fill() {
	if !isGone(string(r)) {
		return
	}
	// Zeros would take no space on a file system that compresses.
	filler := make([]byte, reserveSize)
	_, _ = rand.Read(filler)
	if err := os.WriteFile(string(r), filler, 0o640); err != nil {
		r.release()
	}
}

func (r spaceReserve) release() { _ = os.Remove(string(r)) }
