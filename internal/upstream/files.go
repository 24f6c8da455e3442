package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
)

// This file pins what a blueprint lists under `files`. Such a file may have many
// gigabytes, so like an image's layer it is streamed, and never cached.

// Content is a pinned file. Its bytes are still in the store.
type Content struct {
	Descriptor ocispec.Descriptor
	Store      oci.Store
}

// Download pins a URL for the file of that name. With a pin from the lock, it makes no
// request until the content is read. Without one it has to download now, for the digest.
func (f *Fetcher) Download(ctx context.Context, name, address string) (Content, error) {
	request := lock.Request{Kind: lock.Download, From: withoutCredentials(address)}
	if request.From != address { // what is hidden may also choose the file, as in ?key=firmware-2.bin
		request.Ref = "address " + digest.FromString(address).Encoded()[:12]
	}
	resolve := func() (lock.Pin, error) {
		return withSlot(ctx, f, func() (lock.Pin, error) { return f.resolveDownload(ctx, request, address) })
	}
	return fetchPinned(ctx, f, name, request, resolve, func(pin lock.Pin) (Content, error) {
		store := pinnedStore{pin.Digest, func(ctx context.Context, offset int64) (io.ReadCloser, error) {
			return f.openPinnedDownload(ctx, pin, address, offset)
		}}
		return contentOf(pin, withEarlierVersions{store, f}), nil
	})
}

// resolveDownload keeps the bytes in a temporary file, so that they are downloaded only once.
func (f *Fetcher) resolveDownload(ctx context.Context, request lock.Request, address string) (lock.Pin, error) {
	content, size, err := f.openDownload(ctx, address, 0)
	if err != nil {
		return lock.Pin{}, err
	}
	defer content.Close()
	if _, isLocal := content.(*os.File); isLocal || f.opts.PinsOnly {
		return f.measure(ctx, content, size)
	}
	spool, err := f.cache.newSpool()
	if err != nil {
		return lock.Pin{}, err
	}
	f.spools.Store(request, spool)
	return f.measure(ctx, io.TeeReader(content, spool), size)
}

func (f *Fetcher) openPinnedDownload(ctx context.Context, pin lock.Pin, address string, offset int64) (io.ReadCloser, error) {
	stored, _ := f.spools.Load(pin.Request)
	if spool, ok := stored.(spool); ok {
		return io.NopCloser(io.NewSectionReader(spool.file, offset, pin.Size-offset)), nil
	}
	content, _, err := f.openDownload(ctx, address, offset)
	if err != nil {
		return nil, f.withUpdateAdvice(pin, err)
	}
	return explainedReader{ReadCloser: content, explain: func(err error) error {
		return f.withUpdateAdvice(pin, fmt.Errorf("%s: %w: %w", pin.Request, ErrMismatch, err))
	}}, nil
}

// openDownload reads a URL from an offset on, and goes on after a dropped connection.
// The size is negative if the server does not tell it.
func (f *Fetcher) openDownload(ctx context.Context, address string, offset int64) (content io.ReadCloser, size int64, err error) {
	mapped, local := f.applyVia(address)
	if local {
		path, err := findLocal(mapped)
		if err != nil {
			return nil, 0, err
		}
		return openAt(path, offset)
	}
	var first *http.Response
	content, err = oci.Download(ctx, offset, func(offset int64) (*http.Response, error) {
		client, req, err := f.newRequest(ctx, address, "")
		if err != nil {
			return nil, err
		}
		if offset > 0 {
			req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		}
		resp, err := send(client, req)
		if err != nil {
			return nil, fmt.Errorf("get %s: %w", withoutCredentials(mapped), err)
		}
		first = cmp.Or(first, resp)
		// Otherwise a new pin could be that of two versions joined together.
		if versionOf(resp) != versionOf(first) {
			_ = resp.Body.Close()
			return nil, errors.New("the server has another version of the file by now; run this command again")
		}
		return resp, nil
	})
	if err != nil {
		return nil, 0, err
	}
	return content, first.ContentLength, nil
}

func versionOf(resp *http.Response) string {
	return cmp.Or(resp.Header.Get("ETag"), resp.Header.Get("Last-Modified"))
}

// Local pins the file at a slash path in a folder, for the file of that name. It
// always reads it, so that a changed file is noticed also where a delta leaves it out.
func (f *Fetcher) Local(ctx context.Context, name, folder, path string) (Content, error) {
	request := lock.Request{Kind: lock.Local, From: path}
	locked, isLocked := f.locked[request]
	if f.opts.Frozen && !isLocked {
		return Content{}, fmt.Errorf("%s: %w", request, errUnpinned)
	}
	file := filepath.Join(folder, filepath.FromSlash(path))
	content, size, err := openAt(file, 0)
	if err != nil {
		return Content{}, err
	}
	defer content.Close()
	pin, err := f.measure(ctx, content, size)
	if err != nil {
		return Content{}, err
	}
	pin.Request = request
	f.recordPin(name, pin)
	if f.opts.Frozen && pin.Digest != locked.Digest {
		return Content{}, fmt.Errorf("%s: %w: it is %s, and %s pins %s.\nIf it was meant to change, run `bundle lock`",
			path, ErrMismatch, pin.Answer(), lock.FileName, locked.Answer())
	}
	return contentOf(pin, pinnedStore{pin.Digest, func(_ context.Context, offset int64) (io.ReadCloser, error) {
		content, _, err := openAt(file, offset)
		return explainedReader{ReadCloser: content, explain: func(err error) error {
			return fmt.Errorf("%w\n%s has changed since this command began; run it again", err, path)
		}}, err
	}}), nil
}

// Artifact pins an OCI artifact as [Fetcher.Image] does, for the file of that name.
func (f *Fetcher) Artifact(ctx context.Context, name string, ref oci.Reference) (oci.Artifact, error) {
	artifact, err := f.Image(ctx, ref, false)
	if err == nil {
		f.recordPin(name, f.Pin(lock.Request{Kind: lock.Image, From: ref.String()}))
	}
	return artifact, err
}

// openAt opens a file at an offset, and gives its size.
func openAt(path string, offset int64) (io.ReadCloser, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil {
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// measure reads content to its end, for its digest and size. The expected size only serves to show progress.
func (f *Fetcher) measure(ctx context.Context, content io.Reader, expected int64) (lock.Pin, error) {
	progress := oci.FixedTotal(nil, 0)
	if expected > 0 {
		progress = oci.FixedTotal(f.opts.Progress, expected)
	}
	var pin lock.Pin
	digester := digest.SHA256.Digester()
	buffer := make([]byte, 256<<10)
	for ctx.Err() == nil {
		n, err := content.Read(buffer)
		digester.Hash().Write(buffer[:n])
		pin.Size += int64(n)
		progress.Advance(int64(n))
		if err == io.EOF { // a wrapped EOF is a dropped connection, not the end
			pin.Digest = digester.Digest()
			return pin, nil
		}
		if err != nil {
			return lock.Pin{}, err
		}
	}
	return lock.Pin{}, ctx.Err()
}

func contentOf(pin lock.Pin, store oci.Store) Content {
	return Content{Descriptor: ocispec.Descriptor{Digest: pin.Digest, Size: pin.Size}, Store: store}
}

// pinnedStore is an [oci.Store] that holds one file.
type pinnedStore struct {
	digest digest.Digest
	open   func(ctx context.Context, offset int64) (io.ReadCloser, error)
}

func (s pinnedStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	return s.FetchFrom(ctx, desc, 0)
}

func (s pinnedStore) FetchFrom(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if desc.Digest != s.digest {
		return nil, oci.ErrNotFound
	}
	return s.open(ctx, offset)
}

// withEarlierVersions also downloads other content that has a URL, as the base of a patch has.
type withEarlierVersions struct {
	pinnedStore
	fetcher *Fetcher
}

func (s withEarlierVersions) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if desc.Digest == s.digest || len(desc.URLs) == 0 {
		return s.pinnedStore.Fetch(ctx, desc)
	}
	content, _, err := s.fetcher.openDownload(ctx, desc.URLs[0], 0)
	return content, err
}

// explainedReader lets package oci say what to do if the content is not what was pinned.
type explainedReader struct {
	io.ReadCloser
	explain func(error) error
}

func (r explainedReader) ExplainMismatch(err error) error { return r.explain(err) }

// spool is a temporary file that keeps a download.
type spool struct {
	file   *os.File
	folder string
}

func (c cache) newSpool() (s spool, err error) {
	s.folder = outfile.ScratchFolder(c.Dir)
	s.file, err = outfile.Nameless(s.folder)
	return s, s.failed(err)
}

func (s spool) Write(data []byte) (int, error) {
	n, err := s.file.Write(data)
	return n, s.failed(err)
}

// failed gives nil for nil.
func (s spool) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep the download in %s: %w; run `bundle lock` first, after which it needs no room there, or set BUNDLE_CACHE to another folder",
		s.folder, outfile.Cause(err))
}
