package lab

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	layers "github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// ImageOptions shapes an image. The zero value is an OCI image for linux/amd64
// with one layer of 1 KiB.
type ImageOptions struct {
	// Seed decides the content. It defaults to the image's path and tag.
	Seed string
	// Base, if set, seeds one more layer, which images with that Base share.
	Base string
	// Layers is the number of the image's own layers, and LayerSize the number
	// of random bytes in each.
	Layers, LayerSize int
	// Platforms, such as linux/arm64/v8, make it an index with an image for each.
	Platforms []string
	// Attestations adds to an index the unknown/unknown entries that BuildKit does.
	Attestations bool
	// Docker uses the media types of Docker's schema 2.
	Docker bool
}

// Artifact is a fixture in a registry.
type Artifact struct {
	// Ref is the path and tag, with the registry's Host in front.
	Ref    string
	Digest string
	// Layers holds the digests of all layers, of all platforms, in order.
	Layers []string
}

// PushImage publishes an image that a container runtime can unpack. The same
// path and options give the same digest on every run.
func (r *Registry) PushImage(t testing.TB, path string, options ImageOptions) Artifact {
	t.Helper()
	options.Seed = cmp.Or(options.Seed, path)
	if len(options.Platforms) == 0 {
		image := newImage(t, v1.Platform{OS: "linux", Architecture: "amd64"}, options)
		check(t, remote.Write(r.Reference(t, path), image))
		return r.describe(t, path, image, image)
	}

	var images []v1.Image
	index := mutate.IndexMediaType(empty.Index, options.pick(types.OCIImageIndex, types.DockerManifestList))
	add := func(image v1.Image, entry v1.Descriptor) {
		images = append(images, image)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: entry})
	}
	for _, text := range options.Platforms {
		platform, err := v1.ParsePlatform(text)
		check(t, err)
		add(newImage(t, *platform, options), v1.Descriptor{Platform: platform})
	}
	if options.Attestations {
		for _, image := range slices.Clone(images) {
			add(newAttestation(t, image))
		}
	}
	check(t, remote.WriteIndex(r.Reference(t, path), index))
	return r.describe(t, path, index, images...)
}

// PushRunnable publishes an index with one image, for this machine's processor.
// The image holds files, among them a Program, and runs command as nobody.
func (r *Registry) PushRunnable(t testing.TB, path string, files map[string]string, command ...string) Artifact {
	t.Helper()
	platform := v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	image, err := mutate.Config(emptyImage(t, platform, ImageOptions{}), v1.Config{Entrypoint: command, User: "65534:65534"})
	check(t, err)
	image = addLayer(t, image, files, types.OCILayer)
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	check(t, remote.WriteIndex(r.Reference(t, path), index))
	return r.describe(t, path, index, image)
}

// Digest returns the digest of the manifest at path, or "" if there is none.
func (r *Registry) Digest(t testing.TB, path string) string {
	t.Helper()
	manifest, err := remote.Get(r.Reference(t, path))
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
		return ""
	}
	check(t, err)
	return manifest.Digest.String()
}

func (r *Registry) describe(t testing.TB, path string, top interface{ Digest() (v1.Hash, error) }, images ...v1.Image) Artifact {
	t.Helper()
	digest, err := top.Digest()
	check(t, err)
	artifact := Artifact{Ref: r.Host + "/" + path, Digest: digest.String()}
	for _, image := range images {
		manifest, err := image.Manifest()
		check(t, err)
		for _, layer := range manifest.Layers {
			artifact.Layers = append(artifact.Layers, layer.Digest.String())
		}
	}
	return artifact
}

func (o ImageOptions) pick(oci, docker types.MediaType) types.MediaType {
	if o.Docker {
		return docker
	}
	return oci
}

func emptyImage(t testing.TB, platform v1.Platform, options ImageOptions) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant, RootFS: v1.RootFS{Type: "layers"},
	})
	check(t, err)
	image = mutate.MediaType(image, options.pick(types.OCIManifestSchema1, types.DockerManifestSchema2))
	return mutate.ConfigMediaType(image, options.pick(types.OCIConfigJSON, types.DockerConfigJSON))
}

func newImage(t testing.TB, platform v1.Platform, options ImageOptions) v1.Image {
	t.Helper()
	var seeds []string
	if options.Base != "" {
		seeds = append(seeds, options.Base)
	}
	for i := range cmp.Or(options.Layers, 1) {
		seeds = append(seeds, fmt.Sprint(options.Seed, " layer ", i))
	}
	image := emptyImage(t, platform, options)
	for _, seed := range seeds {
		content := make([]byte, cmp.Or(options.LayerSize, 1024))
		_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed + " " + platform.String()))).Read(content)
		image = addLayer(t, image, map[string]string{"data": string(content)}, options.pick(types.OCILayer, types.DockerLayer))
	}
	return image
}

func addLayer(t testing.TB, image v1.Image, files map[string]string, mediaType types.MediaType) v1.Image {
	t.Helper()
	packed := tarball(t, "", files, gzip.NoCompression)
	layer, err := layers.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil },
		layers.WithMediaType(mediaType))
	check(t, err)
	image, err = mutate.AppendLayers(image, layer)
	check(t, err)
	return image
}

func newAttestation(t testing.TB, subject v1.Image) (v1.Image, v1.Descriptor) {
	t.Helper()
	digest, err := subject.Digest()
	check(t, err)
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v0.1","predicateType":"https://slsa.dev/provenance/v0.2",`+
		`"subject":[{"name":"image","digest":{"sha256":%q}}],"predicate":{}}`, digest.Hex)
	unknown := v1.Platform{OS: "unknown", Architecture: "unknown"}
	image, err := mutate.AppendLayers(emptyImage(t, unknown, ImageOptions{}), static.NewLayer(statement, "application/vnd.in-toto+json"))
	check(t, err)
	return image, v1.Descriptor{Platform: &unknown, Annotations: map[string]string{
		"vnd.docker.reference.type":   "attestation-manifest",
		"vnd.docker.reference.digest": digest.String(),
	}}
}

// PushLayers publishes an index with an image of these very layers for each platform. A layer's first bytes say how it is compressed.
func (r *Registry) PushLayers(t testing.TB, path string, byPlatform map[string][][]byte) Artifact {
	t.Helper()
	var images []v1.Image
	var index v1.ImageIndex = empty.Index
	for _, name := range slices.Sorted(maps.Keys(byPlatform)) {
		platform, err := v1.ParsePlatform(name)
		check(t, err)
		image := emptyImage(t, *platform, ImageOptions{})
		for _, blob := range byPlatform[name] {
			mediaType := cmp.Or(map[byte]types.MediaType{0x1f: types.OCILayer, 0x28: types.OCILayerZStd}[blob[0]], types.OCIUncompressedLayer)
			image, err = mutate.AppendLayers(image, static.NewLayer(blob, mediaType))
			check(t, err)
		}
		images = append(images, image)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	check(t, remote.WriteIndex(r.Reference(t, path), index))
	return r.describe(t, path, index, images...)
}
