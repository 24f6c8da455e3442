package release

import (
	"context"
	"errors"
	"io"
	"path"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
)

// MaxFiles is the most files that a release carries.
const MaxFiles = 10_000

// File is a file that the release carries for `bundle extract`. It is an artifact
// of its own, whose one layer is the file's bytes as they are.
type File struct {
	// Name is a slash path that passes [FileNames.Add].
	Name string `json:"name"`
	Manifest
	Content    FileContent `json:"content"`
	Executable bool        `json:"executable,omitempty"`
	// Upstream is zero for a file from the blueprint's folder.
	Upstream Upstream `json:"upstream,omitzero"`
}

// FileContent pins a file's bytes.
type FileContent struct {
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
}

// NewFile wraps the content that desc names in store as an artifact, and reads none of it.
//
// Some registries take only the media types on their list. So the config has the
// release's own type, and the layer has the one that oras gives to any file.
func NewFile(name string, desc ocispec.Descriptor, store oci.Store) (File, oci.Artifact, error) {
	config := oci.Blob{MediaType: ConfigMediaType, Data: []byte("{}")}
	layer := ocispec.Descriptor{
		Digest: desc.Digest, Size: desc.Size,
		Annotations: map[string]string{ocispec.AnnotationTitle: path.Base(name)},
	}
	if desc.Size == 0 { // not every registry takes an empty blob, or a manifest with no layer
		layer = config.Descriptor()
	}
	layer.MediaType = ocispec.MediaTypeImageLayer
	artifact, err := oci.Assemble(ocispec.Manifest{Config: config.Descriptor(), Layers: []ocispec.Descriptor{layer}}, []oci.Blob{config})
	root := artifact.Descriptor
	file := File{
		Name:     name,
		Manifest: Manifest{MediaType: root.MediaType, Digest: root.Digest, Size: root.Size},
		Content:  FileContent{Digest: desc.Digest, Size: desc.Size},
	}
	return file, artifact.WithFallback(fileStore{store: store, desc: desc}), err
}

// fileStore asks for a file's content by its original descriptor, whose media type tells a registry where to look.
type fileStore struct {
	store oci.Store
	desc  ocispec.Descriptor
}

func (s fileStore) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	return s.FetchFrom(ctx, desc, 0)
}

func (s fileStore) FetchFrom(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if desc.Digest == s.desc.Digest {
		desc = s.desc
	}
	return oci.FetchFrom(ctx, s.store, desc, offset)
}

// checkFile also adds the file to names, which has those before it.
func checkFile(layout Layout, file File, names *FileNames) error {
	if err := names.Add(file.Name); err != nil {
		return err
	}
	if file.Content.Digest.Validate() != nil || file.Content.Size < 0 {
		return errors.New("its content needs a digest and a size")
	}
	return checkPart(layout.File(file), file.Manifest)
}

// FileItem gives the artifact of the file at an index of the record's list.
func (r *Release) FileItem(index int) oci.Item {
	return r.parts[r.signed+len(r.record.Images)+index].item()
}

// ImageItem gives the artifact of the image at an index of the record's list.
func (r *Release) ImageItem(index int) oci.Item { return r.imagePart(index).item() }
