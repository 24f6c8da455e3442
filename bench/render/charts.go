//go:build unix

package main

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

var (
	//go:embed chart/templates/_helpers.tpl
	helpers string
	//go:embed chart/templates/component.yaml
	componentTemplate string
	//go:embed chart/values.yaml
	componentValues string
)

const (
	chartsURL = "https://charts.example.test"
	// As in published charts, most of what a chart offers is turned off.
	components, enabledComponents = 8, 3
)

func chartName(i int) string { return "chart" + strconv.Itoa(i) }

func chartFile(dir string, i int) string { return filepath.Join(dir, chartName(i)+"-1.0.0.tgz") }

// writeCharts makes dir a Helm repository. Every fifth chart brings a CRD, and
// every fifth computes the API version that it asks for, so that it must be
// rendered again once all CRDs are known. more, if set, gives a chart further files.
func writeCharts(dir string, count int, more func(chart int) []*archive.BufferedFile) error {
	index := "apiVersion: v1\nentries:\n"
	for i := range count {
		files := []*archive.BufferedFile{
			{Name: "Chart.yaml", Data: fmt.Appendf(nil, "{apiVersion: v2, name: %s, version: 1.0.0, appVersion: 1.0.0}", chartName(i))},
			{Name: "templates/_helpers.tpl", Data: []byte(helpers)},
		}
		values, asked := "", `"policy/v1"`
		if i%5 == 1 {
			asked = `(print "policy/" "v1")`
		}
		for c := range components {
			name := "part" + strconv.Itoa(c)
			fill := strings.NewReplacer("COMPONENT", name, "ASKED", asked, "ENABLED", strconv.FormatBool(c < enabledComponents))
			files = append(files, &archive.BufferedFile{Name: "templates/" + name + ".yaml", Data: []byte(fill.Replace(componentTemplate))})
			values += fill.Replace(componentValues)
		}
		files = append(files, &archive.BufferedFile{Name: "values.yaml", Data: []byte(values)})
		if i%5 == 0 {
			files = append(files, &archive.BufferedFile{Name: "crds/crd.yaml", Data: crd(chartName(i))})
		}
		if more != nil {
			files = append(files, more(i)...)
		}
		chart, err := loader.LoadFiles(files)
		if err != nil {
			return err
		}
		file, err := chartutil.Save(chart, dir)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		index += fmt.Sprintf("  %[1]s:\n    - {name: %[1]s, version: 1.0.0, urls: [%s], digest: %q}\n", chartName(i), filepath.Base(file), digest.FromBytes(data).Encoded())
	}
	return os.WriteFile(filepath.Join(dir, "index.yaml"), []byte(index), 0o600)
}

// crd is about 40 KiB.
func crd(group string) []byte {
	text := fmt.Appendf(nil, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s.example.test}
spec:
  group: %[1]s.example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
`, group)
	for i := range 200 {
		text = fmt.Appendf(text, "            field%d:\n              type: string\n              description: Field %[1]d of %s. %s\n", i, group, strings.Repeat("What this field is for. ", 4))
	}
	return text
}
