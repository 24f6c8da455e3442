package chart

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/patch/deflate"
	"github.com/bundle/bundle/internal/source"
)

// save packages a chart. Helm's own Save needs a disk, stamps files with the
// time, and writes subcharts in the order of a map.
func save(chart *helm.Chart) (*source.Chart, error) {
	var tgz bytes.Buffer
	zipped := deflate.NewGzip(&tgz)
	out := tar.NewWriter(zipped)
	if err := errors.Join(write(out, chart.Name(), chart), out.Close(), zipped.Close()); err != nil {
		return nil, fmt.Errorf("package chart %s: %w", chart.Name(), err)
	}
	return FromArchive(tgz.Bytes())
}

func write(out *tar.Writer, folder string, chart *helm.Chart) error {
	if err := chart.Validate(); err != nil {
		return err
	}
	files, err := ownFiles(chart)
	if err != nil {
		return err
	}
	for _, file := range files {
		header := &tar.Header{Name: path.Join(folder, file.Name), Mode: 0o644, Size: int64(len(file.Data)), ModTime: time.Unix(0, 0)}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := out.Write(file.Data); err != nil {
			return err
		}
	}

	subcharts := slices.SortedFunc(slices.Values(chart.Dependencies()), func(a, b *helm.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Metadata.Version, b.Metadata.Version))
	})
	for i, subchart := range subcharts {
		name := subchart.Name()
		if i > 0 && subcharts[i-1].Name() == name {
			name += "-" + subchart.Metadata.Version // two versions of a chart must not share a folder
		}
		if err := write(out, path.Join(folder, "charts", name), subchart); err != nil {
			return err
		}
	}
	return nil
}

// ownFiles lists all of a chart but its subcharts.
func ownFiles(chart *helm.Chart) ([]*common.File, error) {
	metadata := *chart.Metadata
	if metadata.APIVersion == helm.APIVersionV1 {
		metadata.Dependencies = nil // they are in requirements.yaml, among the chart's plain files
	}
	data, err := yaml.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	files := []*common.File{{Name: metadataFile, Data: data}}
	for _, file := range chart.Raw {
		if file.Name == "Chart.lock" || file.Name == valuesFile || file.Name == "values.schema.json" {
			files = append(files, file)
		}
	}
	return slices.Concat(files, chart.Templates, chart.Files), nil
}
