package pack

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
)

func TestOneCauseIsSaidOnceWithEveryPlace(t *testing.T) {
	text := newOutside(t).refuses(t, files{
		"root/all.yaml": helmRelease("a", "app") + helmRelease("b", "app") + child("c", "./gone"),
	}, "3 faults", "HelmRelease/flux-system/a (root/all.yaml", "HelmRelease/flux-system/b (root/all.yaml", "gone")
	if count := strings.Count(text, "nothing in the tree defines"); count != 1 {
		t.Errorf("the cause is given %d times", count)
	}
}

func TestAHostThatIsDownIsSaidOnce(t *testing.T) {
	client := must(oci.NewClient(oci.ClientOptions{Via: []oci.Via{must(oci.ParseVia("*=" + lab.FreeAddress(t)))}}))
	bp := load(t, files{"root/all.yaml": pod("a", "one.example.test/a:1") + pod("b", "one.example.test/b:1") + pod("c", "two.example.test/c:1")})
	_, err := Build(t.Context(), bp, Options{Client: client, CacheDir: t.TempDir()})
	if err == nil {
		t.Fatal("packed without a registry")
	}
	mentions(t, err.Error(), "Pod/flux-system/a", "The same network failure stops 2 more")
	omits(t, err.Error(), "Pod/flux-system/b")
}

func TestALiveResourceSetCanBeLeftToTheSite(t *testing.T) {
	const operator = "fluxcd.controlplane.io/v1"
	tree := files{"root/all.yaml": pod("app", appImage) +
		manifest(operator, "ResourceSetInputProvider", "pulls", "type: GitHubPullRequest", "url: https://git.example.test/shop/app") +
		manifest(operator, "ResourceSet", "previews", "inputsFrom: [{name: pulls}]", "resources: [{apiVersion: v1, kind: Namespace, metadata: {name: 'pr-<< inputs.id >>'}}]")}
	o := newOutside(t)
	o.refuses(t, tree, "known only at run time", "`external`")
	for _, address := range []string{"ResourceSet/flux-system/previews", "ResourceSetInputProvider/flux-system/pulls"} {
		p := o.pack(t, with(tree, files{"blueprint.yaml": oneRoot + "external: [" + address + "]\n"}))
		p.carries(t, appImage)
		p.atSite(t, "").has(t, "ResourceSetInputProvider/flux-system/pulls", "spec.type", "GitHubPullRequest")
		mentions(t, p.said(), "ResourceSet/flux-system/previews: the site serves its source")
	}
}

func TestANameThatASecretRepeatsStaysReadable(t *testing.T) {
	text := newOutside(t).refuses(t, files{
		"blueprint.yaml": head + "standIns: [site.yaml]\nkustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}]\n",
		"site.yaml":      secret("site", "{USER: grafana, TENANT: classified}"),
		"root/all.yaml":  child("grafana", "./app", "targetNamespace: ${TENANT}"),
		"app/pod.yaml":   pod("app", "auto"),
	}, "root → grafana", "Pod/***/app")
	omits(t, text, "classified")
}

func TestATopLevelObjectTooLargeForKubectlGetsAWarning(t *testing.T) {
	o, tree := newOutside(t), files{"root/all.yaml": configMap("a", "{}")}
	omits(t, o.pack(t, tree).said(), "--server-side")
	tree["blueprint.yaml"] = head + "kustomize: [{name: root, path: ./root, substitute: {filler: " + strings.Repeat("x", maxAnnotations) + "}}]\n"
	mentions(t, o.pack(t, tree).said(), "--server-side", "root (256 KiB)")
}

func TestReleasesOfOneChartShareNoState(t *testing.T) {
	o := newOutside(t)
	o.addChart(t, "parent", files{
		"Chart.yaml":                  chartYAML("parent") + "dependencies: [{name: sub, version: 1.0.0, alias: extra, condition: extra.enabled}]\n",
		"values.yaml":                 "seen: {}\nextra: {enabled: false}\n",
		"templates/seen.yaml":         `{{ $_ := set .Values.seen .Release.Name "yes" }}` + "\n" + configMap("{{ .Release.Name }}", `{seen: "{{ keys .Values.seen | join "," }}"}`),
		"charts/sub/Chart.yaml":       chartYAML("sub"),
		"charts/sub/templates/a.yaml": configMap("{{ .Release.Name }}-{{ .Chart.Name }}", `{here: "yes"}`),
	})
	const on = "values: {extra: {enabled: true}}"
	site := o.pack(t, files{"root/all.yaml": charts + helmRelease("a", "parent", on) + helmRelease("b", "parent") + helmRelease("c", "parent", on)}).atSite(t, "")
	for _, name := range []string{"a", "b", "c"} {
		site.has(t, "ConfigMap/flux-system/"+name, "data.seen", name)
		if got, want := site["ConfigMap/flux-system/"+name+"-extra"] != nil, name != "b"; got != want {
			t.Errorf("%s has its subchart: %t, want %t", name, got, want)
		}
	}
}

func TestAChartSeesAnotherChartsCRDHoweverItAsks(t *testing.T) {
	o := newOutside(t)
	o.addChart(t, "crds", files{"templates/crd.yaml": manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "tills.shop.test",
		"group: shop.test", "names: {kind: Till}", "versions: [{name: v1}]")})
	asks := map[string]string{
		"named":    `.Capabilities.APIVersions.Has "shop.test/v1/Till"`,
		"computed": `.Capabilities.APIVersions.Has (print "shop.test" "/v1")`,
		"searched": `contains "shop.test" (toString .Capabilities.APIVersions)`,
		"valued":   `tpl .Values.ask .`,
	}
	all := charts + helmRelease("crds", "crds")
	for name, ask := range asks {
		o.addChart(t, name, files{"templates/a.yaml": configMap(name, "{sees: '{{ "+ask+" }}'}")})
		values := "values: {}"
		if name == "valued" {
			values = "values: {ask: '{{ " + asks["named"] + " }}'}"
		}
		all += helmRelease(name, name, values)
	}
	site := o.pack(t, files{"root/all.yaml": all}).atSite(t, "")
	for name := range asks {
		site.has(t, "ConfigMap/flux-system/"+name, "data.sees", "true")
	}
}
