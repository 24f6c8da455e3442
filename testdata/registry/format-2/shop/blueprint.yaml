apiVersion: bundle/v1
kind: Blueprint
metadata: {name: shop, version: 1.0.0}
multiTenant: true
kubeVersion: 1.34.0
fluxVersion: "2.8"
apiVersions: [example.test/v1]
platforms: [linux/amd64]
standIns: [site.yaml]
self:
  - GitRepository/flux-system/flux-system
  - OCIRepository/flux-system/addons//addons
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
    fluxVersion: "2.7"
    apiVersions: [south.example.test/v1]
    standIns: [south.yaml]
    images: {include: [registry.example.test/backup:1], ignore: [registry.example.test/south]}
charts:
  - {url: "https://www.example.test/charts", name: raw, version: 1.0.0}
catalogs:
  - {name: shop, namespace: olm, image: "quay.io/shop/catalog:v1", priority: 5}
  - {name: platform, image: "quay.io/shop/catalog:v1", labels: {tier: base}}
verify:
  - {image: registry.example.test/tools, key: upstream.pub}
  - {source: GitRepository/flux-system/platform, waive: its commits are not signed}
images:
  include: [registry.example.test/tools:1]
  ignore: ["registry.example.test/debug:*"]
  rules:
    - for: {group: db.example.test, kind: Database}
      when: has(resource.spec.major)
      images: ["'registry.example.test/db:' + newest(registry.tags('registry.example.test/db', resource.spec.major + '[.].*'))"]
files:
  - {name: bin/tool, url: "https://www.example.test/tool", executable: true}
  - {name: firmware.bin, path: ./firmware.bin, clusters: [north]}
  - {name: empty, path: ./empty}
  - {name: model, url: "oci://registry.example.test/model:3"}
