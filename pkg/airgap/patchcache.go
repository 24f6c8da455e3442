package airgap

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/patch"
	"github.com/bundle/bundle/pkg/release"
)

// A patchCache keeps the result of each pair that has been tried, so that no run repeats a layer. A file has
// a line with the patch's digest, and then the patch. Or it has only a line with the reason why there is none.
type patchCache struct{ outfile.Cache }

const patchesFolder = "patches"

func (p pair) cacheName() string {
	return digest.FromString(fmt.Sprintln(p.base.Digest, p.base.Size, p.target.Digest)).Encoded()
}

// read takes a damaged file for a missing one. A patch's file stays open, so the cache may be deleted meanwhile.
func (c patchCache) read(pair pair) (cached patchResult, found bool) {
	file, err := c.Open(patchesFolder, pair.cacheName())
	if err != nil {
		return patchResult{}, false
	}
	cached, found = parseCached(pair, file)
	if !found || cached.reason != "" {
		_ = file.Close()
		return cached, found
	}
	cached.file = file
	return cached, true
}

func parseCached(pair pair, file *os.File) (cached patchResult, isSound bool) {
	line, lineErr := bufio.NewReader(file).ReadSlice('\n')
	size, err := file.Seek(0, io.SeekEnd)
	if lineErr != nil || err != nil {
		return patchResult{}, false
	}
	first := strings.TrimSuffix(string(line), "\n")
	if reason := release.Reason(first); reason == release.NoGain || reason == release.Unsupported {
		return patchResult{reason: reason}, true
	}
	start := int64(len(line))
	cached, err = describePatch(pair, io.NewSectionReader(file, start, size-start))
	return cached, err == nil && cached.patch.Blob.Digest.String() == first
}

func (c patchCache) writePatch(pair pair, made patchResult) {
	line := strings.NewReader(made.patch.Blob.Digest.String() + "\n")
	c.Write(patchesFolder, pair.cacheName(), io.MultiReader(line, io.NewSectionReader(made.content, 0, made.content.Size())))
}

func (c patchCache) writeReason(pair pair, reason release.Reason) {
	c.Write(patchesFolder, pair.cacheName(), strings.NewReader(string(reason)+"\n"))
}

// describePatch gives the result for a pair that has this patch.
func describePatch(pair pair, content *io.SectionReader) (patchResult, error) {
	scratch, scratchErr := patch.ScratchSize(content)
	sum, err := digest.FromReader(io.NewSectionReader(content, 0, content.Size()))
	base := pair.base
	base.URLs = nil
	blob := ocispec.Descriptor{MediaType: release.PatchMediaType, Digest: sum, Size: content.Size()}
	return patchResult{patch: release.Patch{Base: base, Blob: blob, Scratch: scratch}, content: content}, cmp.Or(scratchErr, err)
}
