# K8ssandra makes a CassandraDatacenter for each datacenter, and shares cass-operator's table of images. Medusa and Reaper
# are in that table too.
source:
  repository: github.com/k8ssandra/k8ssandra-operator
  version: v1.32.5
  files: [config/cass-operator/imageconfig/patch-image-config.yaml, pkg/medusa/reconcile.go, pkg/reaper/deployment.go, apis/k8ssandra/v1alpha1/k8ssandracluster_types.go]
operator: k8ssandra-operator
rules:
  - for: {group: k8ssandra.io, kind: K8ssandraCluster}
    images:
      - |
        cel.bind(cassandra, resource.spec.cassandra,
        cel.bind(settings, yaml(cluster.objects('', 'ConfigMap').filter(c, c.metadata.?labels[?'k8ssandra.io/config'].orValue('') == 'image')
            .map(c, c.data['image_config.yaml']).first().orValue(unknown('no ConfigMap has the label k8ssandra.io/config=image'))),
        cel.bind(server, settings.types[cassandra.?serverType.orValue('cassandra')],
          // Each part: what the resource says of its name, and what the table says.
          (['config-builder', 'k8ssandra-client', 'system-logger'].map(name, [{}, settings.images[name]])
            + ['medusa', 'reaper'].filter(name, name in resource.spec).map(name, [resource.spec[name].?containerImage.orValue({}), settings.images[name]])
            + cassandra.datacenters.filter(dc, !has(dc.serverImage) && !has(cassandra.serverImage)).map(dc,
              [{'tag': server.?prefix.orValue('') + dc.?serverVersion.orValue(cassandra.serverVersion) + server.?suffix.orValue('')}, server])
          ).map(part, ['registry', 'repository', 'name']
            .map(f, part[0][?f].or(settings.?overrides[?f]).or(part[1][?f]).or(settings.?defaults[?f]).orValue('')).filter(s, s != '').join('/')
            + ':' + part[0].?tag.orValue(part[1].tag))
        )))
      - |
        ([resource.spec, resource.spec.cassandra] + resource.spec.cassandra.datacenters)
          .exists(part, has(part.stargate) || part.?telemetry.?vector.?enabled.orValue(false))
          ? unknown('the default images of Stargate and Vector are not known') : []
---
tests:
  - name: each datacenter has its version, and backups add Medusa
    operator: &operator {image: 'docker.io/k8ssandra/k8ssandra-operator:v1.32.5'}
    objects: &table
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: images, labels: {k8ssandra.io/config: image}}
        data:
          image_config.yaml: |
            defaults: {registry: example.com}
            types: {cassandra: {name: server, suffix: -ubi}}
            images:
              config-builder: {name: builder, tag: v1}
              k8ssandra-client: {name: client, tag: v2}
              system-logger: {name: logger, tag: v3}
              medusa: {repository: db, name: medusa, tag: v4}
    resource:
      apiVersion: k8ssandra.io/v1alpha1
      kind: K8ssandraCluster
      spec: {cassandra: {serverVersion: 5.0.4, datacenters: [{size: 3}, {serverVersion: 4.1.9}]}, medusa: {containerImage: {tag: v5}}}
    images:
      - example.com/builder:v1
      - example.com/client:v2
      - example.com/logger:v3
      - example.com/db/medusa:v5
      - example.com/server:5.0.4-ubi
      - example.com/server:4.1.9-ubi
  - name: Stargate is a question
    operator: *operator
    objects: *table
    resource: {apiVersion: k8ssandra.io/v1alpha1, kind: K8ssandraCluster, spec: {cassandra: {serverVersion: 4.1.9, datacenters: [{size: 3}]}, stargate: {size: 1}}}
    question: Stargate
