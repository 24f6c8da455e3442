# CloudNativePG's Barman Cloud plugin adds a sidecar to each Cluster that uses an ObjectStore. The chart names the sidecar
# in a ConfigMap. The plain manifest hides it in a Secret, and there it lies beside the plugin, with the same tag.
source:
  repository: github.com/cloudnative-pg/plugin-barman-cloud
  version: v0.14.0
  files: [internal/cmd/operator/main.go, kubernetes/kustomization.yaml, manifest.yaml]
operator: plugin-barman-cloud(-testing)?
rules:
  - for: {group: barmancloud.cnpg.io, kind: ObjectStore}
    images:
      - operator.env.?SIDECAR_IMAGE.orValue(operator.repository.replace('barman-cloud', 'barman-cloud-sidecar') + ':' + operator.tag)
---
tests:
  - name: the sidecar lies beside the plugin
    operator: {image: 'ghcr.io/cloudnative-pg/plugin-barman-cloud:v0.14.0'}
    resource: {apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore}
    images: ['ghcr.io/cloudnative-pg/plugin-barman-cloud-sidecar:v0.14.0']
