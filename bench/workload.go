//go:build unix

package main

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	tag          = "1.0"
	upstreamName = "registry.example.test"
	// The bases hold a quarter of the bytes.
	maxBases, baseShare = 5, 4
)

// workload is a set of images, each of a shared base and a large, a middling
// and a small layer of its own. The same settings give the same bytes.
type workload struct {
	images []image
	// blobs has each distinct layer and config once, largest first, and size is their sum.
	blobs []blob
	size  int64
}

type image struct {
	repository string
	manifest   digest.Digest
}

func (i image) name() string { return i.repository + ":" + tag }

type blob struct {
	ocispec.Descriptor
	// diffID is a layer's digest before compression.
	diffID digest.Digest
	// repository is where the blob was uploaded.
	repository string
}

func repositoryAt(host, name string) *remote.Repository {
	repository := &remote.Repository{PlainHTTP: true}
	repository.Reference.Registry, repository.Reference.Repository = host, name
	return repository
}

func generate(ctx context.Context, host, scratch string, size int64, images int) (workload, error) {
	w := workload{images: make([]image, images)}
	bases, blobs := make([]blob, min(maxBases, images)), make([][]blob, images)
	// Images differ in size, by weights of 1 to 5 in turn.
	weight := func(i int) int64 { return int64(i%5 + 1) }
	var weights int64
	for i := range images {
		weights += weight(i)
		w.images[i].repository = fmt.Sprintf("%s/bench/app-%d", upstreamName, i)
	}
	err := sideBySide(len(bases), func(i int) (err error) {
		bases[i], err = pushLayer(ctx, repositoryAt(host, w.images[i].repository), scratch, fmt.Sprint("base-", i), size/baseShare/int64(len(bases)))
		return err
	})
	if err != nil {
		return w, err
	}
	err = sideBySide(images, func(i int) error {
		repository, base := repositoryAt(host, w.images[i].repository), bases[i%len(bases)]
		if err := repository.Mount(ctx, base.Descriptor, base.repository, nil); err != nil {
			return err
		}
		own, layers := (size-size/baseShare)/weights*weight(i), []blob{base}
		for j, percent := range []int64{80, 19, 1} {
			pushed, err := pushLayer(ctx, repository, scratch, fmt.Sprintf("file-%d-%d", i, j), own*percent/100)
			if err != nil {
				return err
			}
			layers = append(layers, pushed)
		}
		manifest, config, err := pushImage(ctx, repository, layers)
		w.images[i].manifest, blobs[i] = manifest.Digest, append(layers[1:], blob{Descriptor: config, repository: w.images[i].repository})
		return err
	})
	w.blobs = append(slices.Concat(blobs...), bases...)
	slices.SortFunc(w.blobs, func(a, b blob) int { return cmp.Compare(b.Size, a.Size) })
	for _, b := range w.blobs {
		w.size += b.Size
	}
	return w, err
}

func sideBySide(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// pushLayer uploads a real gzipped tar, of one file of bytes that don't compress.
func pushLayer(ctx context.Context, repository *remote.Repository, scratch, name string, size int64) (blob, error) {
	uncompressed := func(w io.Writer) io.WriteCloser {
		zipper, _ := gzip.NewWriterLevel(w, gzip.NoCompression) // the level is valid
		return zipper
	}
	return pushCompressed(ctx, repository, scratch, uncompressed, func(w io.Writer) error {
		archive := tar.NewWriter(w)
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
			return err
		}
		_, err := io.CopyN(archive, rand.NewChaCha8(sha256.Sum256([]byte(name))), size)
		return errors.Join(err, archive.Close())
	})
}

// pushCompressed uploads the tar that write writes, as a layer.
func pushCompressed(ctx context.Context, repository *remote.Repository, scratch string, newZipper func(io.Writer) io.WriteCloser, write func(io.Writer) error) (blob, error) {
	file, err := os.CreateTemp(scratch, "layer-")
	if err != nil {
		return blob{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()

	zipped, plain := digest.Canonical.Digester(), digest.Canonical.Digester()
	zipper := newZipper(io.MultiWriter(file, zipped.Hash()))
	if err := errors.Join(write(io.MultiWriter(zipper, plain.Hash())), zipper.Close()); err != nil {
		return blob{}, err
	}
	length, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return blob{}, err
	}
	desc := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerGzip, Digest: zipped.Digest(), Size: length}
	err = repository.Push(ctx, desc, io.NewSectionReader(file, 0, length))
	return blob{Descriptor: desc, diffID: plain.Digest(), repository: repository.Reference.Repository}, err
}

func pushImage(ctx context.Context, repository *remote.Repository, layers []blob) (root, configBlob ocispec.Descriptor, err error) {
	config := ocispec.Image{Platform: ocispec.Platform{OS: "linux", Architecture: "amd64"}, RootFS: ocispec.RootFS{Type: "layers"}}
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest}
	for _, l := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, l.diffID)
		manifest.Layers = append(manifest.Layers, l.Descriptor)
	}
	data, err := json.Marshal(config)
	if err != nil {
		return root, configBlob, err
	}
	if manifest.Config, err = oras.PushBytes(ctx, repository, ocispec.MediaTypeImageConfig, data); err != nil {
		return root, configBlob, err
	}
	if data, err = json.Marshal(manifest); err != nil {
		return root, configBlob, err
	}
	root, err = oras.TagBytes(ctx, repository, manifest.MediaType, data, tag)
	return root, manifest.Config, err
}

// checkAt makes sure that a tool did the job. distribution takes a manifest
// only once it has hashed every layer, so the manifest stands for them all.
func (w workload) checkAt(ctx context.Context, host string, blobsOnly bool) error {
	if blobsOnly {
		for _, b := range w.blobs {
			if _, err := repositoryAt(host, b.repository).Blobs().Resolve(ctx, b.Digest.String()); err != nil {
				return fmt.Errorf("a blob did not arrive: %w", err)
			}
		}
		return nil
	}
	for _, image := range w.images {
		found, err := repositoryAt(host, image.repository).Resolve(ctx, tag)
		if err != nil {
			return fmt.Errorf("%s did not arrive: %w", image.name(), err)
		}
		if found.Digest != image.manifest {
			return fmt.Errorf("%s arrived as %s, not %s", image.name(), found.Digest, image.manifest)
		}
	}
	return nil
}
