# Altinity's operator runs a default image, a string of its program, on each host that has no pod template with an image.
# A volume for logs adds a container.
source:
  repository: github.com/Altinity/clickhouse-operator
  version: release-0.25.6
  files: [pkg/model/chi/config/const.go, pkg/model/chi/creator/container.go, pkg/model/chk/config/const.go, pkg/model/common/creator/stateful-set-application.go]
operator: clickhouse-operator
rules:
  - for: {group: clickhouse.altinity.com, kind: ClickHouseInstallation}
    images: &images
      - imagesIn(resource)
      - |
        cel.bind(common, resource.spec.?defaults.?templates.?podTemplate,
        cel.bind(named, (resource.spec.?templates.?podTemplates.orValue([])
            + cluster.objects('clickhouse.altinity.com', 'ClickHouseInstallationTemplate').map(t, t.?spec.?templates.?podTemplates.orValue([])).flatten())
            .filter(t, has(t.name) && t.?spec.?containers[?0].?image.hasValue()).map(t, t.name),
          resource.spec.?configuration.?clusters.orValue([{}]).all(c, c.?templates.?podTemplate.or(common).orValue('') in named) ? []
            : one(operator.strings(resource.kind.contains('Keeper') ? r'\S+/clickhouse-keeper:\w\S*' : r'\S+/clickhouse-server:\w\S*'))))
  - {for: {group: clickhouse-keeper.altinity.com, kind: ClickHouseKeeperInstallation}, images: *images}
  - for: {group: clickhouse.altinity.com, kind: ClickHouseInstallation}
    when: "'%s'.format([resource.spec]).contains('logVolumeClaimTemplate')" # The field may stand at any level.
    images:
      - one(operator.strings(r'\S+/ubi-minimal:\S+'))
  - for: {group: clickhouse.altinity.com, kinds: [ClickHouseInstallationTemplate, ClickHouseOperatorConfiguration]}
    images: []
---
tests:
  - name: with no template the default runs
    operator: &operator
      image: altinity/clickhouse-operator:0.25.6
      strings: ['clickhouse/clickhouse-server:latest', 'clickhouse/clickhouse-keeper:latest', 'registry.access.redhat.com/ubi8/ubi-minimal:latest']
    resource: {apiVersion: clickhouse.altinity.com/v1, kind: ClickHouseInstallation, spec: {configuration: {clusters: [{name: main}]}}}
    images: ['docker.io/clickhouse/clickhouse-server:latest']
  - name: a template replaces it, and logs add a container
    operator: *operator
    resource:
      apiVersion: clickhouse.altinity.com/v1
      kind: ClickHouseInstallation
      spec:
        defaults: {templates: {podTemplate: server}}
        configuration: {clusters: [{name: main, layout: {shardsCount: 2}, templates: {logVolumeClaimTemplate: logs}}]}
        templates: {podTemplates: [{name: server, spec: {containers: [{name: clickhouse, image: 'example.com/clickhouse:25'}]}}]}
    images: ['example.com/clickhouse:25', 'registry.access.redhat.com/ubi8/ubi-minimal:latest']
  - name: Keeper
    operator: *operator
    resource: {apiVersion: clickhouse-keeper.altinity.com/v1, kind: ClickHouseKeeperInstallation}
    images: ['docker.io/clickhouse/clickhouse-keeper:latest']
