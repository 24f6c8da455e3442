package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// RegistryContents is what a site's registry has, and so what a delta archive can leave out.
type RegistryContents struct {
	Releases []ID
	// Parts lists the blobs. From a registry it has each once, under the first image, chart or source that has it.
	Parts []PartBlobs
	// Gaps describes what the releases name and the registry lacks.
	Gaps []string
	// NoPatches says that the site's build of bundle can't apply patches.
	NoPatches bool
}

// PartBlobs lists blobs of an image, a chart, a source or a release's own files.
type PartBlobs struct {
	// Name is "image docker.io/library/redis:8", or the like.
	Name  string
	Blobs []ocispec.Descriptor

	// Places has the layers of an image or a file, which may be the bases of patches.
	// One that is shared may be among the Blobs of another part.
	Places map[digest.Digest]oci.Place
	// URL is where a file was downloaded from.
	URL string
	// Store has the blobs. It is nil for a receipt.
	Store oci.Store
}

// RegistryContents is what an empty registry has once the release is imported.
func (u Unverified) RegistryContents(ctx context.Context) (RegistryContents, error) {
	r := u.content
	graph, err := oci.Walk(ctx, r.items())
	if err != nil {
		return RegistryContents{}, markUnverified(err)
	}
	all := PartBlobs{Name: r.root().name, Blobs: graph.Blobs()}
	return RegistryContents{Releases: []ID{r.id()}, Parts: append(r.PatchableParts(graph), all)}, nil
}

// ReadRegistryContents asks a registry for each blob of each release under the
// prefix. It checks no signature, and reads only the first byte of a blob.
func ReadRegistryContents(ctx context.Context, client *oci.Client, prefix oci.Prefix) (RegistryContents, error) {
	found, err := readPrefix(ctx, client, prefix)
	if err != nil {
		return RegistryContents{}, err
	}
	parts, err := probeBlobs(ctx, client, found.releases, func(digest.Digest) bool { return true })
	if err != nil {
		return RegistryContents{}, err
	}
	var contents RegistryContents
	for _, r := range found.releases {
		contents.Releases = append(contents.Releases, r.id())
	}
	for _, err := range found.damaged {
		contents.Gaps = append(contents.Gaps, err.Error())
	}
	for _, p := range parts {
		contents.Gaps = append(contents.Gaps, p.problems...)
	}
	contents.Parts = listOnce(parts)
	return contents, nil
}

// listOnce lists each blob under the first part that has it. A layer gets a place in the first version
// of each image that has it, so that it can be the base of a patch for any of those images.
func listOnce(parts []probedPart) (listed []PartBlobs) {
	type layerOf struct {
		image string
		layer digest.Digest
	}
	isListed, isPlaced := map[digest.Digest]bool{}, map[layerOf]bool{}
	for _, p := range parts {
		image := p.name
		if p.image != nil {
			image = p.image.Ref.Name()
		}
		var blobs []ocispec.Descriptor
		places := map[digest.Digest]oci.Place{}
		for _, blob := range p.present {
			if !isListed[blob.Digest] {
				isListed[blob.Digest] = true
				blobs = append(blobs, blob)
			}
			if place, isLayer := p.places[blob.Digest]; isLayer && !isPlaced[layerOf{image, blob.Digest}] {
				isPlaced[layerOf{image, blob.Digest}] = true
				places[blob.Digest] = place
			}
		}
		if part := p.blobs(blobs, places); len(part.Blobs)+len(part.Places) > 0 {
			listed = append(listed, part)
		}
	}
	return listed
}

// probedPart is a part with those of its blobs that the registry serves.
type probedPart struct {
	*part
	location oci.Reference
	present  []ocispec.Descriptor
	places   map[digest.Digest]oci.Place
	problems []string
}

// probeBlobs asks the registry for the wanted blobs of each part, once however many releases share the part.
func probeBlobs(ctx context.Context, client *oci.Client, releases []*storedRelease, wanted func(digest.Digest) bool) ([]probedPart, error) {
	var parts []probedPart
	listed := map[oci.Reference]bool{}
	for _, r := range releases {
		for _, p := range r.parts {
			location := p.ref(r.layout)
			if !listed[location] {
				listed[location] = true
				parts = append(parts, probedPart{part: p, location: location})
			}
		}
	}
	return mapParallel(ctx, parts, func(ctx context.Context, p probedPart) (probedPart, error) {
		err := p.probe(ctx, client, wanted)
		return p, err
	})
}

func (p *probedPart) probe(ctx context.Context, client *oci.Client, wanted func(digest.Digest) bool) error {
	graph, err := oci.Walk(ctx, []oci.Item{{Artifact: p.Artifact, Name: p.name}})
	if errors.Is(err, oci.ErrCorrupt) {
		p.problems = []string{err.Error()}
		return nil
	}
	if err != nil {
		return err
	}
	p.places = graph.Layers()[p.name].Places
	blobs := slices.DeleteFunc(graph.Blobs(), func(blob ocispec.Descriptor) bool { return !wanted(blob.Digest) })
	served, err := mapParallel(ctx, blobs, func(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
		return client.HasBlob(ctx, p.location, blob)
	})
	if err != nil {
		return p.wrap(err)
	}
	for i, blob := range blobs {
		if served[i] {
			p.present = append(p.present, blob)
		} else {
			p.problems = append(p.problems, fmt.Sprintf("%s: blob %s is missing or cut short", p.name, blob.Digest))
		}
	}
	return nil
}
