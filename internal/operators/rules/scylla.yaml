# A ScyllaCluster joins a repository and a version, for the database and for its agent. The operator's image is a sidecar.
source:
  repository: github.com/scylladb/scylla-operator
  version: v1.21.1
  files: [pkg/api/scylla/v1/types_cluster.go, pkg/controller/scyllacluster/migrate.go]
operator: scylla-operator
rules:
  - for: {group: scylla.scylladb.com, kind: ScyllaCluster}
    images:
      - operator.image
      - resource.spec.?repository.orValue('docker.io/scylladb/scylla') + ':' + resource.spec.version
      - resource.spec.?agentRepository.orValue('docker.io/scylladb/scylla-manager-agent') + ':' + resource.spec.?agentVersion.orValue('latest')
---
tests:
  - name: two versions give two images
    operator: {image: &self 'docker.io/scylladb/scylla-operator:1.21.1'}
    resource: {apiVersion: scylla.scylladb.com/v1, kind: ScyllaCluster, spec: {version: 2026.1.3, agentVersion: 3.10.1}}
    images: [*self, 'docker.io/scylladb/scylla:2026.1.3', 'docker.io/scylladb/scylla-manager-agent:3.10.1']
