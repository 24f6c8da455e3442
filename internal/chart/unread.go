package chart

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

var (
	furtherValuesFile = regexp.MustCompile(`(^|[-_./])values([-_./].*)?\.ya?ml$`)
	// namesValuesFile matches the text in {{ .Files.Get (printf "values-%s.yaml" .Values.env) }}.
	namesValuesFile = regexp.MustCompile(`"[^"\s]*values[^"\s]*"`)
	// readsAnyFile matches {{ .Files.Glob "**.yaml" }} and {{ .Files.Get .Values.file }}.
	readsAnyFile = regexp.MustCompile(`\.Files\.(Glob\s+"[*?{[]|\w+[\s(]+(\$\w*)?\.)`)
)

// dropUnread removes the further values files, and those that isForeign picks, from a chart
// and its subcharts. Helm itself never reads them. One stays if a template may read it.
func dropUnread(chart *helm.Chart, isForeign func(name string) bool) {
	charts := []*helm.Chart{chart}
	var readers [][]byte
	for i := 0; i < len(charts); i++ {
		charts = append(charts, charts[i].Dependencies()...)
		for _, template := range charts[i].Templates {
			if bytes.Contains(template.Data, []byte(".Files")) {
				readers = append(readers, template.Data)
			}
		}
	}
	for _, c := range charts {
		c.Files = slices.DeleteFunc(c.Files, func(file *common.File) bool {
			isUnwanted := furtherValuesFile.MatchString(file.Name) || isForeign(file.Name)
			if !isUnwanted || strings.HasPrefix(file.Name, "crds/") {
				return false
			}
			return !slices.ContainsFunc(readers, func(template []byte) bool { return mayRead(template, file.Name) })
		})
	}
}

// mayRead judges a template that uses .Files by whether it names the file, or its first folder.
func mayRead(template []byte, name string) bool {
	first, _, _ := strings.Cut(name, "/")
	if bytes.Contains(template, []byte(`"`+first)) || readsAnyFile.Match(template) {
		return true
	}
	return furtherValuesFile.MatchString(name) && namesValuesFile.Match(template)
}
