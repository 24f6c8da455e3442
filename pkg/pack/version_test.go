package pack

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/upstream"
)

// showing is a chart's template that prints an expression.
func showing(expression string) files {
	return files{"templates/show.yaml": configMap("show", "{version: '{{ "+expression+" }}'}")}
}

func TestAChartSeesItsOwnVersion(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const random = `{password: '{{ randAlphaNum 20 }}', ca: '{{ (genSelfSignedCertWithKey "a" nil nil 1 (genPrivateKey "ecdsa")).Cert | sha256sum }}',` +
		` at: '{{ now.UnixNano }}', order: '{{ keys .Chart }}', hash: '{{ htpasswd "a" "b" }}'}`
	for name, c := range map[string]struct {
		chart files
		spec  string
		// want is what the chart shows at the site.
		want      string
		needsCopy bool
	}{
		"plain":      {showing(".Chart.Version"), "", "1.0.0", true},
		"indirect":   {showing(`index .Chart "Version" | b64enc`), "", "MS4wLjA=", true},
		"tpl":        {showing("tpl .Values.text ."), "values: {text: '{{ .Chart.Version }}'}", "1.0.0", true},
		"switched":   {showing(`ternary .Chart.Version "off" (hasKey .Values "on")`), "", "off", true},
		"upgrade":    {showing(`ternary (index .Chart "Version") "new" .Release.IsUpgrade`), "", "new", true},
		"deep":       {files{"templates/z/z/z/z.yaml": showing(".Chart.Version")["templates/show.yaml"]}, "", "1.0.0", true},
		"prefixed":   {with(showing(".Chart.Version"), files{"Chart.yaml": "{apiVersion: v2, name: prefixed, version: v1.0.0+7}"}), "", "v1.0.0+7", true},
		"fields":     {with(showing(".Chart.Version }} {{ .Chart.IsRoot }} {{ (first .Chart.Maintainers).Name"), files{"Chart.yaml": chartYAML("fields") + "maintainers: [{name: ann}]"}), "", "1.0.0 true ann", true},
		"whole":      {with(showing("len .Chart"), files{"templates/all.yaml": configMap("all", "{a: '{{ toJson .Chart | sha256sum }}'}")}), "", "18", true},
		"random":     {with(showing(".Chart.Version"), files{"templates/random.yaml": secret("random", random)}), "", "1.0.0", true},
		"randomonly": {with(showing(".Chart.Name"), files{"templates/random.yaml": secret("random", random)}), "", "randomonly", false},
		"notes":      {with(showing(".Chart.Name"), files{"templates/NOTES.txt": "{{ .Chart.Version }}"}), "", "notes", false},
		"subchart": {
			files{"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 2.0.0}", "charts/sub/templates/show.yaml": showing(".Chart.Version")["templates/show.yaml"]},
			"", "2.0.0", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			o.addChart(t, name, c.chart)
			p := o.pack(t, files{"root/all.yaml": charts + helmRelease("web", name, c.spec)})
			objects := p.atSite(t, "")
			objects.has(t, "ConfigMap/flux-system/show", "data.version", c.want)
			objects.has(t, "HelmRelease/flux-system/web", "spec.chartRef.kind", object.OCIRepository)

			// The first release of bundle would not copy the plain copy, so it must refuse the record.
			record := p.release.Record()
			if hasCopy := record.Charts[0].PlainCopy.Digest != ""; hasCopy != c.needsCopy || hasCopy != (record.Format == 2) {
				t.Errorf("the chart has a copy: %t, in format %d", hasCopy, record.Format)
			}
		})
	}
}

func TestTheProofComparesACopyWithItsOriginal(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "web", showing(".Chart.Version"))
	p := must(newPacker(load(t, files{"root/all.yaml": charts + helmRelease("web", "web")}), o.options, upstream.Options{}))
	found := must(p.resolve(t.Context()))
	for n := range found.clusters[0].All() {
		if n.PlainCopy != nil {
			n.PlainCopy.Data = n.Chart.Data // as if the added template had no effect
		}
	}
	must(p.provenDraft(t.Context(), found))
	mentions(t, fmt.Sprint(p.faults.err(t.Context())), "ConfigMap/flux-system/show", "its data.version changes")
}

func TestAChangedChartIsRolledOutAtOneVersion(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const untracked = "containers: [{name: manager, image: 'ghcr.io/fluxcd/helm-controller:v1.6.3', args: [--feature-gates=DisableChartDigestTracking=true]}]"
	tree := func(chart files, flux string) files {
		all := files{
			"blueprint.yaml":   oneRoot + "images: {ignore: ['ghcr.io/*']}\n",
			"root/all.yaml":    flux + helmReleaseWith("web", "chart: {spec: {chart: ./chart, reconcileStrategy: Revision, "+selfRef+"}}"),
			"chart/Chart.yaml": chartYAML("web"),
		}
		for name, content := range chart {
			all["chart/"+name] = content
		}
		return all
	}
	labelled := files{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {version: '{{ .Chart.Version }}'}}}"}
	for name, c := range map[string]struct {
		chart   files
		flux    string
		changes string
	}{
		"the suffix stands for the commit": {showing(".Chart.Version"), "", "ConfigMap/flux-system/show data"},
		"the suffix would break a label":   {with(showing(".Chart.Version"), labelled), "", "HelmRelease/flux-system/web spec.chartRef"},
		"digest tracking is off": {
			showing(".Chart.Version"), manifest("apps/v1", "Deployment", "helm-controller", "template: {spec: {"+untracked+"}}"),
			"HelmRelease/flux-system/web spec.postRenderers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			changed := maps.Clone(c.chart)
			changed["README.md"] = "changed"
			before, after := o.pack(t, tree(c.chart, c.flux)).atSite(t, ""), o.pack(t, tree(changed, c.flux)).atSite(t, "")
			address, field, _ := strings.Cut(c.changes, " ")
			path := strings.Split(field, ".")
			if object.Key(before[address].Field(path...)) == object.Key(after[address].Field(path...)) {
				t.Errorf("%s stays %s", c.changes, object.Key(after[address].Field(path...)))
			}
			if address != "ConfigMap/flux-system/show" {
				after.has(t, "ConfigMap/flux-system/show", "data.version", "1.0.0")
			}
		})
	}
}

func TestAChartFromAnOCIRepositoryKeepsItsSuffix(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	pushed := o.registry.PushChart(t, "registry.example.test/charts", lab.NewChart(t, with(files{"Chart.yaml": chartYAML("web")}, showing(".Chart.Version"))))
	p := o.pack(t, files{"root/all.yaml": fluxSource("OCIRepository", "web", "url: oci://registry.example.test/charts/web", "ref: {tag: 1.0.0}") +
		helmReleaseWith("web", "chartRef: {kind: OCIRepository, name: web}")})
	p.atSite(t, "").has(t, "ConfigMap/flux-system/show", "data.version", "1.0.0+"+pushed.Digest[7:19])
}

func TestAKeptChartIsFoundAtAnyDepth(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "web", files{"templates/a.yaml": configMap("{{ .Release.Name }}", "{version: '{{ .Chart.Version }}'}")})
	o.addChart(t, "umbrella", files{"templates/a.yaml": helmRelease("in-chart", "web")})
	inSet := strings.ReplaceAll(configMap("first", "{}")+helmRelease("moves", "web")+helmRelease("in-set", "web"), "\n", "\n  ")
	p := o.pack(t, files{
		// The last two share one list of redirects.
		"blueprint.yaml": head + "kustomize: [{name: root, path: ./root}, {name: a, path: ./twice, namePrefix: a-}, {name: b, path: ./twice, namePrefix: b-}]\n",
		"root/all.yaml": charts + helmRelease("umbrella", "umbrella") + alert("all", "{kind: HelmRepository, name: charts}") +
			manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", "resourcesTemplate: |\n  "+inSet),
		"twice/all.yaml": helmRelease("web", "web"),
	})
	original := p.release.Record().Charts[1].Digest
	at := emit.Site{Registry: placeholderRegistry, KeptCharts: map[string]digest.Digest{}}
	for _, name := range []string{"in-chart", "in-set", "a-web", "gone", "umbrella"} {
		at.KeptCharts["HelmRelease/flux-system/"+name] = original
	}
	desired := must(emit.NewDesired(t.Context(), p.release, at, nil))
	objects := site{}
	for n := range must(desired.Render(t.Context())).All() {
		for _, o := range n.Objects {
			objects[o.Address()] = o
		}
	}
	suffixed := "1.0.0+" + original.Encoded()[:12]
	for name, want := range map[string]string{"in-chart": suffixed, "in-set": suffixed, "a-web": suffixed, "b-web": "1.0.0", "moves": "1.0.0"} {
		objects.has(t, "ConfigMap/flux-system/"+name, "data.version", want)
	}
	mentions(t, objects["Alert/flux-system/all"].JSON(), "shop-"+original.Encoded()[:8])
	if len(desired.Site.KeptCharts) != 3 {
		t.Errorf("the settings keep %v", desired.Site.KeptCharts)
	}
}
