package olm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func parseObject(t *testing.T, text string) *object.Object {
	t.Helper()
	parsed, err := object.Parse(strings.NewReader("---\n" + text))
	if err != nil {
		t.Fatal(err)
	}
	return object.New(parsed[0])
}

func TestClusterExtensions(t *testing.T) {
	contents := map[string]*Source{
		"main": sourceOf(t, "",
			"a stable 1.0.0", "a stable 1.1.0 replaces: a.v1.0.0", "a stable 1.2.0 replaces: a.v1.1.0", "a stable 1.10.0 replaces: a.v1.2.0",
			`a stable 2.0.0 replaces: a.v1.10.0, skipRange: ">=1.2.0 <2.0.0"`, "a fast 3.0.0", "a fast 3.1.0-rc.1 replaces: a.v3.0.0",
			"built stable 1.0.0+10", "built stable 1.0.0+9", "built stable 1.0.0",
			"old stable 1.0.0", "old stable 2.0.0", "both stable 1.0.0", "tied stable 1.0.0", "needy stable 1.0.0"+requires("a", ">1.0.0")),
		"vendor": sourceOf(t, "", "both stable 2.0.0"),
		"twin":   sourceOf(t, "", "tied stable 2.0.0"),
		"off":    sourceOf(t, "", "a stable 9.0.0"),
	}
	deprecations, err := readDocuments(strings.NewReader("schema: olm.deprecations\npackage: old\nentries: [{reference: {schema: olm.bundle, name: old.v2.0.0}, message: old}]"))
	if err != nil {
		t.Fatal(err)
	}
	catalog, _ := contents["main"].Read()
	deprecations[0](catalog)

	for _, tt := range []struct{ name, filter, installed, want string }{
		{"the highest of all channels", "packageName: a", "", "a.v3.1.0-rc.1"},
		{"a range", "packageName: a, version: 1.x", "", "a.v1.10.0"},
		{"a range has no pre-release", "packageName: a, version: '>=2'", "", "a.v3.0.0"},
		{"a channel", "packageName: a, channels: [stable]", "", "a.v2.0.0"},
		{"the latest build", "packageName: built", "", "built.v1.0.0+10"},
		{"a deprecated bundle loses", "packageName: old", "", "old.v1.0.0"},
		{"unless no other fits", "packageName: old, version: 2.0.0", "", "old.v2.0.0"},
		{"priority beats version", "packageName: both", "", "both.v1.0.0"},
		{"a label", "packageName: both, selector: {matchLabels: {from: vendor}}", "", "both.v2.0.0"},
		{"a catalog's name", "packageName: tied, selector: {matchLabels: {olm.operatorframework.io/metadata.name: twin}}", "", "tied.v2.0.0"},

		{"each step", "packageName: a, version: 1.x", "1.0.0", "a.v1.1.0 a.v1.2.0 a.v1.10.0"},
		{"the highest successor", "packageName: a", "1.0.0", "a.v1.1.0 a.v1.2.0 a.v2.0.0"},
		{"from a bundle that the catalog has dropped", "packageName: a", "1.5.0", "a.v2.0.0"},
		{"no step", "packageName: a, version: 1.x", "1.10.0", ""},
		{"self-certified", "packageName: a, version: 1.x, upgradeConstraintPolicy: SelfCertified", "1.0.0", "a.v1.10.0"},

		{"a range that leaves out the steps", "packageName: a, version: 1.10.0", "1.0.0", "x: OLM finds no bundle in its channels and range that can take the place of a.v1.0.0"},
		{"no such version", "packageName: a, version: 7.x", "", "x: OLM finds no bundle of a in its channels and range. The package has the channels fast, stable"},
		{"no such package", "packageName: b", "", `x: OLM finds no bundle of the package "b" in ClusterCatalog/main, ClusterCatalog/twin, ClusterCatalog/vendor.`},
		{"no catalog", "packageName: a, selector: {matchLabels: {from: nowhere}}", "", "x: OLM finds no bundle, since the tree has no ClusterCatalog that it selects"},
		{"a tie", "packageName: tied", "", "x: ClusterCatalog/main and ClusterCatalog/twin both have tied"},
		{"a requirement", "packageName: needy", "", "x: needy.v1.0.0 requires the package a >1.0.0"},
	} {
		var c Cluster
		add := func(kind, metadata, spec string) {
			o := parseObject(t, fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {%s}, spec: {%s}}", GroupV1, kind, metadata, spec))
			id, _ := IDOf(o, "ignored")
			if err := c.Add(id, o, func(image CatalogImage) func() (Catalog, error) { return contents[image.Name].Read }); err != nil {
				t.Fatal(err)
			}
		}
		add(clusterCatalog, "name: main", "source: {image: {ref: main}}")
		add(clusterCatalog, "name: twin", "source: {image: {ref: twin}}")
		add(clusterCatalog, "name: vendor, labels: {from: vendor}", "priority: -1, source: {image: {ref: vendor}}")
		add(clusterCatalog, "name: unused", "priority: 9, availabilityMode: Unavailable, source: {image: {ref: 'off'}}")
		add("ClusterExtension", "name: x", "source: {catalog: {"+tt.filter+"}}")
		if tt.installed != "" {
			c.Extensions[0].Installed = Installed{"a.v" + tt.installed, tt.installed}
		}
		checkOutcome(t, tt.name, c.Resolve(), tt.want)
	}
}

func TestReadCatalogOperator(t *testing.T) {
	for container, want := range map[string]string{
		"command: [/bin/olm]":     "[]",
		"command: [/bin/catalog]": "[{quay.io/operator-framework/opm:latest --opmImage} {quay.io/operator-framework/olm:latest --util-image}]",
		"command: [/bin/catalog, -util-image, u], args: [--opmImage=first, --opmImage, '$(OPM)'], env: [{name: OPM, value: o}]": "[{o --opmImage} {u --util-image}]",
	} {
		operator, _ := ReadCatalogOperator(parseObject(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [{"+container+"}]}}}}"))
		if got := fmt.Sprint(operator.Helpers); got != want {
			t.Errorf("%s: got %s, want %s", container, got, want)
		}
	}
}
