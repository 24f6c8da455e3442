# The OpenSearch operator joins a repository, a fixed name and a version. An init container runs BusyBox.
source:
  repository: github.com/opensearch-project/opensearch-k8s-operator
  version: v2.8.0
  files: [opensearch-operator/pkg/helpers/reconcile-helpers.go]
operator: opensearch-operator
rules:
  - for: {group: opensearch.opster.io, kind: OpenSearchCluster}
    images:
      - |
        cel.bind(general, resource.spec.general,
        cel.bind(dashboards, resource.spec.?dashboards.orValue({}),
        cel.bind(base, general.?defaultRepo.orValue('docker.io/opensearchproject'), [
          general.?image.orValue(base + '/opensearch:' + general.version),
          dashboards.?enable.orValue(false) ? [dashboards.?image.orValue(base + '/opensearch-dashboards:' + dashboards.version)] : [],
          resource.spec.?initHelper.?image.orValue(general.?defaultRepo.orValue('docker.io') + '/busybox:' + resource.spec.?initHelper.?version.orValue('latest'))
        ])))
---
tests:
  - name: a cluster with dashboards
    operator: {image: 'opensearchproject/opensearch-operator:2.8.0'}
    resource: {apiVersion: opensearch.opster.io/v1, kind: OpenSearchCluster, spec: {general: {version: 3.1.0}, dashboards: {enable: true, version: 3.0.0}}}
    images: ['docker.io/opensearchproject/opensearch:3.1.0', 'docker.io/opensearchproject/opensearch-dashboards:3.0.0', 'docker.io/library/busybox:latest']
