package pack

import (
	"slices"
	"strings"
	"testing"
)

func alert(name, eventSources string) string {
	return manifest("notification.toolkit.fluxcd.io/v1beta3", "Alert", name, "providerRef: {name: chat}", "eventSources: ["+eventSources+"]")
}

// watches lists an Alert's event sources. One of the release's is named after a consumer that reads it.
func (s site) watches(address string) string {
	readers := map[any]string{}
	for _, o := range s {
		name := o.Text("spec", "sourceRef", "name") + o.Text("spec", "chartRef", "name")
		readers[name] = o.GetName()
	}
	var watched []string
	entries, _ := s[address].Field("spec", "eventSources").([]any)
	for _, entry := range entries {
		source := entry.(map[string]any)
		if reader, isRead := readers[source["name"]]; isRead && source["kind"] == "OCIRepository" {
			watched = append(watched, "source of "+reader+" in "+source["namespace"].(string))
		} else {
			watched = append(watched, source["kind"].(string)+"/"+source["name"].(string))
		}
	}
	slices.Sort(watched)
	return strings.Join(watched, ", ")
}

func TestAnAlertWatchesWhatTheSiteHas(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.registry.PushFluxArtifact(t, "registry.example.test/manifests:1", files{"a.yaml": configMap("far", "{}")})
	o.addChart(t, "alerting", files{"templates/a.yaml": alert("of-a-chart", "{kind: OCIRepository, name: far}")})
	far := strings.Replace(fluxSource("OCIRepository", "far", "url: oci://registry.example.test/manifests", "ref: {tag: '1'}"), "metadata:", "metadata:\n  labels: {team: a}", 1)
	p := o.pack(t, files{
		"blueprint.yaml": oneRoot + "external: [Bucket/flux-system/data]\n",
		"root/all.yaml": charts + far + fluxSource("HelmRepository", "unused", "url: https://unused.example.test") +
			helmRelease("app", "app") + helmRelease("alerting", "alerting") + child("far", "./", "sourceRef: {kind: OCIRepository, name: far}") +
			child("alerts", "./alerts", "namePrefix: my-") +
			manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", "resourcesTemplate: |\n  "+strings.ReplaceAll(alert("of-a-set", "{kind: OCIRepository, name: far}"), "\n", "\n  ")),
		"alerts/all.yaml": alert("named", "{kind: HelmRelease, name: app}, {kind: HelmRepository, name: charts}, {kind: Bucket, name: data}") +
			alert("shop/all", "{kind: GitRepository, name: '*', namespace: flux-system}") +
			alert("chart", "{kind: HelmChart, name: flux-system-app}") +
			alert("labelled", "{kind: OCIRepository, name: '*', matchLabels: {team: a}}") +
			alert("unmatched", "{kind: OCIRepository, name: '*', matchLabels: {team: b}}") +
			alert("unused", "{kind: HelmRepository, name: unused}"),
	})
	objects := p.atSite(t, "")
	for address, want := range map[string]string{
		"Alert/flux-system/my-named":     "Bucket/data, HelmRelease/app, source of alerting in flux-system, source of app in flux-system",
		"Alert/shop/my-all":              "GitRepository/*, source of alerts in flux-system",
		"Alert/flux-system/my-chart":     "source of app in flux-system",
		"Alert/flux-system/my-labelled":  "OCIRepository/*, source of far in flux-system",
		"Alert/flux-system/my-unmatched": "OCIRepository/*",
		"Alert/flux-system/of-a-chart":   "source of far in flux-system",
		"Alert/flux-system/of-a-set":     "source of far in flux-system",
	} {
		if got := objects.watches(address); got != want {
			t.Errorf("%s watches %s, want %s", address, got, want)
		}
	}
	mentions(t, p.said(), "Alert/flux-system/my-unused [HelmRepository/flux-system/unused]")
}

func TestATenantsAlertWatchesTheSourceBesideIt(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"blueprint.yaml": oneRoot + "multiTenant: true\n",
		"root/all.yaml": fluxSource("HelmRepository", "team/charts", "url: https://charts.example.test") + alert("team/all", "{kind: HelmRepository, name: charts}") +
			helmReleaseWith("team/app", "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}"),
	})
	if got := p.atSite(t, "").watches("Alert/team/all"); got != "source of app in team" {
		t.Errorf("the Alert watches %s", got)
	}
}

func TestTheProofFindsAnAlertThatIsPutBack(t *testing.T) {
	t.Parallel()
	newOutside(t).refuses(t, files{
		"root/all.yaml": charts + helmRelease("app", "app") + alert("all", "{kind: HelmRepository, name: charts}"),
		"root/kustomization.yaml": "resources: [all.yaml]\npatchesJson6902:\n  - target: {group: notification.toolkit.fluxcd.io, version: v1beta3, kind: Alert, name: all}\n" +
			`    patch: '[{"op": "add", "path": "/spec/eventSources", "value": [{"kind": "HelmRepository", "name": "charts"}]}]'`,
	}, "Alert/flux-system/all", "it does not watch the source of HelmRelease/flux-system/app")
}
