package chart

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/bundle/bundle/internal/patch/deflate"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
)

// copyOfAnnotation, on the manifest of a plain copy, has the digest of the original.
const copyOfAnnotation = "bundle/copy-of"

// plainVersionTemplate prints nothing. All templates of a chart share one context, so
// those that run later see this .Chart. It builds a dict, because in Helm 3 .Chart is
// a struct, which a template can't change.
//
// A change to this text gives every copy a new digest, and every site a Helm upgrade.
const plainVersionTemplate = `{{- /* Added by bundle: takes back the suffix that Flux puts on the version of a chart from an OCIRepository. */ -}}
{{- $c := .Chart -}}
{{- $_ := set . "Chart" (dict "Version" %q
  "Name" $c.Name "Home" $c.Home "Sources" $c.Sources "Description" $c.Description "Keywords" $c.Keywords
  "Maintainers" $c.Maintainers "Icon" $c.Icon "APIVersion" $c.APIVersion "Condition" $c.Condition "Tags" $c.Tags
  "AppVersion" $c.AppVersion "Deprecated" $c.Deprecated "Annotations" $c.Annotations "KubeVersion" $c.KubeVersion
  "Dependencies" $c.Dependencies "Type" $c.Type "IsRoot" $c.IsRoot) -}}
`

// PlainCopy gives a chart one more template, with which the others see the version of
// its Chart.yaml, whatever helm-controller has added to that. loaded is original as Helm reads it.
//
// The copy is a gzip member with that one file, followed by the original's own bytes.
func PlainCopy(original *source.Chart, loaded *helm.Chart) (*source.Chart, error) {
	text := fmt.Sprintf(plainVersionTemplate, original.Version)
	header := &tar.Header{Name: path.Join(original.Name, firstTemplateName(loaded)), Mode: 0o644, Size: int64(len(text)), ModTime: time.Unix(0, 0)}

	var tgz bytes.Buffer
	zipped := deflate.NewGzip(&tgz)
	out := tar.NewWriter(zipped)
	headerErr := out.WriteHeader(header)
	_, writeErr := out.Write([]byte(text))
	// The tar is flushed and not closed, since it goes on in the original.
	if err := errors.Join(headerErr, writeErr, out.Flush(), zipped.Close()); err != nil {
		return nil, fmt.Errorf("copy chart %s: %w", original.Name, err)
	}
	tgz.Write(original.Data)

	layer := oci.Blob{MediaType: original.MediaType, Data: tgz.Bytes()}
	return newChart(layer, loaded.Metadata, map[string]string{copyOfAnnotation: original.Artifact.Descriptor.Digest.String()})
}

// firstTemplateName names a template that lies deeper than all of a chart's own, since
// Helm runs the deepest first.
func firstTemplateName(chart *helm.Chart) string {
	depth := 1
	for _, template := range chart.Templates {
		depth = max(depth, strings.Count(template.Name, "/"))
	}
	return "templates/" + strings.Repeat("bundle/", depth) + "version.yaml"
}
