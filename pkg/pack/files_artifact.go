package pack

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// An OCI artifact under `files` travels as the files that `bundle extract` will write.
// So the signed record has each name, and no registry sees the artifact's own media types.

const (
	// modelPathAnnotation is how ModelPack names a layer's file.
	modelPathAnnotation = "org.cncf.model.filepath"
	modelTypePrefix     = "application/vnd.cncf.model."
	// folderAnnotation marks a folder that oras has pushed, as a gzipped tar.
	folderAnnotation = "io.deis.oras.content.unpack"
)

// filesOfArtifact lists an artifact's layers as files in the folder name, if they all have names.
// A lone layer with no name is the file name itself. Anything else becomes an OCI image layout.
func filesOfArtifact(ctx context.Context, name, tag string, artifact oci.Artifact) ([]namedContent, error) {
	graph, err := oci.Walk(ctx, []oci.Item{{Artifact: artifact, Name: "the artifact"}})
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest // an index leaves it without layers
	if err := json.Unmarshal(graph.Manifests()[0].Data, &manifest); err != nil {
		return nil, err
	}
	var files []namedContent
	for _, layer := range manifest.Layers {
		content := upstream.Content{Descriptor: layer, Store: artifact.Store}
		content.Descriptor.MediaType = "" // it is a blob, even if it holds a manifest
		if layerName := nameOfLayer(layer); layerName != "" {
			// The name is not cleaned, so that one which leaves the folder is refused.
			files = append(files, namedContent{name + "/" + layerName, content})
		} else if len(manifest.Layers) == 1 {
			files = append(files, namedContent{name, content})
		}
	}
	if len(files) > 0 && len(files) == len(manifest.Layers) {
		return files, nil
	}
	return filesOfLayout(name, tag, artifact, graph)
}

// nameOfLayer is "" if the layer has none. A layer is never unpacked, so an archive gets the ending of one.
func nameOfLayer(layer ocispec.Descriptor) string {
	name := strings.TrimPrefix(cmp.Or(layer.Annotations[modelPathAnnotation], layer.Annotations[ocispec.AnnotationTitle]), "./")
	var ending string
	switch {
	case layer.Annotations[folderAnnotation] == "true":
		ending = ".tar.gz"
	case strings.HasPrefix(layer.MediaType, modelTypePrefix):
		ending = modelArchiveEndings[path.Ext(layer.MediaType)]
	}
	if name == "" || strings.HasSuffix(name, ending) {
		return name
	}
	if name == "." { // the folder that the artifact was pushed from
		name = "files"
	}
	return strings.TrimSuffix(name, "/") + ending
}

// modelArchiveEndings is by the end of a ModelPack layer's media type.
var modelArchiveEndings = map[string]string{".tar": ".tar", ".tar+gzip": ".tar.gz", ".tar+zstd": ".tar.zst"}

// filesOfLayout lists the files of an OCI image layout in the folder name, which holds the whole artifact.
func filesOfLayout(name, tag string, artifact oci.Artifact, graph *oci.Graph) ([]namedContent, error) {
	root := artifact.Descriptor
	index := ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex,
		Manifests: []ocispec.Descriptor{{MediaType: root.MediaType, Digest: root.Digest, Size: root.Size}},
	}
	if tag != "" {
		index.Manifests[0].Annotations = map[string]string{ocispec.AnnotationRefName: tag}
	}
	var files []namedContent
	addData := func(file string, data []byte) {
		blob := oci.Blob{Data: data}
		files = append(files, namedContent{name + "/" + file, upstream.Content{Descriptor: blob.Descriptor(), Store: blob}})
	}
	for file, value := range map[string]any{
		ocispec.ImageLayoutFile: ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion},
		ocispec.ImageIndexFile:  index,
	} {
		data, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		addData(file, data)
	}
	for _, manifest := range graph.Manifests() {
		addData(oci.LayoutPath(manifest.Descriptor.Digest), manifest.Data)
	}
	for _, blob := range graph.Blobs() {
		files = append(files, namedContent{name + "/" + oci.LayoutPath(blob.Digest), upstream.Content{Descriptor: blob, Store: artifact.Store}})
	}
	return files, nil
}
