# The MariaDB operator requires a variable for each default image. Its own image is the agent, and runs the jobs.
source:
  repository: github.com/mariadb-operator/mariadb-operator
  version: v26.6.0
  files: [pkg/environment/environment.go, api/v1alpha1/mariadb_types.go, api/v1alpha1/maxscale_types.go, api/v1alpha1/external_mariadb_types.go]
operator: mariadb-operator
rules:
  - for: {group: k8s.mariadb.com, kind: MariaDB}
    images:
      - &own operator.env.?MARIADB_OPERATOR_IMAGE.orValue(operator.image)
      - resource.spec.?image.orValue(operator.env.RELATED_IMAGE_MARIADB)
      - "resource.spec.?metrics.?enabled.orValue(false) ? [resource.spec.metrics.?exporter.?image.orValue(operator.env.RELATED_IMAGE_EXPORTER)] : []"
  # Older releases let a MariaDB hold a MaxScale.
  - for: {group: k8s.mariadb.com, kinds: [MariaDB, MaxScale]}
    when: resource.kind == 'MaxScale' || resource.spec.?maxScale.?enabled.orValue(false)
    images:
      - |
        cel.bind(spec, resource.spec.?maxScale.orValue(resource.spec), [
          spec.?image.orValue(operator.env.RELATED_IMAGE_MAXSCALE),
          spec.?metrics.?enabled.orValue(false) ? [spec.metrics.?exporter.?image.orValue(operator.env.RELATED_IMAGE_EXPORTER_MAXSCALE)] : []
        ])
  # A job runs the image of its MariaDB. For an external server, the default follows the version that the server reports.
  - for: {group: k8s.mariadb.com, kinds: [Backup, PhysicalBackup, Restore, SqlJob]}
    images:
      - *own
      - |
        resource.spec.?mariaDbRef.?kind.orValue('') != 'ExternalMariaDB' ? []
          : cluster.objects('k8s.mariadb.com', 'ExternalMariaDB').filter(e, e.metadata.name == resource.spec.mariaDbRef.name)
              .map(e, e.spec.?image).unwrapOpt().first().orValue(unknown('the image follows the external server; set spec.image in the ExternalMariaDB'))
  - for: {group: k8s.mariadb.com, kind: ExternalMariaDB}
    images: []
---
tests:
  - name: a server with metrics
    operator: &operator
      image: &self ghcr.io/mariadb-operator/mariadb-operator:26.6.0
      env:
        MARIADB_OPERATOR_IMAGE: *self
        RELATED_IMAGE_MARIADB: example.com/mariadb:11
        RELATED_IMAGE_EXPORTER: example.com/exporter:1
        RELATED_IMAGE_MAXSCALE: example.com/maxscale:23
    resource: {apiVersion: k8s.mariadb.com/v1alpha1, kind: MariaDB, spec: {metrics: {enabled: true}}}
    images: [*self, 'example.com/mariadb:11', 'example.com/exporter:1']
  - name: a proxy
    operator: *operator
    resource: {apiVersion: k8s.mariadb.com/v1alpha1, kind: MaxScale}
    images: ['example.com/maxscale:23']
  - name: a backup
    operator: *operator
    resource: {apiVersion: k8s.mariadb.com/v1alpha1, kind: Backup, spec: {mariaDbRef: {name: shop}}}
    images: [*self]
  - name: a backup of an external server is a question
    operator: *operator
    resource: {apiVersion: k8s.mariadb.com/v1alpha1, kind: Backup, spec: {mariaDbRef: {kind: ExternalMariaDB, name: shop}}}
    question: set spec.image in the ExternalMariaDB
