package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// Release is a release that was just signed, or whose signatures were
// verified. Its content stays where it is, and is verified as it is read.
type Release struct {
	record Record
	// tree is the layer with the release's own files.
	tree ocispec.Descriptor
	keys sign.PublicKeys
	// parts are the release's own artifact, then its charts, sources, images, files and attachments.
	parts []*part
	// signed counts the parts, from the first on, that Flux pulls.
	signed int
	// flat says that it was opened in a registry with a flat [Layout].
	flat bool
	// gaps are those of the archive from which it was opened.
	gaps Gaps
}

// ID names a release.
type ID struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
}

func (id ID) String() string { return id.Name + " " + id.Version }

// part is one artifact of a release: its own, a chart, a source, an image, a file or an attachment.
type part struct {
	oci.Artifact
	// name is "image docker.io/library/redis:8" or the like, for messages.
	name string
	// repository says where the part is kept in a layout.
	repository func(Layout) oci.Reference
	// image, file and attachment are set for parts of those kinds. The other kinds are
	// what Flux pulls, and only they are signed.
	image      *Image
	file       *File
	attachment *Attachment
	signatures []sigset.Signature
	// hasBundle is [sigset.Existing.HasBundle], where the part was opened.
	hasBundle bool
}

// ref is the part's repository and digest in a layout.
func (p *part) ref(layout Layout) oci.Reference {
	return withDigest(p.repository(layout), p.Descriptor.Digest)
}

func (p *part) isSigned() bool { return p.image == nil && p.file == nil && p.attachment == nil }

// item is the part for the copy engine, with no target.
func (p *part) item() oci.Item { return oci.Item{Artifact: p.Artifact, Name: p.name} }

// wrap puts the part's name before an error. It returns nil for nil.
func (p *part) wrap(err error) error {
	if err == nil {
		return nil
	}
	return oci.Fault{Item: p.name, Err: err}
}

// withDigest names a manifest in ref's repository by its digest alone.
func withDigest(ref oci.Reference, sum digest.Digest) oci.Reference {
	ref = ref.WithTag("")
	ref.Digest = sum
	return ref
}

func newRootPart(root oci.Artifact, name string) *part {
	return &part{Artifact: root, name: "release " + name, repository: func(l Layout) oci.Reference { return l.Release("") }}
}

// newRelease makes the parts that a record lists. The caller must give each part after the first a store.
func newRelease(root oci.Artifact, tree ocispec.Descriptor, record Record, keys sign.PublicKeys) *Release {
	r := &Release{record: record, tree: tree, keys: slices.Clone(keys)}
	r.parts = []*part{newRootPart(root, record.Name+":"+record.Version)}
	add := func(name string, manifest Manifest, ref func(Layout) oci.Reference) *part {
		p := &part{
			Artifact: oci.Artifact{Descriptor: manifest.Descriptor()}, name: name,
			repository: func(l Layout) oci.Reference { return ref(l).WithTag("") },
		}
		r.parts = append(r.parts, p)
		return p
	}
	for _, chart := range record.Charts {
		add("chart "+chart.Name+":"+chart.Version, chart.Manifest, func(l Layout) oci.Reference { return l.Chart(chart) })
	}
	for _, chart := range record.plainCopies() {
		add("the copy of chart "+chart.Name+":"+chart.Version, chart.Manifest, func(l Layout) oci.Reference { return l.Chart(chart) })
	}
	for _, source := range record.Sources {
		add("source "+source.Name, source.Manifest, func(l Layout) oci.Reference { return l.Source(source) })
	}
	r.signed = len(r.parts)
	for _, image := range record.Images {
		p := add("image "+image.Ref.String(), image.Manifest, func(l Layout) oci.Reference { return l.Image(image) })
		p.image = &image
	}
	for _, file := range record.Files {
		p := add("file "+file.Name, file.Manifest, func(l Layout) oci.Reference { return l.File(file) })
		p.file = &file
	}
	r.addAttachments()
	return r
}

// root is the release's own artifact.
func (r *Release) root() *part { return r.parts[0] }

// chartPart and imagePart take an index into the record's lists.
func (r *Release) chartPart(i int) *part { return r.parts[1+i] }
func (r *Release) imagePart(i int) *part { return r.parts[len(r.signedParts())+i] }

// signedParts are those that Flux pulls: the root, the charts, their copies and the sources.
func (r *Release) signedParts() []*part { return r.parts[:r.signed] }

// items lists the parts for the copy engine, with no target.
func (r *Release) items() []oci.Item {
	items := make([]oci.Item, len(r.parts))
	for i, p := range r.parts {
		items[i] = p.item()
	}
	return items
}

func (r *Release) id() ID {
	return ID{Name: r.record.Name, Version: r.record.Version, Digest: r.Digest()}
}

// Record is what the signature covers. Its slices and maps are shared: don't change them.
func (r *Release) Record() Record { return r.record }

// Layout is the layout of the registry in which the release was opened. It takes
// the prefix, because a cluster may reach that registry under another name.
func (r *Release) Layout(prefix oci.Prefix) Layout {
	return Layout{Prefix: prefix, Name: r.record.Name, Flat: r.flat}
}

// Digest is the digest of the release's manifest.
func (r *Release) Digest() digest.Digest { return r.root().Descriptor.Digest }

// Keys are those that the release was opened with, or the one that sealed it.
func (r *Release) Keys() sign.PublicKeys { return slices.Clone(r.keys) }

// Layer reads the verified tar.gz of one of the record's charts or sources,
// or of the release's own tree for the empty digest.
func (r *Release) Layer(ctx context.Context, artifact digest.Digest) ([]byte, error) {
	owner := r.root()
	if artifact != "" {
		i := slices.IndexFunc(r.signedParts(), func(p *part) bool { return p.Descriptor.Digest == artifact })
		if i < 0 {
			return nil, fmt.Errorf("%s is no chart or source of %s: %w", artifact, r.root().name, oci.ErrNotFound)
		}
		owner = r.parts[i]
	}
	chart, _ := r.record.Chart(artifact) // a tree has no media type to select by
	data, err := readLayer(ctx, owner.Artifact, chart.LayerMediaType)
	return data, markUnverified(owner.wrap(err))
}

// readLayer picks a layer as Flux does: the first of the media type, or the first of all if that is "".
func readLayer(ctx context.Context, artifact oci.Artifact, mediaType string) ([]byte, error) {
	manifest, err := artifact.ReadManifest(ctx)
	if err != nil {
		return nil, err
	}
	for _, layer := range manifest.Layers {
		if mediaType == "" || layer.MediaType == mediaType {
			return oci.ReadAll(ctx, artifact.Store, layer)
		}
	}
	return nil, fmt.Errorf("%w: it has no layer of type %q", ErrInvalid, mediaType)
}
