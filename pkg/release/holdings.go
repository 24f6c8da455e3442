package release

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// RegistryContents is what a site has, and so what a delta can leave out.
type RegistryContents struct {
	Releases []ID
	// Parts lists each blob once, under the first image, chart or source that has it.
	Parts []PartBlobs
	// Gaps says what the releases name and the site lacks.
	Gaps []string
}

// ID names a release.
type ID struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
}

func (r ID) String() string { return r.Name + " " + r.Version }

// PartBlobs is an image, a chart, a source or a release's own files.
type PartBlobs struct {
	// Name is "image docker.io/library/redis:8", or the like.
	Name  string
	Blobs []ocispec.Descriptor
}

// RegistryContents is what a site has once it has imported the release.
func (u Unverified) RegistryContents(ctx context.Context) (RegistryContents, error) {
	graph, err := oci.Walk(ctx, u.content.items())
	if err != nil {
		return RegistryContents{}, unverified(err)
	}
	return RegistryContents{Releases: []ID{u.content.held()}, Parts: []PartBlobs{{u.content.parts[0].name, graph.Blobs()}}}, nil
}

func (r *Release) held() ID { return ID{r.record.Name, r.record.Version, r.Digest()} }

// ReadRegistryContents asks a registry for each blob of each release under the prefix.
// It checks no signature, and reads no more of a blob than its first byte.
func ReadRegistryContents(ctx context.Context, client *oci.Client, prefix oci.Prefix) (RegistryContents, error) {
	found, err := survey(ctx, client, prefix)
	if err != nil {
		return RegistryContents{}, err
	}
	stocks, err := found.stocks(ctx, client, func(digest.Digest) bool { return true })
	if err != nil {
		return RegistryContents{}, err
	}
	var holdings RegistryContents
	for _, s := range found.releases {
		holdings.Releases = append(holdings.Releases, s.held())
	}
	for _, err := range found.damaged {
		holdings.Gaps = append(holdings.Gaps, err.Error())
	}
	listed := map[digest.Digest]bool{}
	for _, s := range stocks {
		part := PartBlobs{Name: s.name}
		for _, desc := range s.held {
			if !listed[desc.Digest] {
				part.Blobs, listed[desc.Digest] = append(part.Blobs, desc), true
			}
		}
		if len(part.Blobs) > 0 {
			holdings.Parts = append(holdings.Parts, part)
		}
		holdings.Gaps = append(holdings.Gaps, s.gaps...)
	}
	return holdings, nil
}

// stock is what a site has of one part.
type stock struct {
	*part
	at   oci.Reference
	held []ocispec.Descriptor
	gaps []string
}

// stocks looks for the wanted blobs of each part, once however many releases share it.
func (s site) stocks(ctx context.Context, client *oci.Client, wanted func(digest.Digest) bool) ([]stock, error) {
	var stocks []stock
	listed := map[oci.Reference]bool{}
	for _, r := range s.releases {
		for _, p := range r.parts {
			if at := p.pinned(r.layout); !listed[at] {
				stocks, listed[at] = append(stocks, stock{part: p, at: at}), true
			}
		}
	}
	return gather(ctx, stocks, func(ctx context.Context, s stock) (stock, error) {
		graph, err := oci.Walk(ctx, []oci.Item{{Artifact: s.Artifact, Name: s.name}})
		if errors.Is(err, oci.ErrCorrupt) {
			s.gaps = []string{err.Error()}
			return s, nil
		} else if err != nil {
			return s, err
		}
		blobs := slices.DeleteFunc(graph.Blobs(), func(desc ocispec.Descriptor) bool { return !wanted(desc.Digest) })
		held, err := gather(ctx, blobs, func(ctx context.Context, desc ocispec.Descriptor) (bool, error) { return client.Holds(ctx, s.at, desc) })
		for i, desc := range blobs {
			if held[i] {
				s.held = append(s.held, desc)
			} else {
				s.gaps = append(s.gaps, s.name+": blob "+desc.Digest.String()+" is missing or cut short")
			}
		}
		return s, s.fault(err)
	})
}

// pinned is the part's repository and digest, with no tag.
func (p *part) pinned(layout Layout) oci.Reference {
	ref := p.place(layout)
	ref.Tag = ""
	return ref
}
