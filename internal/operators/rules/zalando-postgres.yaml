# Zalando's Postgres operator takes its images from an OperatorConfiguration or a ConfigMap, and else from its program.
source:
  repository: github.com/zalando/postgres-operator
  version: v1.15.1
  files: [pkg/util/config/config.go, pkg/controller/operator_config.go, pkg/cluster/k8sres.go, pkg/cluster/connection_pooler.go]
operator: (zalando|acid)/postgres-operator
rules:
  - for: {group: acid.zalan.do, kind: postgresql}
    images:
      - |
        cel.bind(spec, resource.spec,
        cel.bind(settings, cluster.objects('acid.zalan.do', 'OperatorConfiguration')
            .filter(c, c.metadata.name == operator.env.?POSTGRES_OPERATOR_CONFIGURATION_OBJECT.orValue(''))
            .map(c, c.configuration).first().orValue(operator.config),
        cel.bind(pooler, spec.?enableConnectionPooler.orValue(has(spec.connectionPooler)) || spec.?enableReplicaConnectionPooler.orValue(false),
          [
            spec.?dockerImage.or(settings.?docker_image).orValue(one(operator.strings(r'[^\s"]+/spilo-\d+:[^\s"]+'))),
            !pooler ? [] : spec.?connectionPooler.?dockerImage.or(settings.?connection_pooler.orValue(settings).?connection_pooler_image)
              .orValue(one(operator.strings(r'[^\s"]+/pgbouncer(:[^\s"]+)?'))),
            !spec.?enableLogicalBackup.orValue(false) ? [] : settings.?logical_backup.orValue(settings).?logical_backup_docker_image
              .orValue(one(operator.strings(r'[^\s"]+/logical-backup:[^\s"]+')))
          ]
        )))
  - for: {group: acid.zalan.do, kind: OperatorConfiguration}
    images: []
---
tests:
  - name: the ConfigMap names the images
    operator:
      image: &self ghcr.io/zalando/postgres-operator:v1.15.1
      config: {docker_image: 'example.com/spilo:1', connection_pooler_image: 'example.com/pooler:1', logical_backup_docker_image: 'example.com/dump:1'}
    resource: {apiVersion: acid.zalan.do/v1, kind: postgresql, spec: {enableReplicaConnectionPooler: true}}
    images: ['example.com/spilo:1', 'example.com/pooler:1']
  - name: the program fills in what an OperatorConfiguration leaves out
    operator:
      image: *self
      env: {POSTGRES_OPERATOR_CONFIGURATION_OBJECT: settings}
      strings: ['ghcr.io/zalando/spilo-17:4.0-p3', 'name:"docker_image" default:"ghcr.io/zalando/spilo-17:4.0-p3"']
    objects:
      - apiVersion: acid.zalan.do/v1
        kind: OperatorConfiguration
        metadata: {name: settings}
        configuration: {logical_backup: {logical_backup_docker_image: 'example.com/dump:2'}}
    resource: {apiVersion: acid.zalan.do/v1, kind: postgresql, spec: {enableLogicalBackup: true}}
    images: ['ghcr.io/zalando/spilo-17:4.0-p3', 'example.com/dump:2']
