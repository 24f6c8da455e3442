package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// manifestGraph is what prune has read of the repositories from which it may
// delete: which tags lead to which manifests, and which manifests are in which indexes.
// A manifest is always named by its repository and digest, with no tag.
type manifestGraph struct {
	// tags gives, for each of those repositories, the digest under each tag. It has
	// an entry for each of them, even one with no tags, and for no other repository.
	tags map[oci.Reference]map[string]digest.Digest
	// tagsByManifest is the reverse of tags. Each list is sorted.
	tagsByManifest map[oci.Reference][]string
	// children lists the manifests in each index.
	children map[oci.Reference][]digest.Digest
	// neverUploaded are the manifests that an unfinished import did not get to.
	neverUploaded map[oci.Reference]bool
}

// tagsOf lists the tags that point at a manifest.
func (m *manifestGraph) tagsOf(manifest oci.Reference) []string { return m.tagsByManifest[manifest] }

// manifestAt returns the manifest under a tag, if there is one.
func (m *manifestGraph) manifestAt(tag oci.Reference) (oci.Reference, bool) {
	sum, ok := m.tags[tag.WithTag("")][tag.Tag]
	return withDigest(tag, sum), ok
}

// descendants lists all the manifests below an index, each before those below it. Any other manifest has none.
func (m *manifestGraph) descendants(index oci.Reference) []oci.Reference {
	if len(m.children[index]) == 0 {
		return nil
	}
	queue := []oci.Reference{index}
	seen := map[oci.Reference]bool{index: true}
	for i := 0; i < len(queue); i++ {
		for _, sum := range m.children[queue[i]] {
			child := withDigest(index, sum)
			if !seen[child] {
				seen[child] = true
				queue = append(queue, child)
			}
		}
	}
	return queue[1:]
}

// readManifestGraph reads each repository in which one of the candidates for deletion has a part.
// It covers every tagged manifest there, and the parts of all releases, which may have lost their tags.
func readManifestGraph(ctx context.Context, client *oci.Client, candidates, all []*storedRelease) (*manifestGraph, error) {
	m := &manifestGraph{
		tags: map[oci.Reference]map[string]digest.Digest{}, tagsByManifest: map[oci.Reference][]string{},
		children: map[oci.Reference][]digest.Digest{}, neverUploaded: map[oci.Reference]bool{},
	}
	for _, r := range candidates {
		for _, p := range r.parts {
			m.tags[p.repository(r.layout)] = map[string]digest.Digest{}
		}
	}
	leaves := map[digest.Digest]bool{}
	for _, r := range all {
		for _, p := range r.parts {
			leaves[p.Descriptor.Digest] = !oci.IsIndex(p.Descriptor)
		}
	}
	roots, err := m.readTags(ctx, client, leaves)
	if err != nil {
		return nil, err
	}
	for _, r := range all {
		for _, p := range r.parts {
			ref := p.ref(r.layout)
			_, isTagged := roots[ref]
			mayDeleteThere := m.tags[p.repository(r.layout)] != nil
			if !isTagged && mayDeleteThere {
				roots[ref] = oci.Artifact{Descriptor: p.Descriptor, Store: client.Repository(ref)}
			}
			if r.importNote != nil { // the index may not be uploaded yet, so the note lists its children
				m.children[ref] = r.importNote.Children[ref.Digest]
			}
		}
	}
	if err := m.readChildren(ctx, roots); err != nil {
		return nil, err
	}
	return m, m.findNeverUploaded(ctx, client, candidates)
}

// readTags fills in the tags, and returns the manifests that they lead to.
func (m *manifestGraph) readTags(ctx context.Context, client *oci.Client, leaves map[digest.Digest]bool) (map[oci.Reference]oci.Artifact, error) {
	repositories := slices.Collect(maps.Keys(m.tags))
	resolved, err := mapParallel(ctx, repositories, func(ctx context.Context, repository oci.Reference) (map[string]oci.Artifact, error) {
		return resolveTags(ctx, client, repository, func(string) bool { return true }, leaves)
	})
	if err != nil {
		return nil, err
	}
	tagged := map[oci.Reference]oci.Artifact{}
	for i, repository := range repositories {
		for _, tag := range slices.Sorted(maps.Keys(resolved[i])) {
			artifact := resolved[i][tag]
			manifest := withDigest(repository, artifact.Descriptor.Digest)
			m.tags[repository][tag] = manifest.Digest
			m.tagsByManifest[manifest] = append(m.tagsByManifest[manifest], tag)
			tagged[manifest] = artifact
		}
	}
	return tagged, nil
}

// readChildren reads the indexes among some manifests, and those below them, a level at a time. Any of them may be gone.
func (m *manifestGraph) readChildren(ctx context.Context, level map[oci.Reference]oci.Artifact) error {
	seen := map[oci.Reference]bool{}
	for len(level) > 0 {
		refs := slices.Collect(maps.Keys(level))
		children, err := mapParallel(ctx, refs, func(ctx context.Context, ref oci.Reference) ([]ocispec.Descriptor, error) {
			children, err := level[ref].Children(ctx)
			if err != nil && !errors.Is(err, oci.ErrNotFound) {
				return nil, fmt.Errorf("%s: %w", ref.Name(), err)
			}
			return children, nil
		})
		if err != nil {
			return err
		}
		next := map[oci.Reference]oci.Artifact{}
		for i, ref := range refs {
			seen[ref] = true
			for _, child := range children[i] {
				if !oci.IsManifest(child) {
					continue
				}
				m.children[ref] = append(m.children[ref], child.Digest)
				next[withDigest(ref, child.Digest)] = oci.Artifact{Descriptor: child, Store: level[ref].Store}
			}
		}
		maps.DeleteFunc(next, func(ref oci.Reference, _ oci.Artifact) bool { return seen[ref] })
		level = next
	}
	return nil
}

// findNeverUploaded asks for the untagged manifests of unfinished imports, so that the plan lists only what is there.
func (m *manifestGraph) findNeverUploaded(ctx context.Context, client *oci.Client, candidates []*storedRelease) error {
	var untagged []oci.Reference
	for _, r := range candidates {
		if r.importNote == nil {
			continue
		}
		for _, p := range r.parts {
			ref := p.ref(r.layout)
			if len(m.tagsOf(ref)) == 0 {
				untagged = append(append(untagged, ref), m.descendants(ref)...)
			}
		}
	}
	found, err := mapParallel(ctx, untagged, func(ctx context.Context, ref oci.Reference) (digest.Digest, error) {
		return digestAt(ctx, client, ref)
	})
	for i, ref := range untagged {
		m.neverUploaded[ref] = found[i] == ""
	}
	return err
}
