package chart

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

var (
	furtherValuesFile = regexp.MustCompile(`(^|[-_./])values([-_./].*)?\.ya?ml$`)
	// dataFile matches whatever else a HelmRelease may list under valuesFiles.
	dataFile = regexp.MustCompile(`\.(ya?ml|json)$`)

	// filesUse matches each use of .Files. Its first group is the fixed start of the file's name, such as
	// values- in {{ .Files.Get (printf "values-%s.yaml" .Values.env) }}. Its second is a variable that has the name.
	filesUse = regexp.MustCompile(`\.Files\b(?:\.\w+[\s(]+(?:printf?\s+)?(?:"([^"%*?{[\\]*)|(\$\w+)[\s)|}]))?`)
	// globVariable matches the $path of {{ range $path, $_ := .Files.Glob "config/*" }}.
	globVariable = regexp.MustCompile(`range\s+(\$\w+)\s*,\s*\$\w+\s*:=[\s($]*\.Files\.Glob\b`)
	tplCall      = regexp.MustCompile(`\btpl\s`)
)

// dropUnread removes from a chart and its subcharts the files that may hold another cluster's
// values, and those that isForeign picks. One stays if Helm reads it, or if a template may.
func dropUnread(chart *helm.Chart, isForeign func(name string) bool) {
	charts := []*helm.Chart{chart}
	var prefixes []string
	usesTpl := false
	for i := 0; i < len(charts); i++ {
		charts = append(charts, charts[i].Dependencies()...)
		prefixes = append(prefixes, prefixesRead(fmt.Sprint(charts[i].Values))...) // tpl runs values as templates
		for _, template := range charts[i].Templates {
			prefixes = append(prefixes, prefixesRead(string(template.Data))...)
			usesTpl = usesTpl || tplCall.Match(template.Data)
		}
	}
	prefixes = append(prefixes, "crds/", "requirements.yaml")
	for _, c := range charts {
		c.Files = slices.DeleteFunc(c.Files, func(file *common.File) bool {
			// Through tpl, a HelmRelease's own values may read a file that no template names.
			mayHoldValues := furtherValuesFile.MatchString(file.Name) || !usesTpl && dataFile.MatchString(file.Name)
			mayBeRead := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(file.Name, prefix) })
			return (mayHoldValues || isForeign(file.Name)) && !mayBeRead
		})
	}
}

// prefixesRead lists how the names begin of the files that a template may read. The empty prefix stands for any file.
func prefixesRead(template string) (prefixes []string) {
	isFromGlob := map[string]bool{}
	for _, loop := range globVariable.FindAllStringSubmatch(template, -1) {
		isFromGlob[loop[1]] = true
	}
	for _, use := range filesUse.FindAllStringSubmatch(template, -1) {
		prefix, variable := use[1], use[2]
		if !isFromGlob[variable] { // the Glob is a use of its own
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}
