// Package chart reads and packages Helm charts. It does what Flux's source-controller
// does for a HelmChart: it packages a folder, adds the subcharts that are missing, and
// merges valuesFiles. Unlike there, the same input always gives the same bytes. It
// uses no network, and refuses a chart that is past a limit before Helm parses it.
package chart

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

// The media types of a chart in a registry.
const (
	MediaTypeConfig = "application/vnd.cncf.helm.config.v1+json"
	MediaTypeLayer  = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// MediaTypeLegacyLayer is what Helm wrote before 3.7.
	MediaTypeLegacyLayer = "application/tar+gzip"
)

const (
	metadataFile = "Chart.yaml"
	valuesFile   = "values.yaml"
)

// FromArchive wraps a packaged chart, byte for byte, in an artifact that Helm can pull.
func FromArchive(tgz []byte) (*source.Chart, error) {
	metadata, err := readMetadata(tgz)
	if err != nil {
		return nil, err
	}
	return newChart(oci.Blob{MediaType: MediaTypeLayer, Data: tgz}, metadata, map[string]string{})
}

// newChart makes a chart's artifact. It adds the name and the version to annotations.
func newChart(layer oci.Blob, metadata *helm.Metadata, annotations map[string]string) (*source.Chart, error) {
	config, err := json.Marshal(metadata)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", metadataFile, err)
	}
	annotations[ocispec.AnnotationTitle] = metadata.Name
	annotations[ocispec.AnnotationVersion] = metadata.Version
	artifact, err := oci.NewArtifact(oci.Blob{MediaType: MediaTypeConfig, Data: config}, []oci.Blob{layer}, annotations)
	if err != nil {
		return nil, err
	}
	return &source.Chart{Name: metadata.Name, Version: metadata.Version, Layer: source.Layer{Blob: layer, Artifact: artifact}}, nil
}

// FromLayer reads a layer as a chart, and keeps the artifact that it came in.
func FromLayer(layer *source.Layer) (*source.Chart, error) {
	metadata, err := readMetadata(layer.Data)
	if err != nil {
		return nil, err
	}
	return &source.Chart{Name: metadata.Name, Version: metadata.Version, Layer: *layer}, nil
}

func readMetadata(tgz []byte) (*helm.Metadata, error) {
	files, err := unpack(tgz)
	if errors.Is(err, yamlfile.ErrLimit) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("not a packaged Helm chart: %w", err)
	}
	at := slices.IndexFunc(files, func(file *archive.BufferedFile) bool { return file.Name == metadataFile })
	if at < 0 {
		return nil, errors.New("not a packaged Helm chart: it has no " + metadataFile)
	}
	metadata := &helm.Metadata{}
	if err := yamlfile.Unmarshal(files[at].Data, metadata); err != nil {
		return nil, fmt.Errorf("read %s: %w", metadataFile, err)
	}
	if metadata.APIVersion == "" {
		metadata.APIVersion = helm.APIVersionV1
	}
	if err := metadata.Validate(); err != nil {
		return nil, fmt.Errorf("read %s: %w", metadataFile, err)
	}
	return metadata, nil
}
