package airgap

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ExtractedImages describes a tar of a release's images.
type ExtractedImages struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Names are those under which a runtime will know the images.
	Names []string `json:"names"`
}

// ExtractImages writes a release's images to path, as an OCI image layout in a tar that
// containerd imports. Each keeps its digest. The tar gets its name only once every
// byte is verified, and replaces no file but an older tar of images.
func ExtractImages(ctx context.Context, r *release.Release, path string, progress oci.Progress) (ExtractedImages, error) {
	record := r.Record()
	if len(record.Images) == 0 {
		return ExtractedImages{}, fmt.Errorf("%w: %s %s has no images", ErrNotCarried, record.Name, record.Version)
	}
	if err := outfile.Check(path, imagesKind); err != nil {
		return ExtractedImages{}, err
	}
	var items []oci.Item
	for i := range record.Images {
		items = append(items, r.ImageItem(i))
	}
	graph, err := oci.Walk(ctx, items)
	if err != nil {
		return ExtractedImages{}, markUnverified(err)
	}
	index, names := indexOfImages(record.Images)
	layout, err := planImages(index, graph)
	if err != nil {
		return ExtractedImages{}, err
	}

	target := outfile.FollowLink(path)
	out, err := openFolder(filepath.Dir(target))
	if err != nil {
		return ExtractedImages{}, err
	}
	defer out.close()
	file := out.add(filepath.Base(target), layout.size, 0o666)
	err = out.checkRoom()
	if err == nil {
		err = writeImages(ctx, r, graph, layout, file, progress)
	}
	if err == nil {
		err = out.commit()
	}
	return ExtractedImages{Path: path, Size: layout.size, Names: names}, err
}

// indexOfImages has an entry for each name by which a node looks for one of the images.
//
// A node looks for name:tag@digest under name@digest. Such an image gets name:tag too,
// unless another image is pulled by that tag. An image that is pulled by tag gets no
// name@digest, because k3s logs an error for each name that has no tag.
func indexOfImages(images []release.Image) (index ocispec.Index, names []string) {
	index = ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	taken := map[oci.Reference]bool{}
	add := func(name oci.Reference, image release.Image) {
		if taken[name] {
			return
		}
		taken[name] = true
		entry := image.Descriptor()
		entry.Annotations = map[string]string{release.ImageNameAnnotation: name.String(), ocispec.AnnotationRefName: name.String()}
		index.Manifests = append(index.Manifests, entry)
		names = append(names, name.String())
	}
	for _, image := range images {
		pulledBy := image.Ref
		if pulledBy.Digest != "" {
			pulledBy.Tag = ""
		}
		add(pulledBy, image)
	}
	for _, image := range images {
		if image.Ref.Tag != "" {
			add(image.Ref.WithTag(image.Ref.Tag), image)
		}
	}
	return index, names
}

// planImages starts the tar with its index. That tells it from a release's archive, so that neither replaces the other.
func planImages(index ocispec.Index, graph *oci.Graph) (*plan, error) {
	p := &plan{placed: map[digest.Digest]bool{}}
	if err := p.addJSON(ocispec.ImageIndexFile, index, 0); err != nil {
		return nil, err
	}
	if err := p.addLayoutFile(); err != nil {
		return nil, err
	}
	return p, p.addGraph(graph)
}

var imagesKind = outfile.Kind{Name: "a tar of images that `bundle extract` wrote", Matches: func(content io.Reader) bool {
	first, err := tar.NewReader(content).Next()
	return err == nil && first.Name == ocispec.ImageIndexFile && first.PAXRecords[checksumRecord] != ""
}}

func writeImages(ctx context.Context, r *release.Release, graph *oci.Graph, layout *plan, file *newFile, progress oci.Progress) error {
	if err := file.create(); err != nil {
		return err
	}
	blobs, writerFor, err := writeHeaders(fileSet{&file.part}, graph, layout.segments)
	if err != nil {
		return err
	}
	if err := r.CopyBlobs(ctx, blobs, writerFor, release.CopyOptions{Progress: progress}); err != nil {
		return err
	}
	return file.finish()
}
