# The TiDB operator joins each component's base image and a version. It adds a helper and a discovery service.
source:
  repository: github.com/pingcap/tidb-operator
  version: v1.6.6
  files: [pkg/apis/pingcap/v1alpha1/tidbcluster.go, pkg/apis/pingcap/v1alpha1/defaulting/tidbcluster.go, charts/tidb-operator/templates/controller-manager-deployment.yaml]
operator: tidb-operator
rules:
  - for: {group: pingcap.com, kind: TidbCluster}
    images:
      - operator.flags[?'tidb-discovery-image'].orValue(operator.image)
      - resource.spec.?helper.?image.or(resource.spec.?tidb.?slowLogTailer.?image).orValue(some(operator.strings(r'busybox:\d\S*')))
      - |
        ['pd', 'tikv', 'tidb', 'tiflash', 'ticdc', 'tiproxy', 'pump'].filter(name, name in resource.spec).map(name, cel.bind(part, resource.spec[name],
          has(part.image) && !has(part.baseImage) ? part.image
            : part.?baseImage.orValue('pingcap/' + name.replace('pump', 'tidb-binlog')) + ':' + part.?version.orValue(resource.spec.version)))
---
tests:
  - name: components share the cluster's version
    operator: {image: &self 'docker.io/pingcap/tidb-operator:v1.6.6', strings: ['busybox:1.26.2']}
    resource: {apiVersion: pingcap.com/v1alpha1, kind: TidbCluster, spec: {version: v8.5.2, pd: {replicas: 3}, tidb: {baseImage: example.com/tidb, version: v8.5.3}}}
    images: [*self, 'docker.io/library/busybox:1.26.2', 'docker.io/pingcap/pd:v8.5.2', 'example.com/tidb:v8.5.3']
