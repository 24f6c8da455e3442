package cluster

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

func TestWhichChartAHelmReleaseStaysOn(t *testing.T) {
	original, plainCopy := digest.Digest("sha256:"+strings.Repeat("a", 64)), digest.Digest("sha256:"+strings.Repeat("c", 64))
	for name, c := range map[string]struct {
		// named is what the new release gives the HelmRelease.
		named, want digest.Digest
		live        string
	}{
		"it runs the original":                          {plainCopy, original, "spec: {chartRef: {kind: OCIRepository, name: shop-aaaaaaaa}}"},
		"it runs the copy":                              {plainCopy, "", "spec: {chartRef: {kind: OCIRepository, name: shop-cccccccc}}"},
		"it runs another":                               {plainCopy, "", "spec: {chartRef: {kind: OCIRepository, name: shop-bbbbbbbb}}"},
		"it syncs from Git":                             {plainCopy, "", "spec: {chart: {}}, status: {history: [{status: deployed, chartVersion: 1.0.0}]}"},
		"it reads a HelmChart":                          {plainCopy, "", "spec: {chartRef: {kind: HelmChart, name: shop-aaaaaaaa}}"},
		"it reads a HelmChart, and would gain a suffix": {original, plainCopy, "spec: {chartRef: {kind: HelmChart, name: shop-aaaaaaaa}}"},
		"an upgrade from the original has failed": {
			plainCopy, original, "spec: {chartRef: {kind: OCIRepository, name: shop-bbbbbbbb}}, " +
				"status: {history: [{status: failed, chartVersion: 2.0.0+bbbbbbbbbbbb}, {status: deployed, chartVersion: 1.0.0+aaaaaaaaaaaa}]}",
		},
	} {
		record := release.Record{
			Name:      "shop",
			Charts:    []release.Chart{{Manifest: release.Manifest{Digest: original}, PlainCopy: release.Manifest{Digest: plainCopy}}},
			Redirects: map[string][]release.Redirect{"apps": {{Action: release.UseChart, Artifact: c.named}}},
		}
		live, err := object.Parse(strings.NewReader("---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: db, namespace: a}, " + c.live + "}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := KeptCharts(kube.NewTree("shop", []*object.Object{object.New(live[0])}), record)["HelmRelease/a/db"]; got != c.want {
			t.Errorf("%s: it stays on %q, want %q", name, got, c.want)
		}
	}
}
