package serve

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	storagedriver "github.com/distribution/distribution/v3/registry/storage/driver"
	"github.com/distribution/distribution/v3/registry/storage/driver/factory"
	"github.com/distribution/distribution/v3/registry/storage/driver/filesystem"
	"github.com/opencontainers/go-digest"
)

const (
	// driverName is the storage driver that distribution is configured with.
	driverName      = "bundle"
	writeBufferSize = 256 << 10
	maxOpenFiles    = 100
)

func init() { factory.Register(driverName, driverFactory{}) }

// driverFactory hands distribution the driver that is in its configuration.
type driverFactory struct{}

func (driverFactory) Create(_ context.Context, parameters map[string]any) (storagedriver.StorageDriver, error) {
	made, ok := parameters["driver"].(*driver)
	if !ok {
		return nil, errors.New("the registry's configuration holds no storage driver")
	}
	return made, nil
}

// driver is distribution's file system driver, with three changes: it mends
// damaged links, it lets an upload replace a stored blob, and it notes a full disk.
type driver struct {
	*filesystem.Driver
	folder  string
	storage *storage
}

func newDriver(folder string, files *storage) *driver {
	parameters := filesystem.DriverParameters{RootDirectory: folder, MaxThreads: maxOpenFiles, WriteBufferSize: writeBufferSize}
	return &driver{Driver: filesystem.New(parameters), folder: folder, storage: files}
}

// GetContent reads links through [storage], which mends them where it can.
func (d *driver) GetContent(ctx context.Context, name string) ([]byte, error) {
	if path.Base(name) != "link" || !storagedriver.PathRegexp.MatchString(name) {
		return d.Driver.GetContent(ctx, name)
	}
	file := filepath.Join(d.folder, filepath.FromSlash(name))
	var target digest.Digest
	var err error
	isTag := strings.HasSuffix(name, "/current/link")
	if isTag {
		target, err = d.storage.readTag(filepath.Dir(filepath.Dir(file)))
	} else {
		target, err = d.storage.readLink(file)
	}
	// If a blob's link is beyond mending, the next push writes a new one.
	lostBlobLink := !isTag && errors.Is(err, errDamaged)
	if lostBlobLink || errors.Is(err, fs.ErrNotExist) {
		return nil, storagedriver.PathNotFoundError{Path: name, DriverName: driverName}
	}
	return []byte(target), err
}

// Stat hides a stored blob from the request that finishes an upload.
// distribution would otherwise keep the stored file, which may be damaged, and
// throw away the upload, which it has just verified.
func (d *driver) Stat(ctx context.Context, name string) (storagedriver.FileInfo, error) {
	write := writeOf(ctx)
	finishesUpload := write != nil && write.finishesUpload
	if finishesUpload && strings.HasPrefix(name, "/docker/registry/v2/blobs/") {
		return nil, storagedriver.PathNotFoundError{Path: name, DriverName: driverName}
	}
	return d.Driver.Stat(ctx, name)
}

func (d *driver) PutContent(ctx context.Context, name string, content []byte) error {
	return writeOf(ctx).check(name, d.Driver.PutContent(ctx, name, content))
}

func (d *driver) Move(ctx context.Context, from, to string) error {
	return writeOf(ctx).check(from, d.Driver.Move(ctx, from, to))
}

func (d *driver) Writer(ctx context.Context, name string, appending bool) (storagedriver.FileWriter, error) {
	write := writeOf(ctx)
	file, err := d.Driver.Writer(ctx, name, appending)
	if err != nil {
		return nil, write.check(name, err)
	}
	if write != nil {
		write.upload = file
	}
	return checkedWriter{FileWriter: file, name: name, write: write}, nil
}

// checkedWriter notes a full disk while an upload is written.
type checkedWriter struct {
	storagedriver.FileWriter
	name  string
	write *writeRequest
}

func (w checkedWriter) Write(data []byte) (int, error) {
	n, err := w.FileWriter.Write(data)
	return n, w.write.check(w.name, err)
}

func (w checkedWriter) Commit(ctx context.Context) error {
	return w.write.check(w.name, w.FileWriter.Commit(ctx))
}

func (w checkedWriter) Close() error { return w.write.check(w.name, w.FileWriter.Close()) }
