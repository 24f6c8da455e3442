//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// groups is how many Kustomizations stand between the root and the apps. It
// stays as the repository grows, so that each of them makes ever more.
const groups = 9

// repository is a root, its groups and their apps, of which most install a chart.
type repository struct {
	// dir holds tree/, charts/, and under loop/ what flux and helm need as files.
	dir                      string
	kustomizations, releases int
}

func newRepository(dir string, scale int) repository {
	return repository{filepath.Join(dir, fmt.Sprintf("x%d", scale)), 80 * scale, 70 * scale}
}

// charts is how many distinct charts there are: each serves two HelmReleases.
func (r repository) charts() int { return r.releases / 2 }

func (r repository) path(elements ...string) string {
	return filepath.Join(append([]string{r.dir}, elements...)...)
}

const kustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  path: ./%[2]s
  sourceRef: {kind: GitRepository, name: flux-system}
  postBuild:
    substitute: {app: %[1]s}
    substituteFrom: [{kind: ConfigMap, name: settings}]
%[3]s`

const settings = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: flux-system}
data: {domain: example.test, region: "${region}"}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: flux-system}
spec: {interval: 1h, url: "` + chartsURL + `"}
`

const base = `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: "${app}"}
spec:
  rules:
    - host: ${app}.${domain}
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: "${app}-part0", port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: "${app}"}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/instance: "${app}"}}
  ingress: [{ports: [{port: http}]}]
`

const overlay = `namespace: %s
resources: [../../base%s]
configMapGenerator: [{name: "%s", literals: [owner=platform]}]
patches:
  - target: {kind: Ingress}
    patch: '[{"op": "add", "path": "/spec/ingressClassName", "value": "internal"}]'
`

const helmRelease = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s}
spec:
  interval: 1h
  chart:
    spec: {chart: %s, version: 1.x, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}
  values: %s
`

// write makes the repository, and gives the commands that render it piece by piece.
func (r repository) write(clusters int) (loop [][]string, err error) {
	files := map[string]string{
		"tree/cluster/settings.yaml": settings, "tree/base/app.yaml": base, "tree/base/kustomization.yaml": "resources: [app.yaml]\n",
	}
	build := func(file, name, folder, more string) {
		files[file] = fmt.Sprintf(kustomization, name, folder, more)
		loop = append(loop, []string{"flux", "build", "kustomization", name, "--dry-run", "--path", r.path("tree", folder), "--kustomization-file", r.path(file)})
	}
	build("loop/root.yaml", "root", "cluster", "")
	for i := range groups {
		group := fmt.Sprintf("group%d", i)
		build("tree/cluster/"+group+".yaml", group, "groups/"+group, "")
		files["tree/groups/"+group+"/namespace.yaml"] = "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + group + "}\n"
	}
	for i := range r.kustomizations - groups - 1 {
		app, group, after, resources := fmt.Sprintf("app%d", i), fmt.Sprintf("group%d", i%groups), "", ""
		if i >= groups {
			after = fmt.Sprintf("  dependsOn: [{name: app%d}]\n", i%groups)
		}
		build("tree/groups/"+group+"/"+app+".yaml", app, "apps/"+app, after)
		if i < r.releases {
			values := "{host: '" + app + ".${domain}', part0: {replicas: 2}}"
			if i == 0 {
				values = strings.Replace(values, "${domain}", "${region}.${domain}", 1)
			}
			resources = ", release.yaml"
			files["tree/apps/"+app+"/release.yaml"] = fmt.Sprintf(helmRelease, app, chartName(i/2), values)
			files["loop/"+app+".yaml"] = values
			loop = append(loop, []string{"helm", "template", app, chartFile(r.path("charts"), i/2), "--namespace", group, "--include-crds", "--values", r.path("loop", app+".yaml")})
		}
		files["tree/apps/"+app+"/kustomization.yaml"] = fmt.Sprintf(overlay, group, resources, app)
	}
	files["tree/blueprint.yaml"], files["tree/fleet.yaml"] = blueprint(1), blueprint(clusters)
	if err := writeFiles(r.dir, files); err != nil {
		return nil, err
	}
	return loop, writeCharts(r.path("charts"), r.charts(), nil)
}

func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// blueprint has clusters that differ in a variable. Every Kustomization is given
// it, and one HelmRelease's values use it.
func blueprint(clusters int) string {
	text := "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: bench, version: 1.0.0}\n" +
		"kustomize: [{name: root, path: ./cluster, substitute: {region: none}}]\nclusters:\n"
	for i := range clusters {
		text += fmt.Sprintf("  - {name: site%[1]d, substitute: {region: region%[1]d}}\n", i)
	}
	return text
}
