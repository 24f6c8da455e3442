package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// An import writes the release's record last, so an import that never ends would
// leave images that nothing accounts for. Each import therefore starts by leaving a
// note of what it will upload, at PREFIX/bundles:_import.<hex of the release's digest>.
// Only prune reads these notes.
const (
	importNotePrefix = "_import."
	// flatNoteSuffix ends the tag of an import into a flat [Layout].
	flatNoteSuffix = ".flat"
)

// importNoteContent is the JSON in a note: a record without its clusters, and one more field.
type importNoteContent struct {
	Record
	indexChildren
}

type indexChildren struct {
	// Children lists the manifests in each index. They are uploaded before their
	// index, and without it nothing else would lead to them.
	Children map[digest.Digest][]digest.Digest `json:"children,omitempty"`
}

func (p *publisher) writeImportNote(ctx context.Context) error {
	note := importNoteContent{Record: Record{
		Format: p.record.Format, Name: p.record.Name, Version: p.record.Version, OnlyCluster: p.record.OnlyCluster,
		Images: p.record.Images, Charts: p.record.Charts, Sources: p.record.Sources, Files: p.record.Files,
	}}
	note.Children = map[digest.Digest][]digest.Digest{}
	for _, manifest := range p.graph.Manifests() {
		var index ocispec.Index
		if err := json.Unmarshal(manifest.Data, &index); err != nil {
			continue // then it is no index
		}
		for _, child := range index.Manifests {
			note.Children[manifest.Descriptor.Digest] = append(note.Children[manifest.Descriptor.Digest], child.Digest)
		}
	}
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	// The note is both config and layer: that is one upload, and some registries want a layer.
	blob := oci.Blob{MediaType: ConfigMediaType, Data: data}
	artifact, err := oci.NewArtifact(blob, []oci.Blob{{MediaType: LayerMediaType, Data: data}}, nil)
	if err != nil {
		return err
	}
	tag := importNotePrefix + p.Digest().Encoded()
	if p.layout.Flat {
		tag += flatNoteSuffix
	}
	item := oci.Item{Artifact: artifact, Name: p.root().name, To: p.layout.marker().WithTag(tag)}
	err = push(ctx, p.client, []oci.Item{item}, oci.PushOptions{})
	if errors.Is(err, oci.ErrImmutable) { // another version of this program has left a note of the same release
		return nil
	}
	return err
}

// importNote is a note that was found in a registry.
type importNote struct {
	// ref has the note's own tag and digest.
	ref oci.Reference
	indexChildren
}

func isImportNoteTag(tag string) bool { return strings.HasPrefix(tag, importNotePrefix) }

// readUnfinishedImports returns a release for each note whose release is not among
// the known ones. The other notes are of no more use, and are returned as obsolete.
func readUnfinishedImports(ctx context.Context, client *oci.Client, prefix oci.Prefix, known []*storedRelease) (unfinished []*storedRelease, obsolete []string, err error) {
	tags, err := listTags(ctx, client, prefix.Repository(markerRepository))
	if err != nil {
		return nil, nil, err
	}
	isKnown := map[digest.Digest]bool{}
	for _, r := range known {
		isKnown[r.Digest()] = true
	}
	for _, tag := range tags {
		if !isImportNoteTag(tag) {
			continue
		}
		hex, flat := strings.CutSuffix(strings.TrimPrefix(tag, importNotePrefix), flatNoteSuffix)
		sum := digest.NewDigestFromEncoded(digest.SHA256, hex)
		if sum.Validate() != nil {
			continue
		}
		var r *storedRelease
		if !isKnown[sum] {
			r, err = readImportNote(ctx, client, Layout{Prefix: prefix, Flat: flat}, tag, sum)
			if err != nil {
				return nil, nil, fmt.Errorf("read the note of an unfinished import, %s: %w", tag, err)
			}
		}
		if r == nil {
			obsolete = append(obsolete, tag)
		} else {
			unfinished = append(unfinished, r)
		}
	}
	return unfinished, obsolete, nil
}

// readImportNote returns the release that a note describes. It returns nil for a note
// that can't be read, or is for another layout than the blueprint has. That is safe
// even if its import still runs, because an import checks its content again after a prune.
func readImportNote(ctx context.Context, client *oci.Client, layout Layout, tag string, release digest.Digest) (*storedRelease, error) {
	note := &importNote{ref: layout.marker().WithTag(tag)}
	record, err := note.read(ctx, client)
	unusable := errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrCorrupt) || errors.Is(err, oci.ErrWithheld) || errors.Is(err, ErrInvalid)
	if unusable {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	layout.Name = record.Name
	// If a later import has chosen the other layout, the registry has most likely refused this one's repositories.
	chosen, marker, err := findLayout(ctx, client, layout.Prefix, layout.Name)
	if err != nil {
		return nil, err
	}
	if marker != "" && chosen.Flat != layout.Flat {
		return nil, nil
	}
	root := oci.Artifact{Descriptor: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: release}}
	return &storedRelease{Release: newRelease(root, ocispec.Descriptor{}, record, nil), layout: layout, importNote: note}, nil
}

// read fills in the note, and returns its record.
func (n *importNote) read(ctx context.Context, client *oci.Client) (Record, error) {
	artifact, err := client.Resolve(ctx, n.ref)
	if err != nil {
		return Record{}, err
	}
	n.ref.Digest = artifact.Descriptor.Digest
	data, _, err := readRoot(ctx, artifact)
	if err != nil {
		return Record{}, err
	}
	record, err := decodeRecord(data)
	if err != nil {
		return Record{}, err
	}
	if err := json.Unmarshal(data, &n.indexChildren); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return record, nil
}
