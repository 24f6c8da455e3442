package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/bundle/bundle/internal/object"
)

// Traits says what a chart may depend on, so that it is rendered again only
// for a change that it could notice.
type Traits struct {
	// APIVersions are those that it asks for by name. AnyAPIVersion says that
	// it also reads the list in some other way.
	APIVersions   []string
	AnyAPIVersion bool
	Upgrade       bool
	// RemoteSchema is the first address outside the chart that a values schema names.
	RemoteSchema string
}

var metaSchema = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema$`)

var apiVersionUse = regexp.MustCompile(`APIVersions(?:\.Has\s+"([\w./-]+)")?`)

func (t Traits) withChart(chart *chartv2.Chart) Traits {
	// Any file or value can reach tpl.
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

// outsideReference finds what Helm would load to validate values: a URL, or a
// file of whoever packs.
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

// With adds what some more template text mentions.
func (t Traits) With(text []byte) Traits {
	for _, use := range apiVersionUse.FindAllSubmatch(text, -1) {
		if named := string(use[1]); named == "" {
			t.AnyAPIVersion = true
		} else if !slices.Contains(t.APIVersions, named) {
			t.APIVersions = append(slices.Clip(t.APIVersions), named)
		}
	}
	t.Upgrade = t.Upgrade || bytes.Contains(text, []byte("IsUpgrade")) || bytes.Contains(text, []byte("IsInstall"))
	return t
}
