package airgap

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// A patchCache keeps each patch that has been tried, so that no run repeats a layer. A file is named after the two
// digests. It has a line of JSON, and then the patch.
type patchCache struct {
	// folder is made when it is first needed.
	folder    func() (string, error)
	temporary string
}

// newPatchCache keeps the patches only until [patchCache.close] if dir is empty or can't be written.
func newPatchCache(dir string) *patchCache {
	c := &patchCache{}
	c.folder = sync.OnceValues(func() (folder string, err error) {
		if folder = filepath.Join(dir, "patches"); dir != "" && outfile.MakeWritable(folder) {
			return folder, nil
		}
		c.temporary, err = os.MkdirTemp("", "bundle-patches-")
		return c.temporary, err
	})
	return c
}

func (c *patchCache) close() {
	if c.temporary != "" {
		_ = os.RemoveAll(c.temporary)
	}
}

func (c *patchCache) fileOf(pair pair) (string, error) {
	folder, err := c.folder()
	return filepath.Join(folder, pair.base.Digest.Encoded()+"-"+pair.target.Digest.Encoded()), err
}

// A cachedPatch is a patch, and an [oci.Store] for it. Or it is the reason why a pair has none.
type cachedPatch struct {
	Patch  release.Patch  `json:"patch"`
	Reason release.Reason `json:"reason,omitempty"`
	file   string
}

func (p cachedPatch) Fetch(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	_, content, err := openCached(p.file)
	return content, err
}

func openCached(name string) (firstLine []byte, rest io.ReadCloser, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, nil, err
	}
	lines := bufio.NewReader(file)
	firstLine, _ = lines.ReadSlice('\n')
	return firstLine, struct {
		io.Reader
		io.Closer
	}{lines, file}, nil
}

// read takes a damaged file for a missing one.
func (c *patchCache) read(ctx context.Context, pair pair) (cached cachedPatch, found bool) {
	name, err := c.fileOf(pair)
	if err != nil {
		return cached, false
	}
	line, content, err := openCached(name)
	if err != nil {
		return cached, false
	}
	defer content.Close()
	cached.file = name
	if json.Unmarshal(line, &cached) != nil {
		return cached, false
	}
	return cached, cached.Reason != "" || oci.Stream(ctx, cached, cached.Patch.Blob, func(io.Reader) error { return nil }) == nil
}

func (c *patchCache) write(pair pair, content *io.SectionReader) (cachedPatch, error) {
	scratch, scratchErr := patch.ScratchSize(content)
	sum, err := digest.FromReader(io.NewSectionReader(content, 0, content.Size()))
	if err := cmp.Or(scratchErr, err); err != nil {
		return cachedPatch{}, err
	}
	base := pair.base
	base.URLs = nil
	cached := cachedPatch{Patch: release.Patch{
		Base: base, Scratch: scratch,
		Blob: ocispec.Descriptor{MediaType: release.PatchMediaType, Digest: sum, Size: content.Size()},
	}}
	err = c.store(pair, &cached, io.NewSectionReader(content, 0, content.Size()))
	return cached, err
}

func (c *patchCache) writeReason(pair pair, reason release.Reason) cachedPatch {
	cached := cachedPatch{Reason: reason}
	_ = c.store(pair, &cached, &bytes.Buffer{}) // without it, the next run finds the same out again
	return cached
}

func (c *patchCache) store(pair pair, cached *cachedPatch, content io.Reader) (err error) {
	if cached.file, err = c.fileOf(pair); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(cached.file), ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	lineErr := json.NewEncoder(file).Encode(cached)
	_, err = io.Copy(file, content)
	if err := cmp.Or(lineErr, err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), cached.file)
}
