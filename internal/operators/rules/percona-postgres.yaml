# A Percona PostgreSQL cluster names its images. The init container is the operator's image, in the version of spec.crVersion.
source:
  repository: github.com/percona/percona-postgresql-operator
  version: v3.0.0
  files: [percona/k8s/util.go]
operator: percona-postgresql-operator
rules:
  - for: {group: pgv2.percona.com, kind: PerconaPGCluster}
    images:
      - resource.spec.image
      - resource.spec.?initContainer.?image.or(resource.spec.?crVersion.optMap(v, operator.repository + ':' + v)).orValue(operator.image)
  # These run the backup image of their cluster.
  - for: {group: pgv2.percona.com, kinds: [PerconaPGBackup, PerconaPGRestore]}
    images:
      - cluster.objects('pgv2.percona.com', 'PerconaPGCluster').filter(c, c.metadata.name == resource.spec.pgCluster).map(c, c.spec.backups.pgbackrest.image)
---
tests:
  - name: an older crVersion runs an older init container
    operator: &operator {image: 'percona/percona-postgresql-operator:3.0.0'}
    resource: &cluster
      apiVersion: pgv2.percona.com/v2
      kind: PerconaPGCluster
      metadata: {name: shop}
      spec: {crVersion: 2.8.0, image: 'example.com/postgres:17', backups: {pgbackrest: {image: 'example.com/pgbackrest:2'}}}
    images: ['example.com/postgres:17', 'docker.io/percona/percona-postgresql-operator:2.8.0']
  - name: a backup follows its cluster
    operator: *operator
    objects: [*cluster]
    resource: {apiVersion: pgv2.percona.com/v2, kind: PerconaPGBackup, spec: {pgCluster: shop}}
    images: ['example.com/pgbackrest:2']
