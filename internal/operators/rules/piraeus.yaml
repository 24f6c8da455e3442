# Piraeus reads its images from a ConfigMap, whose documents each have a base and a table of components. The loader of
# the kernel module has an image for each system that a node may run, and all of them are carried.
source:
  repository: github.com/piraeusdatastore/piraeus-operator
  version: v2.6.0
  files: [pkg/imageversions/versions.go, cmd/main.go, pkg/resources/satellite/patches/tlshd.yaml]
operator: piraeus-operator
rules:
  - for: {group: piraeus.io, kinds: [LinstorCluster, LinstorSatellite]}
    images:
      - |
        cel.bind(tables, some(operator.config.map(key, key).sort().map(key, yaml(operator.config[key])).filter(t, has(t.components))),
        cel.bind(tls, ([resource] + cluster.objects('piraeus.io', 'LinstorSatelliteConfiguration'))
            .exists(o, o.?spec.?internalTLS.?tlsHandshakeDaemon.orValue(false)),
          tables.transformList(i, table, table.components.transformList(name, component,
            // A later document replaces a component of an earlier one.
            (name != 'ktls-utils' || tls) && !tables.slice(i + 1, size(tables)).exists(later, name in later.components),
            cel.bind(base, resource.spec.?repository.orValue(table.base) + '/', [
              component.?image.optMap(image, base + image + ':' + string(component.tag)),
              registry.existing(component.?match.orValue([]).map(m, base + m.image + ':' + string(component.tag)))
            ])))
        ))
  - for: {group: piraeus.io, kind: LinstorSatelliteConfiguration}
    images: []
---
tests:
  - name: each component takes its document's base
    operator: &operator
      image: quay.io/piraeusdatastore/piraeus-operator:v2.6.0
      config:
        0_images.yaml: |
          base: example.com/piraeus
          components:
            linstor-controller: {image: server, tag: v1}
            ktls-utils: {image: ktls, tag: v2}
            drbd-module-loader: {image: drbd-noble, tag: v9, match: [{osImage: Debian, image: drbd-trixie}, {osImage: CentOS, image: drbd-gone}]}
        1_own.yaml: '{base: example.com/own, components: {linstor-controller: {image: server, tag: v3}}}'
    registry: ['example.com/piraeus/drbd-trixie:v9']
    resource: {apiVersion: piraeus.io/v1, kind: LinstorCluster}
    images: ['example.com/own/server:v3', 'example.com/piraeus/drbd-noble:v9', 'example.com/piraeus/drbd-trixie:v9']
  - name: the resource replaces the base, and TLS adds a daemon
    operator: *operator
    objects: [{apiVersion: piraeus.io/v1, kind: LinstorSatelliteConfiguration, metadata: {name: tls}, spec: {internalTLS: {tlsHandshakeDaemon: true}}}]
    resource: {apiVersion: piraeus.io/v1, kind: LinstorCluster, spec: {repository: mirror.example.com}}
    images: ['mirror.example.com/server:v3', 'mirror.example.com/drbd-noble:v9', 'mirror.example.com/ktls:v2']
