//go:build unix

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
)

// overlayClusters is how many clusters differ in their overlays.
const overlayClusters = 16

// Each cluster's overlay labels all that its Kustomizations apply, and sets a value in
// each HelmRelease. So no two clusters share a build or a chart's render.
const clusterOverlay = `resources: [../../cluster]
patches:
  - target: {kind: Kustomization}
    patch: |
      - op: add
        path: /spec/patches
        value:
          - target: {kind: Kustomization}
            patch: |
              - op: add
                path: /spec/patches
                value:
                  - {target: {kind: HelmRelease}, patch: '[{"op": "add", "path": "/spec/values/host", "value": "%[1]s.example.test"}]'}
                  - {target: {kind: Ingress}, patch: '[{"op": "add", "path": "/metadata/labels", "value": {"site": "%[1]s"}}]'}
`

// prepareOverlays packs the small repository for clusters that each have an overlay of their own.
func (b *bench) prepareOverlays(ctx context.Context) ([]*timing, error) {
	r := newRepository(filepath.Join(b.dir, "overlays"), 1)
	if _, err := r.write(1); err != nil {
		return nil, err
	}
	if err := b.pushImages(ctx, r); err != nil {
		return nil, err
	}
	shared := []string{"settings.yaml"}
	for i := range groups {
		shared = append(shared, fmt.Sprintf("group%d.yaml", i))
	}
	files := map[string]string{"tree/cluster/kustomization.yaml": "resources: [" + strings.Join(shared, ", ") + "]\n"}
	text := "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: bench, version: 1.0.0}\nclusters:\n"
	for i := range overlayClusters {
		site := fmt.Sprintf("site%d", i)
		files["tree/sites/"+site+"/kustomization.yaml"] = fmt.Sprintf(clusterOverlay, site)
		text += fmt.Sprintf("  - {name: %[1]s, kustomize: [{name: root, path: ./sites/%[1]s, substitute: {region: %[1]s}}]}\n", site)
		if i == 0 {
			files["tree/blueprint.yaml"] = text
		}
	}
	files["tree/fleet.yaml"] = text
	if err := writeFiles(r.dir, files); err != nil {
		return nil, err
	}
	one := &timing{name: "bundle pack, one cluster with an overlay", commands: b.pack(r, "blueprint.yaml")}
	return []*timing{one, {name: fmt.Sprintf("bundle pack, %d clusters with overlays", overlayClusters), commands: b.pack(r, "fleet.yaml"), against: one}}, nil
}

// bigCharts is how many charts bring 2 MiB of CRDs each, as those of the largest operators do.
const bigCharts = 10

// prepareCRDs packs charts that are mostly CRDs, once and then with four releases of each.
func (b *bench) prepareCRDs(ctx context.Context) ([]*timing, error) {
	r := repository{dir: filepath.Join(b.dir, "crds"), releases: 2 * bigCharts}
	if err := b.pushImages(ctx, r); err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, copies := range []int{1, 4} {
		text := settings
		for i := range bigCharts * copies {
			release := fmt.Sprintf(helmRelease, fmt.Sprintf("release%d, namespace: flux-system", i), chartName(i%bigCharts), "{}")
			text += "---\n" + release
		}
		files[fmt.Sprintf("tree/x%d/all.yaml", copies)] = text
		files[fmt.Sprintf("tree/x%d.yaml", copies)] = fmt.Sprintf(
			"apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: bench, version: 1.0.0}\nkustomize: [{name: root, path: ./x%d}]\n", copies)
	}
	if err := writeFiles(r.dir, files); err != nil {
		return nil, err
	}
	once := &timing{name: fmt.Sprintf("bundle pack, %d charts with 2 MiB of CRDs each", bigCharts), commands: b.pack(r, "x1.yaml")}
	again := &timing{name: "the same, with four releases of each", commands: b.pack(r, "x4.yaml"), against: once}
	return []*timing{once, again}, writeCharts(r.path("charts"), bigCharts, bigCRDs)
}

// bigCRDs are templates, so each release renders them anew. No two descriptions are the same.
func bigCRDs(chart int) (files []*archive.BufferedFile) {
	for i := range 50 {
		name := fmt.Sprintf("%s-%d", chartName(chart), i)
		text := strings.Replace(string(crd(name)), "metadata: {", "metadata: {labels: {release: '{{ .Release.Name }}'}, ", 1)
		files = append(files, &archive.BufferedFile{Name: "templates/" + name + ".yaml", Data: []byte(text)})
	}
	return files
}

func (b *bench) pack(r repository, blueprint string) [][]string {
	return [][]string{{
		b.binary, "pack", r.path("tree", blueprint), "--key", filepath.Join(b.dir, "bench.key"), "-o", r.path(blueprint + ".tar"),
		"--via", "registry.example.test=" + b.registry, "--via", chartsURL + "=" + r.path("charts"),
	}}
}
