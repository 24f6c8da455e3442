package pack

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/blueprint"
)

// twoCustomers has the word "south" wherever something belongs to that cluster alone.
func twoCustomers() files {
	local := func(values string) string {
		return helmReleaseWith("local", "chart: {spec: {chart: ./chart, valuesFiles: [chart/values.yaml, "+values+"], "+selfRef+"}}")
	}
	return files{
		"blueprint.yaml": head + `
kustomize: [{name: common, path: ./common, substitute: {}}]
external: [Bucket/flux-system/north-data, Bucket/flux-system/south-data]
images: {ignore: ["registry.example.test/north/debug", "registry.example.test/south/*"]}
verify: [{image: "registry.example.test/south-tools*", waive: "south has no key"}]
files:
  - {name: manual.txt, path: manual.txt}
  - {name: north.licence, path: north.licence, clusters: [north]}
  - {name: south.licence, path: south.licence, clusters: [south]}
clusters:
  - name: north
    substitute: {customer: north}
    images: {include: [registry.example.test/north-tools:1], ignore: [registry.example.test/injected]}
    kustomize: [{name: own, path: ./north}]
  - name: south
    substitute: {customer: south}
    standIns: [common/site.yaml]
    images: {include: [registry.example.test/south-tools:1]}
    kustomize: [{name: own, path: ./south}]
`,
		"manual.txt": "for all", "north.licence": "1", "south.licence": "2",
		"common/settings.yaml": configMap("settings", "{customer: '${customer}'}"),
		"common/site.yaml":     configMap("site", "{of: south}"),
		"north/all.yaml": local("chart/values-north.yaml") + pod("debug", "registry.example.test/north/debug:1") +
			child("data", "./", "sourceRef: {kind: Bucket, name: north-data}"),
		"south/all.yaml": local("chart/values/south.yaml") + pod("debug", "registry.example.test/south/debug:1") +
			child("data", "./", "sourceRef: {kind: Bucket, name: south-data}") + charts + helmRelease("south-app", "app"),
		"chart/Chart.yaml":               chartYAML("local") + "\ndependencies: [{name: beside, version: '*', repository: 'file://../beside'}]",
		"beside/Chart.yaml":              chartYAML("beside"),
		"beside/values-b.yaml":           "licence: of south",
		"chart/customers/acme.yaml":      "licence: of south",
		"chart/values.yaml":              "licence: none",
		"chart/values-north.yaml":        "licence: of north",
		"chart/values/south.yaml":        "licence: of south",
		"chart/envs/south.yaml":          "licence: of south",
		"chart/charts/sub/Chart.yaml":    chartYAML("sub"),
		"chart/charts/sub/values-b.yaml": "licence: of south",
		"chart/motd.txt":                 "hello",
		"chart/templates/a.yaml":         configMap("licence", `{text: '{{ .Values.licence }}', motd: '{{ .Files.Get "motd.txt" }}'}`),
	}
}

// allText has the release's record, and the name and content of every file in its tree and its charts.
func (p packed) allText(t *testing.T) string {
	t.Helper()
	text := string(must(json.Marshal(p.release.Record()))) + string(must(json.Marshal(p.tree(t))))
	for _, carried := range p.release.Record().Charts {
		for _, file := range must(chart.Load(must(p.release.Layer(t.Context(), carried.Digest)))).Raw {
			text += file.Name + "\n" + string(file.Data)
		}
	}
	return text
}

func TestAReleaseForOneClusterHasNothingOfAnother(t *testing.T) {
	t.Parallel()
	const northTools, southTools = "registry.example.test/north-tools:1", "registry.example.test/south-tools:1"
	o := newOutside(t, northTools, southTools)
	bp := load(t, twoCustomers())
	must(Lock(t.Context(), bp, LockOptions{Options: o.options}))

	whole := o.packBlueprint(t, bp)
	whole.carries(t, appImage, migrateImage, northTools, southTools)
	mentions(t, whole.allText(t), "of south", "south-data", "south/*", "south has no key", "south.licence")

	north := o.packBlueprint(t, must(bp.ForCluster("north")))
	north.carries(t, northTools)
	omits(t, north.allText(t), "south")
	mentions(t, north.allText(t), "north-data", "north/debug", "injected", "manual.txt", "north.licence")
	omits(t, north.said(), "name another cluster")
	got, want := north.atSite(t, ""), whole.atSite(t, "north")
	if !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		t.Errorf("north runs %v, and from the whole release %v", got, want)
	}
	got.has(t, "ConfigMap/flux-system/licence", "data.text", "of north")
	got.has(t, "ConfigMap/flux-system/licence", "data.motd", "hello")

	mistyped := with(twoCustomers(), files{"blueprint.yaml": strings.Replace(twoCustomers()["blueprint.yaml"], "[south]", "[sooth]", 1)})
	_, err := blueprint.Load(lab.WriteFiles(t, mistyped), blueprint.LoadOptions{})
	mentions(t, fmt.Sprint(err), `no cluster "sooth"`)

	if _, err := Lock(t.Context(), must(bp.ForCluster("north")), LockOptions{Options: o.options}); err == nil {
		t.Error("the lock was rewritten for one cluster")
	}
}

func TestFilesThatClustersShareAreNamed(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/north-tools:1")
	north := o.packBlueprint(t, must(load(t, with(twoCustomers(), files{
		"blueprint.yaml":         twoCustomers()["blueprint.yaml"] + "tenants: [{name: team, namespaces: [team-south]}]",
		"common/peers.yaml":      configMap("peers", "{all: 'north, south'}"),
		"common/cities.yaml":     configMap("cities", "{all: southampton}"),
		"chart/templates/b.yaml": configMap("read", `{text: '{{ .Files.Get (printf "values%s.yaml" "-north") }}'}`),
	})).ForCluster("north")))
	north.atSite(t, "").has(t, "ConfigMap/flux-system/read", "data.text", "licence: of north")
	warned := strings.Join(north.Warnings, "\n")
	mentions(t, warned, "name another cluster", "common/peers.yaml (south)", "chart local: values/south.yaml (south)", "tenant team [team-south]")
	omits(t, warned, "cities")
}

func TestAFileThatAChartReadsStaysInAReleaseForOneCluster(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/north-tools:1")
	for _, read := range []string{
		`range .Files.Glob "config/*" }}{{ toString . }}{{ end`, `.Files.Get .Values.file`,
		`$name := .Values.file }}{{ .Files.Get $name`, `.Values.file | .Files.Get`, `.Files.Get (printf "%s" .Values.file)`, `tpl .Values.reader .`,
		`range $name, $_ := .Files.Glob "config/*" }}{{ $.Files.Get $name }}{{ end`,
	} {
		values := "file: config/default-values.yaml"
		if strings.HasPrefix(read, "tpl") {
			values = `reader: '{{ .Files.Get "config/default-values.yaml" }}'`
		}
		north := o.packBlueprint(t, must(load(t, with(twoCustomers(), files{
			"blueprint.yaml":                   strings.Replace(twoCustomers()["blueprint.yaml"], ", clusters: [south]", "", 1),
			"chart/values.yaml":                values,
			"chart/config/default-values.yaml": "needed",
			"chart/templates/b.yaml":           configMap("read", "{text: '{{ "+read+" }}'}"),
		})).ForCluster("north")))
		north.atSite(t, "").has(t, "ConfigMap/flux-system/read", "data.text", "needed")
		mentions(t, strings.Join(north.Warnings, "\n"), "named like another cluster", "file south.licence")
		if strings.Contains(read, `"config/`) {
			omits(t, north.allText(t), "of south")
		}
	}
}
