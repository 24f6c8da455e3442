apiVersion: bundle/v1
kind: Blueprint
metadata: {name: shop, version: 1.0.0}
multiTenant: true
kubeVersion: 1.34.0
apiVersions: [example.test/v1]
platforms: [linux/amd64]
standIns: [site.yaml]
self:
  - GitRepository/flux-system/flux-system
external: [GitRepository/flux-system/local]
kustomize:
  - {name: infra, path: ./infra, destroy: false}
  - name: apps
    path: ./apps
    interval: 10m
    dependsOn: [infra]
    substitute: {greeting: Welcome aboard, chart: 2.x}
    postBuild: {substituteFrom: [{kind: ConfigMap, name: site}]}
  - {name: backup, namespace: flux-system, path: ./backup, destroyOnly: true}
tenants:
  - {name: team, namespaces: [team, team-test], kustomize: [{name: team, path: ./team}]}
clusters:
  - name: north
    substitute: {region: north}
    kustomize: [{name: operator, path: ./operator}]
  - name: south
    kubeVersion: 1.33.0
    apiVersions: [south.example.test/v1]
    standIns: [south.yaml]
charts:
  - {url: "oci://registry.example.test/charts/spare", version: 1.x}
  - {url: "https://www.example.test/charts", name: raw, version: 1.0.0}
catalogs:
  - {name: shop, namespace: olm, image: "quay.io/shop/catalog:v1"}
verify:
  - {image: registry.example.test/tools, key: upstream.pub}
  - {source: GitRepository/flux-system/platform, waive: its commits are not signed}
images:
  include: [registry.example.test/tools:1, registry.example.test/multi:1]
  ignore: ["registry.example.test/debug:*"]
