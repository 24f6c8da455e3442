# K8ssandra's cass-operator reads the parts of each name from a labelled ConfigMap. The server's tag is spec.serverVersion,
# between a prefix and a suffix.
source:
  repository: github.com/k8ssandra/cass-operator
  version: v1.32.0
  files: [config/imageconfig/image_config.yaml, pkg/images/images_v1beta2.go, apis/cassandra/v1beta1/cassandradatacenter_types.go]
operator: cass-operator
rules:
  - for: {group: cassandra.datastax.com, kind: CassandraDatacenter}
    images:
      - |
        cel.bind(spec, resource.spec,
        cel.bind(settings, yaml(cluster.objects('', 'ConfigMap').filter(c, c.metadata.?labels[?'k8ssandra.io/config'].orValue('') == 'image')
            .map(c, c.data['image_config.yaml']).first().orValue(unknown('no ConfigMap has the label k8ssandra.io/config=image'))),
          ([[spec.?serverImage, settings.types[spec.serverType]], [spec.?configBuilderImage, settings.images['config-builder']],
            [optional.none(), settings.images['k8ssandra-client']]]
            + (spec.?disableSystemLoggerSidecar.orValue(false) ? [] : [[spec.?systemLoggerImage, settings.images['system-logger']]])
          ).map(part, part[0].orValue(cel.bind(image, part[1],
            (['registry', 'repository'].map(f, settings.?overrides[?f].or(image[?f]).or(settings.?defaults[?f]).orValue('')).filter(s, s != '') + [image.name]).join('/')
              + ':' + image.?tag.orValue(image.?prefix.orValue('') + spec.serverVersion + image.?suffix.orValue('')))))
        ))
---
tests:
  - name: the table gives each part
    operator: {image: 'docker.io/k8ssandra/cass-operator:v1.32.0'}
    objects:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: images, labels: {k8ssandra.io/config: image}}
        data:
          image_config.yaml: |
            defaults: {registry: example.com}
            types: {cassandra: {repository: db, name: server, suffix: -ubi}}
            images:
              config-builder: {repository: db, name: builder, tag: v1}
              k8ssandra-client: {registry: other.example.com, name: client, tag: v2}
              system-logger: {repository: db, name: logger, tag: v3}
    resource: {apiVersion: cassandra.datastax.com/v1beta1, kind: CassandraDatacenter, spec: {serverType: cassandra, serverVersion: 5.0.4, systemLoggerImage: 'example.com/own:1'}}
    images: ['example.com/db/server:5.0.4-ubi', 'example.com/db/builder:v1', 'other.example.com/client:v2', 'example.com/own:1']
