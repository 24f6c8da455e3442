package oci

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// This file has what it takes to read the files of a container image.

// ErrNotImage marks an artifact that no container can be started from.
var ErrNotImage = errors.New("it is not a container image")

// Image is a container image for one platform.
type Image struct {
	Config ocispec.ImageConfig
	// Layers start with the lowest.
	Layers []ocispec.Descriptor
}

// ReadImage reads the manifest and the config of an image. From an index it takes
// linux/amd64, or else linux/arm64, or else the first image.
func (a Artifact) ReadImage(ctx context.Context) (Image, error) {
	children, err := a.Children(ctx)
	if err != nil {
		return Image{}, err
	}
	if len(children) > 0 {
		best := slices.MinFunc(children, func(a, b ocispec.Descriptor) int { return platformRank(a.Platform) - platformRank(b.Platform) })
		return Artifact{Descriptor: best, Store: a.Store}.ReadImage(ctx)
	}
	manifest, err := a.ReadManifest(ctx)
	if err != nil {
		return Image{}, err
	}
	if manifest.Config.Digest == "" || manifest.Config.Size > maxManifestSize {
		return Image{}, ErrNotImage
	}
	data, err := ReadAll(ctx, a.Store, manifest.Config)
	if err != nil {
		return Image{}, err
	}
	var config struct{ Config ocispec.ImageConfig }
	if manifestLimits.Check(data) != nil || json.Unmarshal(data, &config) != nil {
		return Image{}, ErrNotImage
	}
	return Image{Config: config.Config, Layers: manifest.Layers}, nil
}

// platformRank is lowest for the platform that [Artifact.ReadImage] prefers.
func platformRank(platform *ocispec.Platform) int {
	switch {
	case platform == nil:
		return 2
	case platform.OS != "linux": // Windows, or an attestation
		return 3
	case platform.Architecture == "amd64":
		return 0
	case platform.Architecture == "arm64":
		return 1
	}
	return 2
}

// Decompress gives the tar in a layer. It tells gzip and zstd by their first bytes, as
// container runtimes do. maxWindow bounds the memory that a zstd stream may ask for.
func Decompress(layer io.Reader, maxWindow uint64) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(layer, 64<<10)
	switch start, _ := buffered.Peek(4); {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.Equal(start, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// Whiteout reports whether an entry of a layer is a whiteout. If so, it gives the
// path that is hidden in the lower layers, with all below it.
func Whiteout(name string) (hidden string, ok bool) {
	folder, base := path.Dir(name), path.Base(name)
	if base == ".wh..wh..opq" {
		return folder, true
	}
	base, ok = strings.CutPrefix(base, ".wh.")
	return path.Join(folder, base), ok
}
