# Pravega's ZooKeeper operator joins a repository and a tag. The default tag is a string of its program, and not always its own.
source:
  repository: github.com/pravega/zookeeper-operator
  version: v0.2.15
  files: [api/v1beta1/zookeepercluster_types.go]
operator: pravega/zookeeper-operator
rules:
  - for: {group: zookeeper.pravega.io, kind: ZookeeperCluster}
    images:
      - |
        cel.bind(repository, resource.spec.?image.?repository.orValue('pravega/zookeeper'),
          resource.spec.?image.?tag.optMap(tag, repository + ':' + tag)
            .orValue(some(registry.existing(operator.strings(r'0\.\d+\.\d+').map(tag, repository + ':' + tag)))))
---
tests:
  - name: the default tag is in the program
    operator: {image: 'pravega/zookeeper-operator:0.2.15', strings: [0.0.0, 0.2.14]}
    registry: ['docker.io/pravega/zookeeper:0.2.14']
    resource: {apiVersion: zookeeper.pravega.io/v1beta1, kind: ZookeeperCluster}
    images: ['docker.io/pravega/zookeeper:0.2.14']
