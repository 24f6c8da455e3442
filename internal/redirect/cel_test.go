package redirect

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
)

func helmReleaseNode(t *testing.T, name, version string) *render.Node {
	t.Helper()
	parsed, err := object.Parse(strings.NewReader("---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: " + name + "}," +
		" spec: {chart: {spec: {chart: web, version: '" + version + "', sourceRef: {name: a$b}}}}}"))
	if err != nil {
		t.Fatal(err)
	}
	n := &render.Node{ID: object.NewID(object.HelmRelease, "shop", name), Object: object.New(parsed[0]), GainsSuffix: true, Chart: &source.Chart{Version: "v1.0.0"}}
	n.Source.Namespace = "sources"
	n.Chart.Artifact.Descriptor.Digest = "sha256:0123456789abcdef"
	return n
}

func TestAnExpressionGetsTheRepositorysValues(t *testing.T) {
	variables := map[string]*render.Node{"self": helmReleaseNode(t, "web", "1.x"), "dep": helmReleaseNode(t, "api", "2.x")}
	const plain = `.replace("1.0.0+0123456789ab", "v1.0.0")`
	for text, want := range map[string]string{
		`dep.spec.chart.spec.version == self.spec.chart.spec.version`: `"2.x" == "1.x"`,
		"dep.spec\n  .chart.spec['version'].startsWith('${major}')":   `"2.x".startsWith('${major}')`,
		`dep.spec.chart.spec.reconcileStrategy`:                       `"ChartVersion"`,
		`dep.spec.chart.spec.sourceRef`:                               `dyn({"name": dyn("a\u0024b")})`,
		`dep.spec.?chart.spec.chart.orValue('')`:                      `optional.of("web").orValue('')`,
		`has(dep.spec.chart) && !has( dep.spec.chartRef )`:            `true && !has(dyn({}).chartRef)`,
		`dep.status.helmChart`:                                        `"sources/shop-api"`,
		`dep.status.history[0].chartVersion.size()`:                   `dep.status.history[0].chartVersion` + plain + `.size()`,
		`dep.status.history[n - 1].chartVersion`:                      `dep.status.history[n - 1].chartVersion` + plain,
		`dep.status.?lastAttemptedRevision`:                           `dep.status.?lastAttemptedRevision.optMap(version, version` + plain + `)`,
		// These stay as they are.
		`has(dep.status.lastAttemptedRevision)`:              "",
		`'dep.spec.chart' == "a\"dep.spec.chart"`:            "",
		"true // it's dep.spec.chart.spec\n":                 "",
		`dep.spec.values.chart == other.dep.spec.chart`:      "",
		`dep.spec.values.chartVersion == self.spec.interval`: "",
	} {
		if want == "" {
			want = text
		}
		if got, _ := rewriteCEL(text, variables); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAReadyExprWaitsForTheNewChart(t *testing.T) {
	got := rewriteReadyExpr("dep.spec.chart.spec.version == '2.x'", helmReleaseNode(t, "web", "1.x"), helmReleaseNode(t, "api", "2.x"))
	want := `has(dep.spec.chartRef) && ["-01234567"].exists(ending, dep.spec.chartRef.name.endsWith(ending)) && ("2.x" == '2.x'` + "\n)"
	if got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}
