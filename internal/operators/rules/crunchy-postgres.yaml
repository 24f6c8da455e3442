# Crunchy's operator takes each image from the resource, or else from a RELATED_IMAGE variable.
source:
  repository: github.com/CrunchyData/postgres-operator
  version: v6.0.3
  files: [internal/config/config.go, internal/controller/pgupgrade/jobs.go, config/manager/manager.yaml]
operator: crunchydata/postgres-operator
rules:
  - for: {group: postgres-operator.crunchydata.com, kind: PostgresCluster}
    images:
      - |
        resource.spec.?image.orValue(operator.env['RELATED_IMAGE_POSTGRES_' + string(resource.spec.postgresVersion)
          + resource.spec.?postGISVersion.optMap(v, '_GIS_' + v).orValue('')])
      - resource.spec.?backups.?pgbackrest.optMap(part, part.?image.orValue(operator.env.RELATED_IMAGE_PGBACKREST))
      - resource.spec.?proxy.?pgBouncer.optMap(part, part.?image.orValue(operator.env.RELATED_IMAGE_PGBOUNCER))
      - resource.spec.?monitoring.?pgmonitor.?exporter.optMap(part, part.?image.orValue(operator.env.RELATED_IMAGE_PGEXPORTER))
      - resource.spec.?userInterface.?pgAdmin.optMap(part, part.?image.orValue(operator.env.RELATED_IMAGE_PGADMIN))
      - &collector resource.spec.?instrumentation.optMap(part, part.?image.orValue(operator.env.RELATED_IMAGE_COLLECTOR))
  - for: {group: postgres-operator.crunchydata.com, kind: PGAdmin}
    images:
      - resource.spec.?image.orValue(operator.env.RELATED_IMAGE_STANDALONE_PGADMIN)
      - *collector
  - for: {group: postgres-operator.crunchydata.com, kind: PGUpgrade}
    images:
      - resource.spec.?image.orValue(operator.env.RELATED_IMAGE_PGUPGRADE)
---
tests:
  - name: the versions pick a variable
    operator: &operator
      image: registry.developers.crunchydata.com/crunchydata/postgres-operator:ubi9-6.0.3-0
      env:
        RELATED_IMAGE_POSTGRES_17: example.com/postgres:17
        RELATED_IMAGE_POSTGRES_17_GIS_3.5: example.com/postgis:17
        RELATED_IMAGE_PGBACKREST: example.com/pgbackrest:2
        RELATED_IMAGE_PGBOUNCER: example.com/pgbouncer:1
        RELATED_IMAGE_STANDALONE_PGADMIN: example.com/pgadmin:9
        RELATED_IMAGE_PGUPGRADE: example.com/upgrade:18
    resource:
      apiVersion: postgres-operator.crunchydata.com/v1
      kind: PostgresCluster
      spec: {postgresVersion: 17, postGISVersion: '3.5', backups: {pgbackrest: {repos: [{name: repo1}]}}}
    images: ['example.com/postgis:17', 'example.com/pgbackrest:2']
  - name: pgAdmin
    operator: *operator
    resource: {apiVersion: postgres-operator.crunchydata.com/v1beta1, kind: PGAdmin}
    images: ['example.com/pgadmin:9']
  - name: an upgrade
    operator: *operator
    resource: {apiVersion: postgres-operator.crunchydata.com/v1beta1, kind: PGUpgrade}
    images: ['example.com/upgrade:18']
