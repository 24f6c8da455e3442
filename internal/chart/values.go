package chart

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// WithValuesFiles replaces a chart's values.yaml with the merge of some of its
// files, in order. It returns c itself where the values come out the same.
//
// The version is left alone. source-controller would set its build metadata to
// the HelmChart's generation, which only a cluster knows.
func WithValuesFiles(c *source.Chart, files []string, ignoreMissing bool) (*source.Chart, error) {
	if !replacesValues(files) {
		return c, nil
	}
	chart, err := Load(c.Data)
	if err != nil {
		return nil, fmt.Errorf("load chart %s: %w", c.Name, err)
	}
	values, err := mergeValues(files, ignoreMissing, func(name string) (map[string]any, error) {
		name = path.Clean(name)
		if name == valuesFile {
			return chart.Values, nil
		}
		if file := fileNamed(chart.Files, name); file != nil {
			return parseValues(file.Data)
		}
		return nil, fs.ErrNotExist
	})
	if err != nil {
		return nil, fmt.Errorf("chart %s %s: %w", c.Name, c.Version, err)
	}
	if reflect.DeepEqual(values, chart.Values) {
		return c, nil
	}
	if err := setValues(chart, values); err != nil {
		return nil, err
	}
	return save(chart)
}

// replacesValues reports whether source-controller acts on a valuesFiles list. It
// does not for "values.yaml" alone, which it takes to mean the chart's own file.
func replacesValues(files []string) bool {
	return len(files) > 1 || len(files) == 1 && path.Clean(files[0]) != valuesFile
}

// mergeValues merges values files in order, and reports every one that it can't read.
func mergeValues(files []string, ignoreMissing bool, read func(name string) (map[string]any, error)) (map[string]any, error) {
	merged := map[string]any{}
	var faults []error
	for _, name := range files {
		values, err := read(name)
		switch {
		case err == nil:
			merged = loader.MergeMaps(merged, values)
		case !errors.Is(err, fs.ErrNotExist):
			faults = append(faults, fmt.Errorf("values file %q: %w", name, err))
		case !ignoreMissing && errors.As(err, new(source.AbsentError)): // it says why the file is not there
			faults = append(faults, fmt.Errorf("values file %w; correct valuesFiles, or set ignoreMissingValuesFiles", err))
		case !ignoreMissing:
			faults = append(faults, fmt.Errorf("values file %q: %w; correct valuesFiles, or set ignoreMissingValuesFiles", name, fs.ErrNotExist))
		}
	}
	return merged, errors.Join(faults...)
}

func parseValues(data []byte) (map[string]any, error) {
	var values map[string]any
	err := yamlfile.Unmarshal(data, &values)
	return values, err
}

// setValues replaces the values.yaml that the chart will be packaged with.
func setValues(chart *helm.Chart, values map[string]any) error {
	file := fileNamed(chart.Raw, valuesFile)
	if file == nil {
		return fmt.Errorf("chart %s has no %s for valuesFiles to replace, which Flux refuses; add an empty one", chart.Name(), valuesFile)
	}
	data, err := yaml.Marshal(values)
	if err != nil {
		return fmt.Errorf("encode the values of chart %s: %w", chart.Name(), err)
	}
	file.Data = data
	return nil
}

func fileNamed(files []*common.File, name string) *common.File {
	for _, file := range files {
		if file.Name == name {
			return file
		}
	}
	return nil
}
