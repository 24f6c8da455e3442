package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/bundle/bundle/internal/object"
)

// Traits says which properties of a cluster a chart's templates may look at. It
// comes from searching their text, so it may say too much.
type Traits struct {
	// APIVersions are those that the chart asks about by name.
	APIVersions []string
	// AnyAPIVersion means that it also reads the cluster's list in some other way.
	AnyAPIVersion bool
	// Upgrade means that it can tell an upgrade from an install.
	Upgrade bool
	// Version means that it reads its own version, under some values.
	Version bool
	// Lookup means that it calls lookup.
	Lookup bool
	// RemoteSchema is the first address outside the chart that a values schema names.
	RemoteSchema string
}

var metaSchema = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema$`)

var apiVersionUse = regexp.MustCompile(`APIVersions(?:\.Has\s+"([\w./-]+)")?`)

// upgradeSigns are the ways in which a template can tell an upgrade from an install.
var upgradeSigns = []string{"IsUpgrade", "IsInstall", ".Revision", `"Revision"`}

// lookupCall is another such way. It matches a call with any first argument, and little prose.
var lookupCall = regexp.MustCompile("lookup\\s+[\"`$(.]")

// withChart adds the traits of a chart and of its subcharts.
func (t Traits) withChart(chart *chartv2.Chart) Traits {
	// A chart may run any of its files or values as a template, with tpl.
	for _, file := range slices.Concat(chart.Templates, chart.Files) {
		t = t.With(file.Data)
	}
	t = t.With([]byte(object.Key(chart.Values)))
	var schema any
	if t.RemoteSchema == "" && json.Unmarshal(chart.Schema, &schema) == nil {
		t.RemoteSchema = outsideReference(schema)
	}
	for _, subchart := range chart.Dependencies() {
		t = t.withChart(subchart)
	}
	return t
}

// readsOwnVersion looks for .Chart.Version in what runs with the chart's own context: its
// templates, its values, and the templates of its libraries. Other subcharts read their own version.
func readsOwnVersion(chart *chartv2.Chart) bool {
	templates := slices.Clone(chart.Templates)
	for _, subchart := range chart.Dependencies() {
		if subchart.Metadata.Type == "library" {
			templates = append(templates, subchart.Templates...)
		}
	}
	const field = ".Chart.Version"
	return strings.Contains(object.Key(chart.Values), field) || slices.ContainsFunc(templates, func(file *common.File) bool {
		return !strings.HasSuffix(file.Name, "NOTES.txt") && bytes.Contains(file.Data, []byte(field))
	})
}

// outsideReference finds an address that Helm would load in order to validate
// values against a schema: a URL, or a file on the machine that packs.
func outsideReference(schema any) string {
	var nested []any
	switch schema := schema.(type) {
	case []any:
		nested = schema
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(schema)) {
			text, _ := schema[key].(string)
			address, _, _ := strings.Cut(text, "#")
			builtIn := address == "" || strings.HasPrefix(address, "urn:") || metaSchema.MatchString(address)
			if !builtIn && slices.Contains([]string{"$ref", "$dynamicRef", "$recursiveRef", "$schema"}, key) {
				return address
			}
			nested = append(nested, schema[key])
		}
	}
	for _, value := range nested {
		if address := outsideReference(value); address != "" {
			return address
		}
	}
	return ""
}

// With adds the traits of some more text that may be run as a template.
func (t Traits) With(text []byte) Traits {
	for _, use := range apiVersionUse.FindAllSubmatch(text, -1) {
		if named := string(use[1]); named == "" {
			t.AnyAPIVersion = true
		} else if !slices.Contains(t.APIVersions, named) {
			t.APIVersions = append(slices.Clip(t.APIVersions), named)
		}
	}
	hasSign := func(sign string) bool { return bytes.Contains(text, []byte(sign)) }
	t.Lookup = t.Lookup || lookupCall.Match(text)
	t.Upgrade = t.Upgrade || t.Lookup || slices.ContainsFunc(upgradeSigns, hasSign)
	return t
}
